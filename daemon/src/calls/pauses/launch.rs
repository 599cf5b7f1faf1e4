//! An agent that is known to be running, and how the moment of its compaction is chosen.

use std::sync::{Arc, Weak};

use forge_context::{Call, compaction_threshold};
use forge_models::{Model, Tokens, Vendor};
use serde::{Deserialize, Serialize};

use super::since_epoch;
use crate::calls::Calls;
use crate::conversations;
use crate::projects::Project;
use crate::sessions::Session;
use crate::store::Batch;

const NOTICE: &str = "Forge now chooses when the agent compacts its history: sooner than the agent would, when that costs \
    less, and never before the history has 100k tokens. Earlier tool results stay recallable. To leave it to the agent, \
    set `context_management.compact_by_price: false` in your preferences.";

/// Where an agent takes the model's limit to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnLimit {
    #[default]
    Window,
    /// Unless it is asked to use the large window, it gives the models up to 4.6 one of 200k.
    ClaudeCode,
    /// It compacts at nine tenths of 272k.
    Codex,
}

impl OwnLimit {
    pub(super) fn compacts_at(self, model: &Model) -> Option<Tokens> {
        match self {
            Self::ClaudeCode if model.vendor != Vendor::Anthropic || model.version < Some((4, 7)) => {
                Some(Tokens(167_000))
            }
            Self::Codex => Some(Tokens(244_800)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// The agent or the user chooses.
    Own,
    Asks,
    Threshold(Tokens),
}

/// Dropping it says that the agent has exited.
pub struct Launch {
    calls: Arc<Calls>,
    project: String,
    name: String,
    pub(super) timing: Timing,
    pub(super) summarises_apart: bool,
}

pub struct Attendance {
    pub launch: Arc<Launch>,
    pub notice: Option<&'static str>,
}

impl Calls {
    /// The prompt at which an agent that starts on this model should compact.
    pub fn compaction_threshold(&self, project: &Project, model: &str) -> Tokens {
        let settings = project.settings();
        let (policy, model) = (conversations::settings(&settings.preferences), settings.catalog.model(model));
        let call = Call::new(&policy, &model, since_epoch(self.clock.now()));
        compaction_threshold(&Call { habits: self.conversations.habits(), ..call })
    }

    pub fn attend(
        self: &Arc<Self>,
        project: &Project,
        name: String,
        timing: Timing,
        summarises_apart: bool,
    ) -> Attendance {
        let (calls, project) = (Arc::clone(self), project.key().to_owned());
        let launch = Arc::new(Launch { calls, project, name, timing, summarises_apart });
        self.pauses.launches.lock().push(Arc::downgrade(&launch));
        let (told, mut batch) = (&self.pauses.told, Batch::default());
        let notice = (timing != Timing::Own && told.get(&told.key(["compaction"])).is_none()).then_some(NOTICE);
        if notice.is_some() {
            told.put(&mut batch, told.key(["compaction"]), ());
            drop(self.store.commit(batch));
        }
        Attendance { launch, notice }
    }

    /// The latest that runs under this session's name.
    pub(super) fn launch_of(&self, session: &Session) -> Option<Arc<Launch>> {
        // A launch that is dropped takes this lock.
        let running: Vec<_> = self.pauses.launches.lock().iter().filter_map(Weak::upgrade).collect();
        running.into_iter().rfind(|launch| launch.name == session.name && launch.project == session.project.key())
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let is_gone = |launch: &Weak<Self>| launch.strong_count() == 0;
        self.calls.pauses.launches.lock().retain(|launch| !is_gone(launch));
        let ended: Vec<_> = {
            let threads = self.calls.pauses.threads.lock();
            threads
                .iter()
                .filter(|(_, thread)| thread.launch.as_ref().is_some_and(is_gone))
                .map(|(key, _)| key.clone())
                .collect()
        };
        ended.iter().for_each(|key| self.calls.abandon(key));
    }
}
