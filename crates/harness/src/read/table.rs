//! The rows of a file's tables.

use std::rc::Rc;

use forge_sf::markdown::parser;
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
        let column = |name: &&str| {
            let matches = |cell: &&str| cell.trim_matches('*').to_lowercase().starts_with(name);
            self.head.iter().rposition(matches)
        };
        self.cells.get(headings.iter().find_map(column)?).copied()
    }
}

/// Rows that were appended after a blank line are read as part of the table above.
pub(crate) fn rows(text: &str) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    let mut head: Rc<[&str]> = Rc::new([]);
    for (event, range) in parser(text).into_offset_iter() {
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
        let (mut cells, mut start, mut in_code, mut previous) = (Vec::new(), 0, false, ' ');
        for (at, c) in row.char_indices() {
            in_code ^= spare_code && c == '`';
            if c == '|' && previous != '\\' && !in_code {
                cells.push(row[start..at].trim());
                start = at + 1;
            }
            previous = c;
        }
        cells.push(row[start..].trim());
        cells
    };
    let plain = split(false);
    if plain.len() <= columns {
        return plain;
    }
    Some(split(true)).filter(|spared| spared.len() >= columns).unwrap_or(plain)
}
