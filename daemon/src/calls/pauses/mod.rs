//! The time between an agent's calls. [`Pauses`] holds a [`Thread`] for each conversation that may go on: what the policy
//! needs for the next call, the keep-alive that is due, and how a compaction stands. A [`Launch`] is an agent that is
//! known to be running.

mod compaction;
mod keep_alive;
mod launch;
mod rejoin;
mod timer;

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
pub use compaction::{AgentName, Question};
use forge_context::{Call, Habits, Login, Pause, Settings, State, Technique};
use forge_models::{Model, Tokens, Usd};
use jiff::Timestamp;
pub use launch::{Attendance, Launch, OwnLimit, Timing};
use lru::LruCache;
use parking_lot::Mutex;
pub(super) use rejoin::Rejoined;
use serde::{Deserialize, Serialize};

use self::keep_alive::Resend;
use crate::clock::Clock;
use crate::sessions::Session;
use crate::store::{Store, StoreError, Table};
use crate::upstream::Endpoint;

const THREADS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// The requests held for keep-alives and anchors, over all threads. The oldest go first.
const HELD_BYTES: usize = 24 << 20;
const STORED_THREADS: usize = 512;
const STORED_FOR: Duration = Duration::from_secs(30 * 86_400);

pub struct Pauses {
    threads: Mutex<LruCache<Key, Thread>>,
    launches: Mutex<Vec<Weak<Launch>>>,
    /// Long histories by their agent's session id, so that one that is resumed can be weighed before its first call.
    stored: Table<(State, Situation, String)>,
    /// The notices that the user has had.
    told: Table<()>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    session: u64,
    subagent: Option<String>,
    conversation: String,
}

impl Key {
    fn timer(&self) -> String {
        format!("pause {} {} {}", self.session, self.conversation, self.subagent.as_deref().unwrap_or_default())
    }
}

struct Thread {
    session: Arc<Session>,
    /// `None` if the agent was not started by Forge.
    launch: Option<Weak<Launch>>,
    pause: Pause,
    model: Model,
    endpoint: Endpoint,
    situation: Situation,
    /// The last request as it was sent, key and all, for as long as a keep-alive is due.
    resend: Option<Resend>,
    /// What this pause's keep-alives have saved, which is a loss.
    saved: Usd,
    /// The last request as the client sent it, if its summary will be asked for without it.
    request: Option<Bytes>,
    compaction: Compaction,
}

/// How a thread's compaction stands. It passes from each call to the next.
#[derive(Clone, Default)]
struct Compaction {
    /// Forge has chosen that it should happen now.
    chosen: bool,
    /// The history is stored, and the next new conversation of this agent starts from its summary.
    begun: bool,
    /// The last verdict, for the next call's explanation.
    reason: Option<String>,
    anchor: Arc<str>,
    instructions: Arc<[String]>,
}

/// What the policy must know of an agent, between its calls too.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Situation {
    login: Login,
    keeps_alive: bool,
    times_compaction: bool,
    summarises_apart: bool,
    subagent: bool,
    unknown_client: bool,
    compacts_at: Option<Tokens>,
}

impl Situation {
    fn onto(self, call: Call<'_>) -> Call<'_> {
        let Self { login, keeps_alive, times_compaction, summarises_apart, subagent, unknown_client, compacts_at } =
            self;
        Call { login, keeps_alive, times_compaction, summarises_apart, subagent, unknown_client, compacts_at, ..call }
    }

    fn call<'a>(
        self,
        settings: &'a Settings,
        model: &'a Model,
        now: Timestamp,
        habits: Habits,
        refused: &'a [Technique],
    ) -> Call<'a> {
        self.onto(Call { habits, refused, ..Call::new(settings, model, since_epoch(now)) })
    }
}

fn since_epoch(time: Timestamp) -> Duration {
    time.as_duration().try_into().unwrap_or_default()
}

impl Pauses {
    pub(super) fn new(store: &Arc<Store>, clock: &Clock) -> Self {
        Self {
            threads: Mutex::new(LruCache::new(THREADS)),
            launches: Mutex::default(),
            stored: Table::new(store, clock, "long-history", THREADS.get(), STORED_THREADS),
            told: Table::new(store, clock, "told", 1, 1),
        }
    }

    /// Returns the thread that had to make room.
    fn insert(&self, key: Key, thread: Thread) -> Option<Key> {
        let mut threads = self.threads.lock();
        let displaced = threads.push(key.clone(), thread).map(|(old, _)| old).filter(|old| *old != key);
        let mut held = 0;
        for (index, (_, thread)) in threads.iter_mut().enumerate() {
            held += thread.resend.as_ref().map_or(0, Resend::len) + thread.request.as_ref().map_or(0, Bytes::len);
            if held > HELD_BYTES && index > 0 {
                (thread.resend, thread.request) = (None, None);
            }
        }
        displaced
    }

    pub(super) fn sweep(&self) -> Result<(), StoreError> {
        self.stored.sweep(STORED_FOR)
    }
}
