//! The parts that every page is made of. Templates escape all text, and nothing here loads anything from outside.

pub mod charts;
pub mod figures;
mod plot;

use forge_models::Usd;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub const STYLE: &str = include_str!("style.css");
/// A saved page needs nothing but its own style sheet, so the browser is told to refuse all else.
const SAVED_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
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

/// A page in one file, with no script.
pub fn saved(title: &str, subtitle: &str, sections: Markup) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content=(SAVED_POLICY);
        style { (PreEscaped(STYLE)) }
    };
    document(title, head, html! { main { (heading(title, html! { (subtitle) })) (sections) } })
}

pub fn heading(title: &str, subtitle: Markup) -> Markup {
    html! { header { h1 { bdi { (title) } } p { (subtitle) } } }
}

/// A headline figure.
pub fn tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (value) } small { (note) } } }
}

/// A headline figure in the colour of a gain or a loss.
pub fn saving_tile(saved: Usd, note: &str) -> Markup {
    html! {
        div.tile {
            span { "Estimated saving" @if saved < Usd::ZERO { " (a loss)" } }
            strong { (saving(saved)) }
            small { (note) }
        }
    }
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

/// The first `labels` columns hold words, and the rest figures. On a narrow screen each row becomes a block.
pub fn table<const N: usize>(headings: [&str; N], labels: usize, rows: impl Iterator<Item = [Markup; N]>) -> Markup {
    html! {
        table {
            thead { tr { @for (column, text) in headings.iter().enumerate() { th.figure[column >= labels] scope="col" { (text) } } } }
            tbody {
                @for row in rows {
                    tr { @for (column, cell) in row.iter().enumerate() { td.figure[column >= labels] data-label=(headings[column]) { (cell) } } }
                }
            }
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

pub fn notes(notes: impl IntoIterator<Item = String>) -> Markup {
    html! { footer { ul { @for note in notes { li { (prose(&note)) } } } } }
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
