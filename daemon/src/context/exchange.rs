//! One call between its request and its booking.

use std::sync::Arc;
use std::time::Duration;

use forge_api::v1;
use forge_context::{Plan, Reported, estimate_tokens, settle};
use forge_models::{Model, Tokens, Usage, Usd, count_tokens};
use forge_wire::Format;
use forge_wire::response::{Output, Report};
use parking_lot::Mutex;

use super::rejections::{Edit, Edits, Rejection};
use super::states::Filed;
use super::{Job, Lane};
use crate::books::{Charge, Reservation, new_id, unpriced_warning};
use crate::budgets::watch::Seen;
use crate::store::{Batch, Commit};
use crate::{Error, Forge};

/// A call that takes longer than this has its estimate written down, to be booked if the daemon dies.
const WRITE_AHEAD_AFTER: Duration = Duration::from_millis(50);

/// What the policy made of a request that could be read.
pub(super) struct Decided {
    pub plan: Plan,
    pub filed: Filed,
    pub edits: Edits,
    pub seen: Seen,
}

/// Dropping it frees the call's reservation.
pub struct Exchange {
    forge: Arc<Forge>,
    job: Job,
    format: Format,
    model: Model,
    /// What the prompt is expected to be billed.
    forecast: Usage,
    reservation: Arc<Mutex<Option<Reservation>>>,
    decided: Option<Decided>,
    call: v1::Call,
}

/// A call that has ended.
pub struct Booked {
    pub call: v1::Call,
    /// Its usage includes what the provider billed beside the reply.
    pub charge: Charge,
    pub notices: Vec<String>,
    /// Ends when the booking is on the disk.
    pub commit: Option<Commit>,
}

impl Exchange {
    /// Reserves for a call that the gateway makes.
    pub(super) fn open(
        forge: &Arc<Forge>,
        job: &Job,
        format: Format,
        model: Model,
        forecast: Usage,
        expected: Usd,
    ) -> Result<Self, Error> {
        let call = v1::Call {
            id: new_id(),
            time: job.time.to_string(),
            session: Some(job.origin.session.clone()).filter(|session| !session.is_empty()),
            format: Some(format.to_string()),
            model: Some(model.id.clone()).filter(|id| !id.is_empty()),
            outcome: "pending".into(),
            ..v1::Call::default()
        };
        let (forge, reservation) = (Arc::clone(forge), Arc::default());
        let mut exchange = Self { forge, job: job.clone(), format, model, forecast, reservation, decided: None, call };
        if job.lane == Lane::Harness {
            return Ok(exchange);
        }
        if exchange.model.price.is_none() && exchange.call.model.is_some() && job.project.budget().ceiling.is_some() {
            job.project.notice(unpriced_warning(&exchange.model.id));
        }
        match job.project.reserve(job.origin.clone(), expected) {
            Ok(reservation) => *exchange.reservation.lock() = Some(reservation),
            Err(refusal) => {
                exchange.call.reasons.push(refusal.to_string());
                exchange.record("refused");
                return Err(refusal);
            }
        }
        Ok(exchange)
    }

    /// For a request that goes as it came because Forge cannot read it. Its response tells the model.
    pub fn unread(forge: &Arc<Forge>, job: &Job, format: Format, bytes: usize, cause: &str) -> Result<Self, Error> {
        let forecast = Usage { input: estimate_tokens(bytes), ..Usage::default() };
        let mut exchange =
            Self::open(forge, job, format, job.project.settings().catalog.model(""), forecast, Usd::ZERO)?;
        exchange.call.reasons.push(format!("Forwarded untouched, because {cause}."));
        exchange.record("pending");
        Ok(exchange)
    }

