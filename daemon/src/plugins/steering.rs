//! What a plugin's events are told to: the conversation's life, and routing.

use forge_context::{Actions, Event, Steering as Compaction};
use forge_models::Usd;
use forge_routing::{Choice, SessionId};
use forge_sf::Tag;

use super::Visit;
use crate::conversations::AgentName;
use crate::error::{Error, blocking};
use crate::learning::Steering;
use crate::runs::turns::{self, Taker};

/// A full window, written to the cache of the dearest model.
const DEAREST_CALL: Usd = Usd::from_nanos(20_000_000_000);

impl Visit {
    /// A command hook cannot tell what the agent's plugin can do, so what was last said stands.
    pub fn tell(&self, event: Event<'_>) -> Actions {
        self.forge.calls.tell(&self.agent, self.now(), (!self.speaker.hook).then(|| self.abilities()), event)
    }

    /// Whether to compact before the next call. A summary costs money, so a ceiling that is reached forbids it.
    pub fn ask(&self) -> Actions {
        let may = self.abilities().steering != Compaction::Own && !self.lacks_room_for(Usd::ZERO);
        if may { self.tell(Event::Asked { tokens: None }) } else { Actions::default() }
    }

    /// Returns the notes for the new history.
    pub async fn compacted(&self) -> String {
        if self.has_levers() {
            return self.forge.calls.compacted(&self.agent, self.now()).await;
        }
        self.tell(Event::Compacted);
        String::new()
    }

    pub fn wake(&self) -> Actions {
        match self.speaker.gateway || self.lacks_room_for(Usd::ZERO) {
            true => Actions::default(),
            false => self.tell(Event::Woken),
        }
    }

    /// Whether one call that is not booked yet could have reached a ceiling.
    pub fn is_near_a_ceiling(&self) -> bool {
        self.lacks_room_for(DEAREST_CALL)
    }

    /// It sets off no alert, since no call is refused.
    fn lacks_room_for(&self, cost: Usd) -> bool {
        let (ledger, budget) = (&self.agent.project.ledger, self.agent.project.budget());
        let session = Some(self.session.booked_as());
        self.has_ceiling() && ledger.lock().is_ok_and(|state| state.check(&budget, cost, session).is_err())
    }

    /// `None` if the agent's own choice stands. A choice that is new comes with a line for the user.
    pub async fn choose(
        &self,
        own: Option<Choice>,
        mut steering: Steering,
        kind: Option<Tag>,
        prompt: String,
        resumes: bool,
    ) -> Result<Option<(Choice, Option<String>)>, Error> {
        let AgentName { project, session, agent_session, subagent } = self.agent.clone();
        let has_levers = self.has_levers();
        steering.keeps_effort |= !has_levers;
        steering.keeps_model |= !has_levers;
        let taker = Taker { session: SessionId { name: session, agent: agent_session }, subagent, kind };
        let decision =
            blocking(move || Ok(turns::choose(&project, taker, own, steering, prompt, resumes).decision)).await?;
        Ok(decision.choice().filter(|_| decision.routed && has_levers).map(|choice| (choice, decision.change)))
    }

    /// The turn is over, so that a rating does not take it to be under way.
    pub fn rest(&self) {
        let session = SessionId { name: self.agent.session.clone(), agent: self.agent.agent_session.clone() };
        self.agent.project.learning.turns.rest(&session);
    }
}
