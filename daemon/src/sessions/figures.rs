//! A session's figures for people: the [`Summary`] of a launch, and the [`StatusLine`]. Both come from running totals.

use std::sync::Arc;
use std::time::Duration;

use forge_config::Counts;
use forge_models::{Effort, Usd};
use forge_routing::SessionId;
use serde::{Deserialize, Serialize};

use super::{Session, Sessions, Traffic};
use crate::error::Error;
use crate::ledger::{Standing, Sum, Window};
use crate::projects::Project;

/// The gateway books a call that the agent dropped within moments.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// A session's counters at one moment.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// From the ledger, which outlives a daemon. `None` while the store is down.
    #[serde(rename = "sum")]
    booked: Option<Sum>,
    // The gateway's, since the daemon started.
    calls: u64,
    refused: u64,
    spent: Usd,
    saved: Usd,
    notices: Vec<String>,
}

impl Mark {
    pub fn beginning() -> Self {
        Self { booked: Some(Sum::default()), ..Self::default() }
    }
}

pub struct Summary {
    /// Failed calls too, but none that the gateway refused.
    pub calls: u64,
    pub sum: Sum,
    pub subscription: bool,
    /// Why the gateway refused a call.
    pub refusal: Option<String>,
    pub notices: Vec<String>,
}

pub struct StatusLine {
    pub model: Option<String>,
    /// Of its latest turn.
    pub effort: Option<Effort>,
    /// Against the ceiling of which most is spent, or with none the project's.
    pub standing: Standing,
    /// The session's, or with no session the project's. `None` before its first call.
    pub sum: Option<Sum>,
    /// The dollars of `standing` or of `sum` hold list prices that nobody is billed.
    pub subscription: bool,
    /// The binding window comes first.
    pub quota: Vec<Window>,
    /// The highest threshold that each ceiling and window has reached.
    pub alerts: Vec<String>,
}

impl Sessions {
    fn traffic(&self, project: &Project, name: &str) -> Traffic {
        Traffic::of(&self.find(project, name, None))
    }

    pub fn mark(&self, project: &Project, name: &str) -> Mark {
        let Traffic { calls, refused, spent, saved, notices, .. } = self.traffic(project, name);
        let booked = project.ledger.lock().ok().map(|state| state.session(name).sum);
        Mark { booked, calls, refused, spent, saved, notices }
    }

    /// What the session has done since the mark, once its calls have ended.
    pub async fn summary(&self, project: &Project, name: &str, before: &Mark) -> Summary {
        let settled = async {
            while self.traffic(project, name).in_flight > 0 {
                tokio::time::sleep(SETTLING_TIME / 100).await;
            }
        };
        let _ = tokio::time::timeout(SETTLING_TIME, settled).await;
        let (now, traffic) = (self.mark(project, name), self.traffic(project, name));
        let sum = match now.booked.zip(before.booked) {
            Some((now, before)) => now - before,
            None => Sum { cost: now.spent - before.spent, saved: now.saved - before.saved, ..Sum::default() },
        };
        let admitted = |mark: &Mark| mark.calls.saturating_sub(mark.refused);
        Summary {
            calls: admitted(&now).saturating_sub(admitted(before)).max(sum.calls),
            subscription: traffic.on_plan || sum.subscription > Usd::ZERO,
            sum,
            refusal: traffic.refusal.filter(|_| now.refused != before.refused),
            notices: now.notices.into_iter().filter(|notice| !before.notices.contains(notice)).collect(),
        }
    }

    /// The agent's id is for when the name is empty or unknown. With neither, the line is the project's.
    pub fn status_line(&self, project: &Project, name: &str, agent_id: Option<&str>) -> Result<StatusLine, Error> {
        let is_projects = name.is_empty() && agent_id.is_none();
        let sessions = match agent_id.and_then(|id| self.at_gateway(project, id)) {
            _ if is_projects => self.latest(project),
            Some(session) if name.is_empty() => vec![session],
            _ => self.find(project, name, agent_id),
        };
        let (traffic, budget) = (Traffic::of(&sessions), project.budget());
        // A session that no launch has named is booked under its agent's id.
        let unseen = agent_id.filter(|_| name.is_empty()).unwrap_or(name);
        let name = sessions.first().filter(|_| !is_projects).map_or(unseen, |session| session.booked_as());
        let id =
            sessions.first().map(|session| SessionId { name: session.name.clone(), agent: session.agent_id.clone() });
        let turn = id.and_then(|id| project.learning.turns.find(|turn| turn.is_main_of(&id)));

        let state = project.ledger.lock()?;
        let record = state.session(name);
        let (sum, plan) = match name {
            _ if is_projects => (state.account.totals.sum, state.account.subscription.clone()),
            _ if record.sum.is_zero() && traffic.calls == 0 => (Sum::default(), state.account.subscription.clone()),
            _ => (record.sum, record.subscription),
        };
        let spends = state.spends(&budget, Some(name));
        let used = |standing: &&Standing| standing.used().unwrap_or_default();
        let tightest = spends.iter().max_by(|a, b| used(a).total_cmp(&used(b))).cloned();
        let standing = tightest.unwrap_or_else(|| state.standings(&budget, None).swap_remove(0));
        drop(state);

        let model = traffic.model.as_deref().filter(|_| !is_projects).map(|id| project.settings().catalog.model(id));
        let mut quota = plan.map(|plan| project.ledger.quota.windows_of(&plan, model.as_ref())).unwrap_or_default();
        quota.sort_by_key(|window| !window.binding);
        let alerts = quota.iter().map(Window::alerts).chain(spends.iter().map(Standing::alerts));
        let is_in_spend = standing.subscription > Usd::ZERO && standing.limit.counts == Counts::All;
        Ok(StatusLine {
            subscription: is_in_spend || traffic.on_plan || sum.subscription > Usd::ZERO,
            model: traffic.model,
            effort: turn.and_then(|turn| turn.effort),
            sum: (sum.calls > 0 || traffic.calls > 0).then_some(sum),
            alerts: alerts.filter_map(|mut reached| reached.pop()).collect(),
            standing,
            quota,
        })
    }

    /// The project's session that called last.
    fn latest(&self, project: &Project) -> Vec<Arc<Session>> {
        let recent = self.recent.lock();
        let mut all = recent.iter().map(|(_, session)| session);
        all.find(|session| session.project.key() == project.key()).cloned().into_iter().collect()
    }
}
