//! Drives each agent's [`Life`], and holds no rule of its own. [`Calls::tell`] hands it an event and stores what it
//! becomes, so that a restart changes nothing. A [`Launch`] is an agent that is known to be running.

mod flight;
mod keep_alive;
mod launch;

use std::sync::{Arc, Weak};
use std::time::Duration;

use forge_context::{Abilities, Actions, Agent, CallContext, Event, Habits, Life, Thresholds};
use forge_models::Tokens;
use jiff::Timestamp;
pub(super) use keep_alive::Resend;
pub use launch::Launch;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Calls;
use crate::clock;
use crate::conversations::AgentName;
use crate::projects::Project;
use crate::recent::Recent;
use crate::store::{Batch, Key, Store, Table};

/// Of notes, which are mostly names and paths.
const BYTES_PER_TOKEN: usize = 3;
const IN_MEMORY: usize = 256;
const STORED: usize = 10_000;
const STORED_FOR: Duration = Duration::from_secs(30 * 86_400);
/// For as long as a transcript is likely to be replayed.
const STEERED_FOR: Duration = Duration::from_secs(400 * 86_400);

pub struct Lives {
    kept: Table<Kept>,
    /// By kind of agent.
    learned: Table<Learned>,
    /// The agents' ids of the sessions that had Forge's levers.
    steered: Table<()>,
    /// The notices that the user has had.
    told: Table<()>,
    /// Makes each event one step.
    turn: Mutex<()>,
    launches: Mutex<Vec<Weak<Launch>>>,
    held: Mutex<Recent<Key, Resend>>,
}

/// A life, with what was last said of its agent.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    pub life: Life,
    pub abilities: Abilities,
    model: String,
    /// Where its calls go, as [`Rejections`](crate::upstream::Rejections) names it.
    place: String,
    conversation: Option<String>,
    /// Why it was last told to compact, or to wait.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Learned {
    #[serde(rename = "learned")]
    habits: Habits,
    cache: CacheRecord,
}

/// Of the calls that should have read their last prompt from the provider's cache, how many did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CacheRecord {
    pub expected: u64,
    pub held: u64,
}

impl Lives {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        Self {
            kept: Table::new(store, "life", IN_MEMORY, STORED).expiring(STORED_FOR),
            learned: Table::new(store, "habits", 3, 3),
            steered: Table::new(store, "steered", IN_MEMORY, STORED).expiring(STEERED_FOR),
            told: Table::new(store, "told", 1, 1),
            turn: Mutex::default(),
            launches: Mutex::default(),
            held: Mutex::new(Recent::new(keep_alive::HELD_REQUESTS, keep_alive::HELD_BYTES)),
        }
    }

    /// A client that names no agent has a life for each `conversation`.
    fn key(&self, agent: &AgentName, conversation: &str) -> Key {
        let (name, subagent) = (agent.agent_session.as_ref().unwrap_or(&agent.session), agent.subagent.as_deref());
        self.kept.key([agent.project.key(), name, subagent.unwrap_or_default(), conversation])
    }

    fn learned_key(&self, agent: Agent) -> Key {
        self.learned.key(match agent {
            Agent::ClaudeCode => None,
            Agent::Codex => Some("codex"),
            Agent::Other => Some("other"),
        })
    }

    fn learned(&self, agent: Agent) -> Learned {
        self.learned.value(&self.learned_key(agent))
    }
}

impl Calls {
    /// For all but a call's usage, which [`Flight::settle`](super::Flight::settle) tells. With no `abilities`, the last
    /// that were stated hold.
    pub fn tell(&self, agent: &AgentName, now: Timestamp, abilities: Option<Abilities>, event: Event<'_>) -> Actions {
        let (key, mut batch) = (self.lives.key(agent, ""), Batch::default());
        let state = |kept: &mut Kept| {
            kept.abilities = Abilities { subagent: agent.subagent.is_some(), ..abilities.unwrap_or(kept.abilities) };
        };
        let (actions, _) = self.drive(&agent.project, &key, now, event, &mut batch, state);
        drop(self.store.commit(batch));
        actions
    }

    /// Tells of [`Event::Compacted`], and returns the notes for the new history, whose cost counts against the saving.
    pub async fn compacted(&self, agent: &AgentName, now: Timestamp) -> String {
        if !self.tell(agent, now, None, Event::Compacted).notes {
            return String::new();
        }
        let notes = self.conversations.notes(agent).await;
        self.tell(agent, now, None, Event::Noted(Tokens((notes.len() / BYTES_PER_TOKEN) as u64)));
        notes
    }

    /// `state` brings what is said of the agent up to date first.
    fn drive(
        &self,
        project: &Project,
        key: &Key,
        now: Timestamp,
        event: Event<'_>,
        batch: &mut Batch,
        state: impl FnOnce(&mut Kept),
    ) -> (Actions, Life) {
        // While the store fails, writes would only pile up in memory.
        let batch = if self.store.failure().is_none() { batch } else { &mut Batch::default() };
        let lives = &self.lives;
        let turn = lives.turn.lock();
        let mut kept = lives.kept.value(key);
        state(&mut kept);
        let (agent, mut life) = (kept.abilities.agent, kept.life.clone());
        let mut learned = lives.learned(agent);
        let actions = self.within(project, &kept, now, |call| life.handle(event, call, &mut learned.habits));
        learned.cache.expected += u64::from(actions.cache_held.is_some());
        learned.cache.held += u64::from(actions.cache_held == Some(true));
        if learned != lives.learned(agent) {
            lives.learned.put(batch, lives.learned_key(agent), learned);
        }
        let reason = actions.reason.clone().or(kept.reason);
        lives.kept.put(batch, key.clone(), Kept { life: life.clone(), reason, ..kept });
        drop(turn);
        if actions.wake_at.is_none() {
            self.release(key);
        }
        (actions, life)
    }

    /// Runs `work` with all that the life's decisions depend on.
    fn within<T>(&self, project: &Project, kept: &Kept, now: Timestamp, work: impl FnOnce(&CallContext<'_>) -> T) -> T {
        let settings = project.settings();
        let (policy, model) = (settings.preferences.context.clone(), settings.catalog.model(&kept.model));
        let refused = self.rejections.at(&kept.place, &model.id, kept.conversation.as_deref());
        work(&CallContext {
            abilities: kept.abilities,
            refused: &refused,
            ..CallContext::new(&policy, &model, since_epoch(now))
        })
    }

    /// How an agent's life stands.
    pub fn outlook(&self, agent: &AgentName) -> Kept {
        self.lives.kept.value(&self.lives.key(agent, ""))
    }

    /// For an agent that is about to start on this model.
    pub fn thresholds(&self, project: &Project, abilities: Abilities, model: &str) -> Thresholds {
        self.thresholds_of(project, &Kept { abilities, model: model.to_owned(), ..Kept::default() })
    }

    pub fn thresholds_of(&self, project: &Project, kept: &Kept) -> Thresholds {
        let habits = self.lives.learned(kept.abilities.agent).habits;
        self.within(project, kept, clock::now(), |call| kept.life.thresholds(call, &habits))
    }

    pub fn cache_record(&self, agent: Agent) -> CacheRecord {
        self.lives.learned(agent).cache
    }

    /// Whether the session with this id of an agent's has had Forge's levers already.
    pub fn has_steered(&self, agent_session: &str) -> bool {
        self.lives.steered.get(&self.lives.steered.key([agent_session])).is_some()
    }
}

pub(super) fn since_epoch(time: Timestamp) -> Duration {
    time.as_duration().try_into().unwrap_or_default()
}
