//! The end of a call: what is booked, and what is learned from it.

use std::sync::Arc;

use forge_api::v1;
use forge_context::{Reported, settle};
use forge_models::{Model, Tokens, Usage, Usd, count_tokens};
use forge_wire::response::{Output, Report};

use super::{Decided, Exchange, charge};
use crate::books::Charge;
use crate::books::report::token_counts;
use crate::context::{Edit, Lane, Rejection};
use crate::store::{Batch, Commit};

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

        let (mut batch, mut own) = (Batch::default(), charge(&model, usage, !report.usage_is_final));
        let mut notices: Vec<_> = status.and_then(|_| self.convict(&mut batch)).into_iter().collect();
        let saved = self.learn(&mut batch, report, &model, usage, &mut notices);
        own.saved = saved.unwrap_or_default();
        let mut total = own.clone();
        for side in &report.side_usage {
            let side = charge(&side.model.as_deref().map_or(model.clone(), |id| catalog.model(id)), side.usage, false);
            drop(self.job.project.book(&self.job.origin, &side, Batch::default()));
            total.usage += side.usage;
            total.cost = total.cost.map(|cost| cost + side.cost.unwrap_or_default());
        }
        let commit = self.book(&own, batch);

        notices.iter().for_each(|notice| self.job.project.notice(notice));
        let call = &mut self.call;
        call.reasons.extend(notices.iter().cloned());
        (call.status, call.model, call.estimated) = (status.map(u32::from), Some(model.id), total.estimated);
        (call.cost_usd, call.saved_usd) = (total.cost.map(Usd::dollars), saved.map(Usd::dollars));
        call.usage = Some(token_counts(&total.usage));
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
            let settled = settle(
                &mut state,
                &plan.forecast,
                model,
                &Reported { usage, cleared_tool_uses, ..Reported::default() },
            );
            seen.settled(usage, plan.must_persist);
            notices.extend(settled.notices);
            settled.saved
        } else {
            plan.forecast.saved(model)
        };
        // What Forge did not change can have saved nothing, whatever the cache did.
        let saved = saved.map(|saved| if self.job.lane == Lane::Observed { Usd::ZERO } else { saved });
        let so_far = self.forge.contexts.states.update(batch, filed, state, saved.unwrap_or_default());
        self.call.conversation_saved_usd = saved.map(|_| so_far.dollars());
        saved
    }

    /// The request went through once its last suspect was left out, so that edit is what the provider rejects.
    fn convict(&self, batch: &mut Batch) -> Option<String> {
        let (job, contexts, suspect) = (&self.job, &self.forge.contexts, *self.job.suspects.last()?);
        let place = [job.upstream.as_str(), &self.model.id, self.call.conversation.as_deref().unwrap_or_default()];
        let everywhere = contexts.rejections.add(&self.forge.store, batch, place, suspect);
        if job.suspects(Edit::Model) {
            contexts.subagents.leave_alone(batch, job, &self.model);
        }
        let who = if job.lane == Lane::Harness { "The provider" } else { &job.upstream };
        let scope = if everywhere { format!("for {} there", self.model.id) } else { "in this conversation".to_owned() };
        Some(format!("{who} rejected {}, so Forge goes without it {scope}.", suspect.edit.describe()))
    }

    fn book(&self, charge: &Charge, batch: Batch) -> Commit {
        match self.reservation.lock().take() {
            Some(reservation) => reservation.settle(charge, batch),
            None => self.job.project.book(&self.job.origin, charge, batch),
        }
    }
}

fn estimate_output(output: &Output, model: &Model) -> Tokens {
    count_tokens(&output.sample).times(model.token_ratio * output.bytes as f64 / output.sample.len().max(1) as f64)
}
