//! One call between its request and its booking.

mod booking;

use std::sync::Arc;
use std::time::Duration;

pub use booking::Booked;
use forge_api::v1;
use forge_context::{Plan, estimate_tokens};
use forge_models::{Model, Usage, Usd};
use forge_wire::Format;
use parking_lot::Mutex;

use super::pipeline::MAX_MODEL_BYTES;
use super::rejections::Edits;
use super::states::Filed;
use super::{Job, Lane};
use crate::books::{Charge, Reservation, new_id, unpriced_warning};
use crate::budgets::watch::Seen;
use crate::store::Batch;
use crate::{Error, Forge};

/// A call that takes longer than this has its estimate written down, to be booked if the daemon dies.
const WRITE_AHEAD_AFTER: Duration = Duration::from_millis(50);

/// Prices the reservation for an unreadable request in which no model can be found.
const ASSUMED_MODEL: &str = "claude-sonnet-4-6";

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
    pub fn unread(forge: &Arc<Forge>, job: &Job, format: Format, body: &[u8], cause: &str) -> Result<Self, Error> {
        let (catalog, forecast) =
            (&job.project.settings().catalog, Usage { input: estimate_tokens(body.len()), ..Usage::default() });
        let likely = catalog.model(named_model(body).unwrap_or(ASSUMED_MODEL));
        let expected = forge.contexts.expectations.cost(job.project.key(), &likely, forecast, None);
        let mut exchange = Self::open(forge, job, format, catalog.model(""), forecast, expected)?;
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
        call.reasons
            .extend(self.job.suspects.iter().map(|suspect| format!("Retried without {}.", suspect.edit.describe())));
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
        let (reservation, estimate) = (Arc::downgrade(&self.reservation), charge(&self.model, self.forecast, true));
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

    fn learn_habits(&mut self, batch: &mut Batch) {
        if let Some(gap) = self.decided.as_mut().and_then(|decided| decided.plan.gap.take()) {
            let contexts = &self.forge.contexts;
            let mut habits = contexts.habits(&self.forge.store);
            habits.record(gap);
            contexts.habits.put(batch, contexts.habits.key([]), habits);
        }
    }

    fn record(&mut self, outcome: &str) {
        outcome.clone_into(&mut self.call.outcome);
        self.forge.contexts.journal.record(self.job.project.key(), self.call.clone());
    }
}

fn charge(model: &Model, usage: Usage, estimated: bool) -> Charge {
    Charge {
        model: model.id.clone(),
        usage,
        cost: model.price.map(|price| price.cost(&usage)),
        saved: Usd::ZERO,
        estimated,
    }
}

/// The first `"model": "…"` in a body that is not known to be JSON.
fn named_model(body: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b"\"model\"";
    let after = &body[body.windows(KEY.len()).position(|bytes| bytes == KEY)? + KEY.len()..];
    str::from_utf8(after[..after.len().min(MAX_MODEL_BYTES)].split(|byte| *byte == b'"').nth(1)?).ok()
}
