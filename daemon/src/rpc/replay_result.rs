//! A replay's summary as the API's message.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forge_replay::{Advice, Conversation, EFFORT_CAP, Summary, Totals};
use jiff::civil::DateTime;

use super::prelude::*;
use crate::replay::{Job, Problem, Replayed};
use crate::views::replay::{document, share_saved};

const LISTED_ROWS: usize = 10;

pub fn result(replayed: &Replayed, job: &Job, lists_all: bool) -> ReplayResult {
    let Replayed { intake, summary, .. } = replayed;
    let Summary { totals, logins, above_cap, .. } = *summary;
    let (advice, preamble_tokens) = (summary.advice(job.settings.compact_by_price), summary.mean_preamble().0);
    let parts = replayed.parts().into_iter();
    let parts =
        parts.map(|it| ReplayPart { kind: it.kind.into(), label: it.label.into(), cost_usd: it.cost.dollars() });
    let tool = |(tool, cost): (String, &Usd)| ReplayTool { tool, cost_usd: cost.dollars() };
    let step = |Advice { kind, usd, text }| ReplayAdvice { kind: kind.to_owned(), usd: usd.dollars(), text };
    let problem = |it: &Problem| ReplayProblem { file: it.file.clone(), message: it.message.clone() };
    ReplayResult {
        document: shown(document(replayed, job, if lists_all { usize::MAX } else { LISTED_ROWS })),
        calls: totals.calls,
        usage: Some(token_counts(&totals.usage)),
        cost_usd: totals.cost().map(Usd::dollars),
        with_forge_usd: totals.with_forge().map(Usd::dollars),
        saved_usd: totals.saved().map(Usd::dollars),
        saved_share: share_saved(&totals),
        refetches: totals.refetches,
        refetch_usd: summary.refetch_cost.dollars(),
        unpriced_calls: totals.unpriced_calls,
        estimated_calls: summary.estimated_calls,
        repeated_replies: summary.repeated_replies,
        breakdown: parts.collect(),
        notes: replayed.notes(job),
        stale_results: dearest(&summary.stale, |cost| Some(*cost)).map(tool).collect(),
        stale_after_turns: job.settings.observation_mask_turns,
        saved_by: Some(saved_by(totals.saved_by)),
        compactions: totals.compactions,
        keep_alives: totals.keep_alives,
        by_agent: dearest(&summary.agents, Totals::cost).map(group).collect(),
        by_project: dearest(&summary.projects, Totals::cost).map(group).collect(),
        login: Some(ReplayLogin {
            given: job.allowed.login.is_some(),
            key_calls: logins.key,
            subscription_calls: logins.subscription,
            unknown_calls: logins.unknown,
        }),
        already_shortened_calls: summary.already_shortened,
        preamble_usd: summary.preamble_cost.dollars(),
        preamble_tokens,
        effort_cap: (above_cap.of_calls > 0).then(|| ReplayEffortCap {
            cap: EFFORT_CAP.to_string(),
            recorded_calls: above_cap.of_calls,
            calls: above_cap.totals.calls,
            cost_usd: above_cap.totals.cost().unwrap_or_default().dollars(),
            output_usd: above_cap.output_cost.dollars(),
        }),
        advice: advice.into_iter().map(step).collect(),
        since: text(job.since),
        models: dearest(&summary.models, Totals::cost).map(model).collect(),
        periods: periods(replayed),
        conversations: summary.conversations.iter().map(|each| conversation(each, replayed)).collect(),
        files: intake.files,
        damaged_lines: intake.damaged_lines,
        problems: intake.problems.iter().map(problem).collect(),
    }
}

fn group((name, totals): (String, &Totals)) -> ReplayGroup {
    let ([cost_usd, with_forge_usd, saved_usd], Totals { calls, unpriced_calls, .. }) = (amounts(totals), *totals);
    let saved_by = Some(saved_by(totals.saved_by));
    ReplayGroup { name, calls, unpriced_calls, cost_usd, with_forge_usd, saved_usd, saved_by }
}

fn model((model, totals): (String, &Totals)) -> ReplayModel {
    let [cost_usd, with_forge_usd, _] = amounts(totals);
    ReplayModel { model, calls: totals.calls, usage: Some(token_counts(&totals.usage)), cost_usd, with_forge_usd }
}

/// By name, the dearest first.
fn dearest<T>(all: &BTreeMap<impl ToString, T>, cost: fn(&T) -> Option<Usd>) -> std::vec::IntoIter<(String, &T)> {
    let mut all: Vec<_> = all.iter().map(|(name, it)| (name.to_string(), it)).collect();
    all.sort_by_key(|(_, it)| Reverse(cost(it)));
    all.into_iter()
}

/// As recorded, with Forge, and saved.
fn amounts(totals: &Totals) -> [Option<f64>; 3] {
    [totals.cost(), totals.with_forge(), totals.saved()].map(|amount| amount.map(Usd::dollars))
}

fn periods(replayed: &Replayed) -> Vec<ReplayPeriod> {
    let (hourly, periods) = replayed.periods();
    let period = |(start, totals): (DateTime, Totals)| ReplayPeriod {
        start: start.strftime(if hourly { "%Y-%m-%dT%H:%M" } else { "%Y-%m-%d" }).to_string(),
        cost_usd: totals.cost().unwrap_or_default().dollars(),
        with_forge_usd: totals.with_forge().unwrap_or_default().dollars(),
    };
    periods.into_iter().map(period).collect()
}

fn conversation(conversation: &Conversation, replayed: &Replayed) -> ReplayConversation {
    let Conversation { thread, totals, sizes, .. } = conversation;
    let sizes = sizes.iter().map(|size| ReplayContext {
        call: size.call,
        tokens: size.direct.0,
        with_forge_tokens: size.with_forge.0,
    });
    ReplayConversation {
        name: replayed.name(conversation),
        file: replayed.sources[conversation.file].path.display().to_string(),
        agent: thread.agent.clone(),
        session: thread.session.clone(),
        subagent: thread.subagent,
        folder: thread.folder.clone(),
        title: thread.title.clone(),
        started: conversation.started.to_string(),
        models: conversation.models.iter().map(ToString::to_string).collect(),
        calls: totals.calls,
        unpriced_calls: totals.unpriced_calls,
        usage: Some(token_counts(&totals.usage)),
        cost_usd: totals.cost().map(Usd::dollars),
        with_forge_usd: totals.with_forge().map(Usd::dollars),
        saved_usd: totals.saved().map(Usd::dollars),
        refetches: totals.refetches,
        saved_by: Some(saved_by(totals.saved_by)),
        compactions: totals.compactions,
        keep_alives: totals.keep_alives,
        context: sizes.collect(),
    }
}
