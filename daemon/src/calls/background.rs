//! Responses that the provider works on without a connection. Each is booked once, by the poll that finds it done.
//!
//! Its [`Flight`] waits in [`Background`] and keeps its reservation. If the polls stop or the daemon does, an estimate
//! is booked, and a later poll books the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use forge_models::{Line, Served, Usage};
use forge_wire::response::Report;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Calls, Flight, charge};
use crate::clock;
use crate::ledger::{Charge, Origin};
use crate::projects::Project;
use crate::scheduler::Timeline;
use crate::store::{Batch, Commit, Key, Store, Table};

/// How long a reservation is kept after the last poll.
const PATIENCE: Duration = Duration::from_secs(600);
/// As long as OpenAI keeps a response.
const MEMORY: Duration = Duration::from_secs(30 * 86_400);
const IN_MEMORY: usize = 1024;
const STORED: usize = 10_000;
const MAX_ID_BYTES: usize = 1024;

/// By project and response.
pub struct Background {
    /// Its lock also makes taking what is owed one step.
    waiting: Mutex<HashMap<Key, Flight>>,
    /// `None` once it is booked.
    owed: Table<Option<Owed>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Owed {
    origin: Origin,
    time: Timestamp,
    estimate: Charge,
}

impl Background {
    pub fn new(store: &Arc<Store>) -> Self {
        Self { waiting: Mutex::default(), owed: Table::new(store, "background", IN_MEMORY, STORED).expiring(MEMORY) }
    }
}

impl Flight {
    /// The response has ended. It is settled, unless the provider is still at work on it.
    pub fn end(mut self, status: u16, report: &Report, was_cut: bool) -> Option<Commit> {
        let goes_on = report.unfinished && report.error.is_none();
        let id = report.background.as_deref().filter(|id| goes_on && id.len() <= MAX_ID_BYTES);
        let (Some(id), Some(attempt)) = (id, &self.attempt) else { return self.settle(Some(status), report, was_cut) };
        let (calls, estimate, mut batch) = (Arc::clone(&self.calls), attempt.estimate(), Batch::default());
        if let Some(reservation) = &mut *attempt.reservation.lock() {
            reservation.write_ahead(estimate.clone());
        }
        let key = calls.background.owed.key([self.project.key(), id]);
        let owed = Owed { origin: self.call.origin.clone(), time: self.priced_at(), estimate };
        calls.background.owed.put(&mut batch, key.clone(), Some(owed));
        calls.wait_for_poll(&self.project, id);
        let _dropped_unlocked = calls.background.waiting.lock().insert(key, self);
        Some(calls.store.commit(batch))
    }
}

impl Calls {
    /// Whether this is a background response that is not booked yet.
    pub fn awaits(&self, project: &Project, id: &str) -> bool {
        let owed = &self.background.owed;
        id.len() <= MAX_ID_BYTES && owed.get(&owed.key([project.key(), id])).is_some_and(|row| row.value.is_some())
    }

    /// Takes in what the provider said when a background response was fetched or cancelled.
    pub fn polled(self: &Arc<Self>, project: &Project, id: &str, status: u16, report: &Report) -> Option<Commit> {
        // A poll that breaks off says nothing.
        if report.unfinished || (report.usage.is_none() && report.background.is_none()) {
            self.wait_for_poll(project, id);
            return None;
        }
        let (table, mut batch) = (&self.background.owed, Batch::default());
        let key = table.key([project.key(), id]);
        let mut waiting = self.background.waiting.lock();
        let owed = table.get(&key)?.value.clone()?;
        table.put(&mut batch, key.clone(), None);
        let flight = waiting.remove(&key);
        drop(waiting);
        self.scheduler.cancel(&timer(project, id));

        if let Some(mut flight) = flight {
            drop(self.store.commit(batch));
            return flight.settle(Some(status), report, false);
        }
        let rest = owed.rest(project, report).unwrap_or_default();
        Some(project.ledger.book(&project.budget(), &owed.origin, &rest, batch))
    }

    fn wait_for_poll(self: &Arc<Self>, project: &Project, id: &str) {
        let (calls, key) = (Arc::clone(self), self.background.owed.key([project.key(), id]));
        self.scheduler.set(timer(project, id), Timeline::Real, clock::now() + PATIENCE, |_| async move {
            let _books_its_estimate = calls.background.waiting.lock().remove(&key);
        });
    }
}

impl Owed {
    /// What the response cost beyond its estimate.
    fn rest(&self, project: &Project, report: &Report) -> Option<Charge> {
        let (usage, booked) = (report.usage?, &self.estimate);
        let served = Served::plain(&booked.model, usage, self.time);
        let served = Served { answered: report.model.as_deref(), extras: &report.extras, ..served };
        let bill = project.settings().catalog.bill(&served);
        let unbooked =
            Usage { input: usage.prompt() - booked.usage.prompt(), output: usage.output, ..Usage::default() };
        let cost = bill.cost().map(|cost| cost - booked.cost.unwrap_or_default());
        Some(charge(Line { model: bill.model.id, usage: unbooked, cost }, false))
    }
}

fn timer(project: &Project, id: &str) -> String {
    format!("background {} {id}", project.key())
}
