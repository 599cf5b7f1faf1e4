//! A replay's summary as the API's message.

use std::{cmp::Reverse, collections::BTreeMap};

use forge_api::v1::{
    ReplayAdvice, ReplayContext, ReplayConversation, ReplayEffortCap, ReplayGroup, ReplayLogin, ReplayModel,
    ReplayPart, ReplayPeriod, ReplayProblem, ReplayResult, ReplayTool,
};
use forge_models::Usd;
use forge_replay::{Advice, Conversation, EFFORT_CAP, Summary, Totals};
use jiff::civil::DateTime;

use super::{ledger::token_counts, saved_by, shown};
use crate::replay::{Job, Problem, Replayed};
use crate::views::replay::{document, share_saved};

const LISTED_ROWS: usize = 10;

pub fn result(replayed: &Replayed, job: &Job, lists_all: bool) -> ReplayResult {
    let Replayed { intake, summary, .. } = replayed;
    let Summary { totals, logins, above_cap, .. } = *summary;
    let (advice, preamble_tokens) = (summary.advice(job.settings.compact_by_price), summary.mean_preamble().0);
    let mut stale: Vec<_> = summary.stale.iter().collect();
    stale.sort_by_key(|(_, cost)| Reverse(**cost));
    let mut models: Vec<_> = summary.models.iter().collect();
    models.sort_by_key(|(_, totals)| Reverse(totals.cost()));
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
        breakdown: (replayed.parts().into_iter())
            .map(|part| ReplayPart { kind: part.kind.into(), label: part.label.into(), cost_usd: part.cost.dollars() })
            .collect(),
        notes: replayed.notes(job),
        stale_results: stale
            .iter()
            .map(|(tool, cost)| ReplayTool { tool: tool.to_string(), cost_usd: cost.dollars() })
            .collect(),
        stale_after_turns: job.settings.observation_mask_turns,
        saved_by: Some(saved_by(totals.saved_by)),
        compactions: totals.compactions,
        keep_alives: totals.keep_alives,
        by_agent: groups(&summary.agents),
        by_project: groups(&summary.projects),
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
        advice: (advice.into_iter())
            .map(|Advice { kind, usd, text }| ReplayAdvice { kind: kind.to_owned(), usd: usd.dollars(), text })
            .collect(),
        since: job.since.map(|since| since.to_string()),
        models: models.iter().map(|(id, totals)| model(id, totals)).collect(),
        periods: periods(replayed),
        conversations: summary.conversations.iter().map(|each| conversation(each, replayed)).collect(),
        files: intake.files,
        damaged_lines: intake.damaged_lines,
        problems: intake
            .problems
            .iter()
            .map(|Problem { file, message }| ReplayProblem { file: file.clone(), message: message.clone() })
            .collect(),
    }
}

fn groups(groups: &BTreeMap<String, Totals>) -> Vec<ReplayGroup> {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, totals)| Reverse(totals.cost()));
    let group = |(name, totals): (&String, &Totals)| ReplayGroup {
        name: name.clone(),
        calls: totals.calls,
        unpriced_calls: totals.unpriced_calls,
        cost_usd: totals.cost().map(Usd::dollars),
        with_forge_usd: totals.with_forge().map(Usd::dollars),
        saved_usd: totals.saved().map(Usd::dollars),
        saved_by: Some(saved_by(totals.saved_by)),
    };
    groups.into_iter().map(group).collect()
}

fn model(id: &str, totals: &Totals) -> ReplayModel {
    ReplayModel {
        model: id.to_owned(),
        calls: totals.calls,
        usage: Some(token_counts(&totals.usage)),
        cost_usd: totals.cost().map(Usd::dollars),
        with_forge_usd: totals.with_forge().map(Usd::dollars),
    }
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
