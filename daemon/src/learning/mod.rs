//! What routing has learned in a project. Git worktrees share one [`Learning`].
//!
//! Whoever also needs the ledger locks that first.

mod turns;

use std::cmp::Reverse;
use std::sync::Arc;

use forge_routing::{History, Window};
use forge_sf::UnitType;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::de::IgnoredAny;
pub use turns::{Cached, Means, Offer, Steering, Taker, Turn, Turns};

use crate::store::{Batch, Keys, Store, StoreError};

pub struct Learning {
    pub keys: Keys,
    pub store: Arc<Store>,
    pub turns: Turns,
    /// `None` until the store has been read.
    history: Mutex<Option<History>>,
}

impl Learning {
    pub fn new(keys: &Keys, store: &Arc<Store>) -> Self {
        Self { keys: keys.clone(), store: Arc::clone(store), turns: Turns::new(keys, store), history: Mutex::default() }
    }

    /// Reads the history from the store on first use. Commit a change before letting go, so that changes land in order.
    pub fn lock(&self) -> Result<MappedMutexGuard<'_, History>, StoreError> {
        let mut history = self.history.lock();
        if history.is_none() {
            let rows = self.store.scan(&self.keys.patterns());
            let patterns = rows.map(|row| row.map(|(key, window)| (key.last_part().to_owned(), window)));
            let feedback = self.store.get(&self.keys.feedback())?.unwrap_or_default();
            *history = Some(History { patterns: patterns.collect::<Result<_, _>>()?, feedback });
        }
        MutexGuard::try_map(history, Option::as_mut).map_err(|_| StoreError::Closed)
    }

    /// For a change that is acknowledged: it is refused before it is made if the store is known to be failing.
    pub fn lock_to_change(&self) -> Result<MappedMutexGuard<'_, History>, StoreError> {
        self.store.failure().map_or_else(|| self.lock(), Err)
    }

    /// Changes the locked history, and queues the parts of it that are now different.
    pub fn change<T>(&self, history: &mut History, batch: &mut Batch, change: impl FnOnce(&mut History) -> T) -> T {
        let (old, result) = (history.clone(), change(history));
        for (pattern, window) in
            history.patterns.iter().filter(|(pattern, new)| old.patterns.get(*pattern) != Some(new))
        {
            batch.put(self.keys.patterns().with(pattern), window);
        }
        for gone in old.patterns.keys().filter(|pattern| !history.patterns.contains_key(*pattern)) {
            batch.delete(self.keys.patterns().with(gone));
        }
        if old.feedback != history.feedback {
            batch.put(self.keys.feedback(), &history.feedback);
        }
        result
    }

    pub fn replace(&self, history: &mut History, new: History, batch: &mut Batch) {
        self.change(history, batch, |history| *history = new);
    }

    /// What the user's other projects have learned of a type, the latest to learn first.
    pub fn elsewhere(&self, kind: &UnitType) -> Vec<Window> {
        let accounts = self.store.scan::<IgnoredAny>(&Keys::accounts()).flatten();
        let others = accounts.filter(|(account, _)| account.last_part() != self.keys.project());
        let window = |project: &str| self.store.get(&Keys::pattern_of(project, kind.as_str())).ok()?;
        let mut windows: Vec<Window> = others.filter_map(|(account, _)| window(account.last_part())).collect();
        windows.sort_by_cached_key(|window| Reverse(window.last_run().map(str::to_owned)));
        windows
    }
}
