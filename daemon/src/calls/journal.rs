//! The recent calls of all projects, for `explain` and `inspect`.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::Call;

const CALLS: usize = 1024;
const CHANGES_PER_CALL: usize = 100;
/// Over all projects. The last two requests are held whatever their size. Bodies that come and go fragment the heap,
/// so each byte held costs about four.
const HELD_BYTES: usize = 4 << 20;
const HELD_REQUESTS: usize = 128;

#[derive(Default)]
pub struct Journal {
    /// The newest first.
    calls: Mutex<VecDeque<Arc<Call>>>,
    /// By the call's id, as the client sent them. The oldest first.
    requests: Mutex<VecDeque<(String, Bytes)>>,
}

impl Journal {
    /// Adds a call, or replaces the one with its id.
    pub(super) fn record(&self, mut call: Call) {
        if let Some(more) = call.changes.len().checked_sub(CHANGES_PER_CALL).filter(|&more| more > 0) {
            call.changes = call.changes.split_off(more);
            call.reasons.push(format!("The first {more} changes are not listed."));
        }
        let mut calls = self.calls.lock();
        // Ids grow with time, so a call that is here is among the newest.
        let newer = calls.iter().take_while(|known| known.id > call.id).count();
        match calls.get_mut(newer).filter(|known| known.id == call.id) {
            Some(known) => *known = Arc::new(call),
            None => calls.insert(newer, Arc::new(call)),
        }
        calls.truncate(CALLS);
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
}
