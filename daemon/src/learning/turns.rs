//! A project's latest [`Turns`]. A [`Turn`] is one prompt of the user's and the work that follows, or one sub-agent's
//! run. An [`Offer`] is what an agent was told to run the next one on.

use std::collections::VecDeque;
use std::sync::Arc;

use derive_more::Deref;
use forge_models::{Tokens, Usd};
use forge_routing::{Choice, SessionId, Work};
use forge_sf::{Tag, Unit};
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::store::{Batch, Keys, Store};

const TURNS: usize = 500;
const OFFERS: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize, Deref)]
pub struct Turn {
    /// Its unit's id is the end of its own, which is short enough to type.
    #[deref]
    #[serde(flatten)]
    pub work: Work,
    /// The agent's id for the sub-agent.
    pub subagent: Option<String>,
    /// Tells its prompt from the session's next. It holds none of the words.
    pub prompt: String,
    pub steering: Steering,
    pub started: Timestamp,
    /// When its latest call began or ended.
    pub active: Timestamp,
    /// The last reply asked for a tool, and the agent is not known to have stopped since.
    pub is_working: bool,
    pub calls: u64,
    /// `None` while no call of it has a price.
    pub cost: Option<Usd>,
    #[serde(default)]
    pub output: Tokens,
    /// The part of `cost` that its output made.
    #[serde(default)]
    pub by_output: Usd,
    /// `None` once a compaction has replaced the history.
    pub cached: Option<Cached>,
}

/// The history as the provider last saw it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cached {
    pub tokens: Tokens,
    pub at: Timestamp,
    /// It was written for the long lifetime, or its provider may keep it that long.
    pub lasts_long: bool,
}

/// How far Forge has a say in what a session runs on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Steering {
    pub means: Means,
    /// A sub-agent's model must stay, as a session's always does.
    pub keeps_model: bool,
    /// The user gave it on the command line, or picked it in the session.
    pub keeps_effort: bool,
    /// The agent changes effort by appending a message.
    pub effort_keeps_cache: bool,
}

/// When an agent takes a choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Means {
    #[default]
    Never,
    AtLaunch,
    EachTurn,
}

/// Whose turn it is.
#[derive(Clone, Debug, Default)]
pub struct Taker {
    pub session: SessionId,
    /// The agent's id for a sub-agent.
    pub subagent: Option<String>,
    /// A sub-agent's kind.
    pub kind: Option<Tag>,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub taker: Taker,
    /// What the agent would use without Forge.
    pub own: Choice,
    pub chosen: Choice,
    pub steering: Steering,
    /// The first words of the prompt.
    pub title: Option<String>,
    pub at: Timestamp,
}

pub struct Turns {
    keys: Keys,
    store: Arc<Store>,
    /// Newest first. `None` until the store has been read.
    turns: Mutex<Option<VecDeque<Turn>>>,
    /// Newest first.
    offers: Mutex<VecDeque<Offer>>,
}

impl Turn {
    /// Store 1 has its model and effort under `choice`.
    fn read(mut stored: Map<String, Value>) -> Option<Self> {
        if let Some(Value::Object(choice)) = stored.remove("choice") {
            stored.extend(choice);
        }
        serde_json::from_value(stored.into()).ok()
    }

    pub fn taker(&self) -> Taker {
        Taker { session: self.session.clone(), subagent: self.subagent.clone(), kind: self.tags.first().cloned() }
    }

    /// Whether it is of the session's own conversation, in whichever launch.
    pub fn is_main_of(&self, session: &SessionId) -> bool {
        let is_other_history = self.session.agent.as_ref().zip(session.agent.as_ref()).is_some_and(|(a, b)| a != b);
        self.subagent.is_none() && self.session.is_same(session) && !is_other_history
    }
}

impl Turns {
    pub(super) fn new(keys: &Keys, store: &Arc<Store>) -> Self {
        Self { keys: keys.clone(), store: Arc::clone(store), turns: Mutex::default(), offers: Mutex::default() }
    }

