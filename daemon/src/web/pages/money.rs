//! What was spent and saved, as the ledger has summed it.

use std::collections::BTreeMap;

use forge_context::Levers;
use forge_models::{Tokens, Usd};
use jiff::civil::DateTime;
use maud::{Markup, html};

use crate::ledger::{By, Report, Row, Sum};
use crate::web::html::charts::{self, Pair};
use crate::web::html::figures::{NONE, percent, tokens};
use crate::web::html::{card, saving_tile, text, tile};
use crate::words::plural;

const LISTED: usize = 500;

pub fn pair(sum: &Sum) -> Option<Pair<Usd>> {
    sum.priced_cost().map(|cost| Pair { direct: cost + sum.saved, forge: cost })
}

pub fn periods(days: &[Row]) -> BTreeMap<DateTime, Pair<Usd>> {
    days.iter().filter_map(|day| Some((day.name.parse().ok()?, pair(&day.sum)?))).collect()
}

/// What is billed, which is never mixed with what a subscription covers.
pub fn billed(sum: &Sum) -> String {
    sum.priced_cost().map_or("unpriced".to_owned(), |_| sum.billed().to_string())
}

pub fn tiles(total: &Sum, today: Option<&Sum>) -> Markup {
    let today = |part: fn(&Sum) -> Usd| today.map(|today| format!("{} today", part(today)));
    let (is_split, direct) = (total.subscription > Usd::ZERO, total.cost + total.saved);
    let mut saved = match direct > Usd::ZERO {
        true => format!("{} of {direct}", percent(total.saved.dollars() / direct.dollars())),
        false => "net of what it cost to save".to_owned(),
    };
    if total.subscription_saved != Usd::ZERO {
        saved += &format!("; {} on subscriptions", total.subscription_saved);
    }
    let covered = today(|sum| sum.subscription).map_or(String::new(), |today| format!("{today}; "));
    html! {
        div.tiles {
            (tile(if is_split { "Billed" } else { "Spent" }, &billed(total), &today(Sum::billed).unwrap_or("at list prices".into())))
            @if is_split { (tile("Covered by subscriptions", &total.subscription.to_string(), &format!("{covered}at list prices"))) }
            (saving_tile(total.saved, &saved))
            (tile("Cache hit rate", &total.usage.cache_hit_rate().map_or(NONE.into(), percent), &format!("over {}", plural(total.calls, "call"))))
        }
    }
}

pub fn named_levers(by: Levers) -> [(&'static str, Usd); 4] {
    [
        ("Masking old results", by.masking),
        ("Choosing when to compact", by.compaction),
        ("The cache's lifetime", by.cache),
        ("Keep-alives' own cost", by.keep_alive),
    ]
}

pub fn levers(total: &Sum) -> Markup {
    let parts = [&named_levers(total.saved_by)[..], &[("Routing, on top of these", total.routing_saved)]].concat();
    card("What each lever saved", "Estimates, net of cache rewrites, recalls and retries.", charts::savings(&parts))
}

/// `project` shows one by its path.
pub fn whereabouts(report: &Report, project: impl Fn(&str) -> Markup) -> Markup {
    let part = |heading: &str, by: By| {
        let label = |name: &str| match name {
            "" => text("(not known)"),
            _ if by == By::Project => project(name),
            _ => text(name),
        };
        let rows = report.rows_up_to(by, LISTED).iter().map(|row| (label(&row.name), row.sum.priced_cost())).collect();
        html! { div { h3 { (heading) } (charts::shares(rows, report.total.cost)) } }
    };
    let note = if report.total.subscription > Usd::ZERO { "Billed and subscription dollars together." } else { "" };
    let parts = html! { div.thirds { (part("By project", By::Project)) (part("By model", By::Model)) (part("By agent", By::Agent))
        @if report.rows_up_to(By::Machine, 1).len() > 1 { (part("By machine", By::Machine)) }
    } };
    card("Where the money went", note, parts)
}

pub fn notes(total: &Sum) -> impl Iterator<Item = String> {
    let (Sum { earlier, estimated, subscription, unpriced, overstated, .. }, none) = (*total, Usd::ZERO);
    let notes = [
        (
            subscription > none,
            format!("Charts and tables include {subscription} that subscriptions covered, at list prices."),
        ),
        (earlier > none, format!("{earlier} was spent before Forge first saw the project.")),
        (overstated != none, format!("Savings leave out {overstated} that Forge 0.1.0 booked, which was overstated.")),
        (estimated > none, format!("{estimated} is estimated, for calls that were cut short.")),
        (
            unpriced > Tokens::ZERO,
            format!("Amounts leave out {} tokens of models with no known price.", tokens(unpriced)),
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}
