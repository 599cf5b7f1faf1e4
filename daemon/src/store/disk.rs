//! An open sled database, used in the ways that are safe.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Key, StoreError, Value};

/// sled puts large values in side files that it neither syncs nor reclaims, so longer values are split.
const CHUNK_BYTES: usize = 4000;
const CACHE_BYTES: u64 = 4 << 20;
/// sled reclaims space on its flushing thread. Without that thread its file grows for as long as it is written to.
const CLEAN_EVERY_MS: u64 = 2000;
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);
/// No UTF-8 text holds this byte. It starts the keys of chunks, and the value that counts them.
const CHUNKED: u8 = 0xff;
/// Holds the number of commits so far.
const COMMITS_KEY: &[u8] = &[0xfe];

pub(super) struct Disk {
    db: sled::Db,
    /// sled's `flush` does not wait for the drive, so this handle to its file does.
    file: File,
    /// The folder to name in errors.
    store: PathBuf,
}

impl Disk {
    pub fn open(store: &Path, sled_dir: &Path) -> Result<Self, StoreError> {
        let config =
            sled::Config::new().path(sled_dir).cache_capacity(CACHE_BYTES).flush_every_ms(Some(CLEAN_EVERY_MS));
        let path = sled_dir.join("db");
        wait_for_release(&path);
        drop_unfinished_snapshots(sled_dir);
        let db = unless_it_panics(store, || config.open())?;
        let file = File::open(path).map_err(|error| io_error(store, &error))?;
        Ok(Self { db, file, store: store.to_owned() })
    }

    pub fn commits(&self) -> Result<u64, StoreError> {
        Ok(self.raw(COMMITS_KEY)?.and_then(|bytes| Some(u64::from_be_bytes((*bytes).try_into().ok()?))).unwrap_or(0))
    }

    /// Reads every row, which checks its checksum.
    pub fn verify(&self) -> Result<(), StoreError> {
        unless_it_panics(&self.store, || self.db.checksum()).map(drop)
    }

    pub fn get(&self, key: &Key) -> Result<Option<Vec<u8>>, StoreError> {
        self.raw(key.as_bytes())?.map(|head| self.join(key, &head)).transpose()
    }

    pub fn page(&self, prefix: &Key, from: &Key, rows: usize) -> Result<BTreeMap<Key, Value>, StoreError> {
        let mut page = BTreeMap::new();
        for row in self.db.range(from.as_bytes()..).take(rows) {
            let (key, head) = row.map_err(|error| self.error(error))?;
            if !key.starts_with(prefix.as_bytes()) {
                break;
            }
            let key = Key::from_bytes(&key);
            let value = self.join(&key, &head)?;
            page.insert(key, Some(value.into()));
        }
        Ok(page)
    }

    /// Applies the writes as one, and returns the number of commits.
    pub fn apply(&self, writes: &BTreeMap<Key, Value>) -> Result<u64, StoreError> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            for index in 0..self.raw(key.as_bytes())?.and_then(|head| chunk_count(&head)).unwrap_or(0) {
                batch.remove(chunk_key(key, index));
            }
            match value {
                None => batch.remove(key.as_bytes()),
                Some(value) if value.len() <= CHUNK_BYTES => batch.insert(key.as_bytes(), &**value),
                Some(value) => {
                    let mut count = 0u32;
                    for chunk in value.chunks(CHUNK_BYTES) {
                        batch.insert(chunk_key(key, count), chunk);
                        count += 1;
                    }
                    batch.insert(key.as_bytes(), [&[CHUNKED][..], &count.to_be_bytes()].concat());
                }
            }
        }
        let commits = self.commits()? + 1;
        batch.insert(COMMITS_KEY, &commits.to_be_bytes());
        self.db.apply_batch(batch).map_err(|error| self.error(error))?;
        Ok(commits)
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        self.db.flush().map_err(|error| self.error(error))?;
        self.file.sync_data().map_err(|error| io_error(&self.store, &error))
    }

    fn raw(&self, key: &[u8]) -> Result<Option<sled::IVec>, StoreError> {
        self.db.get(key).map_err(|error| self.error(error))
    }

    fn join(&self, key: &Key, head: &[u8]) -> Result<Vec<u8>, StoreError> {
        let Some(count) = chunk_count(head) else { return Ok(head.to_vec()) };
        (0..count).try_fold(Vec::new(), |mut value, index| {
            let chunk = self.raw(&chunk_key(key, index))?;
            value.extend_from_slice(&chunk.ok_or_else(|| damaged(&self.store, "part of a record is missing"))?);
            Ok(value)
        })
    }

    fn error(&self, error: sled::Error) -> StoreError {
        sled_error(&self.store, error)
    }
}

/// sled's own threads can hold its file lock for a moment after the database is dropped.
fn wait_for_release(path: &Path) {
    let started = Instant::now();
    while File::open(path).is_ok_and(|file| file.try_lock().is_err()) && started.elapsed() < RELEASE_PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A full disk or a crash leaves one, and sled would take it for its newest. The log has all that it would hold.
fn drop_unfinished_snapshots(sled_dir: &Path) {
    let files = fs::read_dir(sled_dir).into_iter().flatten().flatten().map(|entry| entry.path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "generating")) {
        let _ = fs::remove_file(file);
    }
}

/// sled panics on some kinds of damage.
fn unless_it_panics<T>(store: &Path, work: impl FnOnce() -> sled::Result<T>) -> Result<T, StoreError> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| damaged(store, "it cannot be parsed"))?;
    outcome.map_err(|error| sled_error(store, error))
}

fn chunk_count(head: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(head.strip_prefix(&[CHUNKED])?.try_into().ok()?))
}

fn chunk_key(key: &Key, index: u32) -> Vec<u8> {
    [&[CHUNKED], key.as_bytes(), &index.to_be_bytes()].concat()
}

fn sled_error(store: &Path, error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => io_error(store, &error),
        _ => damaged(store, "it fails its checks"),
    }
}

pub(super) fn io_error(store: &Path, error: &io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            StoreError::DiskFull(store.to_owned())
        }
        _ => StoreError::Io { path: store.to_owned(), cause: error.to_string() },
    }
}

pub(super) fn damaged(store: &Path, cause: &str) -> StoreError {
    StoreError::Damaged { path: store.to_owned(), cause: cause.to_owned() }
}