    /// Newest first. `None` while the store cannot be read. A record that is damaged is left out.
    fn lock(&self) -> Option<MappedMutexGuard<'_, VecDeque<Turn>>> {
        let mut turns = self.turns.lock();
        if turns.is_none() && self.store.failure().is_none() {
            let stored: Vec<_> = self.store.scan(&self.keys.turns()).flatten().collect();
            *turns = Some(stored.into_iter().rev().filter_map(|(_, turn)| Turn::read(turn)).collect());
        }
        MutexGuard::try_map(turns, Option::as_mut).ok()
    }

    /// Those that a model has answered, newest first.
    pub fn latest(&self) -> Vec<Turn> {
        self.lock().map_or_else(Vec::new, |turns| turns.iter().filter(|turn| turn.calls > 0).cloned().collect())
    }

    /// The newest that passes a test.
    pub fn find(&self, test: impl Fn(&Turn) -> bool) -> Option<Turn> {
        self.lock()?.iter().find(|turn| test(turn)).cloned()
    }

    /// The taker's latest in this launch.
    pub fn current(&self, taker: &Taker) -> Option<Turn> {
        self.find(|turn| turn.session == taker.session && turn.subagent == taker.subagent)
    }

    /// Adds a turn. It is stored with its first call's booking.
    pub fn open(&self, turn: Turn) {
        if let Some(mut turns) = self.lock() {
            // Nothing else makes room while every call fails.
            if turns.len() >= 2 * TURNS {
                turns.retain(|turn| turn.calls > 0);
            }
            turns.push_front(turn);
        }
    }

    /// Changes the turn that is this unit, and queues it for the store in place of the oldest.
    pub fn change<T>(&self, unit: &Unit, batch: &mut Batch, change: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        let mut turns = self.lock()?;
        let turn = turns.iter_mut().find(|turn| turn.unit == *unit)?;
        let changed = change(turn);
        // While the store fails, writes would only pile up in memory.
        let mut discarded = Batch::default();
        let batch = if self.store.failure().is_none() { batch } else { &mut discarded };
        batch.put(self.keys.turns().with(&turn.id), turn);
        let kept = turns.len().min(TURNS);
        for old in turns.drain(kept..) {
            batch.delete(self.keys.turns().with(&old.id));
        }
        Some(changed)
    }

    /// The session's agent is no longer at work: its turn has ended, or it has exited.
    pub fn rest(&self, session: &SessionId) {
        let Some(mut turns) = self.lock() else { return };
        turns.iter_mut().filter(|turn| turn.is_main_of(session)).for_each(|turn| turn.is_working = false);
    }

    pub fn clear(&self, batch: &mut Batch) {
        for turn in self.lock().map(|mut turns| std::mem::take(&mut *turns)).unwrap_or_default() {
            batch.delete(self.keys.turns().with(&turn.id));
        }
    }

    pub fn offer(&self, offer: Offer) {
        let (mut offers, Taker { session, subagent, .. }) = (self.offers.lock(), &offer.taker);
        offers.retain(|earlier| (&earlier.taker.session, &earlier.taker.subagent) != (session, subagent));
        offers.push_front(offer);
        offers.truncate(OFFERS);
    }

    pub fn offered(&self, to: &Taker) -> Option<Offer> {
        let is_to = |offer: &&Offer| offer.taker.session.is_same(&to.session) && offer.taker.subagent == to.subagent;
        self.offers.lock().iter().find(is_to).cloned()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ledger::Run;

    #[test]
    fn a_turn_and_a_run_of_store_1_give_the_same_work() {
        let (unit, at) = (json!({"type": "turn", "id": "a1"}), "2027-01-01T00:00:00Z");
        let turn = json!({
            "id": "1", "unit": unit, "tags": [], "session": {"name": "editor", "agent": null}, "subagent": null,
            "prompt": "0 ab", "choice": {"model": "m", "effort": "high"}, "tier": "heavy", "basis": {"step": 0},
            "steering": Steering::default(), "started": at, "active": at, "is_working": false, "calls": 2,
            "cost": 5, "cached": null,
        });
        let run = json!({
            "id": "1", "unit": unit, "tags": [], "tier": "heavy", "model": "m", "effort": "high", "session": "editor",
            "session_model": null, "routed": true, "reserved": 0, "started_at": at, "lease_until": at,
            "metered": null, "outcome": null, "basis": {"step": 0},
        });
        let read = |turn: Value| Turn::read(serde_json::from_value(turn).unwrap()).unwrap();
        let (turn, run) = (read(turn), serde_json::from_value::<Run>(run).unwrap());
        assert_eq!((turn.choice(), turn.cost), (Some(Choice::parse("m@high")), Some(Usd::from_nanos(5))));
        assert_eq!(turn.work, run.work);
        assert_eq!(read(json!(turn)).work, run.work);
    }
}
