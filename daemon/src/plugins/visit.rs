//! One report of a plugin or a command hook, and who speaks in it. [`metering`](super::metering) and
//! [`steering`](super::steering) say what each of its events does.

use std::sync::Arc;

use forge_context::{Abilities, Login, Steering};
use jiff::Timestamp;

use crate::calls::{Call, Flight, Hints, Lane};
use crate::clock;
use crate::conversations::AgentName;
use crate::forge::Forge;
use crate::ledger::Origin;
use crate::sessions::Session;

/// What every report says of its agent.
pub struct Speaker {
    pub program: String,
    pub pid: Option<u32>,
    pub time: Option<Timestamp>,
    /// No ceiling or lever applies.
    pub off: bool,
    /// It is a command hook.
    pub hook: bool,
    /// The gateway admits and books its calls.
    pub gateway: bool,
    /// It has just started, perhaps by another way than last time.
    pub starts: bool,
    pub abilities: Abilities,
}

pub struct Visit {
    pub agent: AgentName,
    pub speaker: Speaker,
    pub(super) forge: Arc<Forge>,
    pub(super) session: Arc<Session>,
}

impl Visit {
    /// A session that has no name goes by its agent's id, as its transcript does.
    pub fn new(forge: Arc<Forge>, mut agent: AgentName, mut speaker: Speaker) -> Self {
        let id = agent.agent_session.as_deref();
        let mut at_gateway = id.and_then(|id| forge.sessions.at_gateway(&agent.project, id));
        if let Some(earlier) = at_gateway.take_if(|_| speaker.starts) {
            earlier.state.lock().is_at_gateway = false;
        }
        speaker.gateway |= at_gateway.is_some();
        let name = id.filter(|_| agent.session.is_empty() && !speaker.gateway).unwrap_or(&agent.session);
        let session = at_gateway.unwrap_or_else(|| forge.sessions.open(&agent.project, name, id.map(Into::into)));
        agent.session.clone_from(&session.name);
        let is_off = forge.plugins.is_switched_off(agent.agent_session.as_ref().unwrap_or(&agent.session));
        let mut state = session.state.lock();
        // The gateway's timers run on the real clock, unless a request states a time.
        state.stated = speaker.time.filter(|_| !speaker.gateway).or(state.stated);
        (state.is_off, state.has_plugin) = (is_off, state.has_plugin || !speaker.hook && !speaker.off);
        drop(state);
        Self { agent, speaker, forge, session }
    }

    pub fn has_levers(&self) -> bool {
        !self.speaker.off && !self.session.state.lock().is_off
    }

    pub(super) fn id(&self) -> &str {
        self.agent.agent_session.as_ref().unwrap_or(&self.agent.session)
    }

    pub(super) fn now(&self) -> Timestamp {
        self.speaker.time.or_else(|| self.session.stated_time()).unwrap_or_else(clock::now)
    }

    /// What can be ordered now. Behind the gateway, the cache is the gateway's to keep.
    pub(super) fn abilities(&self) -> Abilities {
        let mut said = self.speaker.abilities;
        if !self.has_levers() {
            (said.steering, said.keeps_warm, said.sets_lifetime) = (Steering::Own, false, false);
        }
        if !self.speaker.gateway {
            return said;
        }
        let steering = if said.steering == Steering::Obeys { Steering::Asks } else { said.steering };
        let Abilities { login, keeps_warm, sets_lifetime, .. } = self.forge.calls.outlook(&self.agent).abilities;
        Abilities { steering, login, keeps_warm: keeps_warm && self.has_levers(), sets_lifetime, ..said }
    }

    /// Where the login is not known, the project's last call says whether a plan pays.
    pub(super) fn origin(&self) -> Origin {
        let was_on_a_plan = || self.agent.project.ledger.lock().is_ok_and(|state| state.account.subscription.is_some());
        let login = self.speaker.abilities.login;
        Origin {
            session: self.session.booked_as().to_owned(),
            agent: Some(self.speaker.program.clone()),
            subscription: login == Login::Subscription || login == Login::Unknown && was_on_a_plan(),
            ..Origin::default()
        }
    }

    pub(super) fn begin(&self, lane: Lane, hints: Hints) -> Flight {
        let (subagent, time) = (self.agent.subagent.clone(), hints.time.or(self.speaker.time));
        let hints = Hints { subagent, time, abilities: Some(self.abilities()), ..hints };
        let call = Call { lane, origin: self.origin(), hints, ..Call::default() };
        self.forge.calls.begin(Arc::clone(&self.agent.project), Arc::clone(&self.session), call)
    }
}
