//! The charts that both pages share, as plain HTML and SVG.

use std::collections::BTreeMap;

use jiff::{
    Span, Unit,
    civil::{DateTime, Time},
};

use super::{
    markup::{self, Html, Text, html},
    plot::{Plot, round_step},
};
use crate::output::usd;

const TIME_TICKS: i64 = 10;
const CALL_TICKS: f64 = 6.0;
const WIDEST_COLUMN: f64 = 34.0;

/// One quantity, as it was or would be without Forge and with it.
#[derive(Clone, Copy, Default)]
pub struct Pair {
    pub direct: f64,
    pub forge: f64,
}

impl Pair {
    fn highest(self) -> f64 {
        self.direct.max(self.forge)
    }
}

/// What to call the two sides, which says which of them is the estimate.
#[derive(Clone, Copy)]
pub struct Legend {
    pub direct: &'static str,
    pub forge: &'static str,
}

impl Legend {
    fn above(self, chart: Html) -> Html {
        let Self { direct, forge } = self;
        html!(
            "<div class=\"legend\"><span class=\"direct\">{direct}</span><span class=\"forge\">{forge}</span></div>{chart}"
        )
    }
}

fn highest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

/// Columns of spend. Each period starts on a day (`2026-03-02`) or an hour (`2026-03-02T09:00`); many days are grouped.
pub fn spend_over_time<'a>(legend: Legend, periods: impl IntoIterator<Item = (&'a str, Pair)>) -> Html {
    let periods = periods.into_iter().filter_map(|(start, pair)| Some((start.parse().ok()?, pair)));
    let periods: BTreeMap<DateTime, Pair> = periods.collect();
    let (Some(&first), Some(&last)) = (periods.keys().next(), periods.keys().next_back()) else {
        return markup::card("Spend over time", "", markup::empty("No priced spend."));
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
    let mut slots = BTreeMap::<i64, Pair>::new();
    for (&start, pair) in &periods {
        let sum = slots.entry(slot(start)).or_default();
        *sum = Pair { direct: sum.direct + pair.direct, forge: sum.forge + pair.forge };
    }

    let count = slot(last) + 1;
    let plot = Plot::new(1000.0, 240.0, highest(slots.values().map(|pair| pair.highest())));
    let middle = |slot: i64| (slot as f64 + 0.5) / count as f64;
    let width = ((plot.x(1.0) - plot.x(0.0)) / count as f64 * 0.4).clamp(1.0, WIDEST_COLUMN);
    let columns = slots.iter().map(|(&slot, pair)| {
        let column = |class, x: f64, value| {
            let (y, height) = (plot.y(value), plot.y(0.0) - plot.y(value));
            html!("<rect class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" rx=\"2\"/>")
        };
        let x = plot.x(middle(slot));
        let tip = format!("{}: {} without Forge, {} with it", label(slot), usd(pair.direct), usd(pair.forge));
        let (direct, forge) = (column("direct", x - width, pair.direct), column("forge", x, pair.forge));
        html!("<g><title>{}</title>{direct}{forge}</g>", Text(&tip))
    });
    let ticks = (0..count).step_by((count / TIME_TICKS + 1) as usize).map(|slot| (middle(slot), label(slot)));
    let places = if plot.step >= 1.0 { 0 } else { (-plot.step.log10()).ceil().max(2.0) as usize };
    let chart = plot.draw(("wide", "Spend over time"), |value| format!("${value:.places$}"), ticks, columns.collect());
    let note = match (first.date(), last.date()) {
        (first, last) if first == last => format!("By {name}, on {first}."),
        (first, last) => format!("By {name}, from {first} to {last}."),
    };
    markup::card("Spend over time", &note, legend.above(html!("<div class=\"scroll\">{chart}</div>")))
}

fn bar(class: &str, value: f64, highest: f64) -> Html {
    let percent = if highest > 0.0 { 100.0 * value.max(0.0) / highest } else { 0.0 };
    html!("<i class=\"{class}\" style=\"width:{percent:.1}%\"></i>")
}

fn bar_row(label: &str, bars: Html, figure: &str) -> Html {
    html!("<span title=\"{0}\">{0}</span><div>{bars}</div><div class=\"figure\">{1}</div>", Text(label), Text(figure))
}

/// Two bars for each model that has a price.
pub fn spend_by_model(legend: Legend, models: &[(&str, Option<Pair>)]) -> Html {
    let top = highest(models.iter().filter_map(|(_, pair)| pair.map(Pair::highest)));
    let row = |&(model, pair): &(&str, Option<Pair>)| match pair {
        Some(Pair { direct, forge }) => {
            let bars = Html::from_iter([bar("direct", direct, top), bar("forge", forge, top)]);
            bar_row(model, bars, &format!("{} → {}", usd(direct), usd(forge)))
        }
        None => bar_row(model, Html::default(), "unpriced"),
    };
    let chart = match models {
        [] => markup::empty("No calls."),
        _ => legend.above(html!("<div class=\"bars\">{}</div>", models.iter().map(row).collect::<Html>())),
    };
    markup::card("Spend by model", "At list prices.", chart)
}

/// One bar for each amount, with its share of `whole`.
pub fn shares(parts: &[(&str, f64)], whole: f64) -> Html {
    if parts.is_empty() || whole <= 0.0 {
        return markup::empty("None.");
    }
    let top = highest(parts.iter().map(|(_, amount)| *amount));
    let row = |&(label, amount): &(&str, f64)| {
        bar_row(label, bar("plain", amount, top), &format!("{} · {:.0}%", usd(amount), 100.0 * amount / whole))
    };
    html!("<div class=\"bars\">{}</div>", parts.iter().map(row).collect::<Html>())
}

/// The prompt sizes of one conversation, by the number of the call.
pub struct Series {
    pub caption: String,
    pub calls: Vec<(u64, Pair)>,
}

pub fn context_size(legend: Legend, note: &str, conversations: &[Series]) -> Html {
    let width = if conversations.len() == 1 { 1000.0 } else { 490.0 };
    let chart = match conversations {
        [] => markup::empty("No calls to show."),
        _ => legend.above(markup::columns(conversations.iter().map(|series| series.draw(width)))),
    };
    markup::card("Context size per call", note, chart)
}

impl Series {
    fn draw(&self, width: f64) -> Html {
        let plot = Plot::new(width, 120.0 + width / 7.0, highest(self.calls.iter().map(|(_, pair)| pair.highest())));
        let last = self.calls.last().map_or(1, |(call, _)| *call);
        let along = |call: u64| call.saturating_sub(1) as f64 / last.saturating_sub(1).max(1) as f64;
        let points = |side: fn(&Pair) -> f64| {
            let point = |(call, pair): &(u64, Pair)| format!("{:.1},{:.1}", plot.x(along(*call)), plot.y(side(pair)));
            // A line of one point is drawn, as a dot, only if the point is repeated.
            self.calls.first().into_iter().chain(&self.calls).map(point).collect::<Vec<_>>()
        };
        let (direct, forge) = (points(|pair| pair.direct).join(" "), points(|pair| pair.forge));
        let back = forge.iter().rev().map(String::as_str).collect::<Vec<_>>().join(" ");
        let (forge, floor) = (forge.join(" "), plot.y(0.0));
        let marks = html!(
            "<polygon class=\"direct\" points=\"{direct} {back}\"/>\
             <polygon class=\"forge\" points=\"{forge} {:.1},{floor:.1} {:.1},{floor:.1}\"/>\
             <polyline class=\"direct\" points=\"{direct}\"/><polyline class=\"forge\" points=\"{forge}\"/>",
            plot.x(along(last)),
            plot.x(0.0),
        );
        let step = round_step((last as f64 / CALL_TICKS).max(1.0)) as u64;
        let calls = std::iter::once(1).chain((step..=last).step_by(step as usize).filter(|call| *call > 1));
        let ticks = calls.map(|call| (along(call), if call == 1 { "call 1".to_owned() } else { call.to_string() }));
        let tokens = |value: f64| if value < 1e3 { format!("{value:.0}") } else { format!("{}k", value / 1e3) };
        let chart = plot.draw(("", "Tokens in each call's prompt"), tokens, ticks, marks);
        html!("<figure><figcaption>{}</figcaption>{chart}</figure>", Text(&self.caption))
    }
}
