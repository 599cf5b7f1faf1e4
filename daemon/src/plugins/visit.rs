//! One report of a plugin or a command hook: who speaks, and what each of its events does.

use std::sync::Arc;
use std::time::Duration;

use forge_models::{Tokens, Usage, Usd};
use forge_routing::{Choice, SessionId};
use forge_sf::Tag;
use forge_wire::response::Report;
use jiff::Timestamp;

use super::Caller;
use crate::calls::{Call, Flight, Hints, Lane};
use crate::conversations::AgentName;
use crate::error::{Error, blocking};
use crate::forge::Forge;
use crate::learning::Steering;
use crate::ledger::{Expected, Origin, Sum};
use crate::runs::turns::{self, Taker};
use crate::sessions::Session;
use crate::upstream::{Login, Plan, QuotaReport, WindowReport};

/// A call that waits its turn is told so after this, so that its plugin can tell a wait from a stuck daemon.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// An agent that is killed never reports the end of its call.
pub(super) const LONGEST_CALL: Duration = Duration::from_secs(10 * 60);

/// What every report says of its agent.
pub struct Speaker {
    pub program: String,
    pub time: Option<Timestamp>,
    /// No ceiling or lever applies.
    pub off: bool,
    /// It is a command hook.
    pub hook: bool,
    /// The gateway admits and books its calls.
    pub gateway: bool,
    pub login: Option<Login>,
}

pub enum Admission {
    Go,
    Wait,
    Refused(String),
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
        let at_gateway = id.and_then(|id| forge.sessions.at_gateway(&agent.project, id));
        speaker.gateway |= at_gateway.is_some();
        let name = id.filter(|_| agent.session.is_empty() && !speaker.gateway).unwrap_or(&agent.session);
        let session = at_gateway.unwrap_or_else(|| forge.sessions.open(&agent.project, name, id.map(Into::into)));
        agent.session.clone_from(&session.name);
        Self { agent, speaker, forge, session }
    }

    pub fn has_levers(&self) -> bool {
        !self.speaker.off && !self.forge.plugins.is_switched_off(self.id())
    }

    pub(super) fn id(&self) -> &str {
        self.agent.agent_session.as_ref().unwrap_or(&self.agent.session)
    }

    pub fn has_ceiling(&self) -> bool {
        let project = &self.agent.project;
        !self.speaker.off && project.ledger.can_refuse(&project.budget(), &self.agent.session)
    }

    /// What the ledger holds for the session.
    pub fn sum(&self) -> Sum {
        self.agent.project.ledger.lock().map(|state| state.session(&self.agent.session).sum).unwrap_or_default()
    }

    /// `None` unless it can be set against an agent's own total, which is at list prices.
    pub fn spent(&self) -> Option<Usd> {
        let (sum, settings) = (self.sum(), self.agent.project.settings());
        (sum.unpriced == Tokens::ZERO && settings.preferences.overrides.is_empty()).then_some(sum.cost)
    }

    /// A call that is answered while a window is full was billed.
    pub fn quota(&self, windows: Vec<WindowReport>) -> Option<QuotaReport> {
        let plan = if self.speaker.program == "codex" { Plan::ChatGpt } else { Plan::Claude };
        let overage = windows.iter().any(|window| window.used_share >= 1.0);
        (!windows.is_empty()).then_some(QuotaReport { windows, overage, ..QuotaReport::of(plan, "") })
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

    /// Holds the next call to the ceilings. One with an id keeps its room until it ends.
    pub async fn admit(&self, id: Option<String>, model: &str) -> Admission {
        if self.speaker.off || self.speaker.gateway {
            return Admission::Go;
        }
        let project = &self.agent.project;
        let Some(id) = id else {
            let nothing = Expected { likely: Usd::ZERO, worst: Usd::ZERO };
            let budget = project.settings().budget_in_force();
            let reserved = budget.and_then(|budget| project.ledger.reserve(budget, &self.origin(), None, nothing));
            return reserved.map_or_else(|why| Admission::Refused(why.to_string()), |_| Admission::Go);
        };
        drop(self.forge.plugins.announced.lock().remove(&self.caller()));
        let (mut flight, model) = (self.begin(Lane::Own, Hints::default()), project.settings().catalog.model(model));
        match tokio::time::timeout(LONGEST_WAIT, flight.reserve(model, Usage::default(), None)).await {
            Err(_) => return Admission::Wait,
            Ok(Err(why)) => return Admission::Refused(why.to_string()),
            Ok(Ok(())) => drop(self.forge.plugins.announced.lock().insert(self.caller(), (id.clone(), flight))),
        }
        let (forge, caller) = (Arc::downgrade(&self.forge), self.caller());
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_CALL).await;
            forge.upgrade().and_then(|forge| forge.plugins.landed(&caller, &id));
        });
        Admission::Go
    }

    pub async fn book(&self, id: Option<String>, hints: Hints, report: &Report, quota: Option<&QuotaReport>) {
        // Its room is freed once its cost counts.
        let _announced = id.and_then(|id| self.forge.plugins.landed(&self.caller(), &id));
        if self.speaker.gateway || report.usage.is_none() {
            return;
        }
        let model = self.agent.project.settings().catalog.model(report.model.as_deref().unwrap_or_default());
        let mut flight = self.begin(Lane::Harness, hints);
        flight.join_unseen_turn(&model, None);
        let _ = flight.reserve(model, Usage::default(), None).await;
        flight.answered(quota);
        drop(flight.settle(Some(200), report, !report.usage_is_final));
    }

    /// The turn is over, so that a rating does not take it to be under way.
    pub fn rest(&self) {
        let session = SessionId { name: self.agent.session.clone(), agent: self.agent.agent_session.clone() };
        self.agent.project.learning.turns.rest(&session);
    }

    pub fn exit(&self) {
        self.forge.plugins.announced.lock().retain(|(session, _), _| *session != self.session.number);
    }

    fn caller(&self) -> Caller {
        (self.session.number, self.agent.subagent.clone())
    }

    /// Where the login is not known, the project's last call says whether a plan pays.
    fn origin(&self) -> Origin {
        let was_on_a_plan = || self.agent.project.ledger.lock().is_ok_and(|state| state.account.subscription.is_some());
        Origin {
            session: self.agent.session.clone(),
            agent: Some(self.speaker.program.clone()),
            subscription: self.speaker.login.map_or_else(was_on_a_plan, |login| login == Login::Subscription),
            ..Origin::default()
        }
    }

    pub(super) fn begin(&self, lane: Lane, hints: Hints) -> Flight {
        let hints = Hints { subagent: self.agent.subagent.clone(), time: hints.time.or(self.speaker.time), ..hints };
        let is_main = hints.subagent.is_none() && !(hints.aside || hints.compaction || hints.keep_alive);
        let mut call = Call { lane, is_main, origin: self.origin(), hints, ..Call::default() };
        call.endpoint.login = if call.origin.subscription { Login::Subscription } else { Login::Key };
        self.forge.calls.begin(Arc::clone(&self.agent.project), Arc::clone(&self.session), call)
    }
}

impl super::Plugins {
    /// Takes the call, if it is still the one that its conversation has announced.
    fn landed(&self, caller: &Caller, id: &str) -> Option<Flight> {
        let mut announced = self.announced.lock();
        announced.get(caller).filter(|(own, _)| own == id)?;
        announced.remove(caller).map(|(_, flight)| flight)
    }
}
