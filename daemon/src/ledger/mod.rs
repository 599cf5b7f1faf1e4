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
mod ceilings;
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
pub use all::Ledgers;
pub use charges::{Charge, Expected, Origin, Reservation, unpriced_warning};
pub use count::{Count, KEPT_DAYS, QUARTER_SECONDS};
pub use entry::{Entry, Label};
use forge_config::Budget;
use jiff::Timestamp;
use jiff::civil::Date;
pub use metered::Claims;
pub use once::{Change, Once, Telling};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pool::{Hold, Pool, Shares};
pub use quota::Quota;
pub use report::{By, Query, Report, Row};
pub use run::{Ending, RecentCosts, Run, UnitRecord};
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
    pool: Arc<Pool>,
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
        let mut shares = all.pool.lock();
        let share = shares.of(keys.project());
        path.clone_into(&mut share.path);
        let (store, quota, pool) = (Arc::clone(&all.store), Arc::clone(&all.quota), Arc::clone(&all.pool));
        Self { keys, store, events: Arc::clone(&share.events), quota, pool, state: Mutex::default() }
    }

    /// The project's folder in its main checkout.
    pub fn path(&self) -> String {
        self.pool.lock().of(self.keys.project()).path.clone()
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
        let change = || {
            let mut shares = self.pool.lock();
            shares.alert_command = alert_command;
            for other in shares.by_project.values_mut().flat_map(|share| &mut share.budget) {
                (other.user, other.each) = (budget.user, budget.each);
            }
            let share = shares.of(self.keys.project());
            if share.budget.is_none() || checkout == share.checkout || checkout == Path::new(&share.path) {
                (share.budget, share.checkout) = (Some(budget), checkout.into());
            }
        };
        let is_change = self.pool.lock().of(self.keys.project()).budget.is_some_and(|old| old != budget);
        if is_change { drop(self.pool.alerting(None, Shares::all_ceilings, change)) } else { change() }
    }

    /// Whether anything from this day on counts against ceilings.
    pub fn has_spent_since(&self, day: Date) -> bool {
        let first = clock::zone().to_timestamp(day.into()).unwrap_or_default();
        let all = Standing { project: Some(self.keys.project().into()), ..Standing::default() };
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
        let count = Count::load(store, &keys.table(totals::COUNT))?;
        self.pool.loaded(store)?.of(keys.project()).count = count;
        self.load_unsent();
        state.load_totals()?;
        state.publish();
        // Calls that a crash cut off, or that ended while the store could not be read.
        for row in store.scan(&keys.table(charges::UNSETTLED)) {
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
        let mut changes = Vec::new();
        for (id, old, new) in all {
            let new = new.map(|new| Entry { resets: Some(self.account.resets), ..new.clone() });
            self.note_change(batch, id, old, new.as_ref());
            match &new {
                Some(new) => batch.put(self.keys.entries().with(id), new),
                None => batch.delete(self.keys.entries().with(id)),
            };
            changes.extend(old.map(Entry::negative).into_iter().chain(new));
        }
        if !changes.is_empty() {
            self.add_to_totals(batch, &changes);
            self.save_account(batch);
        }
    }

    fn save_account(&self, batch: &mut Batch) {
        batch.put(self.keys.account(), &self.account);
        self.publish();
    }

    /// Shows the other projects where this one is, and what its runs hold.
    fn publish(&self) {
        let hold =
            |run: &Run| Hold { run: Some(run.id.clone()), ..self.run_hold(run.still_reserved(), &run.session.name) };
        let (mut shares, account) = (self.pool.lock(), &self.account);
        let share = shares.of(self.keys.project());
        share.path.clone_from(&account.path);
        share.within.clone_from(&account.within);
        share.reset_at = account.reset_at;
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
