//! A log of the queued batches, so that killing the process loses none. It is not synced, so a power cut still can.
//!
//! Each record starts with the hash of the one before it, and each batch also stores its own record's hash. What sled
//! lacks is therefore the chain that continues from the hash in sled, and stale or torn records are never part of it.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::disk::Disk;
use super::{Key, StoreError, Value};

const FILE: &str = "redo";
/// Batches that would go past this are not logged, and their callers wait for the disk.
const MAX_BYTES: usize = 4 << 20;

pub(super) struct Redo {
    file: Option<File>,
    /// The hash of the last batch's record, as it is stored.
    last: Vec<u8>,
    /// Where the next record goes. `None` once a queued batch is missing from the log.
    end: Option<usize>,
}

impl Redo {
    /// Also returns the writes that were logged and never reached sled. The log goes on after them, unless batches
    /// were queued before it was open.
    pub fn open(store: &Path, disk: &Disk, has_missed: bool) -> Result<(Self, BTreeMap<Key, Value>), StoreError> {
        let (path, mut last) = (store.join(FILE), disk.get(&marker())?.unwrap_or_default());
        let (log, mut lost) = (fs::read(&path).unwrap_or_default(), BTreeMap::new());
        let (mut read, mut end) = (0, 0);
        for record in parts(&log) {
            read += size_of::<u64>() + record.len();
            let mut fields = parts(record);
            let (Some(own), Some(body)) = (fields.next(), fields.next()) else { break };
            let mut fields = parts(body);
            if fields.next() == Some(&last) && hash(body) == own {
                while let (Some(key), Some(value)) = (fields.next(), fields.next()) {
                    lost.insert(Key::from_bytes(key), (!value.is_empty()).then(|| value.into()));
                }
                lost.insert(marker(), Some(own.into()));
                (last, end) = (own.to_vec(), read);
            }
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path).ok();
        Ok((Self { file, last, end: (!has_missed).then_some(end) }, lost))
    }

    /// Adds the marker to the writes, and says whether they and all before them are in the log.
    pub fn append(&mut self, writes: &mut Vec<(Key, Value)>) -> bool {
        if !writes.is_empty() {
            // No JSON value is empty, so an empty one stands for a deletion.
            let fields = writes.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_deref().unwrap_or_default()]);
            let body = join([&self.last[..]].into_iter().chain(fields));
            self.last = hash(&body);
            let record = join([&join([&self.last[..], &body])[..]]);
            let written =
                |at: &usize| self.file.as_ref().is_some_and(|file| file.write_all_at(&record, *at as u64).is_ok());
            self.end = self.end.filter(|at| at + record.len() <= MAX_BYTES).filter(written).map(|at| at + record.len());
            writes.push((marker(), Some(self.last.as_slice().into())));
        }
        self.end.is_some()
    }

    /// For when every queued batch is on disk.
    pub fn rewind(&mut self) {
        self.end = Some(0);
    }
}

fn marker() -> Key {
    Key::new("redo")
}

/// As a JSON string, like any stored value.
fn hash(body: &[u8]) -> Vec<u8> {
    format!("\"{}\"", &blake3::hash(body).to_hex()[..32]).into_bytes()
}

/// Puts each part after its length.
fn join<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    parts.into_iter().fold(Vec::new(), |mut joined, part| {
        joined.extend((part.len() as u64).to_be_bytes());
        joined.extend_from_slice(part);
        joined
    })
}

/// Undoes [`join`], up to the first part that is cut short.
fn parts(mut joined: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = joined.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(usize::try_from(u64::from_be_bytes(*length)).ok()?)?;
        joined = rest;
        Some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Batch, Store};
    use super::*;

    /// Logs batches as a daemon would that is killed before it writes them.
    fn log_and_die(store: &Store, batches: impl IntoIterator<Item = Batch>) {
        store.commit(Batch::default()).wait().unwrap();
        let mut redo = store.shared.queue.lock().redo.take().unwrap();
        for batch in batches {
            assert!(redo.append(&mut batch.into_writes()));
        }
        store.close();
    }

    fn setting(name: &str, value: Option<u32>) -> Batch {
        let mut batch = Batch::default();
        match value {
            Some(value) => batch.put(Key::new(name), &value),
            None => batch.delete(Key::new(name)),
        };
        batch
    }

    fn values(store: &Store) -> [Option<u32>; 2] {
        ["a", "b"].map(|name| store.get(&Key::new(name)).unwrap())
    }

    #[test]
    fn logged_batches_land_after_a_crash_and_never_over_later_ones() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Store::open(dir.path().join("store")).unwrap();
        let store = open();
        store.commit(setting("b", Some(1))).wait().unwrap();
        log_and_die(&store, [setting("a", Some(1)), setting("a", Some(2)), setting("b", None)]);
        let old_log = fs::read(dir.path().join("store").join(FILE)).unwrap();

        let store = open();
        assert_eq!(values(&store), [Some(2), None]);
        store.commit(setting("a", Some(3))).wait().unwrap();
        drop(store);
        fs::write(dir.path().join("store").join(FILE), old_log).unwrap();
        assert_eq!(values(&open()), [Some(3), None]);
    }

    #[test]
    fn the_first_batch_after_a_crash_is_logged_behind_those_that_are_still_to_land() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("store");
        log_and_die(&Store::open(path.clone()).unwrap(), [setting("a", Some(1))]);
        let (mut redo, _) = Redo::open(&path, &Disk::open(&path, &path.join("sled")).unwrap(), false).unwrap();
        assert!(redo.append(&mut setting("b", Some(2)).into_writes()));
        assert_eq!(values(&Store::open(path).unwrap()), [Some(1), Some(2)]);
    }

    #[test]
    fn a_torn_record_ends_the_chain() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Store::open(dir.path().join("store")).unwrap();
        log_and_die(&open(), [setting("a", Some(1)), setting("a", Some(777_777)), setting("b", Some(3))]);
        let path = dir.path().join("store").join(FILE);
        let mut log = fs::read(&path).unwrap();
        let at = log.windows(7).position(|bytes| bytes == b"\x06777777").unwrap();
        log[at + 1] = b'1';
        fs::write(path, log).unwrap();
        assert_eq!(values(&open()), [Some(1), None]);
    }
}
