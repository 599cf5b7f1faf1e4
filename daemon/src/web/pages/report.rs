//! The page that `report --html` saves.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::money;
use crate::calls::{Call, Calls};
use crate::clock;
use crate::ledger::{By, Query, Report, Row};
use crate::web::activity::Activity;
use crate::web::html::charts::{self, Legend, Series};
use crate::web::html::figures::{NONE, amount, percent};
use crate::web::html::{card, notes, saved, saving, table, text};

const CONTEXT_NOTE: &str = "Tokens in each prompt, for the longest of the latest sessions. \
    Without Forge means with nothing masked, so it includes what the agent fetched again.";
const CHARTED_SESSIONS: usize = 6;
const LISTED_ROWS: usize = 25;
const GROUPS: [(&str, By); 7] = [
    ("Project", By::Project),
    ("Person", By::Person),
    ("Machine", By::Machine),
    ("Agent", By::Agent),
    ("Phase", By::Phase),
    ("Unit", By::Unit),
    ("Session", By::Session),
];

pub fn page(report: &Report, query: &Query, calls: &Calls) -> String {
    let models = report.rows_up_to(By::Model, LISTED_ROWS);
    let models: Vec<_> = models.iter().map(|model| (name(model), money::pair(&model.sum))).collect();
    let groups = GROUPS.into_iter().filter(|(_, by)| match by {
        By::Project => query.project.is_none(),
        By::Person => query.team,
        By::Machine => report.freshness.is_some(),
        _ => true,
    });
    let sections = html! {
        (money::tiles(&report.total, None))
        (charts::spend_over_time(Legend::METERED, &money::periods(&report.rows(By::Day))))
        div.columns { (charts::spend_by_model(Legend::METERED, &models)) (money::levers(&report.total)) }
        (charts::context_size(Legend::METERED, CONTEXT_NOTE, &series(query, calls)))
        @for (heading, by) in groups { (group(heading, &report.rows_up_to(by, LISTED_ROWS))) }
        (notes(money::notes(&report.total).chain(report.freshness.clone())))
    };
    let subject = [
        Some(query.project.as_ref().map_or("All projects".to_owned(), |ledger| ledger.path())),
        query.since.map(|day| format!("from {day}")),
        query.until.map(|day| format!("to {day}")),
        query.session.as_ref().map(|name| format!("in the session {name}")),
    ];
    saved("Forge report", &subject.into_iter().flatten().collect::<Vec<_>>().join(" "), sections)
}

fn name(row: &Row) -> &str {
    if row.name.is_empty() { "(none)" } else { &row.name }
}

fn series(query: &Query, calls: &Calls) -> Vec<Series> {
    let zone = clock::zone();
    let is_wanted = |call: &Call| {
        let day = zone.to_datetime(call.time).date();
        query.project.as_ref().is_none_or(|ledger| ledger.keys.project() == call.project)
            && query.session.as_ref().is_none_or(|session| *session == call.origin.session)
            && (query.since.unwrap_or(day)..=query.until.unwrap_or(day)).contains(&day)
    };
    let captioned = |activity: &Activity| {
        let first = activity.main().next()?;
        let parts = [&zone.to_datetime(first.time).strftime("%F %R").to_string(), &first.origin.session, &first.model];
        let caption =
            parts.map(String::as_str).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
        Some(Series { caption, ..activity.series() })
    };
    let mut series: Vec<_> = Activity::all(calls, is_wanted).iter().filter_map(captioned).collect();
    series.sort_by_key(|series| Reverse(series.calls.len()));
    series.truncate(CHARTED_SESSIONS);
    series
}

fn group(heading: &str, rows: &[Row]) -> Markup {
    let row = |row: &Row| {
        let (sum, hits) = (row.sum, row.sum.usage.cache_hit_rate().map_or(NONE.to_owned(), percent));
        let label = html! { bdi.clip { (row.title.as_deref().unwrap_or(name(row))) } };
        [label, text(sum.calls), text(hits), text(amount(sum.priced_cost())), saving(sum.saved)]
    };
    let table = table([heading, "Calls", "Cache hits", "Cost", "Saved"], 1, rows.iter().map(row));
    html! {
        @if rows.iter().any(|row| !row.name.is_empty()) { (card(&format!("Spend by {}", heading.to_lowercase()), "", table)) }
    }
}
