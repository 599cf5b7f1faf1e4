//! The charts that the dashboard and the saved pages share. Most show a [`Pair`], under a [`Legend`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forge_api::view::figures::usd;
use forge_models::{Tokens, Usd};
use jiff::civil::{DateTime, Time};
use jiff::{Span, Unit};
use maud::{Markup, html};

use super::figures::{percent, tokens};
use super::plot::{Plot, Share, area, round_step};
use super::{card, empty, folded};

const SHOWN_SHARES: usize = 12;
const TICKS: i64 = 7;
/// Fewer columns than this are drawn as wide as this many would be.
const FEWEST_COLUMNS: f64 = 14.0;

/// One quantity, as it was or would be without Forge and with it.
#[derive(Clone, Copy, Default)]
pub struct Pair<T> {
    pub direct: T,
    pub forge: T,
}

/// What to call the two sides, which says which of them is the estimate.
#[derive(Clone, Copy)]
pub struct Legend {
    pub direct: &'static str,
    pub forge: &'static str,
}

impl Legend {
    /// For what went through Forge.
    pub const METERED: Self = Self { direct: "Without Forge (estimate)", forge: "With Forge" };

    pub fn above(self, chart: Markup) -> Markup {
        html! { div.legend { span.forge { (self.forge) } span.direct { (self.direct) } } (chart) }
    }
}

/// Columns of spend. Each period starts on a day or an hour, and many days are grouped.
pub fn spend_over_time(legend: Legend, periods: &BTreeMap<DateTime, Pair<Usd>>) -> Markup {
    let is_nothing = periods.values().all(|pair| pair.direct.max(pair.forge) <= Usd::ZERO);
    let (Some(&first), Some(&last), false) = (periods.keys().next(), periods.keys().next_back(), is_nothing) else {
        return card("Spend over time", "", empty("No priced spend."));
    };
    let (unit, length, name, format) = match first.duration_until(last).as_hours() / 24 {
        _ if periods.keys().any(|start| start.time() != Time::midnight()) => {
            (Unit::Hour, Span::new().hours(1), "hour", "%b %-d, %H:%M")
        }
        ..=90 => (Unit::Day, Span::new().days(1), "day", "%b %-d"),
        91..=600 => (Unit::Week, Span::new().weeks(1), "week", "%b %-d"),
        _ => (Unit::Month, Span::new().months(1), "month", "%b %Y"),
    };
    let origin = if unit == Unit::Month { first.first_of_month() } else { first };
    let slot = |time| origin.until(time).and_then(|span| span.total((unit, origin))).unwrap_or(0.0) as i64;
    let label = |slot: i64| origin.saturating_add(length * slot).strftime(format).to_string();
    let mut slots = BTreeMap::<i64, Pair<Usd>>::new();
    for (&start, pair) in periods {
        let sum = slots.entry(slot(start)).or_default();
        *sum = Pair { direct: sum.direct + pair.direct, forge: sum.forge + pair.forge };
    }

    let count = slot(last) + 1;
    let plot = Plot::new(slots.values().map(|pair| pair.direct.max(pair.forge).dollars()));
    let (middle, width) = (|slot: i64| (slot as f64 + 0.5) / count as f64, 0.38 / FEWEST_COLUMNS.max(count as f64));
    let column = |class: &str, x: f64, value: Usd| {
        let y = plot.y(value.dollars());
        html! { rect class=(class) x=(Share(x)) y=(Share(y)) width=(Share(width)) height=(Share(1.0 - y)) rx="2" {} }
    };
    let columns = html! {
        @for (&slot, pair) in &slots {
            g {
                title { (label(slot)) ": " (pair.forge) " with Forge, " (pair.direct) " without" }
                (column("direct", middle(slot) - width, pair.direct))
                (column("forge", middle(slot), pair.forge))
            }
        }
    };
    let ticks = (0..count).step_by(((count - 1) / TICKS + 1) as usize).map(|slot| (middle(slot), label(slot)));
    let places = if plot.step >= 1.0 { 0 } else { (-plot.step.log10()).ceil().max(2.0) as usize };
    let note = match (first.date(), last.date()) {
        (first, last) if first == last => format!("By {name}, on {first}."),
        (first, last) => format!("By {name}, from {first} to {last}."),
    };
    let chart = plot.draw("Spend over time", |value| format!("${value:.places$}"), ticks, columns);
    card("Spend over time", &note, legend.above(chart))
}

pub fn bar(class: &str, share: f64) -> Markup {
    html! { svg.bar aria-hidden="true" { rect class=(class) width=(Share(share)) height="100%" rx="2" {} } }
}

/// Each row is a label, its bars and its figure.
fn bars(rows: impl Iterator<Item = [Markup; 3]>) -> Markup {
    html! { div.bars { @for [label, bars, figure] in rows { bdi { (label) } div { (bars) } div.figure { (figure) } } } }
}

