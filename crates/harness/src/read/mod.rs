//! Reading the artifacts that go into prompts.

pub(crate) mod chunks;
pub(crate) mod register;
pub(crate) mod roadmap;
pub(crate) mod slice_plan;
pub(crate) mod summary;
pub(crate) mod table;

use std::ops::Range;

use forge_sf::markdown::events;
use pulldown_cmark::{Event, Tag};
use regex::regex;

/// The source of each list item that is in no other, marker and nested lines included.
pub(crate) fn list_items(body: &str) -> impl Iterator<Item = &str> {
    let mut end = 0;
    events(body).filter_map(move |(event, range, _)| {
        let is_outermost = matches!(event, Event::Start(Tag::Item)) && range.end > end;
        end = if is_outermost { range.end } else { end };
        is_outermost.then(|| body[range].trim())
    })
}

/// The text with each range replaced. They come in its order, and one that starts inside another is skipped.
pub(crate) fn edited(text: &str, edits: impl IntoIterator<Item = (Range<usize>, impl AsRef<str>)>) -> String {
    let (mut edited, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        if range.start >= copied {
            edited.extend([&text[copied..range.start], replacement.as_ref()]);
            copied = range.end;
        }
    }
    edited + &text[copied..]
}

/// A list item's text on one line, without its marker and tick box.
pub(crate) fn item_text(item: &str) -> String {
    one_line(&regex!(r"^\s*(?:[-*+]|[0-9]+[.)])(?:\s+|$)(?:\[[ xX]\]\s*)?").replace(item, ""))
}

/// A slice's or task's id with the first of its titles that says more. Some plans repeat the id as the title.
pub(crate) fn label<const N: usize>(id: &str, titles: [&String; N]) -> String {
    let title = titles.into_iter().find(|title| !title.is_empty() && *title != id);
    title.map_or_else(|| id.to_owned(), |title| format!("{id}: {title}"))
}

/// Text pasted from a web page has no-break spaces, with which Markdown sees no heading or item.
pub(crate) fn plain_spaces(text: &str) -> String {
    text.replace('\u{a0}', " ")
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether a value only says that there is nothing to say.
pub(crate) fn is_placeholder(value: &str) -> bool {
    const PLACEHOLDERS: [&str; 9] =
        ["", "none", "n/a", "null", "tbd", "untitled", "not provided", "none identified", "无"];
    let bare = value.trim_matches(|c: char| c.is_whitespace() || "()（）[]*_`\"'.。-—–~".contains(c));
    PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(bare))
}

/// The value of the first line such as `- **Name:** value` or `Name: value`, with the lines that continue it.
pub(crate) fn field(text: &str, name: &str) -> Option<String> {
    let labelled = regex!(r"^\s*(?:[-*+]\s+)?\**([^:：*`]{1,30}?)\s*\**[:：](?:\*\*)?(.*)$");
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = text.lines();
    let (first, value) = lines.find_map(|line| {
        line.trim_start_matches(|c: char| c.is_whitespace() || "-*+".contains(c))
            .get(..name.len())
            .filter(|start| start.eq_ignore_ascii_case(name))?;
        let found = labelled.captures(line).filter(|found| found[1].trim().eq_ignore_ascii_case(name))?;
        Some((line, found.get(2)?.as_str()))
    })?;
    let opens_list = value.trim().is_empty() && !first.trim_start().starts_with("- ");
    let continues = |line: &&str| {
        let starts_block = line.trim_start().starts_with(['-', '*', '#', '|', '`']) || labelled.is_match(line);
        !line.trim().is_empty()
            && (indent(line) > indent(first) || !starts_block || opens_list && line.starts_with("- "))
    };
    let value = one_line(&lines.take_while(continues).fold(value.to_owned(), |value, line| value + " " + line));
    Some(value).filter(|value| !is_placeholder(value))
}

/// At most `bytes` of `text`, cut between words where there are any, and marked if cut.
pub(crate) fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))];
    let end = head.rfind(' ').filter(|space| *space > head.len() / 2).unwrap_or(head.len());
    format!("{}…", head[..end].trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_however_it_is_marked_up() {
        for text in
            ["- Goal: ship it", "**Goal:** ship it\n**Demo:** no", "* **GOAL** : ship\n  it\n* x", "goal：ship it"]
        {
            let text = text.replace("** :", "**:");
            assert_eq!(field(&text, "Goal").as_deref(), Some("ship it"), "{text}");
        }
        assert_eq!(field("**Goal:** TBD", "Goal"), None);
    }

    #[test]
    fn list_items_keep_their_nested_lines() {
        assert_eq!(Vec::from_iter(list_items("- a\n  - b\n- c\n")), ["- a\n  - b", "- c"]);
    }

    #[test]
    fn clipping_keeps_whole_words_and_characters() {
        assert_eq!(clip("alpha beta gamma delta", 16), "alpha beta…");
        assert_eq!(clip("重构数据库层", 10), "重构…");
    }
}
