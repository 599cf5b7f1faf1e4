//! The parts that every page is made of. Templates escape all text, and nothing here loads anything from outside.

mod charts;
mod figures;
mod plot;
mod sections;

pub use charts::*;
pub use figures::*;
use forge_models::Usd;
pub use maud::{Markup, html};
pub use sections::*;

pub const STYLE: &str = include_str!("style.css");

pub fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (maud::DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (title) }
            }
            body { (body) }
        }
    };
    // A page may end up in a terminal, and no control character means anything in one.
    page.into_string().replace(|c: char| c.is_control() && c != '\n', " ") + "\n"
}

pub fn heading(title: &str, subtitle: Markup) -> Markup {
    html! { header { h1 { bdi { (title) } } p { (subtitle) } } }
}

pub fn saving(saved: Usd) -> Markup {
    html! { span.gain[saved > Usd::ZERO].loss[saved < Usd::ZERO] { (saved) } }
}

pub fn card(title: &str, note: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } @if !note.is_empty() { p.note { (note) } } (body) } }
}

pub fn empty(message: &str) -> Markup {
    html! { p.empty { (prose(message)) } }
}

/// A message in which backticks mark commands and keys.
pub fn prose(message: &str) -> Markup {
    let parts: Vec<_> = message.split('`').collect();
    html! {
        @if parts.len().is_multiple_of(2) { (message) }
        @else { @for (number, part) in parts.iter().enumerate() { @if number % 2 == 0 { (part) } @else { code { (part) } } } }
    }
}

/// A heading that starts with `>` is that of figures. On a narrow screen each row becomes a block.
pub fn table(headings: &[impl AsRef<str>], rows: impl Iterator<Item = impl IntoIterator<Item = Markup>>) -> Markup {
    let columns =
        || headings.iter().map(|text| (text.as_ref().trim_start_matches('>'), text.as_ref().starts_with('>')));
    html! {
        table {
            thead { tr { @for (text, is_figure) in columns() { th.figure[is_figure] scope="col" { (text) } } } }
            tbody { @for row in rows { tr { @for ((text, is_figure), cell) in columns().zip(row) { td.figure[is_figure] data-label=(text) { (cell) } } } } }
        }
    }
}

/// Lists the first few, and the rest on request.
pub fn folded<T>(all: &[T], shown: usize, list: impl Fn(&[T]) -> Markup) -> Markup {
    let (first, rest) = all.split_at(shown.min(all.len()));
    html! { (list(first)) @if !rest.is_empty() { details { summary { (rest.len()) " more" } (list(rest)) } } }
}

/// A cell, or any part, that is only text.
pub fn text(text: impl ToString) -> Markup {
    html! { (text.to_string()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_mark_code_and_what_they_hold_stays_text() {
        assert_eq!(prose("run `<b>` now").into_string(), "run <code>&lt;b&gt;</code> now");
        assert_eq!(prose("a ` b").into_string(), "a ` b");
    }
}
