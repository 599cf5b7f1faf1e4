//! The recent calls of all projects, for `explain`. They are kept in memory only.

use std::collections::VecDeque;

use forge_api::v1::Call;
use parking_lot::Mutex;

const CALLS: usize = 1024;
const CHANGES_PER_CALL: usize = 100;

#[derive(Default)]
pub struct Journal(Mutex<VecDeque<(Box<str>, Call)>>);

impl Journal {
    /// Adds a call, or replaces the one with its id.
    pub fn record(&self, project: &str, mut call: Call) {
        if let Some(more) = call.changes.len().checked_sub(CHANGES_PER_CALL).filter(|&more| more > 0) {
            call.changes = call.changes.split_off(more);
            call.reasons.push(format!("The first {more} changes are not listed."));
        }
        let mut calls = self.0.lock();
        // Ids grow with time, so a call that is here is among the newest.
        let newer = calls.iter().take_while(|(_, known)| known.id > call.id).count();
        match calls.get_mut(newer).filter(|(_, known)| known.id == call.id) {
            Some((_, known)) => *known = call,
            None => calls.insert(newer, (project.into(), call)),
        }
        calls.truncate(CALLS);
    }

    /// The newest first.
    pub fn latest(&self, project: &str, count: usize, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let calls = self.0.lock();
        let own = calls.iter().filter(|(key, call)| **key == *project && wanted(call));
        own.take(count).map(|(_, call)| call.clone()).collect()
    }
}
