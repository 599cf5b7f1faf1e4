//! The sections of a document, laid out for a page.

use forge_api::view::figures::{ALARM_AT, CAUTION_AT};
use forge_api::view::{Amounts, Figure, Meter, Section, Table};
use maud::{Markup, PreEscaped, html};

use super::{STYLE, card, charts, document, empty, prose, table, text};

/// A saved page needs nothing but its own style sheet, so the browser is told to refuse all else.
const SAVED_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A page in one file, with no script. Unlike a terminal's text, it is read from the top.
pub fn saved(title: &str, sections: &[Section], charts: Markup) -> String {
    let all = |wanted: fn(&&Section) -> bool| html! { @for it in sections.iter().filter(wanted) { (section(it)) } };
    let head = html! {
        meta http-equiv="Content-Security-Policy" content=(SAVED_POLICY);
        style { (PreEscaped(STYLE)) }
    };
    let body = html! {
        header { h1 { (title) } (all(|it| matches!(it, Section::Text(_)))) }
        (all(|it| matches!(it, Section::Figures(_) | Section::Advice(..))))
        div.columns { (all(|it| matches!(it, Section::Amounts(_)))) }
        (charts)
        (all(|it| matches!(it, Section::Table(_) | Section::Notes(_))))
    };
    document(title, head, html! { main { (body) } })
}

pub fn section(section: &Section) -> Markup {
    match section {
        Section::Text(text) => empty(text),
        Section::Figures(figures) => html! { div.tiles { @for figure in figures { (tile(figure)) } } },
        Section::Table(Table { rows, .. }) if rows.is_empty() => html! {},
        Section::Table(it @ Table { title, rows, more, .. }) => {
            card(title, "", html! { (plain_table(it, rows)) @if let Some(more) = more { p.note { (more) } } })
        }
        Section::Amounts(Amounts { title, parts, whole, are_savings }) => {
            let parts: Vec<_> = parts.iter().map(|(name, dollars)| (text(name), Some(*dollars))).collect();
            card(title, "", charts::amounts(&parts, *whole, *are_savings))
        }
        Section::Meter(it) => meter(it, &text(&it.name), false),
        Section::Advice(title, all) => {
            steps(title, all.iter().map(|(text, worth)| html! { (prose(text)) " " strong { (worth) } }))
        }
        Section::Notes(notes) => html! { footer { ul { @for note in notes { li { (prose(note)) } } } } },
    }
}

pub fn steps(title: &str, steps: impl IntoIterator<Item = Markup>) -> Markup {
    card(title, "", html! { ol.steps { @for step in steps { li { (step) } } } })
}

fn tile(Figure { label, value, note, sign }: &Figure) -> Markup {
    html! { div.tile { span { (label) } strong { span.gain[*sign > 0.0].loss[*sign < 0.0] { (value) } } small { (note) } } }
}

/// Some of a table's rows, under its headings.
pub fn plain_table(Table { headings, .. }: &Table, rows: &[Vec<String>]) -> Markup {
    let name = |name: &String| html! { bdi.clip title=(name) { (name) } };
    table(headings, rows.iter().map(|row| [name(&row[0])].into_iter().chain(row[1..].iter().map(text))))
}

pub fn meter(meter: &Meter, name: &Markup, is_refusing: bool) -> Markup {
    let used = meter.used.unwrap_or_default();
    let class = match used {
        _ if is_refusing => "loss",
        ALARM_AT.. => "loss",
        CAUTION_AT.. => "caution",
        _ => "plain",
    };
    html! {
        div {
            div.spread { bdi { (name) } span.figure title=(meter.detail) { (meter.figure) } }
            (charts::bar(class, used))
            small { @if is_refusing { span.loss { "Refusing calls. " } } (meter.facts.join(" ")) }
        }
    }
}
