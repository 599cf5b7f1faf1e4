//! Reserving for a metered call, and booking it.

use std::sync::Arc;

use forge_config::Budget;
use forge_context::Levers;
use forge_models::{Model, Price, Tokens, Usage, Usd};
use forge_sf::Unit;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::futures::Notified;

use super::admission::{Ruling, is_free};
use super::count::quarter_of;
use super::{Entry, Label, Ledger, State, Sum};
use crate::clock;
use crate::error::Error;
use crate::store::{Batch, Commit};

/// By a call's id, the entry to book if the call is never settled.
pub(super) const UNSETTLED: &str = "unsettled";
/// Past this many labels, calls start new entries.
const MAX_TABS: usize = 1024;
/// The agents that keep no `metrics.json`. Harnesses that keep one are built on pi.
const PLAIN_AGENTS: [&str; 4] = ["claude", "codex", "opencode", "gemini"];

/// Whom a call is booked to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub session: String,
    pub run: Option<String>,
    /// For a call that is part of no run, such as a sub-agent's.
    pub unit: Option<Unit>,
    /// As the request's headers name it.
    pub agent: Option<String>,
    /// The git branch that is checked out.
    pub branch: Option<String>,
    /// Tells one token from another, where the way in sees them.
    #[serde(skip)]
    pub login: Option<String>,
    /// A plan covers the call.
    pub subscription: bool,
    /// When it was made, for a call that is booked later.
    pub at: Option<Timestamp>,
}

/// What a call will cost.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub likely: Usd,
    pub worst: Usd,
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
    #[serde(rename = "net_saved")]
    pub saved: Usd,
    #[serde(rename = "net_saved_by")]
    pub saved_by: Levers,
    /// Signed, against the user's own model and effort. It is no part of `saved`.
    pub routing_saved: Usd,
    /// The provider did not report all of the usage.
    pub estimated: bool,
}

impl Charge {
    pub fn sum(&self) -> Sum {
        let (sum, &Self { saved, saved_by, routing_saved, .. }) = (Sum::single(self.usage, self.cost), self);
        Sum {
            // A saving or a loss alone is no call, and does not replace what a run's owner reports.
            calls: u64::from(self.usage.total() > Tokens::ZERO || sum.cost > Usd::ZERO),
            estimated: if self.estimated { sum.cost } else { Usd::ZERO },
            saved,
            saved_by,
            routing_saved,
            ..sum
        }
    }

    pub(super) fn entry(&self, origin: &Origin) -> Entry {
        let at = origin.at.unwrap_or_else(clock::now);
        let mut label = Label {
            run: origin.run.clone().unwrap_or_default(),
            agent: origin.agent.clone().unwrap_or_default(),
            branch: origin.branch.clone().unwrap_or_default(),
            subscription: origin.subscription,
            ..Label::new(clock::day_of(at), &origin.session, &self.model)
        };
        if let Some(unit) = &origin.unit {
            label.set_unit(unit);
        }
        Entry { at, label, sum: self.sum(), ..Entry::default() }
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
    /// Admits and reserves in one step, in memory. `None` if the call must wait its turn.
    ///
    /// While nothing can be recorded it admits only if no ceiling binds.
    pub fn reserve(
        self: &Arc<Self>,
        budget: Budget,
        origin: &Origin,
        model: Option<&Model>,
        cost: Expected,
    ) -> Result<Option<Reservation>, Error> {
        let id = clock::new_id();
        match self.lock_to_change() {
            Ok(mut state) => {
                let (hold, mut shares) = (state.hold(origin, model, cost.likely, cost.worst), self.pool.lock());
                match shares.judge(&budget, &hold, true) {
                    Ruling::NoRoom(full) if full.limit.refuses() => {
                        drop(shares);
                        if !full.refusing {
                            self.refused(&full, cost.likely);
                        }
                        return Err(Error::OverBudget(full.refusal(cost.likely)));
                    }
                    Ruling::Wait => return Ok(None),
                    _ if !self.has_lease(&mut shares, &budget, &hold, false) => return Ok(None),
                    _ => shares.of(self.keys.project()).calls.insert(id.clone(), hold),
                };
                drop(shares);
                if let Some(run) = origin.run.as_ref().and_then(|run| state.open_runs.get_mut(run)) {
                    run.renew(clock::now());
                    state.publish();
                }
            }
            Err(failure) if !is_free(model) && self.can_refuse(&budget, &origin.session) => return Err(failure.into()),
            Err(_) => {}
        }
        let (ledger, origin) = (Arc::clone(self), origin.clone());
        Ok(Some(Reservation { ledger, budget, id, origin, estimate: None }))
    }

    /// Whether any ceiling on the session refuses work, as far as is known while the store is down.
    pub fn can_refuse(&self, budget: &Budget, session: &str) -> bool {
        let all = self.lock().map(|state| state.spends(budget, Some(session))).unwrap_or_default();
        budget.refuses() || all.iter().any(|standing| standing.limit.refuses())
    }

    /// Ends when the next call of any project does, counting from now.
    pub fn next_turn(&self) -> Notified<'_> {
        self.pool.turn.notified()
    }

