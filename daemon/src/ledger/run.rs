//! A run: one attempt at a unit, from `start` to `finish`.

use derive_more::Deref;
use forge_config::Counts;
use forge_models::{Effort, Tokens, Usd};
use forge_routing::{Attempts, Work};
use forge_sf::Unit;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Ledger, State, Sum};
use crate::error::Error;
use crate::store::{Batch, Store, StoreError};

/// How long a run keeps its reservation with no activity.
const LEASE: SignedDuration = SignedDuration::from_hours(2);
const MAX_SPANS: usize = 32;
const RECENT_COSTS: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize, Deref)]
pub struct Run {
    #[deref]
    #[serde(flatten)]
    pub work: Work,
    pub session_model: Option<String>,
    pub session_effort: Option<Effort>,
    /// What its model's context window had to hold.
    pub prompt_tokens: Option<Tokens>,
    /// Routing was on, so its outcome is learned from.
    pub routed: bool,
    pub reserved: Usd,
    pub started_at: Timestamp,
    pub lease_until: Timestamp,
    /// The sum of the calls that Forge metered for it.
    pub metered: Option<Sum>,
    pub outcome: Option<Ending>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub ok: bool,
    /// It ended for a reason that says nothing of its model.
    pub abandoned: bool,
    pub at: Timestamp,
    /// What its owner reported, which is in the ledger under the run's id.
    pub reported: Option<Sum>,
}

impl Run {
    pub fn renew(&mut self, now: Timestamp) {
        self.lease_until = now + LEASE;
    }

    pub fn still_reserved(&self) -> Usd {
        (self.reserved - self.metered.unwrap_or_default().counted(Counts::All)).max(Usd::ZERO)
    }

    pub fn booked(&self) -> Option<&Sum> {
        self.metered.as_ref().or(self.outcome.as_ref()?.reported.as_ref())
    }

    pub fn cost(&self) -> Option<Usd> {
        self.booked()?.priced_cost()
    }

    /// Whether it succeeded, if the history learns from it: not with routing off, nor if it was abandoned.
    pub fn lesson(&self) -> Option<bool> {
        self.outcome.as_ref().filter(|ending| self.routed && !ending.abandoned).map(|ending| ending.ok)
    }
}

/// What is remembered of a unit across its runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitRecord {
    pub unit: Unit,
    pub attempts: Attempts,
    /// When its latest runs with a booked cost began and ended, until each is paired with a unit in `metrics.json`.
    pub booked: Vec<(Timestamp, Timestamp)>,
}

impl UnitRecord {
    pub fn new(unit: &Unit) -> Self {
        Self { unit: unit.clone(), attempts: Attempts::default(), booked: Vec::new() }
    }

    pub fn add_span(&mut self, from: Timestamp, to: Timestamp) {
        self.booked.insert(0, (from, to));
        self.booked.truncate(MAX_SPANS);
    }
}

/// Newest first.
#[derive(Default, Serialize, Deserialize)]
pub struct RecentCosts(Vec<Usd>);

impl RecentCosts {
    pub fn add(&mut self, cost: Usd) {
        self.0.insert(0, cost);
        self.0.truncate(RECENT_COSTS);
    }

    pub fn mean(&self) -> Usd {
        self.0.iter().copied().sum::<Usd>().times(1.0 / self.0.len().max(1) as f64)
    }
}

impl Ledger {
    /// Refuses a run that the project does not know, whose calls would be booked to no unit.
    pub fn check_run(&self, run: Option<&str>) -> Result<(), Error> {
        match run {
            Some(run) if self.lock()?.run(&self.store, run)?.is_none() => {
                Err(Error::NotFound(format!("this project has no run {run:?}; `forgectl start` opens one")))
            }
            _ => Ok(()),
        }
    }
}

impl State {
    pub fn run(&self, store: &Store, id: &str) -> Result<Option<Run>, StoreError> {
        match self.open_runs.get(id) {
            Some(run) => Ok(Some(run.clone())),
            None => store.get(&self.keys.closed_runs().with(id)),
        }
    }

    /// The one that the session finished last.
    pub fn last_run(&self, store: &Store, session: &str) -> Result<Option<Run>, StoreError> {
        store.get::<String>(&self.keys.last_run(session))?.map_or(Ok(None), |id| self.run(store, &id))
    }

    /// Files the run as open if it is unfinished and holds a lease, else as closed. A closed run can still be finished.
    pub fn save_run(&mut self, batch: &mut Batch, run: Run, now: Timestamp) {
        let (open, closed) = (self.keys.open_runs().with(&run.id), self.keys.closed_runs().with(&run.id));
        if run.outcome.is_none() && run.lease_until > now {
            batch.put(open, &run).delete(closed);
            self.open_runs.insert(run.id.clone(), run);
        } else {
            batch.put(closed, &run).delete(open);
            self.open_runs.remove(&run.id);
        }
        self.publish();
    }

    /// Forgets a run whose id nobody was given.
    pub fn withdraw_run(&mut self, batch: &mut Batch, id: &str) {
        self.open_runs.remove(id);
        batch.delete(self.keys.open_runs().with(id));
        self.publish();
    }

    /// A lease that was taken while the clock was ahead would hold its money until that time came again.
    pub(super) fn shorten_leases(&mut self, batch: &mut Batch, now: Timestamp) {
        let too_long: Vec<Run> = self.open_runs.values().filter(|run| run.lease_until > now + LEASE).cloned().collect();
        for mut run in too_long {
            run.renew(now);
            self.save_run(batch, run, now);
        }
    }

    pub fn close_lapsed_runs(&mut self, batch: &mut Batch, now: Timestamp) {
        let lapsed: Vec<Run> = self.open_runs.values().filter(|run| run.lease_until <= now).cloned().collect();
        for run in lapsed {
            self.save_run(batch, run, now);
        }
    }
}
