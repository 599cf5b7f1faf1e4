//! The agents that have called since the daemon started. A [`Session`] is one of them, and [`Sessions`] finds it.

mod figures;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use figures::{Mark, StatusLine, Summary};
use forge_models::{Usage, Usd};
use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;

use crate::error::Error;
use crate::ledger::Charge;
use crate::projects::Project;
use crate::scheduler::Timeline;

const SESSIONS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const NOTICES_PER_SESSION: usize = 10;
/// Nothing tells when an agent with a lasting URL ends, so it is taken to run for this long after a call.
const PRESUMED_RUNNING: Duration = Duration::from_secs(10 * 60);
const MAX_NAME_BYTES: usize = 256;

pub struct Session {
    pub project: Arc<Project>,
    /// Forge's name for it, from `--session` or `forgectl run`. It may be empty.
    pub name: String,
    /// The agent's own id for it, which its sub-agents share.
    pub agent_id: Option<String>,
    pub number: u64,
    pub state: Mutex<State>,
    traffic: Mutex<Traffic>,
}

/// What the ways in have seen of a session.
#[derive(Default)]
pub struct State {
    /// Its calls have passed the gateway since its agent started.
    pub is_at_gateway: bool,
    /// A plugin gives it a recall tool, which its requests may not list.
    pub has_plugin: bool,
    /// The user has stopped its levers.
    pub is_off: bool,
    /// The time that it last stated, if it plays a recording.
    pub stated: Option<Timestamp>,
    /// When a request last came to a lasting URL.
    pub last_call_by_url: Option<Instant>,
}

/// Its calls since the daemon started.
#[derive(Clone, Default)]
pub struct Traffic {
    /// With those in flight, failed or refused.
    pub calls: u64,
    pub in_flight: u64,
    pub refused: u64,
    pub refusal: Option<String>,
    /// The one that last answered the main conversation.
    pub model: Option<String>,
    pub usage: Usage,
    pub spent: Usd,
    pub saved: Usd,
    pub unpriced_calls: u64,
    /// Its login is a subscription's.
    pub on_plan: bool,
    pub notices: Vec<String>,
}

/// A project's key, a name and an agent's id.
type Key = (String, String, Option<String>);

pub struct Sessions {
    recent: Mutex<LruCache<Key, Arc<Session>>>,
    opened: AtomicU64,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { recent: Mutex::new(LruCache::new(SESSIONS)), opened: AtomicU64::default() }
    }
}

pub fn check_name(name: &str) -> Result<(), Error> {
    match name.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => Err(Error::Invalid(format!("a session's name can have at most {MAX_NAME_BYTES} bytes"))),
    }
}

impl Sessions {
    pub fn open(&self, project: &Arc<Project>, name: &str, agent_id: Option<String>) -> Arc<Session> {
        let key = (project.key().to_owned(), name.to_owned(), agent_id.clone());
        let new = || {
            let (project, number) = (Arc::clone(project), self.opened.fetch_add(1, Ordering::Relaxed));
            let (state, traffic) = Default::default();
            Arc::new(Session { project, name: name.to_owned(), agent_id, number, state, traffic })
        };
        Arc::clone(self.recent.lock().get_or_insert(key, new))
    }

    /// How many calls have begun, and how many of them are under way.
    pub fn calls(&self) -> (u64, u64) {
        self.recent.lock().iter().fold((0, 0), |(begun, under_way), (_, session)| {
            let traffic = session.traffic.lock();
            (begun + traffic.calls, under_way + traffic.in_flight)
        })
    }

    /// Those that `forgectl run` did not start, and that seem to be running.
    pub fn calling_by_url(&self) -> Vec<Arc<Session>> {
        let is_running = |session: &&Arc<Session>| {
            session.state.lock().last_call_by_url.is_some_and(|at| at.elapsed() < PRESUMED_RUNNING)
        };
        self.recent.lock().iter().map(|(_, session)| session).filter(is_running).cloned().collect()
    }

