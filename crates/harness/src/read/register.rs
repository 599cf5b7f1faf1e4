//! The entries of `DECISIONS.md` and `REQUIREMENTS.md`, written as headings, table rows, list items or paragraphs.

use std::collections::HashSet;
use std::ops::Range;

use forge_sf::Outline;
use forge_sf::markdown::events;
use itertools::Itertools;
use pulldown_cmark::{Event, Tag};
use regex::regex;

use super::{field, is_placeholder, item_text, list_items, one_line, plain_spaces, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    Decisions,
    Requirements,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// Empty for a decision that was given none.
    pub id: String,
    /// A decision's question, or a requirement's title.
    pub topic: String,
    /// A decision's choice, or a requirement's description.
    pub statement: String,
    /// In lower case; empty if it has none.
    pub status: String,
    /// The slice that is to deliver a requirement.
    pub owner: Option<String>,
    /// All that it says, rationale included.
    pub source: String,
    at: usize,
}

impl Register {
    pub const fn file(self) -> &'static str {
        match self {
            Self::Decisions => "DECISIONS.md",
            Self::Requirements => "REQUIREMENTS.md",
        }
    }

    /// The names under which an entry gives its statement, best first.
    fn statement_names(self) -> &'static [&'static str] {
        match self {
            Self::Decisions => &["choice", "chosen", "选择", "decision", "决策", "决定"],
            Self::Requirements => &["description", "statement", "requirement", "描述", "需求"],
        }
    }

    /// The entries in the order written. Two decisions may share an id; a requirement counts once.
    pub(crate) fn entries(self, text: &str) -> Vec<Entry> {
        let text = &plain_spaces(text);
        let outline = Outline::parse(text);
        let (mut entries, spans) = self.under_headings(&outline);
        let in_entry = |at: usize| {
            spans[..spans.partition_point(|span| span.start <= at)].last().is_some_and(|span| span.contains(&at))
        };
        for item in list_items(text) {
            let at = item.as_ptr().addr() - text.as_ptr().addr();
            entries.extend(self.in_item(item, at).filter(|_| !in_entry(at)));
        }
        let rows = table::rows(text).into_iter().filter_map(|row| self.in_row(&row));
        entries.extend(rows.filter(|entry| !entry.id.is_empty() || !in_entry(entry.at)));
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.id.clone()) || self == Self::Decisions && !entry.statement.is_empty());
        let paragraphs =
            paragraphs(text).into_iter().filter_map(|range| self.in_item(&text[range.clone()], range.start));
        entries.extend(paragraphs.filter(|entry| !in_entry(entry.at) && seen.insert(entry.id.clone())));
        for entry in entries.iter_mut().filter(|entry| entry.status.is_empty()) {
            entry.status = status_above(&outline, entry.at);
        }
        entries.sort_by_key(|entry| entry.at);
        entries
    }

    fn under_headings(self, outline: &Outline<'_>) -> (Vec<Entry>, Vec<Range<usize>>) {
        let (mut entries, mut spans) = (Vec::new(), Vec::new());
        for (index, section) in outline.sections.iter().enumerate() {
            let (own, below) = (outline.own(section), outline.sections[outline.below(index)].iter());
            let next_entry = below.clone().find(|below| leading_id(&below.title).is_some());
            let end = next_entry.map_or(section.range.end, |next| next.range.start);
            let stated = self.statement_names().iter().find_map(|name| {
                let subsection = || below.clone().find(|below| below.range.end <= end && below.is(name));
                field(own, name).or_else(|| {
                    leading_id(&section.title).and(subsection()).map(|below| one_line(outline.content(below)))
                })
            });
            let heading = outline.text[section.range.start..section.body_start].lines().next().unwrap_or_default();
            let is_unnumbered = || stated.is_some() && list_items(own).all(|item| self.in_item(item, 0).is_none());
            let (id, topic) = match leading_id(heading.trim_matches(['#', ' '])) {
                Some(found) => found,
                None if self == Self::Decisions && is_unnumbered() => (String::new(), section.title.clone()),
                None => continue,
            };
            let opening = || {
                own.split("\n\n").map(str::trim).find(|block| block.starts_with(char::is_alphanumeric)).map(one_line)
            };
            let explained =
                || ["Notes", "Validation"].iter().filter(|_| topic.is_empty()).find_map(|name| field(own, name));
            let status = if heading.contains("~~") { Some("superseded".into()) } else { field(own, "Status") };
            entries.push(Entry {
                statement: stated.or_else(opening).or_else(explained).unwrap_or_default(),
                status: status.unwrap_or_default().to_lowercase(),
                owner: field(own, "Primary owning slice"),
                source: outline.text[section.range.start..end].to_owned(),
                at: section.range.start,
                id,
                topic,
            });
            spans.push(section.range.start..end);
        }
        (entries, spans)
    }

    fn in_item(self, item: &str, at: usize) -> Option<Entry> {
        let (id, topic) = leading_id(&item_text(item.split("\n\n").next()?.split("\n  -").next()?))?;
        let statement = self.statement_names().iter().find_map(|name| field(item, name));
        let (topic, statement) = statement.map_or((String::new(), topic.clone()), |statement| (topic, statement));
        let status = field(item, "Status").unwrap_or_default().to_lowercase();
        Some(Entry { id, topic, statement, status, owner: None, source: item.to_owned(), at })
    }

    fn in_row(self, row: &table::Row<'_>) -> Option<Entry> {
        let first = *row.cells.first()?;
        let stated = row.get(self.statement_names()).filter(|cell| *cell != first || leading_id(first).is_none());
        let (id, rest) = leading_id(first).or_else(|| {
            let number = first.chars().all(|c| c.is_ascii_digit());
            stated.map(|_| (if number { first.to_owned() } else { String::new() }, String::new()))
        })?;
        let topic = row
            .get(&["decision", "决策", "title", "topic", "name"])
            .filter(|cell| Some(*cell) != stated && *cell != first);
        let is_index = row.get(&["proof", "primary owner", "phase"]).is_some();
        let unlabelled = || row.cells[1..].iter().filter(|_| !is_index).max_by_key(|cell| cell.len()).copied();
        let status =
            if first.contains("~~") { "superseded" } else { row.get(&["status", "状态"]).unwrap_or_default() };
        Some(Entry {
            id,
            topic: topic.map_or(rest, str::to_owned),
            statement: stated.or_else(unlabelled).filter(|cell| !is_placeholder(cell)).unwrap_or_default().to_owned(),
            status: status.to_lowercase(),
            owner: row.get(&["primary owner", "owner"]).filter(|cell| !is_placeholder(cell)).map(str::to_owned),
            source: row.cells.join(" | "),
            at: row.at,
        })
    }
}

