//! What `watch` streams.

use std::collections::VecDeque;

use forge_api::v1::Event;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;

/// How far a watcher may fall behind before it misses events.
const BACKLOG: usize = 256;
const MAX_NOTICES: usize = 20;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Watching,
    Preferences,
    PreferencesError,
    Anchor,
    AnchorError,
    UnitFinished,
    BudgetAlert,
    Notice,
}

impl Kind {
    pub fn event(self, message: String) -> Event {
        let kind = match self {
            Self::Watching => "watching",
            Self::Preferences => "preferences",
            Self::PreferencesError => "preferences_error",
            Self::Anchor => "anchor",
            Self::AnchorError => "anchor_error",
            Self::UnitFinished => "unit_finished",
            Self::BudgetAlert => "budget_alert",
            Self::Notice => "notice",
        };
        Event { time: Timestamp::now().to_string(), kind: kind.into(), message }
    }
}

/// One project's events.
pub struct Events {
    sender: broadcast::Sender<Event>,
    notices: Mutex<VecDeque<String>>,
}

impl Default for Events {
    fn default() -> Self {
        Self { sender: broadcast::Sender::new(BACKLOG), notices: Mutex::default() }
    }
}

impl Events {
    pub fn send(&self, kind: Kind, message: String) {
        tracing::info!(?kind, ?message);
        let _ = self.sender.send(kind.event(message));
    }

    /// Says it once, and keeps it for `status`.
    pub fn notice(&self, message: String) {
        let mut notices = self.notices.lock();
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
        self.sender.subscribe()
    }
}