/// Two bars for each model that has a price.
pub fn spend_by_model(legend: Legend, mut models: Vec<(&str, Option<Pair<Usd>>)>) -> Markup {
    let size = |pair: &Option<Pair<Usd>>| pair.map(|pair| pair.direct.max(pair.forge));
    models.sort_by_key(|(_, pair)| Reverse(size(pair)));
    let top = models.first().and_then(|(_, pair)| size(pair)).unwrap_or_default().dollars();
    let row = |&(model, pair): &(&str, Option<Pair<Usd>>)| match pair {
        Some(Pair { direct, forge }) => [
            html! { @if model.is_empty() { "(none)" } (model) },
            html! { (bar("direct", direct.dollars() / top)) (bar("forge", forge.dollars() / top)) },
            html! { (direct) " → " (forge) },
        ],
        None => [html! { (model) }, html! {}, html! { "unpriced" }],
    };
    let chart = if models.is_empty() { empty("No calls.") } else { legend.above(bars(models.iter().map(row))) };
    card("Spend by model", "At list prices.", chart)
}

/// One bar for each amount, with its share of `whole`. An amount that is missing has no known price.
pub fn amounts(parts: &[(Markup, Option<f64>)], whole: f64, are_savings: bool) -> Markup {
    let top = parts.iter().filter_map(|(_, dollars)| *dollars).map(f64::abs).fold(0.0, f64::max);
    let row = |(label, dollars): &(Markup, Option<f64>)| {
        let Some(dollars) = *dollars else { return [label.clone(), html! {}, html! { "unpriced" }] };
        let (is_gain, is_loss) = (are_savings && dollars > 0.0, dollars < 0.0);
        let gain_or_cost = if is_gain { "forge" } else { "plain" };
        let figure = html! { span.gain[is_gain].loss[is_loss] { (usd(dollars)) } small { @if whole > 0.0 { (percent(dollars / whole)) } } };
        [label.clone(), bar(if is_loss { "loss" } else { gain_or_cost }, dollars.abs() / top), figure]
    };
    match parts {
        [] if are_savings => empty("Nothing yet. Savings come once a session has a history to shorten."),
        [] => empty("None."),
        _ => folded(parts, SHOWN_SHARES, |parts| bars(parts.iter().map(row))),
    }
}

/// The prompt sizes of one conversation.
#[derive(Default)]
pub struct Series {
    pub caption: String,
    /// By the number of the call, counted from 1.
    pub calls: Vec<(u64, Pair<Tokens>)>,
    /// What happened at a call: its class, and its name.
    pub marks: Vec<(u64, &'static str, String)>,
}

pub fn context_size(legend: Legend, note: &str, conversations: &[Series]) -> Markup {
    let chart = match conversations {
        [] => empty("No calls to show."),
        _ => legend.above(html! { div.columns { @for series in conversations { (series.draw()) } } }),
    };
    card("Context size per call", note, chart)
}

impl Series {
    fn along(&self, call: u64) -> f64 {
        let last = self.calls.last().map_or(1, |(call, _)| *call);
        call.saturating_sub(1) as f64 / last.saturating_sub(1).max(1) as f64
    }

    fn line(&self, plot: &Plot, class: &str, side: fn(&Pair<Tokens>) -> Tokens) -> Markup {
        area(class, self.calls.iter().map(|(call, pair)| (self.along(*call), plot.y(side(pair).as_f64()))))
    }

    /// Small enough for a table's cell.
    pub fn spark(&self) -> Markup {
        let plot = Plot::new(self.calls.iter().map(|(_, pair)| pair.forge.as_f64()));
        html! { span.spark aria-hidden="true" { (self.line(&plot, "forge", |pair| pair.forge)) } }
    }

    fn draw(&self) -> Markup {
        let plot = Plot::new(self.calls.iter().map(|(_, pair)| pair.direct.max(pair.forge).as_f64()));
        let marks = html! {
            (self.line(&plot, "direct", |pair| pair.direct))
            (self.line(&plot, "forge", |pair| pair.forge))
            @for (call, class, name) in &self.marks {
                @let x = Share(self.along(*call));
                g.mark.(class) { title { (name) } line x1=(x) x2=(x) y1="0" y2="100%" {} circle cx=(x) cy="0" r="5" {} }
            }
        };
        let last = self.calls.last().map_or(1, |(call, _)| *call);
        let step = round_step((last as f64 / TICKS as f64).max(1.0)) as u64;
        let calls = std::iter::once(1).chain((step..=last).step_by(step as usize).filter(|call| *call > 1));
        let ticks =
            calls.map(|call| (self.along(call), if call == 1 { "call 1".to_owned() } else { call.to_string() }));
        let chart = plot.draw("Tokens in each call's prompt", |value| tokens(Tokens(value as u64)), ticks, marks);
        html! { figure { @if !self.caption.is_empty() { figcaption { (self.caption) } } (chart) } }
    }
}
