//! Spend against each ceiling, use against each subscription's quota, and the alerts that hold now.

use forge_config::{Counts, Period};
use forge_models::Usd;
use jiff::{Timestamp, ZonedDateTime};
use maud::{Markup, html};

use super::Scene;
use super::sessions::Session;
use crate::ledger::{Holder, Standing, Window};
use crate::web::html::charts::bar;
use crate::web::html::figures::{duration, percent};
use crate::web::html::{self, empty, folded, text};

/// Beside all that have an alert.
const SHOWN: usize = 12;
/// The bar turns yellow and then red at these shares.
const CAUTION_AT: f64 = 0.75;
const ALARM_AT: f64 = 0.9;

/// Those that refuse calls first, and then the fullest.
pub struct Limits(Vec<Meter>);

struct Meter {
    name: Markup,
    figure: String,
    used: f64,
    is_refusing: bool,
    facts: Vec<Option<String>>,
    alert: Option<String>,
}

impl Limits {
    /// With a project's path, the ceilings of other projects are left out. A session's own lasts as long as it runs.
    pub fn of(scene: &Scene, project: Option<&str>, sessions: &[Session]) -> Self {
        let ledgers = &scene.sources.projects.ledgers;
        let mut all: Vec<_> = ledgers.quota.windows().iter().map(|window| quota(window, &scene.now)).collect();
        for (path, standing) in ledgers.standings() {
            if path.is_empty() || project.is_none_or(|project| project == path) {
                let name = if path.is_empty() { text("All projects") } else { scene.project(&path) };
                all.push(ceiling(name, &standing, &scene.now));
            }
        }
        for session in sessions.iter().filter(|session| session.is_running) {
            all.extend(Self::of_session(scene, session).0);
        }
        all.sort_by(|a, b| b.is_refusing.cmp(&a.is_refusing).then(b.used.total_cmp(&a.used)));
        Self(all)
    }

    /// The ceiling that `run --budget` gave it.
    pub fn of_session(scene: &Scene, session: &Session) -> Self {
        let (project, name) = session.activity.last().session();
        let spends = scene.sources.projects.with_key(project).and_then(|project| {
            let budget = project.budget();
            Some(project.ledger.lock().ok()?.spends(&budget, Some(name)))
        });
        let own = spends.into_iter().flatten().filter(|standing| standing.holder == Holder::Session);
        Self(own.map(|standing| ceiling(session.link(scene), &standing, &scene.now)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn alerts(&self) -> Markup {
        let alerts: Vec<_> = self.0.iter().filter_map(|meter| Some((meter.alert.as_ref()?, &meter.name))).collect();
        html! {
            @if !alerts.is_empty() {
                ul.alerts #alerts aria-label="Alerts" { @for (alert, name) in alerts { li.spread { span { (alert) } small { (name) } } } }
            }
        }
    }

    pub fn card(&self) -> Markup {
        let shown = self.0.iter().filter(|meter| meter.alert.is_some()).count().max(SHOWN);
        let body = match self.is_empty() {
            true => empty(
                "No ceiling is set. `forgectl budget set 50 --period month` sets one. A subscription's quota appears here \
                 with its first call.",
            ),
            false => folded(&self.0, shown, |meters| html! { div.limits { @for meter in meters { (meter.draw()) } } }),
        };
        html::card("Ceilings and quota", "", body)
    }
}

impl Meter {
    fn draw(&self) -> Markup {
        let class = match self.used {
            _ if self.is_refusing => "loss",
            ALARM_AT.. => "loss",
            CAUTION_AT.. => "caution",
            _ => "plain",
        };
        html! {
            div {
                div.spread { bdi { (self.name) } span.figure { (self.figure) } }
                (bar(class, self.used))
                small {
                    @if self.is_refusing { span.loss { "Refusing calls. " } }
                    @for fact in self.facts.iter().flatten() { (fact) " " }
                }
            }
        }
    }
}

fn until(at: Timestamp, now: &ZonedDateTime) -> String {
    duration(now.timestamp().duration_until(at))
}

fn ceiling(name: Markup, standing: &Standing, now: &ZonedDateTime) -> Meter {
    let Standing { limit, pace, subscription, refusing, .. } = *standing;
    let used = standing.used().unwrap_or_default();
    let period = match limit.period {
        _ if standing.holder == Holder::Session => "in this session".to_owned(),
        Period::Total => "in total".to_owned(),
        Period::Day => "today".to_owned(),
        period => format!("this {period}"),
    };
    let outlook = match (pace.reached_at, pace.projected) {
        _ if refusing => None,
        _ if used >= 1.0 => Some("The ceiling is passed, and only warns.".to_owned()),
        (Some(at), _) => Some(format!("At this pace it is reached in {}.", until(at, now))),
        (None, projected) => projected.map(|projected| format!("On pace for {projected}.")),
    };
    let counts = match limit.counts {
        Counts::Billed => Some("Only billed dollars count.".to_owned()),
        _ => (subscription > Usd::ZERO).then(|| format!("Subscriptions covered {subscription} of it.")),
    };
    Meter {
        name: html! { (name) ", " (period) },
        figure: format!("{} of {}", standing.counted(), limit.ceiling.unwrap_or_default()),
        used,
        is_refusing: refusing,
        facts: vec![outlook, pace.renews_at.map(|at| format!("Starts again in {}.", until(at, now))), counts],
        alert: standing.alerts().pop(),
    }
}

fn quota(window: &Window, now: &ZonedDateTime) -> Meter {
    Meter {
        name: text(format!("{}, {} quota", window.subscription, window.name)),
        figure: format!("{} used", percent(window.used_share)),
        used: window.used_share,
        is_refusing: false,
        facts: vec![
            window.runs_out_at.map(|at| format!("At this pace it runs out in {}.", until(at, now))),
            window.resets_at.map(|at| format!("Resets in {}.", until(at, now))),
            window.overage.then(|| "The plan is used up, so calls are billed.".to_owned()),
        ],
        alert: window.alerts().pop(),
    }
}
