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
const ONLY_UNDER_RUN: &str =
    "which Claude Code and Codex get only under `forgectl run`. For what `forgectl setup` alone saves, add --setup.";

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
        let set_up = ["claude-code", "codex"].iter().filter_map(|agent| summary.agents.get(*agent));
        let masking: Usd = set_up.map(|totals| totals.saved_by.masking).sum();
        let mut notes = Vec::new();
        // A recording is masked with --setup too.
        if job.allowed.gateway && masking > Usd::ZERO && summary.estimated_calls < summary.totals.calls {
            notes.push(format!("That counts {masking} from masking, {ONLY_UNDER_RUN}"));
        }
        notes.extend((summary.totals.calls > 0).then(|| login(summary.logins, job.allowed.login.is_some())));
        notes.extend((summary.above_cap.of_calls > 0).then(|| effort_cap(&summary.above_cap)));
        let no_price = format!(" with no known price ({unpriced}). You can set one in your preferences.");
        let no_usage = " from recordings, which hold none. They are billed as --model, by default Sonnet 4.6.";
        let shortened = " that Forge or the agent had shortened already.";
        let counted = [
            ("No saving is offered on", summary.already_shortened, "call", shortened),
            ("Amounts leave out", summary.totals.unpriced_calls, "call", &no_price),
            ("Usage is estimated for", summary.estimated_calls, "call", no_usage),
            ("Left out", summary.repeated_replies, "call", " that resumed, forked or copied sessions repeat."),
            ("Skipped", self.intake.damaged_lines, "damaged line", "."),
        ];
        for (start, count, noun, end) in counted.into_iter().filter(|(_, count, ..)| *count > 0) {
            notes.push(format!("{start} {}{end}", plural(count, noun)));
        }
        notes.push("Amounts are at list prices, whatever a subscription charges.".into());
        notes
            .push("The estimate assumes that the agent acts as recorded. It says nothing about answer quality.".into());
        notes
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
