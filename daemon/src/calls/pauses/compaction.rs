//! An agent's own compaction: whether it should happen now, storing what it will drop, and the anchor for afterwards.

use std::sync::Arc;

use bytes::Bytes;
use forge_context::compact::hand_over;
use forge_context::{Pause, State, Verdict};
use forge_models::{Model, Tokens, Usd};
use forge_wire::{Format, Request};

use super::{Compaction, Key, Thread, Timing};
use crate::calls::Calls;
use crate::conversations;
use crate::error::{Error, blocking};
use crate::projects::Project;
use crate::sessions::Sessions;

/// An agent counts its last results too, so it reaches a threshold with a prompt that is this share of it.
const THRESHOLD_SHARE: f64 = 0.8;
/// An agent's record that differs by more than this share is of another history than the one that Forge has seen.
const TOLERANCE: f64 = 0.1;

pub struct AgentName {
    pub project: Arc<Project>,
    pub session: String,
    pub agent_session: Option<String>,
    pub subagent: Option<String>,
}

impl AgentName {
    fn names(&self, key: &Key, thread: &Thread) -> bool {
        let session = &thread.session;
        session.project.key() == self.project.key()
            && match &self.agent_session {
                // opencode knows a sub-agent by its own id alone.
                Some(_) if key.subagent == self.agent_session => true,
                Some(_) => session.agent_id == self.agent_session && key.subagent == self.subagent,
                None => session.name == self.session && key.subagent == self.subagent,
            }
    }
}

pub struct Question {
    pub can_wait: bool,
    pub by_user: bool,
    /// By the agent's own record.
    pub tokens: Option<Tokens>,
}

impl Timing {
    pub(super) fn was_reached_by(self, state: &State) -> bool {
        matches!(self, Self::Threshold(threshold) if state.size() >= threshold.times(THRESHOLD_SHARE))
    }
}

impl Calls {
    /// None if the agent can wait and its history is not known.
    pub async fn weigh_compaction(
        self: &Arc<Self>,
        sessions: &Sessions,
        agent: &AgentName,
        question: Question,
    ) -> Option<Verdict> {
        let begun = |by_price| Verdict { now: true, by_price, reason: "The agent is compacting.".to_owned() };
        let Some(key) = self.latest(agent).or_else(|| self.restore(sessions, agent, question.tokens)) else {
            return (!question.can_wait).then(|| begun(false));
        };
        let (settings, habits) = (agent.project.settings(), self.conversations.habits());
        let policy = conversations::settings(&settings.preferences);
        let session = Arc::clone(&self.pauses.threads.lock().peek(&key)?.session);
        let timing = self.launch_of(&session).map_or(Timing::Own, |launch| launch.timing);
        let now = session.stated_time().unwrap_or_else(|| self.clock.now());

        let (verdict, history) = {
            let mut threads = self.pauses.threads.lock();
            let thread = threads.peek_mut(&key)?;
            let (state, mut call) =
                (thread.pause.state(), thread.situation.call(&policy, &thread.model, now, habits, &[]));
            call.times_compaction = settings.preferences.context.compact_by_price;
            let verdict = match question.can_wait {
                true if question.tokens.is_some_and(|tokens| tokens > state.size().times(1.0 + TOLERANCE)) => {
                    return None;
                }
                true => thread.pause.weigh_compaction(&call),
                false => begun(!question.by_user && timing.was_reached_by(state)),
            };
            let compaction = &mut thread.compaction;
            (compaction.chosen, compaction.reason) = (verdict.by_price, Some(verdict.reason.clone()));
            let request = thread.request.take_if(|_| verdict.now);
            (verdict, request.map(|body| ((body, thread.endpoint.dialect), thread.model.clone(), compaction.clone())))
        };
        if let Some((history, model, mut compaction)) = history {
            self.hand_over(&agent.project, &session.name, history, &model, &mut compaction).await;
            self.pauses.threads.lock().peek_mut(&key)?.compaction = compaction;
        }
        Some(verdict)
    }

    /// Empty if nothing was kept.
    pub fn anchor(&self, agent: &AgentName) -> String {
        let threads = self.pauses.threads.lock();
        let latest = threads.iter().find(|(key, thread)| agent.names(key, thread) && thread.compaction.begun);
        latest.map(|(_, thread)| thread.compaction.anchor.to_string()).unwrap_or_default()
    }

    fn latest(&self, agent: &AgentName) -> Option<Key> {
        self.pauses.threads.lock().iter().find(|(key, thread)| agent.names(key, thread)).map(|(key, _)| key.clone())
    }

    /// The thread of a session that is resumed, if it has not gone on without Forge.
    fn restore(self: &Arc<Self>, sessions: &Sessions, agent: &AgentName, tokens: Option<Tokens>) -> Option<Key> {
        let (id, stored) = (agent.agent_session.as_deref().filter(|_| agent.subagent.is_none())?, &self.pauses.stored);
        let row = stored.get(&stored.key([agent.project.key(), id]))?;
        let (state, situation, model) = &row.value;
        if (tokens?.as_f64() / state.size().as_f64() - 1.0).abs() > TOLERANCE {
            return None;
        }
        let session = sessions.open(&agent.project, &agent.session, agent.agent_session.clone());
        let key = Key { session: session.number, subagent: None, conversation: state.conversation_id() };
        let thread = Thread {
            launch: self.launch_of(&session).as_ref().map(Arc::downgrade),
            session,
            pause: Pause::resumed(state.clone()),
            model: agent.project.settings().catalog.model(model),
            endpoint: Default::default(),
            situation: *situation,
            resend: None,
            saved: Usd::ZERO,
            request: None,
            compaction: Compaction::default(),
        };
        self.watch(key.clone(), thread);
        Some(key)
    }

    /// Stores a history that is about to be summarised, and writes its anchor.
    pub(super) async fn hand_over(
        &self,
        project: &Project,
        session: &str,
        (body, format): (Bytes, Format),
        model: &Model,
        compaction: &mut Compaction,
    ) {
        let (conversations, model, earlier) =
            (Arc::clone(&self.conversations), model.clone(), compaction.instructions.to_vec());
        let settings = conversations::settings(&project.settings().preferences);
        let stored = async {
            let mut handover = blocking(move || {
                let request = Request::parse(&body, Some(format)).map_err(Error::invalid)?;
                Ok(hand_over(&request, &conversations.analyzer.read(&request), &model, &settings, earlier))
            })
            .await?;
            self.conversations.store(project, session, std::mem::take(&mut handover.originals)).await?;
            Ok::<_, Error>(handover)
        };
        (compaction.begun, compaction.anchor) = (true, Arc::default());
        match stored.await {
            Ok(handover) => {
                (compaction.anchor, compaction.instructions) = (handover.anchor.into(), handover.instructions.into())
            }
            Err(error) => {
                project.events.notice(format!("What the agent is compacting will not be recallable: {error}"))
            }
        }
    }
}
