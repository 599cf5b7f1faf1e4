//! What `watch` streams: a project's [`Events`].

use std::collections::VecDeque;
use std::sync::OnceLock;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::clock;

/// How far a watcher may fall behind before it misses events.
const BACKLOG: usize = 256;
const MAX_NOTICES: usize = 20;

forge_models::choice! {
    Kind {
        Watching = "watching", Preferences = "preferences", PreferencesError = "preferences_error", Anchor = "anchor",
        AnchorError = "anchor_error", UnitFinished = "unit_finished", BudgetAlert = "budget_alert",
        QuotaAlert = "quota_alert", Notice = "notice",
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Timestamp,
    pub kind: Kind,
    pub message: String,
}

/// One project's events.
#[derive(Default)]
pub struct Events {
    /// Its backlog takes memory, so there is none until someone watches.
    sender: OnceLock<broadcast::Sender<Event>>,
    notices: Mutex<VecDeque<String>>,
}

impl Events {
    pub fn send(&self, kind: Kind, message: String) {
        tracing::info!(?kind, ?message);
        let _ = self.sender.get().map(|sender| sender.send(Event { time: clock::now(), kind, message }));
    }

    /// Says it once, and keeps it for `status`.
    pub fn notice(&self, message: impl Into<String>) {
        let (message, mut notices) = (message.into(), self.notices.lock());
        if !notices.contains(&message) {
            notices.push_front(message.clone());
            notices.truncate(MAX_NOTICES);
            self.send(Kind::Notice, message);
        }
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().iter().cloned().collect()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.sender.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }
}
