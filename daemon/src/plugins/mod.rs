//! The way in for what runs inside an agent. Each report is a [`Visit`], and [`Plugins`] holds what lasts between them.

mod carry;
mod command;
mod metering;
mod steering;
mod visit;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use carry::{Order, Outgoing, Patch};
use jiff::{SignedDuration, Timestamp};
pub use metering::Admission;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use visit::{Speaker, Visit};

use crate::calls::Flight;
use crate::clock;
use crate::store::{Store, Table};

const SWITCHES: usize = 1024;
const SWITCHES_LAST: Duration = Duration::from_secs(90 * 86_400);
/// How exact the times of a [`Way`] are, which spares each call a write.
const WAY_PRECISION: SignedDuration = SignedDuration::from_mins(10);

/// A session's number, and a sub-agent.
type Caller = (u64, Option<String>);

pub struct Plugins {
    /// The call that each conversation has announced, with the plugin's name for it.
    announced: Mutex<HashMap<Caller, (String, Flight)>>,
    carried: carry::Carried,
    /// By an agent's session id, whether the user has stopped the levers.
    switches: Table<bool>,
    /// One row, by agent.
    ways: Table<BTreeMap<String, Way>>,
}

/// How an agent's calls have last been announced.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Way {
    pub plugin_at: Option<Timestamp>,
    pub hook_at: Option<Timestamp>,
    pub missing: Vec<String>,
}

impl Plugins {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            announced: Mutex::default(),
            carried: carry::Carried::default(),
            switches: Table::new(store, "levers-off", SWITCHES, SWITCHES).expiring(SWITCHES_LAST),
            ways: Table::new(store, "ways", 1, 1),
        }
    }

    /// The next daemon will hear of these calls' ends, so a stop need not wait for them.
    pub fn let_go(&self) {
        self.announced.lock().clear();
    }

    pub fn ways(&self) -> BTreeMap<String, Way> {
        self.ways.value(&self.ways.key(["all"]))
    }

    pub fn note_way(&self, speaker: &Speaker, missing: Vec<String>) {
        let (mut ways, now) = (self.ways(), clock::now());
        let way = ways.entry(speaker.program.clone()).or_default();
        let (own, other) =
            if speaker.hook { (&mut way.hook_at, way.plugin_at) } else { (&mut way.plugin_at, way.hook_at) };
        let is_known = own.replace(now).is_some_and(|at| Some(at) > other && now.duration_since(at) < WAY_PRECISION);
        let is_same = speaker.hook || std::mem::replace(&mut way.missing, missing) == way.missing;
        if !(is_known && is_same) {
            drop(self.ways.save(self.ways.key(["all"]), ways));
        }
    }

    fn is_switched_off(&self, agent_session: &str) -> bool {
        self.switches.value(&self.switches.key([agent_session]))
    }
}
