//! The recent calls of all projects, for `explain`, `inspect` and the dashboard.
//!
//! A call that has ended is also a line of JSON in a file of bounded size, which the next daemon reads when asked.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

use bytes::Bytes;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use parking_lot::Mutex;

use super::Call;
use super::call::Outcome;

const CALLS: usize = 4096;
/// Of the file, and of its predecessor.
const FILE_BYTES: usize = 4 << 20;
const CHANGES_PER_CALL: usize = 100;
/// Over all projects. The last two requests are held whatever their size. Bodies that come and go fragment the heap,
/// so each byte held costs about four.
const HELD_BYTES: usize = 4 << 20;
const HELD_REQUESTS: usize = 128;

pub struct Journal {
    path: PathBuf,
    file: Mutex<FileRotate<AppendCount>>,
    loaded: Once,
    changes: AtomicU64,
    /// The newest first.
    calls: Mutex<VecDeque<Arc<Call>>>,
    /// By the call's id, as the client sent them. The oldest first.
    requests: Mutex<VecDeque<(String, Bytes)>>,
}

impl Journal {
    pub fn new(path: &Path) -> Self {
        let (calls, requests) = Default::default();
        Self {
            path: path.to_owned(),
            file: Mutex::new(open(path)),
            loaded: Once::new(),
            changes: AtomicU64::new(0),
            calls,
            requests,
        }
    }

    /// Adds a call, or replaces the one with its id.
    pub(super) fn record(&self, mut call: Call) {
        if let Some(more) = call.changes.len().checked_sub(CHANGES_PER_CALL).filter(|&more| more > 0) {
            call.changes = call.changes.split_off(more);
            call.reasons.push(format!("The first {more} changes are not listed."));
        }
        if call.outcome != Outcome::Pending {
            // The ledger is the record, so a disk that fails here fails no call.
            let _ = write(&mut self.file.lock(), &call);
        }
        let mut calls = self.calls.lock();
        // Ids grow with time, so a call that is here is among the newest.
        let newer = calls.iter().take_while(|known| known.id > call.id).count();
        match calls.get_mut(newer).filter(|known| known.id == call.id) {
            Some(known) => *known = Arc::new(call),
            None => calls.insert(newer, Arc::new(call)),
        }
        calls.truncate(CALLS);
        self.changes.fetch_add(1, Relaxed);
    }

    /// Grows whenever a call begins or ends.
    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    pub(super) fn hold(&self, id: &str, request: Bytes) {
        let mut requests = self.requests.lock();
        requests.push_back((id.to_owned(), request));
        let mut bytes: usize = requests.iter().map(|(_, body)| body.len()).sum();
        while requests.len() > 2 && (requests.len() > HELD_REQUESTS || bytes > HELD_BYTES) {
            bytes -= requests.pop_front().map_or(0, |(_, body)| body.len());
        }
    }

    /// The newest first.
    pub fn latest(&self, count: usize, wanted: impl Fn(&Call) -> bool) -> Vec<Arc<Call>> {
        self.load();
        self.calls.lock().iter().filter(|call| wanted(call)).take(count).cloned().collect()
    }

    /// The calls whose requests are still held, the oldest first.
    pub fn with_requests(&self, wanted: impl Fn(&Call) -> bool) -> Vec<(Arc<Call>, Bytes)> {
        let (calls, requests) = (self.latest(HELD_REQUESTS, wanted), self.requests.lock());
        let with_request = |call: Arc<Call>| {
            let (_, body) = requests.iter().find(|(id, _)| *id == call.id)?;
            Some((call, body.clone()))
        };
        calls.into_iter().rev().filter_map(with_request).collect()
    }

    /// Deletes the calls of one project, or of all. It blocks.
    pub fn purge(&self, project: Option<&str>) -> io::Result<()> {
        self.load();
        let (mut file, mut calls) = (self.file.lock(), self.calls.lock());
        calls.retain(|call| project.is_some_and(|purged| call.project != purged));
        self.requests.lock().retain(|(id, _)| calls.iter().any(|call| call.id == *id));
        self.files().iter().filter(|path| path.exists()).try_for_each(fs::remove_file)?;
        *file = open(&self.path);
        calls.iter().rev().filter(|call| call.outcome != Outcome::Pending).try_for_each(|call| write(&mut file, call))
    }

    fn files(&self) -> [PathBuf; 2] {
        [self.path.with_added_extension("1"), self.path.clone()]
    }

    /// A line that cannot be read is passed over.
    fn load(&self) {
        self.loaded.call_once(|| {
            let text = self.files().map(|path| fs::read(path).unwrap_or_default()).concat();
            let lines = text.rsplit(|byte| *byte == b'\n');
            let earlier: Vec<Call> = lines.filter_map(|line| serde_json::from_slice(line).ok()).take(CALLS).collect();
            let mut calls = self.calls.lock();
            let mut all: Vec<_> = calls.drain(..).chain(earlier.into_iter().map(Arc::new)).collect();
            all.sort_by_cached_key(|call| Reverse(call.id.clone()));
            all.dedup_by(|one, other| one.id == other.id);
            calls.extend(all.into_iter().take(CALLS));
        });
    }
}

fn open(path: &Path) -> FileRotate<AppendCount> {
    FileRotate::new(path, AppendCount::new(1), ContentLimit::BytesSurpassed(FILE_BYTES), Compression::None, None)
}

/// Each line starts with its line break, so that a torn one spoils no other.
fn write(file: &mut FileRotate<AppendCount>, call: &Call) -> io::Result<()> {
    let mut line = b"\n".to_vec();
    serde_json::to_writer(&mut line, call)?;
    file.write_all(&line)
}