    /// The one with this id whose calls pass the gateway.
    pub fn at_gateway(&self, project: &Project, agent_id: &str) -> Option<Arc<Session>> {
        self.find(project, "", Some(agent_id)).into_iter().find(|session| session.state.lock().is_at_gateway)
    }

    /// Those with this name, the latest to call first. The agent's id is for when the name is empty or unknown.
    ///
    /// One name can have several, since an agent takes a new id when its history is cleared.
    pub fn find(&self, project: &Project, name: &str, agent_id: Option<&str>) -> Vec<Arc<Session>> {
        let recent = self.recent.lock();
        let own = || recent.iter().map(|(_, session)| session).filter(|session| session.project.key() == project.key());
        let named: Vec<_> = own().filter(|session| session.name == name).cloned().collect();
        if agent_id.is_some() && (name.is_empty() || named.is_empty()) {
            return own().filter(|session| session.agent_id.as_deref() == agent_id).cloned().collect();
        }
        named
    }
}

/// Counts as a call in flight until it is dropped.
pub struct InFlight(Arc<Session>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.traffic.lock().in_flight -= 1;
    }
}

impl Session {
    /// Its name in the ledger. One that has none goes by its agent's id.
    pub fn booked_as(&self) -> &str {
        self.agent_id.as_deref().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    pub fn stated_time(&self) -> Option<Timestamp> {
        self.state.lock().stated
    }

    /// Where its timers go.
    pub fn timeline(&self) -> Timeline {
        if self.stated_time().is_some() { Timeline::Recorded(self.number) } else { Timeline::Real }
    }

    pub fn begin_call(self: &Arc<Self>, on_plan: bool) -> InFlight {
        let mut traffic = self.traffic.lock();
        traffic.calls += 1;
        traffic.in_flight += 1;
        traffic.on_plan |= on_plan;
        InFlight(Arc::clone(self))
    }
}

impl InFlight {
    /// Its login looks like a subscription's, and has shown no plan.
    pub fn pays_per_token(&self) {
        self.0.traffic.lock().on_plan = false;
    }

    pub fn refused(&self, message: &str) {
        let mut traffic = self.0.traffic.lock();
        traffic.refused += 1;
        traffic.refusal = Some(message.to_owned());
    }

    /// A side call or a sub-agent's gives the model only until the main conversation has one.
    pub fn booked(&self, charge: &Charge, is_main: bool, notices: &[String]) {
        let mut traffic = self.0.traffic.lock();
        traffic.usage += charge.usage;
        traffic.spent += charge.cost.unwrap_or_default();
        traffic.saved += charge.saved;
        traffic.unpriced_calls += u64::from(charge.cost.is_none());
        if is_main || traffic.model.is_none() {
            traffic.model = Some(charge.model.clone());
        }
        traffic.notice(notices);
    }
}

impl Traffic {
    /// Of sessions in the order of [`Sessions::find`].
    pub fn of(sessions: &[Arc<Session>]) -> Self {
        let mut sum = Self::default();
        for session in sessions.iter().rev() {
            let one = session.traffic.lock();
            sum.calls += one.calls;
            sum.in_flight += one.in_flight;
            sum.refused += one.refused;
            sum.usage += one.usage;
            sum.spent += one.spent;
            sum.saved += one.saved;
            sum.unpriced_calls += one.unpriced_calls;
            (sum.refusal, sum.model) = (one.refusal.clone().or(sum.refusal), one.model.clone().or(sum.model));
            sum.on_plan |= one.on_plan;
            sum.notice(&one.notices);
        }
        sum
    }

    fn notice(&mut self, notices: &[String]) {
        for notice in notices {
            if !self.notices.contains(notice) && self.notices.len() < NOTICES_PER_SESSION {
                self.notices.push(notice.clone());
            }
        }
    }
}
