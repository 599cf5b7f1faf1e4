//! The dashboard's first page: all projects, or one of them.

use std::collections::BTreeMap;

use forge_api::view::Section;
use forge_models::Usd;
use jiff::Span;
use jiff::civil::{Date, DateTime};

use super::sessions::Session;
use super::{ALL_TIME, Content, RANGES, Range, Scene, USUAL_RANGE, View, limits, routing, sessions};
use crate::error::Error;
use crate::ledger::{By, Query, Report, Row, Sum};
use crate::views::report::{figures, levers, notes};
use crate::web::html::*;

const LISTED: usize = 500;

pub fn content(scene: &Scene) -> Result<Content, Error> {
    let (view, today) = (scene.view, scene.now.date());
    let range = view.range.unwrap_or_else(|| if has_recent_spend(scene) { USUAL_RANGE } else { ALL_TIME });
    let since = first_day(range, today);
    let query = Query { project: scene.ledger.clone(), since, ..Query::default() };
    let report = scene.forge.projects.ledgers.report(&query)?;
    let (sessions, days) = (Session::all(scene, |call| view.shows(&call.project)), report.rows(By::Day));
    let projects = routing::projects(scene, &sessions, &report.rows(By::Project));
    let work = routing::work(&projects, None)?;
    let is_new = report.total == Sum::default() && sessions.is_empty() && work.is_empty();

    let path = scene.ledger.as_ref().map(|ledger| ledger.path());
    let title = path.as_deref().map_or("All projects", |path| scene.name(path));
    let limits = limits::all(scene, path.as_deref(), &sessions);
    let subtitle =
        html! { @if let Some(path) = &path { a href=(view.link_to(None, None)) { "All projects" } " › " (path) } };
    let mut periods = periods(&days);
    for day in since.into_iter().chain([today]) {
        periods.entry(day.into()).or_default();
    }
    let todays = days.iter().find(|day| day.name == today.to_string()).map(|day| day.sum).unwrap_or_default();
    let body = html! {
        div.spread { (heading(title, subtitle)) (ranges(view, range)) }
        (limits::alerts(&limits))
        @if let Some(freshness) = &report.freshness { p #freshness { small { (freshness) } } }
        @if is_new { (welcome()) (limits::listed(&limits)) } @else {
            (section(&figures(&report.total, (since != Some(today)).then_some(&todays))))
            (sessions::listed(scene, &sessions))
            div.columns { (limits::listed(&limits)) (section(&levers(&report.total))) }
            @if since != Some(today) { (spend_over_time(Legend::METERED, &periods)) }
            (whereabouts(scene, &report))
            (routing::turns(scene, &work, routing::LATEST_TURNS))
            (routing::learned(scene, &projects)?)
            (section(&Section::Notes(notes(&report.total))))
        }
    };
    Ok(Content { title: title.to_owned(), body })
}

pub fn pair(sum: &Sum) -> Option<Pair<Usd>> {
    sum.priced_cost().map(|cost| Pair { direct: cost + sum.saved, forge: cost })
}

pub fn periods(days: &[Row]) -> BTreeMap<DateTime, Pair<Usd>> {
    days.iter().filter_map(|day| Some((day.name.parse().ok()?, pair(&day.sum)?))).collect()
}

fn whereabouts(scene: &Scene, report: &Report) -> Markup {
    let part = |by: By| {
        let row = |Row { name, sum, .. }| match (&*name, sum.priced_cost().map(Usd::dollars)) {
            ("", cost) => (text("(not known)"), cost),
            (name, cost) => (if by == By::Project { scene.project(name) } else { text(name) }, cost),
        };
        let rows: Vec<_> = report.rows_up_to(by, LISTED).into_iter().map(row).collect();
        html! { @if by != By::Machine || rows.len() > 1 { div { h3 { "By " (by) } (amounts(&rows, report.total.cost.dollars(), false)) } } }
    };
    let note = if report.total.subscription > Usd::ZERO { "Billed and subscription dollars together." } else { "" };
    let parts = [By::Project, By::Model, By::Agent, By::Machine].map(part);
    card("Where the money went", note, html! { div.thirds { @for part in parts { (part) } } })
}

fn first_day((.., days): Range, today: Date) -> Option<Date> {
    days.map(|days| today.saturating_sub(Span::new().days(days - 1)))
}

/// By the ceilings' count, which is at hand without summing the ledger.
fn has_recent_spend(scene: &Scene) -> bool {
    let today = scene.now.date();
    let first = first_day(USUAL_RANGE, today).unwrap_or(today);
    let mut shown = scene.ledgers.iter().filter(|ledger| scene.view.shows(ledger.keys.project()));
    shown.any(|ledger| ledger.has_spent_since(first))
}

fn ranges(view: &View, shown: Range) -> Markup {
    html! {
        nav.choices aria-label="Period" {
            @for range in RANGES {
                a href=(View { range: Some(range), ..view.clone() }.link()) aria-current=[(range == shown).then_some("true")] { (range.1) }
            }
        }
    }
}

fn welcome() -> Markup {
    let all = [
        "Run `forgectl setup` once. After that, a plain `claude`, `codex`, `opencode` or `pi` goes through Forge. To try \
         it without changing anything, start an agent with `forgectl run -- claude`.",
        "Work as you always do. The session appears here with its first call, and so does what it costs and saves.",
        "Meanwhile, `forgectl replay` shows what Forge would have saved on the sessions that you have had already.",
    ];
    steps("No calls to show yet", all.map(prose))
}
