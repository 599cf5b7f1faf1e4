//! A plugin's calls: holding each to the ceilings before it leaves, and booking it once it has ended.

use std::sync::Arc;
use std::time::Duration;

use forge_context::Actions;
use forge_models::{Tokens, Usd};
use forge_wire::response::Report;
use rustix::process::{Pid, test_kill_process};

use super::{Caller, Plugins, Visit};
use crate::calls::{Flight, Hints, Lane};
use crate::ledger::{Expected, Sum};
use crate::upstream::{Plan, QuotaReport, WindowReport};

/// A call that waits its turn is told so after this, so that its plugin can tell a wait from a stuck daemon.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// An agent that is killed never reports the end of its call.
const LONGEST_CALL: Duration = Duration::from_secs(10 * 60);

pub enum Admission {
    Go(Actions),
    Wait,
    Refused(String),
}

impl Visit {
    pub fn has_ceiling(&self) -> bool {
        let project = &self.agent.project;
        !self.speaker.off && project.ledger.can_refuse(&project.budget(), self.session.booked_as())
    }

    /// What the ledger holds for the session.
    pub fn sum(&self) -> Sum {
        self.agent.project.ledger.lock().map(|state| state.session(self.session.booked_as()).sum).unwrap_or_default()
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

    /// Why nothing more may be spent, if so.
    pub fn refusal(&self) -> Option<String> {
        let (project, nothing) = (&self.agent.project, Expected { likely: Usd::ZERO, worst: Usd::ZERO });
        let check = || project.ledger.reserve(project.settings().budget_in_force()?, &self.origin(), None, nothing);
        (!self.speaker.off).then(check)?.err().map(|why| why.to_string())
    }

    /// Holds the next call to the ceilings, and keeps its room until it ends.
    pub async fn admit(&self, id: String, model: &str) -> Admission {
        if self.speaker.gateway {
            return Admission::Go(Actions::default());
        }
        let (plugins, caller) = (&self.forge.plugins, self.caller());
        drop(plugins.announced.lock().remove(&caller));
        let mut flight = self.begin(Lane::Plugin, Hints::default());
        flight.join_unseen_turn(&self.agent.project.settings().catalog.model(model), None);
        if self.speaker.off {
            flight.admit_freely(model);
        } else {
            match tokio::time::timeout(LONGEST_WAIT, flight.admit(model)).await {
                Err(_) => return Admission::Wait,
                Ok(Err(why)) => return Admission::Refused(why.to_string()),
                Ok(Ok(())) => {}
            }
        }
        let actions = flight.actions.clone();
        plugins.announced.lock().insert(caller.clone(), (id.clone(), flight));

        let (own, own_caller) = (id.clone(), caller.clone());
        self.watch(
            move |plugins| plugins.announced.lock().get(&own_caller).is_some_and(|(id, _)| *id == own),
            move |plugins| drop(plugins.landed(&caller, &id)),
        );
        Admission::Go(actions)
    }

    /// Lets go of a call that `is_under_way` once its agent has been killed, or it has lasted too long.
    pub(super) fn watch(
        &self,
        is_under_way: impl Fn(&Plugins) -> bool + Send + 'static,
        let_go: impl FnOnce(&Plugins) + Send + 'static,
    ) {
        let (forge, pid) =
            (Arc::clone(&self.forge), self.speaker.pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)));
        // One that cannot be seen from here, as in another container, is not looked for.
        let pid = pid.filter(|pid| test_kill_process(*pid).is_ok());
        tokio::spawn(async move {
            for _ in 0..LONGEST_CALL.as_secs() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if !is_under_way(&forge.plugins) || pid.is_some_and(|pid| test_kill_process(pid).is_err()) {
                    break;
                }
            }
            let_go(&forge.plugins);
        });
    }

    /// A report with no usage is of a call that the provider did not take.
    pub fn book(&self, id: Option<&str>, mut hints: Hints, report: &Report, quota: Option<&QuotaReport>) -> Actions {
        let mut announced = id.and_then(|id| self.forge.plugins.landed(&self.caller(), id));
        if self.speaker.gateway {
            return Actions::default();
        }
        let fetched = std::mem::take(&mut hints.fetched);
        // Only the first reply shows how a session is paid for, so its room may have been reserved on other terms.
        let is_on_a_plan = self.origin().subscription;
        let mut flight =
            announced.take_if(|flight| flight.call.origin.subscription == is_on_a_plan).unwrap_or_else(|| {
                let (model, mut flight) =
                    (report.model.as_deref().unwrap_or_default(), self.begin(Lane::Plugin, hints));
                flight.join_unseen_turn(&self.agent.project.settings().catalog.model(model), None);
                flight.admit_freely(model);
                flight
            });
        flight.call.hints.abilities = Some(self.abilities());
        flight.call.hints.fetched = fetched;
        if report.usage.is_none() {
            flight.fail(None, &[]);
        } else {
            flight.answered(quota);
            drop(flight.settle(Some(200), report, !report.usage_is_final));
        }
        std::mem::take(&mut flight.actions)
    }

    fn caller(&self) -> Caller {
        (self.session.number, self.agent.subagent.clone())
    }
}

impl Plugins {
    /// Takes the call, if it is still the one that its conversation has announced.
    fn landed(&self, caller: &Caller, id: &str) -> Option<Flight> {
        let mut announced = self.announced.lock();
        announced.get(caller).filter(|(own, _)| own == id)?;
        announced.remove(caller).map(|(_, flight)| flight)
    }
}
