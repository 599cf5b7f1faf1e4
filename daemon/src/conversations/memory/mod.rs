//! What outlasts an agent's compaction: its notes, and the way back to all that its conversation held.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use forge_context::Reference;
use forge_context::compact::hand_over;
use forge_wire::{Format, Request};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Conversations;
use crate::projects::Project;

/// One agent of a session.
#[derive(Clone)]
pub struct AgentName {
    pub project: Arc<Project>,
    /// Forge's name for the session, which counts only where the agent has no id of its own.
    pub session: String,
    pub agent_session: Option<String>,
    pub subagent: Option<String>,
}

/// Notes as an agent got them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Given {
    pub at: Timestamp,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    transcript: Option<PathBuf>,
    parent: Option<String>,
    notes: String,
    instructions: Vec<String>,
    given: Option<Given>,
}

impl Conversations {
    /// Says where the agent writes its transcript, and which session it was forked or resumed from. It is cheap to repeat.
    pub async fn register(self: &Arc<Self>, agent: &AgentName, transcript: Option<PathBuf>, parent: Option<String>) {
        self.change(agent, |kept| {
            (kept.transcript, kept.parent) = (transcript.or(kept.transcript.take()), parent.or(kept.parent.take()))
        });
    }

    /// Takes a history that is about to be summarised. What cannot be kept is told in the project's events.
    pub async fn take_in(self: &Arc<Self>, agent: &AgentName, body: Bytes, format: Format) {
        let (settings, earlier) = (agent.project.settings(), self.kept(agent).instructions);
        let handover = self.slowly(move |this| {
            let request = Request::parse(&body, Some(format)).ok()?;
            let model = settings.catalog.model(&request.model().unwrap_or_default());
            let policy = super::settings(&settings.preferences);
            Some(hand_over(&request, &this.analyzer.read(&request), &model, &policy, earlier))
        });
        let Some(handover) = handover.await else { return };
        self.change(agent, |kept| (kept.notes, kept.instructions) = (handover.anchor, handover.instructions));
        if let Err(error) = self.store(&agent.project, &agent.session, handover.originals).await {
            agent.project.events.notice(format!("What the agent is compacting will not be recallable: {error}"));
        }
    }

    /// For after a compaction. Empty if nothing is known of the conversation.
    pub async fn notes(self: &Arc<Self>, agent: &AgentName) -> String {
        let text = self.kept(agent).notes;
        if !text.is_empty() {
            self.change(agent, |kept| kept.given = Some(Given { at: self.clock.now(), text: text.clone() }));
        }
        text
    }

    /// The latest that [`Self::notes`] gave. It reads one small file.
    pub fn notes_given(&self, agent: &AgentName) -> Option<Given> {
        self.kept(agent).given
    }

    fn file(&self, agent: &AgentName) -> PathBuf {
        let name = (agent.agent_session.as_ref().unwrap_or(&agent.session), &agent.subagent);
        self.memory.join(agent.project.key()).join(Reference::of(&format!("{name:?}")).to_string())
    }

    fn kept(&self, agent: &AgentName) -> Kept {
        serde_json::from_slice(&fs::read(self.file(agent)).unwrap_or_default()).unwrap_or_default()
    }

    fn change(&self, agent: &AgentName, change: impl FnOnce(&mut Kept)) {
        let (mut kept, folder) = (self.kept(agent), self.memory.join(agent.project.key()));
        change(&mut kept);
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(&serde_json::to_vec(&kept)?)?;
            io::Result::Ok(draft.persist(self.file(agent))?)
        };
        if let Err(error) = write() {
            tracing::warn!("cannot keep an agent's notes: {error}");
        }
    }
}
