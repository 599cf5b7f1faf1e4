//! Tables without borders.

use std::fmt;

use comfy_table::{CellAlignment, presets};

use super::{BOLD, plain};

pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that starts with `>` aligns its column to the right.
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings: Vec<&str> = headings.into_iter().collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        for (column, heading) in table.column_iter_mut().zip(&headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    /// Cells are plain text.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl fmt::Display>) -> &mut Self {
        self.0.add_row(cells.into_iter().map(plain));
        self
    }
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
