//! Each conversation's state after each call, filed under its history.
//!
//! Memory holds the latest snapshots. The store holds those that changed a mask, which forks and resumes go back to,
//! and each conversation's newest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use forge_context::State;
use serde::{Deserialize, Serialize};

use crate::store::{Batch, Key, Row, Store, StoreError, Table};

const SNAPSHOTS_IN_MEMORY: usize = 512;
/// A state matters while the provider still caches its prefix; without it, the next batch masks afresh. This is about
/// two hours' worth from 64 busy sessions.
const STORED_SNAPSHOTS: usize = 4000;
/// A sweep is due after this many lasting rows were added.
const ROWS_BETWEEN_SWEEPS: usize = STORED_SNAPSHOTS / 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub state: State,
    /// It changed a mask, so it outlives its successor.
    pub lasting: bool,
    #[serde(skip)]
    pub originals_checked: Option<Checked>,
}

/// When a conversation's originals were last found stored.
#[derive(Clone, Copy, Debug)]
pub struct Checked {
    pub at: Instant,
    /// [`Results::deletions`](super::Results::deletions) at that time.
    pub deletions: u64,
}

/// A snapshot and where it was found.
pub struct Prior {
    key: Key,
    row: Arc<Row<Snapshot>>,
}

impl Prior {
    /// From [`Filed::to_json`].
    pub fn from_json(key: Key, json: &[u8]) -> Option<Self> {
        Some(Self { key, row: serde_json::from_slice(json).ok()? })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.row.value
    }
}

/// One call's snapshot, which later calls can find already.
pub struct Filed {
    row: Arc<Row<Snapshot>>,
    /// Its keys, each with what was there before.
    places: Vec<(Key, Option<Arc<Row<Snapshot>>>)>,
    supersedes: Option<Key>,
}

impl Filed {
    pub fn state(&self) -> &State {
        &self.row.value.state
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.row).unwrap_or_default()
    }

    pub fn write_to(&self, batch: &mut Batch) {
        for (key, _) in &self.places {
            batch.put(key.clone(), &self.row);
        }
        if let Some(key) = &self.supersedes {
            batch.delete(key.clone());
        }
    }
}

pub struct States {
    table: Table<Snapshot>,
    added: AtomicUsize,
}

impl States {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            table: Table::new(store, "conversation", SNAPSHOTS_IN_MEMORY, STORED_SNAPSHOTS),
            added: AtomicUsize::new(0),
        }
    }

    /// Conversations in different spaces never meet.
    pub fn key(&self, space: &str, key: forge_context::Key) -> Key {
        self.table.key([space, &key.to_string()])
    }

    pub fn find(&self, mut keys: impl Iterator<Item = Key>) -> Option<Prior> {
        keys.find_map(|key| Some(Prior { row: self.table.get(&key)?, key }))
    }

    /// Files a snapshot in memory.
    pub fn file(&self, keys: Vec<Key>, mut snapshot: Snapshot, prior: Option<&Prior>) -> Filed {
        let places: Vec<_> = keys.into_iter().map(|key| (self.table.get(&key), key)).collect();
        snapshot.lasting |= places.iter().any(|(old, _)| old.as_ref().is_some_and(|old| old.value.lasting));
        let is_superseded =
            |prior: &&Prior| !prior.row.value.lasting && places.iter().all(|(_, key)| *key != prior.key);
        let supersedes = prior.filter(is_superseded).map(|prior| prior.key.clone());
        self.added.fetch_add(places.len().saturating_sub(supersedes.iter().len()), Ordering::Relaxed);
        let row = self.table.row(snapshot);
        for (_, key) in &places {
            self.table.remember(key.clone(), Arc::clone(&row));
        }
        Filed { row, places: places.into_iter().map(|(old, key)| (key, old)).collect(), supersedes }
    }

    /// Replaces a snapshot's state with what was learned from the provider, unless a later call has replaced it.
    pub fn update(&self, batch: &mut Batch, mut filed: Filed, state: State) {
        let row = self.table.row(Snapshot { state, ..filed.row.value });
        filed.places.retain(|(key, _)| self.table.replace(key, &filed.row, Some(Arc::clone(&row))));
        Filed { row, ..filed }.write_to(batch);
    }

    /// Takes back the snapshot of a request that the provider never read.
    pub fn withdraw(&self, batch: &mut Batch, filed: Filed) {
        for (key, old) in filed.places {
            if self.table.replace(&key, &filed.row, old.clone()) && filed.row.value.lasting {
                match old {
                    Some(old) => batch.put(key, &old),
                    None => batch.delete(key),
                };
            }
        }
    }

    pub fn sweep_is_due(&self) -> bool {
        self.added.load(Ordering::Relaxed) >= ROWS_BETWEEN_SWEEPS
    }

    pub fn sweep(&self, max_age: Duration) -> Result<(), StoreError> {
        self.added.store(0, Ordering::Relaxed);
        self.table.sweep(max_age)
    }
}
