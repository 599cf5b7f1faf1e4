//! Tables without borders, which fit the terminal.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};

use super::{BOLD, line};

/// A heading that starts with `>` aligns its column to the right, and keeps its cells on one line. Cells are plain
/// text, and none can start a row of its own: one that is too wide goes on in its own column. With no rows it is empty.
pub fn table(headings: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|text| text.as_ref().trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|cells| cells.into_iter().map(line)));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.as_ref().starts_with('>') {
            column.set_constraint(ColumnConstraint::ContentWidth).set_cell_alignment(CellAlignment::Right);
        }
    }
    if let Some(width) = terminal_width() {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    let mut lines = table.lines().filter(|_| !table.is_empty());
    let heading = lines.next().map(|line| format!("{BOLD}{}{BOLD:#}\n", line.trim_end()));
    heading.into_iter().chain(lines.map(|line| format!("{}\n", line.trim_end()))).collect()
}

/// `None` for a pipe or a file, unless `COLUMNS` asks for a width.
fn terminal_width() -> Option<u16> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|width| *width > 0);
    asked.or_else(|| console::Term::stdout().size_checked().map(|(_, columns)| columns))
}
