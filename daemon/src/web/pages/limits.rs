//! The card of ceilings and quotas, and the alerts that hold now.

use forge_api::view::Meter;
use forge_config::{Counts, Enforcement};
use forge_models::Usd;

use super::Scene;
use super::sessions::Session;
use crate::clock;
use crate::ledger::{Holder, Standing};
use crate::views::limits::{ceiling, period, window};
use crate::web::html::*;

/// Beside all that have an alert.
const SHOWN: usize = 12;

pub struct Limit {
    name: Markup,
    meter: Meter,
    is_refusing: bool,
    alert: Option<String>,
}

/// Those that refuse calls first, and then the fullest. With a project's path, other projects' ceilings are left out.
pub fn all(scene: &Scene, project: Option<&str>, sessions: &[Session]) -> Vec<Limit> {
    let (ledgers, mut all) = (&scene.forge.projects.ledgers, Vec::new());
    let windows = ledgers.quota.windows();
    for one in &windows {
        let meter = window(one, &windows, clock::now());
        all.push(Limit { name: text(&meter.name), meter, is_refusing: false, alert: one.alerts().pop() });
    }
    for (path, standing) in ledgers.standings() {
        if path.is_empty() || project.is_none_or(|project| project == path) {
            let name = if path.is_empty() { text("All projects") } else { scene.project(&path) };
            all.push(of(html! { (name) ", " (period(standing.limit.period).unwrap_or("in total".into())) }, &standing));
        }
    }
    all.extend(sessions.iter().filter(|session| session.is_running).flat_map(|session| of_session(scene, session)));
    let urgency = |limit: &Limit| (limit.is_refusing, limit.meter.used);
    all.sort_by(|a, b| urgency(b).partial_cmp(&urgency(a)).unwrap_or(std::cmp::Ordering::Equal));
    all
}

/// The ceiling that `run --budget` gave it.
pub fn of_session(scene: &Scene, session: &Session) -> Vec<Limit> {
    let (project, name) = session.activity.last().session();
    let spends = scene.forge.projects.with_key(project).and_then(|project| {
        let budget = project.budget();
        Some(project.ledger.lock().ok()?.spends(&budget, Some(name)))
    });
    let own = spends.into_iter().flatten().filter(|standing| standing.holder == Holder::Session);
    own.map(|standing| of(html! { (session.link(scene)) ", in this session" }, &standing)).collect()
}

/// A card has no room for a meter's detail, so the parts of it that change what the figure means become facts.
fn of(name: Markup, standing: &Standing) -> Limit {
    let (mut meter, Standing { limit, subscription, .. }) = (ceiling(standing, false, clock::now()), standing);
    let is_counted = *subscription > Usd::ZERO && limit.counts == Counts::All;
    meter.facts.extend(is_counted.then(|| format!("Subscriptions covered {subscription} of it.")));
    meter.facts.extend((limit.enforcement == Enforcement::Warn).then(|| "It only warns.".to_owned()));
    meter.figure = format!("{} of {}", standing.counted(), limit.ceiling.unwrap_or_default());
    Limit { name, meter, is_refusing: standing.refusing, alert: standing.alerts().pop() }
}

pub fn alerts(limits: &[Limit]) -> Markup {
    let alerts: Vec<_> = limits.iter().filter_map(|limit| Some((limit.alert.as_ref()?, &limit.name))).collect();
    html! {
        @if !alerts.is_empty() {
            ul.alerts #alerts aria-label="Alerts" { @for (alert, name) in alerts { li.spread { span { (alert) } small { (name) } } } }
        }
    }
}

pub fn listed(limits: &[Limit]) -> Markup {
    let shown = limits.iter().filter(|limit| limit.alert.is_some()).count().max(SHOWN);
    let list =
        |some: &[Limit]| html! { div.limits { @for it in some { (meter(&it.meter, &it.name, it.is_refusing)) } } };
    let none = "No ceiling is set. `forgectl budget set 50 --period month` sets one. A subscription's quota appears here \
                with its first call.";
    card("Ceilings and quota", "", if limits.is_empty() { empty(none) } else { folded(limits, shown, list) })
}
