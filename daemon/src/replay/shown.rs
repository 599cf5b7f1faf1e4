//! How a [`Replayed`] is put to people, in the terminal and on the page alike.

use std::collections::BTreeMap;
use std::path::Path;

use forge_models::Usd;
use forge_replay::{AboveCap, Conversation, EFFORT_CAP, Logins, Totals};
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::{Job, Replayed};
use crate::words::plural;

/// Calls that all fall within this time are shown by the hour.
const HOURLY_SPAN: SignedDuration = SignedDuration::from_hours(48);

/// One place where the money went.
pub struct Part {
    pub kind: &'static str,
    pub label: &'static str,
    pub cost: Usd,
}

impl Replayed {
    /// None if no call has a price.
    pub fn parts(&self) -> Vec<Part> {
        let all = self.summary.breakdown;
        let parts = [
            ("cache_reads", "Cache reads", all.cache_reads),
            ("pause_rebuilds", "Rebuilds after pauses", all.pause_rebuilds),
            ("other_rebuilds", "Other cache misses", all.other_rebuilds),
            ("new_input", "New input", all.new_input),
            ("output", "Output", all.output),
        ];
        let beside = (all.beside != Usd::ZERO).then_some(("beside", "Summaries, advisors and searches", all.beside));
        let parts = parts.into_iter().chain(beside).filter(|_| self.summary.totals.cost().is_some());
        parts.map(|(kind, label, cost)| Part { kind, label, cost }).collect()
    }

    /// Whether they are hours and not days, and each by its start.
    pub fn periods(&self) -> (bool, BTreeMap<DateTime, Totals>) {
        let (hours, mut periods) = (&self.summary.hours, BTreeMap::<DateTime, Totals>::new());
        let ends = hours.keys().next().zip(hours.keys().next_back());
        let hourly = ends.is_some_and(|(first, last)| first.duration_until(*last) < HOURLY_SPAN);
        for (hour, totals) in hours {
            *periods.entry(if hourly { *hour } else { hour.start_of_day() }).or_default() += *totals;
        }
        (hourly, periods)
    }

    /// Its folder and first prompt or, failing those, its session or its file.
    pub fn name(&self, Conversation { thread, file, .. }: &Conversation) -> String {
        let last = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let what = [&thread.title, &thread.session].into_iter().find(|text| !text.is_empty());
        let what = what.map_or_else(|| last(&self.sources[*file].path), String::clone);
        let role = if thread.subagent { "sub-agent".to_owned() } else { String::new() };
        let parts = [last(Path::new(&thread.folder)), role, what];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    /// What the figures leave out or assume.
    pub fn notes(&self, job: &Job) -> Vec<String> {
        let summary = &self.summary;
        let unpriced = summary.models.iter().filter(|(_, totals)| totals.cost().is_none());
        let unpriced = unpriced.map(|(model, _)| &**model).collect::<Vec<_>>().join(", ");
        let of_calls = |calls: u64, note: &dyn Fn(String) -> String| (calls > 0).then(|| note(plural(calls, "call")));
        let set_up = ["claude-code", "codex"].iter().filter_map(|agent| summary.agents.get(*agent));
        let masking: Usd = set_up.map(|totals| totals.saved_by.masking).sum();
        let notes = [
            (job.allowed.gateway && masking > Usd::ZERO).then(|| {
                format!(
                    "That counts {masking} from masking, which Claude Code and Codex get only under `forgectl run`. \
                     For what `forgectl setup` alone saves, add --setup."
                )
            }),
            (summary.totals.calls > 0).then(|| login(summary.logins, job.allowed.login.is_some())),
            (summary.above_cap.of_calls > 0).then(|| effort_cap(&summary.above_cap)),
            of_calls(summary.already_shortened, &|calls| {
                format!("No saving is offered on {calls} that Forge or the agent had shortened already.")
            }),
            of_calls(summary.totals.unpriced_calls, &|calls| {
                format!(
                    "Amounts leave out {calls} with no known price ({unpriced}). You can set one in your preferences."
                )
            }),
            of_calls(summary.estimated_calls, &|calls| {
                format!(
                    "Usage is estimated for {calls} from recordings, which hold none. They are billed as --model, by \
                     default Sonnet 4.6."
                )
            }),
            of_calls(summary.repeated_replies, &|calls| {
                format!("Left out {calls} that resumed, forked or copied sessions repeat.")
            }),
            (self.intake.damaged_lines > 0)
                .then(|| format!("Skipped {}.", plural(self.intake.damaged_lines, "damaged line"))),
            Some("Amounts are at list prices, whatever a subscription charges.".to_owned()),
            Some(
                "The estimate assumes that the agent acts as recorded. It says nothing about answer quality."
                    .to_owned(),
            ),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn login(logins: Logins, is_given: bool) -> String {
    let kinds = [(logins.key, "an API key"), (logins.subscription, "a subscription"), (logins.unknown, "no key")];
    let found = kinds.into_iter().filter(|(calls, _)| *calls > 0);
    let found = found.map(|(calls, kind)| format!("{kind} for {}", plural(calls, "call"))).collect::<Vec<_>>();
    let source = if is_given { "as --login says" } else { "by the signs in the transcripts; --login overrides that" };
    format!("Assumed {} ({source}). Only a key gets keep-alives.", found.join(", "))
}

fn effort_cap(AboveCap { totals, output_cost, of_calls }: &AboveCap) -> String {
    let (calls, recorded, cost) = (totals.calls, plural(*of_calls, "call"), totals.cost().unwrap_or_default());
    let touched =
        format!("Routing's cap at {EFFORT_CAP} effort would touch {calls} of the {recorded} whose effort is recorded");
    match calls {
        0 => format!("{touched}."),
        _ => format!("{touched}. They cost {cost}, of which {output_cost} was output. That is not counted as saved."),
    }
}
