//! A call's part in its agent's life.

use forge_context::{Abilities, Answer, Course, Event, Purpose, Settled, Steering};
use forge_models::{Model, Usage};
use forge_wire::Request;

use super::Kept;
use super::keep_alive::can_be_repeated;
use crate::calls::{Attempt, Flight, Lane};
use crate::conversations::AgentName;
use crate::error::Error;
use crate::store::{Batch, Key};

impl Flight {
    pub fn agent(&self) -> AgentName {
        let (session, subagent) = (self.session.name.clone(), self.call.hints.subagent.clone());
        AgentName { project: self.project.clone(), session, agent_session: self.session.agent_id.clone(), subagent }
    }

    /// Whether all its calls are one agent's, through its compactions.
    fn is_named(&self) -> bool {
        let is_steered =
            || self.calls.launch_of(&self.session).is_some_and(|it| it.abilities.steering != Steering::Own);
        self.session.agent_id.is_some() || self.call.lane != Lane::Harness && is_steered()
    }

    fn life_key(&self, conversation: Option<&str>) -> Option<Key> {
        let conversation = if self.is_named() { Some("") } else { conversation };
        Some(self.calls.lives.key(&self.agent(), conversation.filter(|_| self.call.hints.abilities.is_some())?))
    }

    /// For a call whose request Forge does not see. It holds the call to the ceilings, as [`Self::prepare`] does.
    pub async fn admit(&mut self, model: &str) -> Result<(), Error> {
        let model = self.unseen(model);
        let life = self.life_key(None).map(|key| self.calls.lives.kept.value(&key).life);
        self.reserve(model, life.map(|life| life.usage()).unwrap_or_default(), None).await?;
        if self.purpose == Purpose::Work && !self.call.hints.keep_alive {
            self.tell_life(Event::Calling, &mut Batch::default());
        }
        Ok(())
    }

    /// The same for one that nothing may refuse, as when it is over.
    pub fn admit_freely(&mut self, model: &str) {
        let model = self.unseen(model);
        self.attempt = Some(Attempt::new(model, Usage::default(), None));
    }

    fn unseen(&mut self, model: &str) -> Model {
        let (call, model) = (&mut self.call, self.project.settings().catalog.model(model));
        call.is_main = call.hints.subagent.is_none() && self.purpose == Purpose::Work && !call.hints.keep_alive;
        call.model.clone_from(&model.id);
        model
    }

    /// Completes what the headers have said of the agent, and returns what the request's edits must know of its life.
    /// `known_as` is the conversation that the request continues.
    pub(in crate::calls) fn rejoin(&mut self, request: &Request<'_>, model: &Model, known_as: Option<&str>) -> Course {
        let (key, is_named) = (self.life_key(known_as), self.is_named());
        let mut kept = key.as_ref().map(|key| self.calls.lives.kept.value(key)).unwrap_or_default();
        self.continues = request.turns() > 0;
        let (launch, call) = (self.calls.launch_of(&self.session), &mut self.call);
        // Titles and the like offer no tools.
        let has_tools = request.blocks().first().is_some_and(|block| block.kind == forge_wire::Kind::ToolDefinition);
        if is_named && !has_tools && self.purpose == Purpose::Work {
            self.purpose = Purpose::Aside;
        }
        let Some(abilities) = &mut call.hints.abilities else { return Course::default() };
        // A plugin has said it all.
        let stated = (call.lane == Lane::Plugin).then_some(*abilities);
        let told = launch.map(|launch| launch.abilities).filter(|told| told.steering != Steering::Own);
        let (told, is_gateway) = (told.unwrap_or(kept.abilities), call.lane == Lane::Gateway);
        let may_warm = is_gateway && !call.hints.warms_itself;
        *abilities = stated.unwrap_or(Abilities {
            compacts_at: told.compacts_at.or(abilities.compacts_at),
            steering: if is_gateway { told.steering } else { Steering::Own },
            summarises_apart: told.summarises_apart,
            keeps_warm: may_warm && can_be_repeated(request),
            sets_lifetime: may_warm,
            ..*abilities
        });
        if let Some(key) = key.filter(|_| self.purpose != Purpose::Aside) {
            self.calls.release(&key);
            call.reasons.extend(kept.reason.take().filter(|_| self.purpose == Purpose::Summary));
        }
        kept.abilities = *abilities;
        (kept.model, kept.place) = (model.id.clone(), call.place());
        let habits = self.calls.lives.learned(kept.abilities.agent).habits;
        self.calls.within(&self.project, &kept, call.time, |facts| kept.life.course(facts, &habits))
    }

    /// The call has been billed `usage`. Returns whether it has a life to tell, whose answer is then in `actions`.
    pub(in crate::calls) fn answer(&mut self, usage: Usage, settled: Option<&Settled>, batch: &mut Batch) -> bool {
        let fetched = std::mem::take(&mut self.call.hints.fetched);
        let (hints, calls_tool) = (&self.call.hints, self.call.calls_tool);
        let answer = Answer { purpose: self.purpose, usage, calls_tool, settled, fetched: &fetched };
        self.tell_life(if hints.keep_alive { Event::KeptWarm(Some(usage)) } else { Event::Answered(answer) }, batch)
    }

    pub(in crate::calls) fn tell_life(&mut self, event: Event<'_>, batch: &mut Batch) -> bool {
        let (call, lives) = (&self.call, &self.calls.lives);
        // A lone question has yet to show that it is a conversation.
        let conversation = call.conversation.as_deref().filter(|_| self.continues);
        let (Some(key), Some(abilities)) = (self.life_key(conversation), call.hints.abilities) else { return false };
        let state = |kept: &mut Kept| {
            if self.purpose != Purpose::Aside {
                kept.abilities = Abilities { subagent: call.hints.subagent.is_some(), ..abilities };
                (kept.model, kept.place) = (call.model.clone(), call.place());
                kept.conversation.clone_from(&call.conversation);
            }
        };
        let (actions, life) = self.calls.drive(&self.project, &key, call.time, event, batch, state);
        let has_levers = call.lane == Lane::Gateway || abilities.steering != Steering::Own || abilities.keeps_warm;
        if let Some(id) = call.agent_session.as_deref().filter(|id| has_levers && !self.calls.has_steered(id)) {
            lives.steered.put(batch, lives.steered.key([id]), ());
        }
        if let Some((resend, due)) = self.resend.take().zip(actions.wake_at) {
            self.calls.hold(key, resend, due);
        }
        self.call.conversation_saved = Some(life.saved());
        self.call.cached_for = life.cache_lifetime().and_then(|lifetime| lifetime.try_into().ok());
        self.actions = actions;
        true
    }
}