/// The stretches of paragraphs from each line that starts with an id up to the next.
fn paragraphs(text: &str) -> Vec<Range<usize>> {
    let stretches = |paragraph: Range<usize>| {
        let opening = text[paragraph.clone()].lines().filter(|line| leading_id(line.trim_end()).is_some());
        opening
            .map(|line| line.as_ptr().addr() - text.as_ptr().addr())
            .chain([paragraph.end])
            .tuple_windows()
            .map(|(start, end)| start..end)
    };
    events(text)
        .filter(|(event, ..)| matches!(event, Event::Start(Tag::Paragraph)))
        .flat_map(|it| stretches(it.1))
        .collect()
}

/// The id that starts a line, such as `D001` or `AUTH-06`, and the rest of the line. A unit's id is not one.
fn leading_id(line: &str) -> Option<(String, String)> {
    let id = regex!(
        r"^[*~`\[\s]*((?:[A-Z][A-Z0-9]*[-_])+[A-Z]?[0-9]+|[A-Z]+[0-9]+|[dr][0-9]+)((?:[.-][0-9]+)*[a-z]?)(?-u:\b)[*~`\]]*\s*[:：—–.-]*\s*(.*)$"
    );
    let found = id.captures(line).filter(|found| !regex!(r"^[MSTV][0-9]+$").is_match(&found[1]))?;
    let rest = found[3].replace("**", "");
    Some((found[1].to_uppercase() + &found[2], if is_placeholder(&rest) { String::new() } else { rest }))
}

/// The status that a heading such as `## Out of Scope` gives to the entries under it.
fn status_above(outline: &Outline<'_>, at: usize) -> String {
    const STATUSES: [&str; 6] = ["active", "validated", "deferred", "out of scope", "superseded", "rejected"];
    let nearest = outline.sections.partition_point(|section| section.range.start <= at).checked_sub(1);
    let enclosing = std::iter::successors(nearest, |index| outline.sections[*index].parent);
    let mut named = enclosing.filter_map(|index| STATUSES.into_iter().find(|it| outline.sections[index].is(it)));
    named.next().unwrap_or_default().to_owned()
}
