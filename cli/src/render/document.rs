//! A document that the daemon has worded, laid out for a terminal.

use forge_api::view::{Amounts, Document, Figure, Meter, Section, Table};

use super::{bar, fields, gauge};
use crate::prelude::*;

/// Tables that follow each other line up at this width.
const NAME_CHARS: usize = 36;
const BAR_WIDTH: usize = 20;

/// From a reply's `document`.
pub fn document(json: &str) -> String {
    let Ok(document) = serde_json::from_str::<Document>(json) else {
        return "The running forged is of another version. Run `forgectl stop` and try again.".into();
    };
    render::paragraphs(document.into_iter().map(section))
}

fn section(section: Section) -> String {
    match section {
        Section::Text(text) => line(text),
        Section::Figures(figures) => fields(figures.iter().map(figure)),
        Section::Table(shown) => table(shown),
        Section::Amounts(shown) => amounts(shown),
        Section::Meter(shown) => meter(shown),
        Section::Advice(title, steps) => {
            let step = |((text, worth), number)| format!("\n{number}. {} {}", line(text), paint(BOLD, worth));
            paint(BOLD, title) + &steps.into_iter().zip(1..).map(step).collect::<String>()
        }
        Section::Notes(notes) => notes.iter().map(|note| paint(DIM, line(note)) + "\n").collect(),
    }
}

fn figure(Figure { label, value, note, sign }: &Figure) -> (&str, String) {
    let style = match *sign {
        0.0 => BOLD,
        ..0.0 => BAD.bold(),
        _ => GOOD.bold(),
    };
    (label, paint(style, value) + &if note.is_empty() { String::new() } else { line(format!(" ({note})")) })
}

fn table(Table { mut headings, mut rows, more, clips, .. }: Table) -> String {
    if clips {
        headings[0] = format!("{:NAME_CHARS$}", headings[0]);
        for row in rows.iter_mut().filter(|row| row[0].chars().count() > NAME_CHARS) {
            row[0] = row[0].chars().take(NAME_CHARS - 1).chain(['…']).collect();
        }
    }
    render::table(&headings, rows) + &more.unwrap_or_default()
}

fn amounts(Amounts { title, parts, whole, are_savings }: Amounts) -> String {
    let row = |(name, dollars): (String, f64)| {
        let bar = if are_savings { String::new() } else { bar(dollars / whole, 0.0, BAR_WIDTH) };
        cells![name, usd(dollars), or_dash((whole > 0.0).then(|| percent(dollars / whole))), bar]
    };
    let headings = [&*title, if are_savings { ">Saved" } else { ">Cost" }, ">Share", ""];
    table(Table { clips: true, ..Table::new(&headings, parts.into_iter().map(row)) })
}

fn meter(Meter { name, figure, detail, used, reserved, facts }: Meter) -> String {
    let bar = used.map(|used| gauge(used, reserved) + " ").unwrap_or_default();
    let lines: Vec<_> = [format!("{bar}{figure} {}", line(detail))].into_iter().chain(facts.iter().map(line)).collect();
    if name.is_empty() { lines.join("\n") } else { format!("{}\n  {}", paint(BOLD, line(name)), lines.join("\n  ")) }
}
