//! The end of a call: what is booked, and what is learned from it.

use std::mem;

use forge_context::{Event, Levers, Plan, Reported, Settled, Technique, settle};
use forge_models::{Extras, Model, Served, Tokens, Usage, Usd, approximate_tokens};
use forge_wire::response::{Output, Report};
use jiff::Timestamp;

use super::call::CallStatus;
use super::{Attempt, Call, Calls, Flight, Lane, charge};
use crate::clock;
use crate::conversations::Filed;
use crate::ledger::Charge;
use crate::store::{Batch, Commit};
use crate::upstream::Suspect;

impl Flight {
    /// Whether an error with this status can be about one of Forge's edits, so that its text is worth reading.
    pub fn may_be_blamed(&self, status: u16) -> bool {
        let decided = self.attempt.as_ref().and_then(|attempt| attempt.decided.as_ref());
        decided.is_some_and(|(plan, _)| Suspect::is_possible(plan, status))
    }

    /// The provider did not take the request: nothing is booked, and the conversation is as it was.
    ///
    /// Returns the edit to leave out, if [`Self::retry`] may succeed without it.
    pub fn fail(&mut self, status: Option<u16>, error: &[u8]) -> Option<Suspect> {
        let (mut attempt, mut batch) = (self.attempt.take()?, Batch::default());
        let suspect = attempt.decided.take().and_then(|(plan, filed)| {
            self.calls.conversations.states.withdraw(&mut batch, filed);
            Suspect::of(&plan, status?, &String::from_utf8_lossy(error))
        });
        if self.call.hints.keep_alive {
            self.tell_life(Event::KeptWarm(None), &mut batch);
        }
        drop(self.book(&attempt, &Charge { cost: Some(Usd::ZERO), ..Charge::default() }, batch));
        (self.call.status, self.call.saved) = (status, None);
        self.record(CallStatus::Failed);
        suspect.filter(|suspect| !self.call.suspects(suspect.edit))
    }

    /// Starts a new record for the same request.
    pub fn retry(&mut self, without: Suspect) {
        let Call { lane, endpoint, origin, hints, project, agent_session, time, mut suspects, .. } =
            mem::take(&mut self.call);
        suspects.push(without);
        let id = clock::new_id();
        self.call =
            Call { lane, endpoint, origin, hints, id, project, agent_session, time, suspects, ..Call::default() };
    }

    /// Books what the response reported, and an estimate of what it did not. It counts at once, and the result ends
    /// when it is on the disk.
    pub fn settle(&mut self, status: Option<u16>, report: &Report, was_cut: bool) -> Option<Commit> {
        if report.error.is_some() && report.usage.is_none() && report.output.bytes == 0 {
            self.fail(status, &[]);
        }
        let mut attempt = self.attempt.take()?;
        let mut usage = report.usage.unwrap_or(attempt.forecast);
        if !report.usage_is_final {
            usage.output = usage.output.max(estimate_output(&report.output, &attempt.model));
        } else if !self.call.hints.keep_alive {
            self.calls.expectations.learn(self.project.key(), &attempt.model, &attempt.forecast, &usage);
        }
        let extras =
            Extras { regional: report.extras.regional || self.call.endpoint.regional, ..report.extras.clone() };
        let served = Served::plain(&attempt.model.id, usage, self.priced_at());
        let served = Served { answered: report.model.as_deref(), extras: &extras, ..served };
        let bill = self.project.settings().catalog.bill(&served);
        let (whole_usage, whole_cost, model) = (bill.usage(), bill.cost(), bill.model);
        let mut charges = bill.lines.into_iter().map(|line| charge(line, !report.usage_is_final));

        let (mut batch, mut own) = (Batch::default(), charges.next().unwrap_or_default());
        let mut notices: Vec<_> = status.and_then(|_| self.convict(&attempt.model, &mut batch)).into_iter().collect();
        let settled = attempt.decided.take().map(|decided| self.learn(decided, &mut batch, report, &model));
        (self.call.calls_tool, self.call.model) = (report.calls_tool, model.id.clone());
        self.resend.take_if(|_| !report.usage_is_final);
        let saved_by = match report.usage.is_some() && self.answer(usage, settled.as_ref(), &mut batch) {
            true => Some(self.actions.saved),
            false if self.call.hints.keep_alive => {
                own.cost.map(|cost| Levers { keep_alive: -cost, ..Levers::default() })
            }
            false => settled.as_ref().map(|settled| settled.by),
        };
        // What Forge did not change can have saved nothing, whatever the cache did.
        let saved_by = saved_by.map(|by| if self.call.lane == Lane::Observed { Levers::default() } else { by });
        let saved_by = saved_by.filter(|_| model.price.is_some());
        (self.call.saved, self.call.saved_by) = (saved_by.map(Levers::total), saved_by.unwrap_or_default());
        self.call.conversation_saved = self.call.saved.map(|saved| self.call.conversation_saved.unwrap_or(saved));
        notices.extend(settled.into_iter().flat_map(|settled| settled.notices).chain(self.actions.notices.clone()));
        if let Some(saved) = self.call.saved {
            (own.saved, own.saved_by) = (saved, self.call.saved_by);
        }
        let mut total = Charge { usage: whole_usage, cost: whole_cost, ..own.clone() };
        own.routing_saved = self.book_turn(&total, &model, report.calls_tool, &mut batch);
        total.routing_saved = own.routing_saved;
        let charges: Vec<_> = [own].into_iter().chain(charges).collect();
        // A transcript's call is an entry of its own, which its reader books.
        let commit = if self.call.lane == Lane::Transcript {
            self.calls.store.commit(batch)
        } else {
            self.meet_transcript(report, &charges, &mut batch);
            let (ledger, budget) = (&self.project.ledger, self.project.budget());
            for other_model in &charges[1..] {
                drop(ledger.book(&budget, &self.call.origin, other_model, Batch::default()));
            }
            self.book(&attempt, &charges[0], batch)
        };

        notices.iter().for_each(|notice| self.project.events.notice(notice));
        if let Some(counted) = self.counted.take().filter(|_| total.usage != Usage::default()) {
            counted.booked(&total, self.call.is_main, &notices);
        }
        self.call.reasons.extend(notices);
        (self.call.status, self.call.charge) = (status, Some(total));
        self.record(match report.error {
            Some(_) => CallStatus::Failed,
            None if was_cut => CallStatus::Aborted,
            None => CallStatus::Ok,
        });
        Some(commit)
    }

