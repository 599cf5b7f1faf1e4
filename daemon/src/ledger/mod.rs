//! What projects have spent and reserved. [`Ledgers`] holds a [`Ledger`] for each, which its git worktrees share and
//! whose lines are each an [`Entry`]. Reports read the running totals, and ceilings the [`Count`].
//!
//! A ledger's [`State`] sits behind one lock. A change is made in memory and queued for the store under that lock, and
//! its caller waits for the disk outside it.

mod account;
mod admission;
mod alerts;
mod all;
mod calendar;
mod cap;
mod charges;
mod count;
mod entry;
mod marks;
mod metered;
mod once;
mod pool;
mod quota;
mod report;
mod run;
mod session;
pub mod shared;
mod sheet;
mod standing;
mod sum;
mod totals;
mod upgrade;
mod window;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

pub use account::Account;
pub use alerts::Alerts;
pub use all::Ledgers;
pub use charges::{Charge, Expected, Origin, Reservation, unpriced_warning};
pub use count::{Count, KEPT_DAYS, QUARTER_SECONDS};
pub use entry::{Entry, Label};
use forge_config::{Budget, Limit};
use jiff::Timestamp;
use jiff::civil::Date;
pub use metered::Claims;
pub use once::{Change, Once, Telling};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pool::{Ceiling, Hold, Pool};
pub use quota::Quota;
pub use report::{By, Query, Report, Row};
pub use run::{Outcome, RecentCosts, Run, UnitRecord};
pub use session::{Launch, SessionRecord};
pub use standing::{Holder, Standing};
pub use sum::Sum;
pub use window::Window;

use crate::clock;
use crate::events::Events;
use crate::store::{Batch, Keys, Store, StoreError};

pub struct Ledger {
    pub keys: Keys,
    pub store: Arc<Store>,
    pub events: Arc<Events>,
    pub quota: Arc<Quota>,
    alerts: Arc<Alerts>,
    pool: Arc<Pool>,
    path: Mutex<String>,
    /// `None` until the store has been read.
    state: Mutex<Option<State>>,
}

pub struct State {
    keys: Keys,
    store: Arc<Store>,
    pool: Arc<Pool>,
    quota: Arc<Quota>,
    pub account: Account,
    /// By id, which is also by age.
    pub open_runs: BTreeMap<String, Run>,
    /// The ids of the latest finished runs, newest first.
    pub recent_runs: VecDeque<String>,
    /// The entries that calls are being added to, and their ids.
    tabs: HashMap<Label, (String, Entry)>,
    sessions: HashMap<String, SessionRecord>,
    open_sheet: Arc<[u8]>,
}

/// An entry's id, what it was, and what it becomes.
pub type Rebooking<'a> = (&'a str, Option<&'a Entry>, Option<&'a Entry>);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Ledger {
    fn new(keys: Keys, path: &str, all: &Ledgers) -> Self {
        Self {
            keys,
            store: Arc::clone(&all.store),
            events: Arc::default(),
            quota: Arc::clone(&all.quota),
            alerts: Arc::clone(&all.alerts),
            pool: Arc::clone(&all.pool),
            path: Mutex::new(path.to_owned()),
            state: Mutex::default(),
        }
    }

    /// The project's folder in its main checkout.
    pub fn path(&self) -> String {
        self.path.lock().clone()
    }

    /// Reads the ledger from the store on first use. Commit a change before letting go, so that changes land in order.
    pub fn lock(&self) -> Result<MappedMutexGuard<'_, State>, StoreError> {
        let mut state = self.state.lock();
        if state.is_none() {
            *state = Some(self.load()?);
        }
        let mut state = MutexGuard::try_map(state, Option::as_mut).map_err(|_| StoreError::Closed)?;
        state.tidy();
        Ok(state)
    }

    /// For a change that is acknowledged: it is refused before it is made if the store is known to be failing.
    pub fn lock_to_change(&self) -> Result<MappedMutexGuard<'_, State>, StoreError> {
        self.store.failure().map_or_else(|| self.lock(), Err)
    }

    /// Gives what a checkout's preferences say to alerts, and to the projects within this one. The main checkout's win.
    pub fn configure(&self, checkout: &Path, budget: Budget, alert_command: Option<String>) {
        *self.alerts.command.lock() = alert_command;
        let mut shares = self.pool.lock();
        shares
            .by_project
            .values_mut()
            .flat_map(|share| &mut share.budget)
            .for_each(|other| (other.user, other.each) = (budget.user, budget.each));
        let share = shares.of(self.keys.project());
        if share.budget.is_none() || checkout == Path::new(&share.path) {
            (share.budget, share.events) = (Some(budget), Some(Arc::clone(&self.events)));
        }
    }

    /// Whether anything from this day on counts against ceilings.
    pub fn has_spent_since(&self, day: Date) -> bool {
        let first = clock::zone().to_timestamp(day.into()).unwrap_or_default();
        let all = Ceiling::new(Holder::User, Limit::default(), Some(self.keys.project()));
        self.pool.lock().counts(&all).iter().any(|count| count.during(&(first..Timestamp::MAX)).next().is_some())
    }

    fn load(&self) -> Result<State, StoreError> {
        let (store, keys) = (&self.store, &self.keys);
        let new = || Account { path: self.path(), first_seen: clock::now(), ..Account::default() };
        let open_runs = store.scan::<Run>(&keys.open_runs()).map(|row| row.map(|(_, run)| (run.id.clone(), run)));
        let mut state = State {
            keys: keys.clone(),
            store: Arc::clone(store),
            pool: Arc::clone(&self.pool),
            quota: Arc::clone(&self.quota),
            account: store.get(&keys.account())?.unwrap_or_else(new),
            open_runs: open_runs.collect::<Result<_, _>>()?,
            recent_runs: store.get(&keys.recent_runs())?.unwrap_or_default(),
            tabs: HashMap::new(),
            sessions: HashMap::new(),
            open_sheet: Arc::default(),
        };
        self.pool.lock().read_caps(store)?;
        let count = Count::load(store, keys)?;
        self.pool.lock().of(keys.project()).count = count;
        self.load_shared()?;
        state.load_totals()?;
        state.publish();
        // Calls that a crash cut off, or that ended while the store could not be read.
        for row in store.scan(&keys.unsettled_calls()) {
            let ((key, entry), mut batch) = (row?, Batch::default());
            state.post(&mut batch, entry);
            batch.delete(key);
            drop(store.commit(batch));
        }
        Ok(state)
    }
}

