//! The pages that `--html` saves: the document that the terminal shows, and charts.

use std::cmp::Reverse;

use forge_api::view::Section;
use forge_replay::{Conversation, Totals};

use super::overview::{pair, periods};
use crate::calls::{Call, Calls};
use crate::ledger::{By, Query, Report};
use crate::replay::{Job, Replayed};
use crate::views::report::{document, groups, tables};
use crate::web::activity::Activity;
use crate::web::html::*;
use crate::{clock, views};

const REPORT_ROWS: usize = 25;
const REPLAY_ROWS: usize = 100;
const LISTED_PROBLEMS: usize = 10;
const CHARTED_SESSIONS: usize = 6;
const CONTEXT_NOTE: &str = "Tokens in each prompt, for the longest of the latest sessions. \
    Without Forge means with nothing masked, so it includes what the agent fetched again.";

pub fn report_page(report: &Report, query: &Query, calls: &Calls) -> String {
    let groups = groups(report);
    let models = groups[&By::Model].iter().take(REPORT_ROWS).map(|model| (&*model.name, pair(&model.sum)));
    let charts = html! {
        (spend_over_time(Legend::METERED, &periods(&groups[&By::Day])))
        (spend_by_model(Legend::METERED, models.collect()))
        (context_size(Legend::METERED, CONTEXT_NOTE, &longest_sessions(query, calls)))
    };
    saved("Forge report", &document(report, query, tables(&groups, query, &report.total, REPORT_ROWS)), charts)
}

fn longest_sessions(query: &Query, calls: &Calls) -> Vec<Series> {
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
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).cloned().collect();
        Some(Series { caption: parts.join(" · "), ..activity.series() })
    };
    let mut series: Vec<_> = Activity::all(calls, is_wanted).iter().filter_map(captioned).collect();
    series.sort_by_key(|series| Reverse(series.calls.len()));
    series.truncate(CHARTED_SESSIONS);
    series
}

pub fn replay_page(replayed: &Replayed, job: &Job, lists_all: bool) -> String {
    let (summary, legend) = (&replayed.summary, Legend { direct: "As recorded", forge: "With Forge (estimate)" });
    let pair = |totals: &Totals| Some(Pair { direct: totals.cost()?, forge: totals.with_forge()? });
    let periods = replayed.periods().1.iter().filter_map(|(start, totals)| Some((*start, pair(totals)?))).collect();
    let series = |each: &Conversation| {
        let calls = each.sizes.iter().map(|size| (size.call, Pair { direct: size.direct, forge: size.with_forge }));
        Series { caption: replayed.name(each), calls: calls.collect(), marks: Vec::new() }
    };
    let charted: Vec<_> = summary.conversations.iter().filter(|each| !each.sizes.is_empty()).map(series).collect();
    let charts = html! {
        (spend_over_time(legend, &periods))
        (spend_by_model(legend, summary.models.iter().map(|(model, totals)| (&**model, pair(totals))).collect()))
        (context_size(legend, "Tokens in each prompt, for the dearest conversations.", &charted))
    };
    let mut document = views::replay::document(replayed, job, if lists_all { usize::MAX } else { REPLAY_ROWS });
    let problems = replayed.intake.problems.iter().take(LISTED_PROBLEMS);
    document.push(Section::Notes(problems.map(|it| format!("{}: {}", it.file, it.message)).collect()));
    saved("What Forge would have saved", &document, charts)
}
