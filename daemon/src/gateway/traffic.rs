//! What each session has done since the daemon started.

use std::num::NonZeroUsize;
use std::sync::Arc;

use forge_api::v1;
use forge_models::{Usage, Usd};
use lru::LruCache;
use parking_lot::Mutex;

use crate::context::Booked;

const SESSIONS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const NOTICES_PER_SESSION: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Name {
    /// Forge's name for a session.
    Forge(String),
    /// The agent's own id for it.
    Agent(String),
}

#[derive(Default)]
struct Tally {
    shown: v1::Traffic,
    usage: Usage,
    spent: Usd,
    saved: Usd,
}

type SharedTally = Arc<Mutex<Tally>>;

/// By project and name.
pub struct Traffic(Mutex<LruCache<(String, Name), SharedTally>>);

impl Default for Traffic {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(SESSIONS)))
    }
}

impl Traffic {
    /// Counts a call, which is in flight until the result is dropped.
    pub fn begin(&self, project: &str, session: &str, agent_session: Option<&str>, subscription: bool) -> Counted {
        let names = [Name::Forge(session.into())].into_iter().chain(agent_session.map(|id| Name::Agent(id.into())));
        let tally = |name| Arc::clone(self.0.lock().get_or_insert((project.to_owned(), name), Arc::default));
        let counted = Counted(names.map(tally).collect());
        counted.each(|Tally { shown, .. }| {
            shown.calls += 1;
            shown.in_flight += 1;
            shown.subscription |= subscription;
        });
        counted
    }

    pub fn of(&self, project: &str, session: &str, agent_session: Option<&str>) -> v1::Traffic {
        let get = |name| self.0.lock().peek(&(project.to_owned(), name)).cloned();
        let named = get(Name::Forge(session.into()));
        let found = match agent_session {
            Some(id) if session.is_empty() || named.is_none() => get(Name::Agent(id.into())),
            _ => named,
        };
        let found = found.unwrap_or_default();
        let tally = found.lock();
        v1::Traffic {
            spent_usd: tally.spent.dollars(),
            saved_usd: tally.saved.dollars(),
            cache_hit_rate: tally.usage.cache_hit_rate(),
            ..tally.shown.clone()
        }
    }
}

/// One call in the tallies of its session.
pub struct Counted(Vec<SharedTally>);

impl Counted {
    pub fn refused(&self, message: &str) {
        self.each(|Tally { shown, .. }| {
            shown.refused += 1;
            shown.refusal = Some(message.to_owned());
        });
    }

    /// A side call or a sub-agent's gives the model only until the main conversation has one.
    pub fn booked(&self, booked: &Booked, is_main: bool) {
        let Booked { charge, notices, .. } = booked;
        if charge.usage == Usage::default() {
            return;
        }
        self.each(|tally| {
            tally.usage += charge.usage;
            tally.spent += charge.cost.unwrap_or_default();
            tally.saved += charge.saved;
            let shown = &mut tally.shown;
            shown.unpriced_calls += u64::from(charge.cost.is_none());
            if is_main || shown.model.is_none() {
                shown.model = Some(charge.model.clone());
            }
            for notice in notices {
                if !shown.notices.contains(notice) && shown.notices.len() < NOTICES_PER_SESSION {
                    shown.notices.push(notice.clone());
                }
            }
        });
    }

    fn each(&self, change: impl Fn(&mut Tally)) {
        self.0.iter().for_each(|tally| change(&mut tally.lock()));
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.each(|tally| tally.shown.in_flight -= 1);
    }
}
