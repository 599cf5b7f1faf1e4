//! Tables without borders, which fit the terminal.

use std::fmt;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

use super::{BOLD, line};

pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that starts with `>` aligns its column to the right, and keeps its cells on one line.
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings: Vec<&str> = headings.into_iter().collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        for (column, heading) in table.column_iter_mut().zip(&headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        if let Some(width) = terminal_width() {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        Self(table)
    }

    /// Laid out. With no rows it is empty.
    pub fn of<'a>(headings: impl IntoIterator<Item = &'a str>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let mut table = Self::new(headings);
        rows.into_iter().for_each(|row| _ = table.row(row));
        if table.0.is_empty() { String::new() } else { table.to_string() }
    }

    /// Cells are plain text, and none can start a row of its own. One that is too wide goes on in its own column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl fmt::Display>) -> &mut Self {
        self.0.add_row(cells.into_iter().map(line));
        self
    }
}

/// `None` for a pipe or a file, unless `COLUMNS` asks for a width.
fn terminal_width() -> Option<u16> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|width| *width > 0);
    asked.or_else(|| console::Term::stdout().size_checked().map(|(_, columns)| columns))
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, line) in self.0.lines().enumerate() {
            let line = line.trim_end();
            if index == 0 { writeln!(f, "{BOLD}{line}{BOLD:#}")? } else { writeln!(f, "{line}")? }
        }
        Ok(())
    }
}
