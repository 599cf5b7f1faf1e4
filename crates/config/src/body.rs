//! Finding what may be settings in the Markdown: fenced blocks, bullets, table rows and plain lines.

use std::ops::Range;
use std::rc::Rc;

use pulldown_cmark::{CodeBlockKind, Event, Tag};
use regex::regex;

use crate::value::MAX_NAME_BYTES;
use crate::yaml::{self, Content, Node};
use forge_sf::markdown;

/// No key is nested deeper, so further labels say nothing.
const MAX_LABELS: usize = 8;
const MAX_HEADING_LEVEL: usize = 6;

pub struct Found<'a> {
    /// The headings above it, then the lines that it is indented under.
    pub labels: Vec<&'a str>,
    pub line: usize,
    pub what: What<'a>,
}

pub enum What<'a> {
    /// The text of a fenced block, which starts on the line after `line`.
    Block(&'a str),
    Pair {
        name: &'a str,
        value: Rc<Node>,
    },
}

/// Everything in `body` that has the shape of a setting. Its first line is line `first_line` of the file.
pub fn scan(body: &str, first_line: usize) -> Vec<Found<'_>> {
    let mut fences = fences(body).into_iter().peekable();
    let mut found: Vec<Found<'_>> = Vec::new();
    let mut headings: Vec<(usize, &str)> = Vec::new();
    let mut parents: Vec<(usize, &str)> = Vec::new();
    let mut in_comment = false;
    let mut end = 0;
    for (line, raw) in (first_line..).zip(body.split_inclusive('\n')) {
        let start = end;
        end += raw.len();
        let labels = |parents: &[(usize, _)]| headings.iter().chain(parents).map(|(_, label)| *label).collect();

        while fences.next_if(|(range, _)| range.end <= start).is_some() {}
        if let Some((range, is_yaml)) = fences.peek().filter(|(range, _)| range.start < end) {
            if range.start >= start && *is_yaml && !in_comment {
                let inside = body.get(end..range.end).unwrap_or_default().trim_end().trim_end_matches(['`', '~']);
                found.push(Found { labels: labels(&[]), line, what: What::Block(inside) });
            }
            continue;
        }
        let was_in_comment = in_comment;
        in_comment = raw.rfind("<!--").map_or(in_comment && !raw.contains("-->"), |at| !raw[at..].contains("-->"));
        let text = raw.split("<!--").next().unwrap_or_default().trim_end();
        if was_in_comment || text.is_empty() {
            continue;
        }

        if let Some((level, title)) = heading(text) {
            // Among bare YAML, `# old: value` is a comment.
            if parents.is_empty() || pair(title).is_none() {
                headings.retain(|(above, _)| *above < level);
                headings.extend((title.len() <= MAX_NAME_BYTES).then_some((level, title)));
                parents.clear();
            }
            continue;
        }
        let (indent, is_bullet, text) = without_marker(text);
        match pair(text) {
            Some((name, value)) => {
                parents.retain(|(above, _)| *above < indent);
                found.push(Found {
                    labels: labels(&parents),
                    line,
                    what: What::Pair { name, value: node(line, value) },
                });
                if (value.is_empty() || value.starts_with('#')) && parents.len() < MAX_LABELS {
                    parents.push((indent, name));
                }
            }
            None if is_bullet && parents.last().is_some_and(|(above, _)| *above < indent) => {
                if let Some(Found { what: What::Pair { name, value }, .. }) = found.last_mut()
                    && parents.last().is_some_and(|(_, parent)| parent == name)
                {
                    append(value, node(line, text));
                }
            }
            None => parents.retain(|(above, _)| *above < indent),
        }
    }
    found
}

/// Each fenced block, and whether it may hold YAML.
fn fences(body: &str) -> Vec<(Range<usize>, bool)> {
    let fence = |(event, range)| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
            let language = info.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
            Some((range, matches!(language.as_str(), "" | "yaml" | "yml" | "json" | "text")))
        }
        _ => None,
    };
    markdown::parser(body).into_offset_iter().filter_map(fence).collect()
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start();
    let title = line.trim_start_matches('#');
    (title.len() < line.len()).then(|| ((line.len() - title.len()).min(MAX_HEADING_LEVEL), title.trim()))
}

/// The line's indent, whether it is a bullet, and its text. A bullet sits below a plain line of the same indent.
fn without_marker(line: &str) -> (usize, bool, &str) {
    let marker = regex!(r"^([-*+•–]|[0-9]{1,3}[.)])\s+(\[[xX]\]\s+)?");
    let text = line.trim_start();
    let indent: usize = line[..line.len() - text.len()].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
    match marker.find(text) {
        Some(marker) => (indent + 1, true, &text[marker.end()..]),
        None => (indent, false, text),
    }
}

/// Splits `name: value`, `**Name:** value`, `name = value` or `| name | value |`.
fn pair(text: &str) -> Option<(&str, &str)> {
    let (name, value) = match text.strip_prefix('|') {
        Some(row) => row.split_once('|').map(|(name, rest)| (name, rest.split('|').next().unwrap_or_default()))?,
        None => {
            let spaced =
                |(at, _): &(usize, &str)| text[at + 1..].chars().next().is_none_or(|next| " \t*`".contains(next));
            let colon = text.match_indices(':').find(spaced).map(|(at, _)| (&text[..at], &text[at + 1..]));
            // A model id such as `llama3:8b` is one value, but `budget_ceiling:5` is a pair.
            let tight = || text.split_once(':').filter(|(name, _)| name.contains(['_', ' ']) && !name.contains('/'));
            colon.or_else(|| text.split_once(['=', '：'])).or_else(tight)?
        }
    };
    let name = without_markup(name);
    let is_name = name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphanumeric);
    is_name.then(|| (name, without_markup(value)))
}

fn without_markup(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '*' | '`' | '_'))
}

/// A value as YAML would read it, else as plain text.
fn node(line: usize, value: &str) -> Rc<Node> {
    // `5` (per month): the code span is the value, and the rest a remark.
    let value = without_markup(value.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(value));
    let value = value.split_once('`').filter(|(_, rest)| !rest.contains('`')).map_or(value, |(code, _)| code);
    let is_yaml = value.starts_with(['[', '{', '"', '\'', '#']);
    match is_yaml.then(|| yaml::parse(value, line)) {
        Some(Ok(mut documents)) => documents.pop().unwrap_or_else(|| Node::scalar(line, "")),
        _ => Node::scalar(line, without_markup(value.split(" #").next().unwrap_or_default())),
    }
}

fn append(list: &mut Rc<Node>, item: Rc<Node>) {
    match Rc::get_mut(list) {
        Some(Node { content: Content::List(items), .. }) => items.push(item),
        Some(empty) => empty.content = Content::List(vec![item]),
        None => {}
    }
}