impl State {
    /// Adds, replaces or removes one entry, keeping the account and the totals in step. `old` is as the store has it.
    pub fn rebook(&mut self, batch: &mut Batch, id: &str, old: Option<&Entry>, new: Option<&Entry>) {
        self.rebook_all(batch, [(id, old, new)]);
    }

    pub fn rebook_all<'a>(&mut self, batch: &mut Batch, all: impl IntoIterator<Item = Rebooking<'a>>) {
        let (mut changes, mut counted) = (Vec::new(), Vec::new());
        for (id, old, new) in all {
            if let Some(old) = old {
                if self.account.counts(old) {
                    counted.push((old.at, Sum::default() - old.against_ceilings()));
                }
                changes.push((old, Sum::default() - old.whole()));
            }
            let Some(new) = new else {
                self.note_change(batch, id, old, None);
                batch.delete(self.keys.entries().with(id));
                continue;
            };
            let booked = Entry { resets: Some(self.account.resets), ..new.clone() };
            if self.account.counts(&booked) {
                counted.push((new.at, new.against_ceilings()));
            }
            changes.push((new, new.whole()));
            self.note_change(batch, id, old, Some(&booked));
            batch.put(self.keys.entries().with(id), &booked);
        }
        if !changes.is_empty() {
            self.add_to_totals(batch, &changes);
            self.save_account(batch);
            let (mut shares, now) = (self.pool.lock(), clock::now());
            let count = &mut shares.of(self.keys.project()).count;
            counted.into_iter().for_each(|(at, sum)| count.add(at, sum, now));
            count.save(&self.keys, batch);
        }
    }

    /// Puts another count in the place of the project's.
    fn set_count(&self, batch: &mut Batch, mut count: Count) {
        let mut shares = self.pool.lock();
        let own = &mut shares.of(self.keys.project()).count;
        count.replaces(own);
        count.save(&self.keys, batch);
        *own = count;
    }

    fn save_account(&self, batch: &mut Batch) {
        batch.put(self.keys.account(), &self.account);
        self.publish();
    }

    /// Shows the other projects where this one is, and what its runs hold.
    fn publish(&self) {
        let hold = |run: &Run| Hold { run: Some(run.id.clone()), ..self.run_hold(run.still_reserved(), &run.session) };
        let (mut shares, account) = (self.pool.lock(), &self.account);
        let share = shares.of(self.keys.project());
        share.path.clone_from(&account.path);
        share.within.clone_from(&account.within);
        share.reset_at = account.reset_at;
        share.refusals.clone_from(&account.refusals);
        share.runs = self.open_runs.values().map(|run| (hold(run), run.lease_until)).collect();
    }

    /// What falls due between changes.
    fn tidy(&mut self) {
        let (now, mut batch) = (clock::now(), Batch::default());
        if let Err(failure) = self.turn_sheet(&mut batch) {
            tracing::debug!("the totals stay in the open sheet: {failure}");
        }
        // The clock was ahead then, and all work since would pass for earlier work.
        if self.account.first_seen > now {
            self.account.first_seen = now;
            self.save_account(&mut batch);
        }
        self.shorten_leases(&mut batch, now);
        if !batch.is_empty() {
            drop(self.store.commit(batch));
        }
    }
}
