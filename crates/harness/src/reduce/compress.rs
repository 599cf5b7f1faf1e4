//! Shortening a document without changing what it says.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use forge_sf::Outline;
use forge_sf::markdown::parser;
use pulldown_cmark::{Event, Tag};
use regex::{Captures, Regex};

use crate::read::{is_placeholder, pattern};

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
    let text = apply(text, empty_sections(text));
    let text = apply(&text, repeats_and_boilerplate(&text));
    let mut shorter = String::with_capacity(text.len());
    let mut copied = 0;
    for range in verbatim(&text).into_iter().chain(std::iter::once(text.len()..text.len())) {
        shorter.push_str(&tighten(&text[copied..range.start]));
        shorter.push_str(&text[range.clone()]);
        copied = range.end;
    }
    shorter
}

/// Edits come in the order of the text; one inside another is skipped.
fn apply(text: &str, edits: Vec<Edit>) -> String {
    let (mut edited, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        if range.start >= copied {
            edited.extend([&text[copied..range.start], &replacement]);
            copied = range.end;
        }
    }
    edited + &text[copied..]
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
    let body_start = Outline::parse(text).body_start;
    let (mut paragraphs, mut items) = (HashSet::new(), HashSet::new());
    let (mut edits, mut depth) = (Vec::new(), 0usize);
    for (event, range) in parser(&text[body_start..]).into_offset_iter() {
        let range = body_start + range.start..body_start + range.end;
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
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    edits
}

fn holds_facts(text: &str) -> bool {
    static FACT: LazyLock<Regex> = pattern!(
        r"(?i)[0-9`/]|\w\.\w|n['’]t|(?-u:\b)(?:no|not|never|none|nor|cannot|without)(?-u:\b)|[不无没勿别禁非未]"
    );
    FACT.is_match(text)
}

/// Frontmatter, code and links, in order.
fn verbatim(text: &str) -> Vec<Range<usize>> {
    let body_start = Outline::parse(text).body_start;
    let mut ranges = Vec::from_iter(std::iter::once(0..body_start));
    for (event, range) in parser(&text[body_start..]).into_offset_iter() {
        let is_verbatim = matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::Link { .. } | Tag::Image { .. })
        );
        if is_verbatim && ranges.last().is_some_and(|last| last.end <= body_start + range.start) {
            ranges.push(body_start + range.start..body_start + range.end);
        }
    }
    ranges
}

fn tighten(prose: &str) -> String {
    // Quoted text is matched so that it is passed over: it may be a message that some program prints.
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        let phrases = WORDY.map(|(wordy, _)| wordy).join("|");
        Regex::new(&format!(r#""[^"\n]*"|(^|[\s(])((?i-u){phrases}) "#)).expect("the phrases are plain words")
    });
    static SPACES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [(r"[ \t]+\n", "\n"), (r"(\S)[ \t]{2,}", "$1 "), (r"\n{3,}", "\n\n"), (r"(\| ?:?)-{4,}", "$1---")]
            .map(|(source, replacement)| (Regex::new(source).expect("the pattern is valid"), replacement))
    });
    let spaced = SPACES
        .iter()
        .fold(prose.to_owned(), |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into_owned());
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
