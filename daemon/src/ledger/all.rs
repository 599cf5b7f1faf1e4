//! [`Ledgers`]: the ledger of every project, and what they share. A ledger follows its folder when that moves.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::pool::Pool;
use super::{Account, Count, Entry, Ledger, Quota, State, marks};
use crate::clock;
use crate::store::{Batch, Keys, Store, StoreError};

const MAX_MARKS: usize = 6;

pub struct Ledgers {
    pub quota: Arc<Quota>,
    pub(super) pool: Arc<Pool>,
    pub(super) store: Arc<Store>,
    /// By the project's folder in its main checkout.
    by_path: Mutex<HashMap<String, Arc<Ledger>>>,
    loading: Mutex<()>,
    is_loaded: AtomicBool,
}

impl Ledgers {
    pub fn new(store: &Arc<Store>) -> Self {
        let (pool, by_path, loading, is_loaded) = Default::default();
        Self { quota: Arc::new(Quota::new(store)), pool, store: Arc::clone(store), by_path, loading, is_loaded }
    }

    /// Whether [`Self::all`] has succeeded. Until then a ceiling on several projects misses some of them.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded.load(Ordering::Acquire)
    }

    /// The first call reads every account, so it blocks.
    pub fn all(&self) -> Result<Vec<Arc<Ledger>>, StoreError> {
        let _alone = self.loading.lock();
        if !self.is_loaded() {
            for row in self.store.scan::<Account>(&Keys::accounts()) {
                let loaded = row.and_then(|(key, Account { path, .. })| {
                    let new = |path: &String| Arc::new(Ledger::new(Keys::named(key.last_part()), path, self));
                    let ledger = Arc::clone(self.by_path.lock().entry(path).or_insert_with_key(new));
                    ledger.lock().map(drop)
                });
                match loaded {
                    // One project's damage must not stop the others.
                    Err(damage @ StoreError::Record(_)) => tracing::error!("{damage}"),
                    loaded => loaded?,
                }
            }
            self.is_loaded.store(true, Ordering::Release);
        }
        Ok(self.by_path.lock().values().cloned().collect())
    }

    /// That of a project whose folder need not exist.
    pub fn of(&self, identity: &Path) -> Arc<Ledger> {
        let (mut by_path, path) = (self.by_path.lock(), identity.to_string_lossy());
        if let Some(ledger) = by_path.get(&*path) {
            return Arc::clone(ledger);
        }
        let marks = marks::of(identity);
        let old_path = by_path.iter().find(|(_, ledger)| ledger.has_moved(&marks)).map(|(path, _)| path.clone());
        let moved = old_path.and_then(|old| by_path.remove(&old));
        moved.iter().for_each(|ledger| ledger.change_account(|account| account.path = path.to_string()));
        let ledger = moved.unwrap_or_else(|| {
            // A project that has moved away keeps the key of its first path.
            let is_taken = |keys: &Keys| by_path.values().any(|ledger| ledger.keys.project() == keys.project());
            let keys = Some(Keys::of(identity)).filter(|keys| !is_taken(keys));
            Arc::new(Ledger::new(keys.unwrap_or_else(|| Keys::of(&identity.join(clock::new_id()))), &path, self))
        });
        by_path.insert(path.into_owned(), Arc::clone(&ledger));
        ledger
    }

    pub fn with_key(&self, key: &str) -> Option<Arc<Ledger>> {
        self.by_path.lock().values().find(|ledger| ledger.keys.project() == key).cloned()
    }

    /// A project's and those of the projects within it, or with none all. It blocks.
    pub fn under(&self, project: Option<&Ledger>) -> Result<Vec<Arc<Ledger>>, StoreError> {
        let is_under = |ledger: &Arc<Ledger>, key: &str| {
            key == ledger.keys.project() || self.pool.lock().of(ledger.keys.project()).within.iter().any(|it| it == key)
        };
        Ok(self
            .all()?
            .into_iter()
            .filter(|it| project.is_none_or(|outer| is_under(it, outer.keys.project())))
            .collect())
    }

    /// Starts a new count for each of [`Self::under`]. It blocks.
    pub fn reset(&self, project: Option<&Ledger>) -> Result<(), StoreError> {
        for ledger in self.under(project)? {
            let (mut state, mut batch) = (ledger.lock_to_change()?, Batch::default());
            state.set_count(&mut batch, Count::default())?;
            state.account.reset(clock::now());
            state.tabs.clear();
            state.save_account(&mut batch);
            self.pool.lock().refusals.reset(&mut batch, ledger.keys.project());
            drop(self.store.commit(batch));
        }
        self.store.commit(Batch::default()).wait()
    }
}

impl State {
    /// Takes out an entry that another project's ledger is to hold.
    pub fn give_up(&mut self, batch: &mut Batch, id: &str, entry: &Entry) {
        self.tabs.remove(&entry.label);
        self.rebook(batch, id, Some(entry), None);
    }
}

impl Ledger {
    /// Once its folder is gone. Its spend still counts in reports, and against the ceilings around it.
    pub fn let_go(&self) {
        if let Some(state) = &mut *self.state.lock() {
            (state.tabs, state.sessions) = Default::default();
        }
        self.pool.lock().of(self.keys.project()).budget = None;
    }

    /// Whether a folder with these marks is this project's, which is no longer where it was.
    fn has_moved(&self, marks: &[String]) -> bool {
        let Ok(state) = self.lock() else { return false };
        let shared: Vec<_> = marks.iter().filter(|mark| state.account.marks.contains(mark)).collect();
        !shared.is_empty() && !marks::of(Path::new(&state.account.path)).iter().any(|mark| shared.contains(&mark))
    }

    /// Notes what the folder is known by, and the keys of the projects around it. It blocks.
    pub fn note_folder(&self, within: Vec<String>) {
        let marks = marks::of(Path::new(&self.path()));
        if marks.is_empty() && !Path::new(&self.path()).exists() {
            return;
        }
        self.change_account(|account| {
            account.marks.retain(|mark| !marks.contains(mark));
            account.marks.splice(..0, marks);
            account.marks.truncate(MAX_MARKS);
            account.within = within;
        });
    }

    fn change_account(&self, change: impl FnOnce(&mut Account)) {
        let Ok(mut state) = self.lock() else { return };
        let place = |account: &Account| (account.path.clone(), account.marks.clone(), account.within.clone());
        let before = place(&state.account);
        change(&mut state.account);
        if place(&state.account) != before {
            self.store.write(|batch| state.save_account(batch));
        }
    }
}