    /// Books a charge that needed no reservation, together with the caller's own writes. It counts at once.
    pub fn book(&self, budget: &Budget, origin: &Origin, charge: &Charge, batch: Batch) -> Commit {
        self.settle(budget, &clock::new_id(), charge.entry(origin), batch)
    }

    fn settle(&self, budget: &Budget, call: &str, entry: Entry, mut batch: Batch) -> Commit {
        if entry.sum.unpriced > Tokens::ZERO && budget.ceiling.is_some() {
            self.events.notice(unpriced_warning(&entry.label.model));
        }
        let (mut state, session) = (self.state.lock(), entry.label.session.clone());
        match &mut *state {
            Some(state) => drop(self.alerting_in(Some(&session), budget, || state.post(&mut batch, entry))),
            // Booked when the ledger can be read.
            None => drop(batch.put(self.keys.table(UNSETTLED).with(call), &entry)),
        }
        self.store.commit(batch)
    }
}

pub fn unpriced_warning(model: &str) -> String {
    format!(
        "{model} has no known price, so it counts against the ceiling at a guess of {}; set its price in your own preferences",
        Price::GUESS_IN_WORDS
    )
}

impl Reservation {
    /// Queues what to book if the call is never settled, even after a crash. Call it once the provider has accepted.
    pub fn write_ahead(&mut self, estimate: Charge) {
        let Ledger { state, keys, store, .. } = &*self.ledger;
        if state.lock().is_some() && store.failure().is_none() {
            store.write(|batch| _ = batch.put(keys.table(UNSETTLED).with(&self.id), &estimate.entry(&self.origin)));
        }
        self.estimate = Some(estimate);
    }

    /// The provider says that the plan did not cover the call.
    pub fn bill(&mut self) {
        self.origin.subscription = false;
    }

    /// Books the call in place of the reservation, together with the caller's own writes. It counts at once.
    pub fn settle(mut self, charge: &Charge, batch: Batch) -> Commit {
        self.book(charge, batch)
    }

    fn book(&mut self, charge: &Charge, mut batch: Batch) -> Commit {
        if self.estimate.take().is_some() {
            batch.delete(self.ledger.keys.table(UNSETTLED).with(&self.id));
        }
        self.ledger.settle(&self.budget, &self.id, charge.entry(&self.origin), batch)
    }
}

/// The room is freed only after the cost counts, so that no other call sees neither.
impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(estimate) = self.estimate.clone() {
            drop(self.book(&estimate, Batch::default()));
        }
        self.ledger.pool.lock().of(self.ledger.keys.project()).calls.remove(&self.id);
        self.ledger.pool.turn.notify_waiters();
    }
}

impl State {
    /// Adds a call to its run, to its session, and to the entry that has its label.
    pub(super) fn post(&mut self, batch: &mut Batch, mut call: Entry) {
        if call.sum.is_zero() {
            return;
        }
        call.written_off = self.account.was_reset_since(call.at, clock::now());
        if !call.label.run.is_empty() {
            self.post_to_run(batch, &mut call);
        }
        let (program, label) = (self.session_mut(&call.label.session).program.clone(), &mut call.label);
        let is_harness = !PLAIN_AGENTS.contains(&program.as_deref().unwrap_or(&label.agent));
        // pi gives Claude Code's name on a subscription, and a shell or a script may start any agent.
        label.agent =
            program.filter(|program| label.agent.is_empty() || program == "pi").unwrap_or(label.agent.clone());
        // A harness's unit that has a run is paired with that.
        if is_harness && matches!(label.unit.split(' ').next(), Some("" | "turn" | "subagent")) {
            self.note_metered(batch, &call);
        }
        self.post_to_session(batch, &call);
        if self.tabs.len() >= MAX_TABS {
            self.tabs.clear();
        }
        let is_its_tab = |(_, tab): &(String, Entry)| {
            (quarter_of(tab.at), tab.written_off) == (quarter_of(call.at), call.written_off)
        };
        let (id, old) = self.tabs.remove(&call.label).filter(is_its_tab).unzip();
        let (id, mut new) = (id.unwrap_or_else(clock::new_id), call);
        new.resets = Some(self.account.resets);
        if let Some(old) = &old {
            (new.at, new.sum, new.revision) = (old.at, old.sum + new.sum, old.revision + 1);
        }
        self.rebook(batch, &id, old.as_ref(), Some(&new));
        self.tabs.insert(new.label.clone(), (id, new));
    }

    fn post_to_run(&mut self, batch: &mut Batch, call: &mut Entry) {
        let Ok(Some(mut run)) = self.run(&self.store, &call.label.run) else { return };
        call.label.set_unit(&run.unit);
        if call.label.session.is_empty() {
            call.label.session.clone_from(&run.session.name);
        }
        if call.sum.calls > 0 {
            *run.metered.get_or_insert_default() += call.sum;
            if run.outcome.as_mut().and_then(|outcome| outcome.reported.take()).is_some()
                && let Ok(Some(reported)) = self.store.get(&self.keys.entries().with(&run.id))
            {
                let replaced = Entry { sum: Sum::default(), duplicate: true, ..Entry::clone(&reported) };
                self.rebook(batch, &run.id, Some(&reported), Some(&replaced));
            }
        }
        let now = clock::now();
        run.renew(now);
        self.save_run(batch, run, now);
    }
}
