//! What a project has spent and reserved. Git worktrees share one [`Ledger`], whose lines are each an [`Entry`].
//!
//! Its [`State`] sits behind one lock, so that admitting and reserving are one step. A change is made in memory and
//! queued for the store under that lock, and its caller waits for the disk outside it.

mod account;
mod admission;
mod charges;
mod entry;
mod report;
mod run;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use account::Account;
pub use admission::Standing;
pub use charges::{Charge, Origin, Reservation, unpriced_warning};
pub use entry::{Entry, Label};
use forge_config::Budget;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
pub use run::{Outcome, RecentCosts, Run, UnitRecord};

use crate::clock::Clock;
use crate::events::{Events, Kind};
use crate::store::{Batch, Commit, Keys, Store, StoreError};

pub struct Ledger {
    pub keys: Keys,
    pub store: Arc<Store>,
    pub clock: Clock,
    events: Arc<Events>,
    identity: PathBuf,
    /// `None` until the store has been read.
    state: Mutex<Option<State>>,
}

pub struct State {
    keys: Keys,
    clock: Clock,
    pub account: Account,
    /// By id, which is also by age.
    pub open_runs: BTreeMap<String, Run>,
    /// The ids of the latest finished runs, newest first.
    pub recent_runs: VecDeque<String>,
    calls: HashMap<String, admission::Hold>,
    /// The entries that calls are being added to, and their ids.
    tabs: HashMap<Label, (String, Entry)>,
}

impl Ledger {
    pub fn new(identity: &Path, store: &Arc<Store>, clock: &Clock, events: &Arc<Events>) -> Self {
        Self {
            keys: Keys::of(identity),
            clock: clock.clone(),
            events: Arc::clone(events),
            store: Arc::clone(store),
            identity: identity.to_owned(),
            state: Mutex::default(),
        }
    }

    /// Reads the ledger from the store on first use.
    pub fn lock(&self) -> Result<MappedMutexGuard<'_, State>, StoreError> {
        let mut state = self.state.lock();
        if state.is_none() {
            *state = Some(self.load()?);
        }
        MutexGuard::try_map(state, Option::as_mut).map_err(|_| StoreError::Closed)
    }

    /// For a change that is acknowledged: it is refused before it is made if the store is known to be failing.
    pub fn lock_to_change(&self) -> Result<MappedMutexGuard<'_, State>, StoreError> {
        self.store.failure().map_or_else(|| self.lock(), Err)
    }

    /// Starts a new count against the ceiling.
    pub fn reset(&self) -> Result<Commit, StoreError> {
        let mut state = self.lock_to_change()?;
        state.account.reset(self.clock.now());
        state.tabs.clear();
        let mut batch = Batch::default();
        batch.put(self.keys.account(), &state.account);
        Ok(self.store.commit(batch))
    }

    /// Makes a change to the spend, and sends and returns the alerts that it sets off.
    pub fn alerting(&self, state: &mut State, budget: &Budget, change: impl FnOnce(&mut State)) -> Vec<String> {
        let spent = |state: &State| state.tally(budget).spent;
        let before = spent(state);
        change(state);
        let alerts = admission::alerts((budget, before), (budget, spent(state)));
        for alert in &alerts {
            self.events.send(Kind::BudgetAlert, alert.clone());
        }
        alerts
    }

    /// Sends the alerts that a change to the budget itself sets off.
    pub fn alert_on_change(&self, old: &Budget, new: &Budget) {
        let Ok(state) = self.lock() else { return };
        let spent = |budget: &Budget| state.tally(budget).spent;
        for alert in admission::alerts((old, spent(old)), (new, spent(new))) {
            self.events.send(Kind::BudgetAlert, alert);
        }
    }

    fn load(&self) -> Result<State, StoreError> {
        let (store, keys) = (&self.store, &self.keys);
        let mut batch = Batch::default();
        let account = store.get(&keys.account())?.unwrap_or_else(|| {
            let account = Account::new(&self.identity, self.clock.now());
            batch.put(keys.account(), &account);
            account
        });
        let open_runs = store.scan::<Run>(&keys.open_runs()).map(|row| row.map(|(_, run)| (run.id.clone(), run)));
        let mut state = State {
            keys: keys.clone(),
            clock: self.clock.clone(),
            account,
            open_runs: open_runs.collect::<Result<_, _>>()?,
            recent_runs: store.get(&keys.recent_runs())?.unwrap_or_default(),
            calls: HashMap::new(),
            tabs: HashMap::new(),
        };
        // Calls that a crash cut off, or that ended while the store could not be read.
        for row in store.scan(&keys.unsettled_calls()) {
            let (key, entry) = row?;
            state.post(store, &mut batch, entry);
            batch.delete(key);
        }
        if !batch.is_empty() {
            drop(store.commit(batch));
        }
        Ok(state)
    }
}

impl State {
    /// Adds, replaces or removes one ledger entry, keeping the account in step.
    pub fn rebook(&mut self, batch: &mut Batch, id: &str, old: Option<&Entry>, new: Option<&Entry>) {
        self.account.replace(old, new, self.clock.today());
        match new {
            Some(entry) => batch.put(self.keys.entries().with(id), entry),
            None => batch.delete(self.keys.entries().with(id)),
        };
        batch.put(self.keys.account(), &self.account);
    }
}
