//! The latest model calls, held in memory so that `inspect` can look at a live conversation.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use forge_models::Usage;
use forge_wire::Format;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::Forge;
use crate::projects::Project;

/// Over all projects. The last two calls are held whatever their size. Bodies that come and go fragment the heap, so
/// each byte held costs about four.
const HELD_BYTES: usize = 4 << 20;
const HELD_CALLS: usize = 128;

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Call>>>);

pub struct Call {
    project: String,
    session: String,
    pub format: Format,
    /// As the client sent it.
    pub body: Bytes,
    pub at: Timestamp,
    /// What the provider reported, and whether Forge made new masks.
    pub outcome: OnceLock<(Usage, bool)>,
}

/// Completes a call's record.
pub struct Seen(Weak<Call>);

pub fn request(
    forge: &Forge,
    project: &Project,
    session: Option<&str>,
    format: Format,
    body: Bytes,
    at: Timestamp,
) -> Seen {
    let (project, session) = (project.key().to_owned(), session.unwrap_or_default().to_owned());
    let call = Arc::new(Call { project, session, format, body, at, outcome: OnceLock::new() });
    let seen = Seen(Arc::downgrade(&call));
    let mut calls = forge.budgets.0.lock();
    calls.push_back(call);
    let mut bytes: usize = calls.iter().map(|call| call.body.len()).sum();
    while calls.len() > 2 && (calls.len() > HELD_CALLS || bytes > HELD_BYTES) {
        bytes -= calls.pop_front().map_or(0, |call| call.body.len());
    }
    seen
}

impl Seen {
    pub fn settled(&self, usage: Usage, new_masks: bool) {
        if let Some(call) = self.0.upgrade() {
            call.outcome.get_or_init(|| (usage, new_masks));
        }
    }
}

impl Recent {
    /// Oldest first. An empty session stands for all.
    pub fn calls(&self, project: &Project, session: &str) -> Vec<Arc<Call>> {
        let wanted =
            |call: &&Arc<Call>| call.project == project.key() && (session.is_empty() || call.session == session);
        self.0.lock().iter().filter(wanted).cloned().collect()
    }
}
