//! Shortening a document without changing what it says.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use forge_context::text::pattern;
use forge_sf::Outline;
use forge_sf::markdown::{events, split_frontmatter};
use pulldown_cmark::{Event, Tag};
use regex::{Captures, Regex, regex};

use crate::read::{edited, is_placeholder};

/// A shorter paragraph or item that comes again is more likely a fact about something else.
const MIN_REPEAT_BYTES: usize = 60;

/// None of these holds a negation or a number.
const WORDY: [(&str, &str); 24] = [
    ("in order to", "to"),
    ("so as to", "to"),
    ("due to the fact that", "because"),
    ("owing to the fact that", "because"),
    ("in spite of the fact that", "although"),
    ("despite the fact that", "although"),
    ("in the event that", "if"),
    ("at this point in time", "now"),
    ("at the present time", "now"),
    ("for the purpose of", "for"),
    ("with regard to", "about"),
    ("with respect to", "about"),
    ("has the ability to", "can"),
    ("is able to", "can"),
    ("a large number of", "many"),
    ("the majority of", "most of"),
    ("prior to", "before"),
    ("subsequent to", "after"),
    ("in addition to", "besides"),
    ("it is important to note that", "note:"),
    ("it should be noted that", "note:"),
    ("it is worth noting that", "note:"),
    ("please note that", "note:"),
    ("as a matter of fact", "in fact"),
];

type Edit = (Range<usize>, String);

/// Removes spare whitespace, wordy phrases, repeats and boilerplate. Code, paths, numbers and negations stay as they are.
pub fn compress(text: &str) -> String {
    let text = edited(text, empty_sections(text));
    let (frontmatter, body) = text.split_at(text.len() - split_frontmatter(&text).1.len());
    let body = edited(body, repeats_and_boilerplate(body));
    let (mut shorter, mut copied) = (frontmatter.to_owned(), 0);
    for (event, range, _) in events(&body) {
        let is_link = matches!(event, Event::Start(Tag::Link { .. } | Tag::Image { .. }));
        let is_code = matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock));
        if (is_link || is_code) && range.start >= copied {
            shorter.extend([&tighten(&body[copied..range.start]), &body[range.clone()]]);
            copied = range.end;
        }
    }
    shorter + &tighten(&body[copied..])
}

/// Puts a section that only says "None." on one line, and removes one that says nothing.
fn empty_sections(text: &str) -> Vec<Edit> {
    let outline = Outline::parse(text);
    let edits = outline.sections.iter().filter(|section| section.level > 1).filter_map(|section| {
        let (content, heading) =
            (outline.content(section).trim(), text[section.range.start..section.body_start].trim());
        let line = match content {
            "" if !holds_facts(heading) && heading.split_whitespace().count() <= 4 => String::new(),
            _ if !content.is_empty() && is_placeholder(content) && heading.starts_with('#') => {
                format!("{}: {content}\n\n", heading.trim_start_matches(['#', ' ']))
            }
            _ => return None,
        };
        Some((section.range.clone(), line))
    });
    edits.collect()
}

fn repeats_and_boilerplate(text: &str) -> Vec<Edit> {
    let (mut paragraphs, mut items, mut edits) = (HashSet::new(), HashSet::new(), Vec::new());
    for (event, range, depth) in events(text) {
        let source = text[range.clone()].trim();
        let spare = match (&event, depth) {
            (Event::Rule, 0) => true,
            (Event::Start(Tag::HtmlBlock), 0) => {
                source.starts_with("<!--") && source.ends_with("-->") && !holds_facts(source)
            }
            (Event::Start(Tag::Paragraph), 0) => {
                source.len() >= MIN_REPEAT_BYTES && !paragraphs.insert(source.trim_matches('*'))
            }
            (Event::Start(Tag::List(_)), 0) => {
                items.clear();
                false
            }
            // In a numbered list, doing a thing twice is two steps.
            (Event::Start(Tag::Item), 1) => {
                source.starts_with(['-', '*', '+']) && !source.contains("```") && !items.insert(source)
            }
            _ => false,
        };
        if spare {
            let blank_after = if text[range.clone()].ends_with("\n\n") { "\n" } else { "" };
            edits.push((range, blank_after.to_owned()));
        }
    }
    edits
}

fn holds_facts(text: &str) -> bool {
    regex!(r"(?i)[0-9`/]|\w\.\w|n['’]t|(?-u:\b)(?:no|not|never|none|nor|cannot|without)(?-u:\b)|[不无没勿别禁非未]")
        .is_match(text)
}

fn tighten(prose: &str) -> String {
    // Quoted text is matched so that it is passed over: it may be a message that some program prints.
    static PHRASE: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#""[^"\n]*"|(^|[\s(])((?i-u){}) "#, WORDY.map(|it| it.0).join("|"))));
    let spaced = regex!(r"[ \t]+\n").replace_all(prose, "\n");
    let spaced = regex!(r"(\S)[ \t]{2,}").replace_all(&spaced, "$1 ");
    let spaced = regex!(r"\n{3,}").replace_all(&spaced, "\n\n");
    let spaced = regex!(r"(\| ?:?)-{4,}").replace_all(&spaced, "$1---");
    let plain = |found: &Captures<'_>| {
        let Some(phrase) = found.get(2).map(|phrase| phrase.as_str()) else { return found[0].to_owned() };
        let short =
            WORDY.iter().find(|(wordy, _)| wordy.eq_ignore_ascii_case(phrase)).map_or(phrase, |(_, short)| short);
        let initial =
            if phrase.starts_with(char::is_uppercase) { short[..1].to_uppercase() } else { short[..1].to_owned() };
        format!("{}{initial}{} ", &found[1], &short[1..])
    };
    PHRASE.replace_all(&spaced, plain).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortens_prose_and_leaves_facts_alone() {
        let repeated = "The importer reads each row once and writes it to the staging table first.";
        let text = format!(
            "# Notes\n\n<!-- fill this in -->\n\nIn order to   start, do not run `in order  to` on src/in-order.rs   \n\
             prior to 3.50 s, or it prints \"prior to start\".\n\n\n\n{repeated}\n\n---\n\n## Deviations\n\nNone.\n\n## Notes\n\n\
             ## Code\n\n```\nin order to    keep\n\n\n\nthis\n```\n\n{repeated}\n\n- a\n- b\n- a\n\n| x     | y |\n|-------|------|\n"
        );
        insta::assert_snapshot!(compress(&text), @r#"
        # Notes

        To start, do not run `in order  to` on src/in-order.rs
        before 3.50 s, or it prints "prior to start".

        The importer reads each row once and writes it to the staging table first.

        Deviations: None.

        ## Code

        ```
        in order to    keep



        this
        ```

        - a
        - b

        | x | y |
        |---|---|
        "#);
    }
}
