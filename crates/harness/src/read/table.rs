//! The rows of a file's tables.

use std::rc::Rc;

use forge_sf::markdown::events;
use pulldown_cmark::{Event, Tag};

pub(crate) struct Row<'a> {
    /// Where the row starts in the text.
    pub at: usize,
    pub cells: Vec<&'a str>,
    head: Rc<[&'a str]>,
}

impl<'a> Row<'a> {
    /// The cell under the first of these headings that the table has. A heading matches by its start, in any case.
    pub fn get(&self, headings: &[&str]) -> Option<&'a str> {
        let column =
            |name: &&str| self.head.iter().rposition(|cell| cell.trim_matches('*').to_lowercase().starts_with(name));
        self.cells.get(headings.iter().find_map(column)?).copied()
    }
}

/// Rows that were appended after a blank line are read as part of the table above.
pub(crate) fn rows(text: &str) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    let mut head: Rc<[&str]> = Rc::new([]);
    for (event, range, _) in events(text) {
        let source = &text[range.clone()];
        let row = |line| Row { at: range.start, cells: cells(line, head.len()), head: Rc::clone(&head) };
        match event {
            Event::Start(Tag::TableHead) => head = cells(source, usize::MAX).into(),
            Event::Start(Tag::TableRow) => rows.push(row(source)),
            Event::Start(Tag::Paragraph) => {
                rows.extend(source.lines().filter(|line| line.trim().starts_with('|')).map(row))
            }
            _ => {}
        }
    }
    rows
}

/// A row with more cells than columns has bars in its code spans, which are then taken as text.
fn cells(row: &str, columns: usize) -> Vec<&str> {
    let row = row.trim();
    let row = row.strip_prefix('|').unwrap_or(row);
    let row = row.strip_suffix('|').unwrap_or(row);
    let split = |spare_code: bool| {
        let (mut in_code, mut previous) = (false, ' ');
        let is_bar = |c| {
            in_code ^= spare_code && c == '`';
            std::mem::replace(&mut previous, c) != '\\' && c == '|' && !in_code
        };
        row.split(is_bar).map(str::trim).collect::<Vec<_>>()
    };
    let plain = split(false);
    if plain.len() <= columns {
        return plain;
    }
    Some(split(true)).filter(|spared| spared.len() >= columns).unwrap_or(plain)
}
