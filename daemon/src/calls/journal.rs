//! The recent calls of all projects, for `explain`, `inspect` and the dashboard.
//!
//! A call that has ended is also a line of JSON in a file of bounded size, which the next daemon reads when asked.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Call;
use super::call::CallStatus;
use crate::store::LineLog;

const CALLS: usize = 4096;
/// Beyond those, the last call of so many sessions is kept, so that a busy one does not push the others out.
const SESSIONS: usize = 256;
/// Of the file, and of its predecessor.
const FILE_BYTES: u64 = 4 << 20;
const CHANGES_PER_CALL: usize = 100;
/// Over all projects. The last two requests are held whatever their size. Bodies that come and go fragment the heap,
/// so each byte held costs about four.
const HELD_BYTES: usize = 4 << 20;
const HELD_REQUESTS: usize = 128;

/// What decides whether a line stays.
#[derive(Deserialize)]
struct Line {
    project: String,
    time: Timestamp,
}

pub struct Journal {
    log: LineLog,
    loaded: Once,
    changes: AtomicU64,
    /// The newest first.
    calls: Mutex<VecDeque<Arc<Call>>>,
    /// By the call's id, as the client sent them. The oldest first.
    requests: Mutex<VecDeque<(String, Bytes)>>,
}

impl Journal {
    pub fn new(path: &Path) -> Self {
        let log = LineLog { path: path.to_owned(), rotation: Some((FILE_BYTES, path.with_added_extension("1"))) };
        let (changes, calls, requests) = Default::default();
        Self { log, loaded: Once::new(), changes, calls, requests }
    }

    /// Adds a call, or replaces the one with its id.
    pub(super) fn record(&self, mut call: Call) {
        if let Some(more) = call.changes.len().checked_sub(CHANGES_PER_CALL).filter(|&more| more > 0) {
            call.changes = call.changes.split_off(more);
            call.reasons.push(format!("The first {more} changes are not listed."));
        }
        if call.outcome != CallStatus::Pending {
            // The ledger is the record, so a disk that fails here fails no call.
            let _ = self.log.append(&[&call]);
        }
        let mut calls = self.calls.lock();
        // Ids grow with time, so a call that is here is among the newest.
        let newer = calls.iter().take_while(|known| known.id > call.id).count();
        match calls.get_mut(newer).filter(|known| known.id == call.id) {
            Some(known) => *known = Arc::new(call),
            None => calls.insert(newer, Arc::new(call)),
        }
        trim(&mut calls);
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

    /// As the client sent it, if it is still held.
    pub fn request(&self, id: &str) -> Option<Bytes> {
        self.requests.lock().iter().rfind(|(held, _)| held == id).map(|(_, body)| body.clone())
    }

    /// Deletes the calls of one project, or of all. It blocks.
    pub fn purge(&self, project: Option<&str>) -> io::Result<()> {
        self.retain(|own, _| project.is_some_and(|purged| own != purged))
    }

    /// Deletes the calls that are older, since they quote commands and prompts. It blocks.
    pub fn expire(&self, oldest: Timestamp) -> io::Result<()> {
        self.retain(|_, time| time >= oldest)
    }

    fn retain(&self, stays: impl Fn(&str, Timestamp) -> bool) -> io::Result<()> {
        let line_stays =
            |line: &str| serde_json::from_str(line).is_ok_and(|Line { project, time }| stays(&project, time));
        self.log.rewrite(|lines: &mut Vec<Box<RawValue>>, _| lines.retain(|line| line_stays(line.get())))?;
        let mut calls = self.calls.lock();
        calls.retain(|call| stays(&call.project, call.time));
        self.requests.lock().retain(|(id, _)| calls.iter().any(|call| call.id == *id));
        Ok(())
    }

    fn load(&self) {
        self.loaded.call_once(|| {
            let earlier: Vec<Call> = self.log.read(|_| true).unwrap_or_default();
            let mut calls = self.calls.lock();
            let mut all: Vec<_> = calls.drain(..).chain(earlier.into_iter().rev().map(Arc::new)).collect();
            all.sort_by_cached_key(|call| Reverse(call.id.clone()));
            all.dedup_by(|one, other| one.id == other.id);
            calls.extend(all);
            trim(&mut calls);
        });
    }
}

fn trim(calls: &mut VecDeque<Arc<Call>>) {
    let mut at = CALLS;
    while let Some(old) = calls.get(at) {
        if calls.range(..at).rev().any(|later| later.session() == old.session()) {
            calls.remove(at);
        } else {
            at += 1;
            calls.truncate(CALLS + SESSIONS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(number: usize, session: &str) -> Call {
        let time = Timestamp::from_second(number as i64).unwrap();
        let mut call = Call { id: format!("{number:05}"), time, outcome: CallStatus::Ok, ..Call::default() };
        session.clone_into(&mut call.origin.session);
        call
    }

    #[test]
    fn a_busy_session_leaves_another_its_last_call_until_that_is_too_old() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::new(&folder.path().join("calls.jsonl"));
        let journal = open();
        (0..CALLS + 10).for_each(|number| journal.record(call(number, if number < 3 { "quiet" } else { "busy" })));
        let quiet = |journal: &Journal| journal.latest(9, |call| call.origin.session == "quiet").len();
        assert_eq!([quiet(&journal), quiet(&open())], [1, 1]);
        journal.expire(Timestamp::from_second(3).unwrap()).unwrap();
        assert_eq!([quiet(&journal), quiet(&open()), open().latest(usize::MAX, |_| true).len()], [0, 0, CALLS]);
    }
}