    /// The time whose prices the call pays.
    pub(super) fn priced_at(&self) -> Timestamp {
        let recorded = self.call.hints.time.map(|time| self.project.settings().catalog.no_earlier_than_current(time));
        recorded.unwrap_or(self.call.time)
    }

    /// Shows the policy what was billed, and files what it learned.
    fn learn(&self, (plan, filed): (Plan, Filed), batch: &mut Batch, report: &Report, model: &Model) -> Settled {
        // While the store fails, writes would only pile up in memory.
        let (calls, mut discarded) = (&self.calls, Batch::default());
        let batch = if calls.store.failure().is_none() { batch } else { &mut discarded };
        let (usage, mut state) = (report.usage.unwrap_or(plan.forecast.usage), filed.state().clone());
        calls.conversations.preambles.book(batch, self.project.key(), &plan.preamble, model, &usage);
        let cleared_tool_uses = report.cleared_tool_uses.or(report.usage_is_final.then_some(0));
        let answered = report.model.as_deref().map(|id| self.project.settings().catalog.model(id));
        // What the provider says that it did counts for more than the model's name.
        let answered = report.dropped_reasoning.then(|| Model { drops_reasoning: true, ..model.clone() }).or(answered);
        let reported = Reported { usage, cleared_tool_uses, answered_by: answered.as_ref() };
        let settled = match report.usage {
            Some(_) => settle(&mut state, &plan.forecast, model, &reported),
            None => plan.forecast.unreported(model),
        };
        if let Some(readings) = settled.keep_readings {
            calls.keep_readings.put(batch, calls.keep_readings.key([self.call.place().as_str()]), readings);
        }
        calls.conversations.states.update(batch, filed, state);
        settled
    }

    /// The request went through once its last suspect was left out, so that edit is what the provider rejects.
    fn convict(&self, model: &Model, batch: &mut Batch) -> Option<String> {
        let (call, suspect) = (&self.call, *self.call.suspects.last()?);
        let scope = self.calls.reject(batch, call, &model.id, suspect);
        if call.suspects(Technique::Model) {
            self.leave_subagent_alone(batch, model);
        }
        let who = if call.lane == Lane::Harness { "The provider" } else { &call.place() };
        Some(format!("{who} rejected {}, so Forge goes without it {scope}.", suspect.edit.describe()))
    }

    fn book(&self, attempt: &Attempt, charge: &Charge, batch: Batch) -> Commit {
        match attempt.reservation.lock().take() {
            Some(reservation) => reservation.settle(charge, batch),
            None => self.project.ledger.book(&self.project.budget(), &self.call.origin, charge, batch),
        }
    }
}

impl Calls {
    /// Records that the call's upstream rejects an edit, and says in words where Forge now goes without it.
    pub(super) fn reject(&self, batch: &mut Batch, call: &Call, model: &str, suspect: Suspect) -> String {
        let conversation = call.conversation.as_deref().unwrap_or_default();
        match self.rejections.add(batch, [&call.place(), model, conversation], suspect) {
            true => format!("for {model} there"),
            false => "in this conversation".to_owned(),
        }
    }
}

fn estimate_output(output: &Output, model: &Model) -> Tokens {
    approximate_tokens(&output.sample)
        .times(model.token_ratio * output.bytes as f64 / output.sample.len().max(1) as f64)
}
