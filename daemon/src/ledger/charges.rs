//! Reserving for a metered call, and booking it.

use std::sync::Arc;

use forge_config::Budget;
use forge_models::{Tokens, Usage, Usd};
use forge_sf::Unit;
use serde::{Deserialize, Serialize};

use super::admission::Hold;
use super::{Entry, Label, Ledger, State};
use crate::clock::Clock;
use crate::error::Error;
use crate::store::{Batch, Commit, Store};

/// Past this many labels, calls start new entries.
const MAX_TABS: usize = 1024;

/// Whom a call is booked to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub session: String,
    pub run: Option<String>,
    /// For a call that is part of no run, such as a sub-agent's.
    pub unit: Option<Unit>,
}

/// What a call came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Charge {
    pub model: String,
    pub usage: Usage,
    /// `None` for a model with no known price.
    pub cost: Option<Usd>,
    /// Signed, against the same call without Forge.
    pub saved: Usd,
    /// The provider did not report all of the usage.
    pub estimated: bool,
}

impl Charge {
    fn entry(&self, origin: &Origin, clock: &Clock) -> Entry {
        let now = clock.now();
        let mut label = Label {
            run: origin.run.clone().unwrap_or_default(),
            ..Label::new(clock.day_of(now), &origin.session, &self.model)
        };
        if let Some(unit) = &origin.unit {
            label.set_unit(unit);
        }
        let entry = Entry::single(now, label, self.usage, self.cost);
        Entry {
            // A saving or a loss alone is no call, and does not replace what a run's owner reports.
            calls: u64::from(self.usage.total() > Tokens::ZERO || entry.cost > Usd::ZERO),
            estimated: if self.estimated { entry.cost } else { Usd::ZERO },
            saved: self.saved,
            ..entry
        }
    }
}

/// Room under the ceiling for one call. Dropping it frees the room, and books the estimate if one was written ahead.
pub struct Reservation {
    ledger: Arc<Ledger>,
    budget: Budget,
    id: String,
    origin: Origin,
    estimate: Option<Charge>,
}

impl Ledger {
    /// Admits and reserves in one step, in memory. While nothing can be recorded it admits only if no ceiling binds.
    pub fn reserve(self: &Arc<Self>, budget: Budget, origin: Origin, expected: Usd) -> Result<Reservation, Error> {
        let (id, binds) = (self.clock.new_id(), budget.ceiling.is_some() && budget.enforcement.refuses());
        match self.lock_to_change() {
            Ok(mut state) => {
                state.admit(&budget, expected, origin.run.as_deref())?;
                if let Some(run) = origin.run.as_ref().and_then(|run| state.open_runs.get_mut(run)) {
                    run.renew(self.clock.now());
                }
                state.calls.insert(id.clone(), Hold { amount: expected, run: origin.run.clone() });
            }
            Err(failure) if binds => return Err(failure.into()),
            Err(_) => {}
        }
        Ok(Reservation { ledger: Arc::clone(self), budget, id, origin, estimate: None })
    }

    /// Ledger a charge that needed no reservation, together with the caller's own writes. It counts at once.
    pub fn book(&self, budget: &Budget, origin: &Origin, charge: &Charge, batch: Batch) -> Commit {
        self.settle(budget, &self.clock.new_id(), charge.entry(origin, &self.clock), batch)
    }

    fn settle(&self, budget: &Budget, call: &str, entry: Entry, mut batch: Batch) -> Commit {
        if entry.unpriced > Tokens::ZERO && budget.ceiling.is_some() {
            self.events.notice(unpriced_warning(&entry.label.model));
        }
        let mut state = self.state.lock();
        match &mut *state {
            Some(state) => {
                if state.calls.remove(call).is_some() {
                    batch.delete(self.keys.unsettled_calls().with(call));
                }
                self.alerting(state, budget, |state| state.post(&self.store, &mut batch, entry));
            }
            // Booked when the ledger can be read.
            None => drop(batch.put(self.keys.unsettled_calls().with(call), &entry)),
        }
        self.store.commit(batch)
    }
}

pub fn unpriced_warning(model: &str) -> String {
    format!(
        "{model} has no known price, so its use does not count against the ceiling; set its price in your own preferences"
    )
}

impl Reservation {
    /// Queues what to book if the call is never settled, even after a crash. Call it once the provider has accepted.
    pub fn write_ahead(&mut self, estimate: Charge) {
        let state = self.ledger.state.lock();
        if state.as_ref().is_some_and(|state| state.calls.contains_key(&self.id)) {
            let mut batch = Batch::default();
            batch.put(
                self.ledger.keys.unsettled_calls().with(&self.id),
                &estimate.entry(&self.origin, &self.ledger.clock),
            );
            drop(self.ledger.store.commit(batch));
        }
        self.estimate = Some(estimate);
    }

    /// Ledger the call in place of the reservation, together with the caller's own writes. It counts at once.
    pub fn settle(mut self, charge: &Charge, batch: Batch) -> Commit {
        self.estimate = None;
        self.ledger.settle(&self.budget, &self.id, charge.entry(&self.origin, &self.ledger.clock), batch)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(estimate) = self.estimate.take() {
            drop(self.ledger.settle(
                &self.budget,
                &self.id,
                estimate.entry(&self.origin, &self.ledger.clock),
                Batch::default(),
            ));
        } else if let Some(state) = &mut *self.ledger.state.lock() {
            state.calls.remove(&self.id);
        }
    }
}

impl State {
    /// Adds a call to its run, and to the entry that has its label.
    pub(super) fn post(&mut self, store: &Store, batch: &mut Batch, mut call: Entry) {
        if call.calls == 0 && call.saved == Usd::ZERO {
            return;
        }
        if !call.label.run.is_empty() {
            self.post_to_run(store, batch, &mut call);
        }
        if self.tabs.len() >= MAX_TABS {
            self.tabs.clear();
        }
        let (id, old) = self.tabs.remove(&call.label).unzip();
        let (id, mut new) = (id.unwrap_or_else(|| self.clock.new_id()), call);
        if let Some(old) = &old {
            new.at = old.at;
            new.add(old);
        }
        self.rebook(batch, &id, old.as_ref(), Some(&new));
        self.tabs.insert(new.label.clone(), (id, new));
    }

    fn post_to_run(&mut self, store: &Store, batch: &mut Batch, call: &mut Entry) {
        let Ok(Some(mut run)) = self.run(store, &call.label.run) else { return };
        call.label.set_unit(&run.unit);
        if call.label.session.is_empty() {
            call.label.session.clone_from(&run.session);
        }
        if call.calls > 0 {
            run.metered.get_or_insert_default().add(call);
            if let Some(reported) = run.outcome.as_mut().and_then(|outcome| outcome.reported.take()) {
                self.rebook(batch, &run.id, Some(&reported), None);
            }
        }
        let now = self.clock.now();
        run.renew(now);
        self.save_run(batch, run, now);
    }
}