    pub(super) fn decide(&mut self, decided: Decided, own_changes: Vec<v1::Change>) {
        let (plan, call) = (&decided.plan, &mut self.call);
        let changes = plan.changes.iter().map(|change| v1::Change {
            kind: change.kind.into(),
            detail: change.detail.clone(),
            reference: change.reference.map(String::from),
        });
        call.changes = changes.chain(own_changes).collect();
        call.conversation = Some(plan.state.conversation_id());
        call.masked_results = plan.masks.iter().filter(|mask| mask.hides()).count() as u64;
        call.removed_tokens = plan.removed_tokens.0;
        call.reasons.clone_from(&plan.reasons);
        call.reasons.extend(self.job.suspects.iter().map(|edit| format!("Retried without {}.", edit.describe())));
        call.saved_usd = plan.forecast.saved(&self.model).map(Usd::dollars);
        self.forecast = plan.forecast.usage;
        self.decided = Some(decided);
        self.record("pending");
    }

    pub fn call(&self) -> &v1::Call {
        &self.call
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The request is on its way, and will be billed even if the daemon dies now.
    pub fn depart(&self) {
        let (reservation, estimate) =
            (Arc::downgrade(&self.reservation), self.charge(&self.model, self.forecast, true));
        tokio::spawn(async move {
            tokio::time::sleep(WRITE_AHEAD_AFTER).await;
            if let Some(shared) = reservation.upgrade()
                && let Some(reservation) = &mut *shared.lock()
            {
                reservation.write_ahead(estimate);
            }
        });
    }

    /// The request goes back to a harness, which may never report on it.
    pub(super) fn hand_over(&mut self) {
        let mut batch = Batch::default();
        self.learn_habits(&mut batch);
        if let Some(decided) = self.decided.as_ref().filter(|_| self.forge.store.failure().is_none()) {
            decided.filed.write_to(&mut batch);
            drop(self.forge.store.commit(batch));
        }
    }

    /// The provider did not take the request: nothing is booked, and the conversation is as it was.
    pub fn fail(mut self, status: Option<u16>) -> (v1::Call, Option<Rejection>) {
        let (mut batch, mut rejection) = (Batch::default(), None);
        if let Some(Decided { plan, filed, edits, .. }) = self.decided.take() {
            self.forge.contexts.states.withdraw(&mut batch, filed);
            rejection = status.and_then(|status| Rejection::new(status, edits, plan));
        }
        drop(self.book(&Charge { cost: Some(Usd::ZERO), ..Charge::default() }, batch));
        (self.call.status, self.call.saved_usd) = (status.map(u32::from), None);
        self.record("failed");
        (self.call, rejection)
    }

    /// Books what the response reported, and an estimate of what it did not. It counts at once.
    pub fn finish(mut self, status: Option<u16>, report: &Report, was_cut: bool) -> Booked {
        if report.error.is_some() && report.usage.is_none() && report.output.bytes == 0 {
            return Booked { call: self.fail(status).0, charge: Charge::default(), notices: Vec::new(), commit: None };
        }
        let (forge, catalog) = (Arc::clone(&self.forge), &self.job.project.settings().catalog);
        // An alias such as a deployment's name has no price, but the model that answered for it may.
        let answered = report.model.as_deref().filter(|_| self.model.price.is_none()).map(|id| catalog.model(id));
        let model = answered.filter(|answered| answered.price.is_some() || self.model.id.is_empty());
        let model = model.unwrap_or_else(|| self.model.clone());
        let mut usage = report.usage.unwrap_or(self.forecast);
        if report.usage_is_final {
            forge.contexts.expectations.learn(self.job.project.key(), &model, &self.forecast, &usage);
        } else {
            usage.output = usage.output.max(estimate_output(&report.output, &model));
        }

        let (mut batch, mut charge) = (Batch::default(), self.charge(&model, usage, !report.usage_is_final));
        let mut notices: Vec<_> = status.and_then(|_| self.convict(&mut batch)).into_iter().collect();
        let saved = self.learn(&mut batch, report, &model, usage, &mut notices);
        charge.saved = saved.unwrap_or_default();
        let mut total = charge.clone();
        for side in &report.side_usage {
            let side =
                self.charge(&side.model.as_deref().map_or(model.clone(), |id| catalog.model(id)), side.usage, false);
            drop(self.job.project.book(&self.job.origin, &side, Batch::default()));
            total.usage += side.usage;
            total.cost = total.cost.map(|cost| cost + side.cost.unwrap_or_default());
        }
        let commit = self.book(&charge, batch);

        notices.iter().for_each(|notice| self.job.project.notice(notice));
        let call = &mut self.call;
        call.reasons.extend(notices.iter().cloned());
        (call.status, call.model, call.estimated) = (status.map(u32::from), Some(model.id), total.estimated);
        (call.cost_usd, call.saved_usd) = (total.cost.map(Usd::dollars), saved.map(Usd::dollars));
        call.usage = Some(crate::books::report::token_counts(&total.usage));
        self.record(match report.error {
            Some(_) => "failed",
            None if was_cut => "aborted",
            None => "ok",
        });
        Booked { call: self.call, charge: total, notices, commit: Some(commit) }
    }

    /// Shows the policy what was billed, files what it learned, and returns the saving.
    fn learn(
        &mut self,
        batch: &mut Batch,
        report: &Report,
        model: &Model,
        usage: Usage,
        notices: &mut Vec<String>,
    ) -> Option<Usd> {
        // While the store fails, writes would only pile up in memory.
        let mut discarded = Batch::default();
        let batch = if self.forge.store.failure().is_none() { batch } else { &mut discarded };
        self.learn_habits(batch);
        let Decided { plan, filed, seen, .. } = self.decided.take()?;
        let mut state = filed.state().clone();
        let saved = if report.usage.is_some() {
            let cleared_tool_uses =
                report.cleared.map(|cleared| cleared.tool_uses).or(report.usage_is_final.then_some(0));
            let settled = settle(&mut state, &plan.forecast, model, &Reported { usage, cleared_tool_uses });
            seen.settled(usage, plan.must_persist);
            notices.extend(settled.notices);
            settled.saved
        } else {
            plan.forecast.saved(model)
        };
        self.forge.contexts.states.update(batch, filed, state);
        // What Forge did not change can have saved nothing, whatever the cache did.
        saved.map(|saved| if self.job.lane == Lane::Observed { Usd::ZERO } else { saved })
    }

    fn learn_habits(&mut self, batch: &mut Batch) {
        if let Some(gap) = self.decided.as_mut().and_then(|decided| decided.plan.gap.take()) {
            let contexts = &self.forge.contexts;
            let mut habits = contexts.habits(&self.forge.store);
            habits.record(gap);
            contexts.habits.put(batch, contexts.habits.key([]), habits);
        }
    }

    /// The request went through once its last suspect was left out, so that edit is what the provider rejects.
    fn convict(&self, batch: &mut Batch) -> Option<String> {
        let (job, contexts, edit) = (&self.job, &self.forge.contexts, *self.job.suspects.last()?);
        contexts.rejections.add(&self.forge.store, batch, &job.upstream, &self.model.id, edit);
        if job.suspects.contains(&Edit::Model) {
            contexts.subagents.leave_alone(batch, job, &self.model);
        }
        let who = if job.lane == Lane::Harness { "The provider" } else { &job.upstream };
        Some(format!("{who} rejected {}, so Forge goes without it for {} there.", edit.describe(), self.model.id))
    }

    fn charge(&self, model: &Model, usage: Usage, estimated: bool) -> Charge {
        let cost = model.price.map(|price| price.cost(&usage));
        Charge { model: model.id.clone(), usage, cost, saved: Usd::ZERO, estimated }
    }

    fn book(&self, charge: &Charge, batch: Batch) -> Commit {
        match self.reservation.lock().take() {
            Some(reservation) => reservation.settle(charge, batch),
            None => self.job.project.book(&self.job.origin, charge, batch),
        }
    }

    fn record(&mut self, outcome: &str) {
        outcome.clone_into(&mut self.call.outcome);
        self.forge.contexts.journal.record(self.job.project.key(), self.call.clone());
    }
}

fn estimate_output(output: &Output, model: &Model) -> Tokens {
    count_tokens(&output.sample).times(model.token_ratio * output.bytes as f64 / output.sample.len().max(1) as f64)
}
