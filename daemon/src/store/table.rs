//! Rows that expire: the recent ones in memory, and a bounded number in the store.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Batch, Commit, Key, Store, StoreError};
use crate::clock;

/// Eviction goes down to this share of a table's rows, so that it runs seldom.
const EVICT_TO_PERCENT: usize = 80;

#[derive(Debug, Serialize, Deserialize)]
pub struct Row<T> {
    #[serde(default)]
    pub written: Timestamp,
    pub value: T,
}

impl<T> Row<T> {
    pub fn is_older(&self, age: Duration) -> bool {
        clock::now().duration_since(self.written).try_into().is_ok_and(|elapsed: Duration| elapsed > age)
    }
}

/// Memory answers first, so a table works while the store does not.
pub struct Table<T> {
    store: Arc<Store>,
    prefix: Key,
    stored_rows: usize,
    memory: Mutex<LruCache<Key, Arc<Row<T>>>>,
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub fn new(store: &Arc<Store>, name: &str, rows_in_memory: usize, stored_rows: usize) -> Self {
        let memory = LruCache::new(NonZeroUsize::new(rows_in_memory).unwrap_or(NonZeroUsize::MIN));
        Self { store: Arc::clone(store), prefix: Key::new(name), stored_rows, memory: Mutex::new(memory) }
    }

    /// Has [`Store::sweep`] hold it to its number of rows, and to this age.
    pub fn expiring(self, max_age: Duration) -> Self {
        self.store.expiring.lock().push((self.prefix.clone(), self.stored_rows, max_age));
        self
    }

    pub fn key<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Key {
        parts.into_iter().fold(self.prefix.clone(), Key::with)
    }

    pub fn row(&self, value: T) -> Arc<Row<T>> {
        Arc::new(Row { written: clock::now(), value })
    }

    /// A row that cannot be read counts as absent.
    pub fn get(&self, key: &Key) -> Option<Arc<Row<T>>> {
        if let Some(row) = self.memory.lock().get(key) {
            return Some(Arc::clone(row));
        }
        let row = Arc::new(self.store.get(key).ok()??);
        Some(Arc::clone(self.memory.lock().get_or_insert(key.clone(), || row)))
    }

    /// The default, if there is no such row.
    pub fn value(&self, key: &Key) -> T
    where
        T: Clone + Default,
    {
        self.get(key).map(|row| row.value.clone()).unwrap_or_default()
    }

    /// [`Self::put`], in a batch of its own.
    pub fn save(&self, key: Key, value: T) -> Commit {
        self.store.write(|batch| self.put(batch, key, value))
    }

    /// Puts a row in memory, and in the batch.
    pub fn put(&self, batch: &mut Batch, key: Key, value: T) {
        let row = self.row(value);
        batch.put(key.clone(), &row);
        self.remember(key, row);
    }

    pub fn remember(&self, key: Key, row: Arc<Row<T>>) {
        self.memory.lock().put(key, row);
    }

    /// Replaces or removes `old` in memory, unless another row has taken its place.
    pub fn replace(&self, key: &Key, old: &Arc<Row<T>>, new: Option<Arc<Row<T>>>) -> bool {
        let mut memory = self.memory.lock();
        let is_current = memory.peek(key).is_none_or(|current| Arc::ptr_eq(current, old));
        if is_current {
            match new {
                Some(row) => memory.put(key.clone(), row),
                None => memory.pop(key),
            };
        }
        is_current
    }

    /// For a table whose age limit is not fixed. It blocks.
    pub fn sweep(&self, max_age: Duration) -> Result<(), StoreError> {
        self.store.evict(&self.prefix, self.stored_rows, max_age)
    }
}

impl Store {
    /// Holds every [`Table::expiring`] to its limits. It blocks.
    pub fn sweep(&self) -> Result<(), StoreError> {
        let tables = self.expiring.lock().clone();
        tables.iter().try_for_each(|(prefix, rows, max_age)| self.evict(prefix, *rows, *max_age))
    }

    /// Deletes the rows that are too old, and the oldest if there are too many.
    fn evict(&self, prefix: &Key, most: usize, max_age: Duration) -> Result<(), StoreError> {
        let mut rows = self.scan::<Row<IgnoredAny>>(prefix).collect::<Result<Vec<_>, _>>()?;
        rows.sort_by_key(|(_, row)| row.written);
        let kept = if rows.len() > most { most * EVICT_TO_PERCENT / 100 } else { rows.len() };
        let doomed = rows.partition_point(|(_, row)| row.is_older(max_age)).max(rows.len() - kept);
        let mut batch = Batch::default();
        for (key, _) in rows.into_iter().take(doomed) {
            batch.delete(key);
        }
        if batch.is_empty() { Ok(()) } else { self.commit(batch).wait() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_keeps_the_newest_rows_within_the_cap_and_the_age() {
        let dir = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(dir.path().join("store")).unwrap());
        let table = Table::<u64>::new(&store, "test", 1, 10);
        let key = |days: u64| table.key([days.to_string().as_str()]);
        let day = Duration::from_secs(86_400);
        let mut batch = Batch::default();
        for days in 0..12 {
            batch.put(key(days), &Row { written: clock::now() - day * days as u32, value: days });
        }
        store.commit(batch).wait().unwrap();
        let stored = || (0..12).filter(|days| store.get::<Row<u64>>(&key(*days)).unwrap().is_some()).count();

        table.sweep(100 * day).unwrap();
        assert_eq!(stored(), 8);
        table.sweep(day * 5 / 2).unwrap();
        assert_eq!(stored(), 3);
        assert_eq!(table.get(&key(2)).unwrap().value, 2);
    }
}
