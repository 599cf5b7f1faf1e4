//! Spend against each ceiling, and use against each subscription's quota.

use forge_config::{Counts, Period};
use forge_models::Usd;
use jiff::{Timestamp, ZonedDateTime};
use maud::{Markup, html};

use super::Scene;
use crate::ledger::{Standing, Window};
use crate::web::html::charts::bar;
use crate::web::html::figures::{duration, last_part, percent};
use crate::web::html::{self, empty, folded};

const SHOWN: usize = 4;
/// The bar turns yellow and then red at these shares.
const CAUTION_AT: f64 = 0.75;
const ALARM_AT: f64 = 0.9;

/// With a project's path, the ceilings of other projects are left out.
pub fn card(scene: &Scene, project: Option<&str>) -> Markup {
    let ledgers = &scene.sources.projects.ledgers;
    let mut standings = ledgers.standings();
    standings.retain(|(path, _)| path.is_empty() || project.is_none_or(|project| project == path));
    standings.sort_by_key(|(path, standing)| (!path.is_empty(), (standing.used().unwrap_or_default() * -1e6) as i64));
    let windows = ledgers.quota.windows().into_iter().map(|window| quota(&window, &scene.now));
    let meters: Vec<_> = windows.chain(standings.iter().map(|(path, it)| ceiling(path, it, &scene.now))).collect();
    let list = |meters: &[Markup]| html! { div.limits { @for meter in meters { (meter) } } };
    let body = match meters.is_empty() {
        true => empty(
            "No ceiling is set. `forgectl budget set 50 --period month` sets one. A subscription's quota appears here with \
             its first call.",
        ),
        false => folded(&meters, SHOWN, list),
    };
    html::card("Ceilings and quota", "", body)
}

fn meter(name: &str, figure: &str, used: f64, facts: impl IntoIterator<Item = Option<String>>) -> Markup {
    let class = match used {
        ALARM_AT.. => "loss",
        CAUTION_AT.. => "caution",
        _ => "plain",
    };
    html! {
        div {
            div.spread { bdi { (name) } span.figure { (figure) } }
            (bar(class, used))
            small { (facts.into_iter().flatten().collect::<Vec<_>>().join(" ")) }
        }
    }
}

fn until(at: Timestamp, now: &ZonedDateTime) -> String {
    duration(now.timestamp().duration_until(at))
}

fn ceiling(path: &str, standing: &Standing, now: &ZonedDateTime) -> Markup {
    let Standing { limit, pace, subscription, .. } = *standing;
    let used = standing.used().unwrap_or_default();
    let period = match limit.period {
        Period::Total => "in total".to_owned(),
        Period::Day => "today".to_owned(),
        period => format!("this {period}"),
    };
    let outlook = match (pace.reached_at, pace.projected) {
        _ if used >= 1.0 => Some("The ceiling is reached.".to_owned()),
        (Some(at), _) => Some(format!("At this pace it is reached in {}.", until(at, now))),
        (None, projected) => projected.map(|projected| format!("On pace for {projected}.")),
    };
    let counts = match limit.counts {
        Counts::Billed => Some("Only billed dollars count.".to_owned()),
        _ => (subscription > Usd::ZERO).then(|| format!("Subscriptions covered {subscription} of it.")),
    };
    let name = format!("{}, {period}", if path.is_empty() { "All projects" } else { last_part(path) });
    let figure = format!("{} of {}", standing.counted(), limit.ceiling.unwrap_or_default());
    meter(
        &name,
        &figure,
        used,
        [outlook, pace.renews_at.map(|at| format!("Starts again in {}.", until(at, now))), counts],
    )
}

fn quota(window: &Window, now: &ZonedDateTime) -> Markup {
    let facts = [
        window.runs_out_at.map(|at| format!("At this pace it runs out in {}.", until(at, now))),
        window.resets_at.map(|at| format!("Resets in {}.", until(at, now))),
        window.overage.then(|| "The plan is used up, so calls are billed.".to_owned()),
    ];
    let (name, used) = (format!("{}, {} quota", window.subscription, window.name), window.used_share);
    meter(&name, &format!("{} used", percent(used)), used, facts)
}
