//! What the ledger knows of other machines, with no word of how it came to know.
//!
//! An entry is one [`Line`] wherever it is held, and the shared ledger has each once. So a figure here is the shared
//! one, as last [`Heard`], plus the [`Change`]s that are still to be sent. Nothing depends on which machine a line is
//! from, which is why a home may be copied, restored or imported.

mod hearing;
mod lease;
mod line;
mod totals;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use forge_config::{Counts, Enforcement, Limit, Period, Setter};
use forge_models::Usd;
pub use hearing::Heard;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use lease::Lease;
pub use lease::{Claim, Others};
pub use line::{Change, Line, plain};
use serde::{Deserialize, Serialize};
pub use totals::Days;

use super::pool::{Ceiling, Shares};
use super::{Count, Holder, Ledger};
use crate::store::{Key, Keys, Store, StoreError};

/// An exchange that has taken this long holds up no call.
const PATIENCE: Duration = Duration::from_secs(5);

/// What is kept of the shared ledger. A scope is `person:ROLE`, `project:NAME` or `each:ROLE`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Known {
    pub person: String,
    /// The number of the last change that was heard of, and when that was.
    pub seq: i64,
    pub heard_at: Option<Timestamp>,
    /// By the project's key.
    pub projects: BTreeMap<String, Place>,
    pub rules: BTreeMap<String, Rule>,
}

/// A project's place in the shared ledger.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub name: String,
    /// Without one, it is this machine's alone, and only the person's figures hold it.
    pub has_remote: bool,
    /// Its name before, under which its earlier entries may still be.
    pub was: Option<String>,
    /// While its earlier entries are being sent, the id of the last that was.
    pub sent_until: Option<String>,
}

/// A scope's ceiling, and its last reset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub amount: Option<Usd>,
    pub period: Option<String>,
    pub zone: Option<String>,
    pub enforcement: Option<String>,
    pub counts: Option<String>,
    /// Who set it.
    pub person: String,
    pub reset_at: Option<Timestamp>,
}

/// How fresh the other machines' figures are.
#[derive(Clone, Default)]
pub struct Link {
    pub machine: String,
    pub heard_at: Option<Timestamp>,
    /// Why the last exchange failed.
    pub failure: Option<String>,
    /// Until earlier entries have been sent, reports cover this machine alone.
    pub is_catching_up: bool,
    /// When the exchange that is under way or wanted began.
    asked: Option<Instant>,
    /// An exchange has ended since the daemon started.
    has_tried: bool,
}

#[derive(Default)]
pub struct Shared {
    is_loaded: bool,
    /// `None` unless this machine has joined.
    known: Option<Known>,
    link: Option<Link>,
    counts: HashMap<String, Count>,
    leases: HashMap<String, Lease>,
    /// By the project's key.
    unsent: HashMap<String, Count>,
}

fn count_keys(scope: &str) -> Keys {
    Keys::named(&format!("shared {scope}"))
}

impl Known {
    fn key() -> Key {
        Key::new("shared")
    }

    /// A project's, or with none the person's.
    pub fn scope(&self, project: Option<&str>) -> Option<String> {
        let Some(key) = project else { return Some(format!("person:{}", self.person)) };
        self.projects.get(key).filter(|place| place.has_remote).map(|place| format!("project:{}", place.name))
    }

    /// The scope of the ceiling on each of the person's projects.
    pub fn each(&self) -> String {
        format!("each:{}", self.person)
    }

    fn is_catching_up(&self) -> bool {
        self.projects.values().any(|place| place.sent_until.is_some())
    }
}

impl Rule {
    /// A word from a later version reads as the default, so that the amount still binds.
    pub fn limit(&self) -> (Limit, Option<TimeZone>) {
        let usual = Limit::default();
        let limit = Limit {
            ceiling: self.amount,
            period: self.period.as_deref().and_then(Period::parse).unwrap_or(usual.period),
            enforcement: self.enforcement.as_deref().and_then(Enforcement::parse).unwrap_or(usual.enforcement),
            counts: self.counts.as_deref().and_then(Counts::parse).unwrap_or(usual.counts),
        };
        (limit, self.zone.as_deref().map(|name| TimeZone::get(name).unwrap_or(TimeZone::UTC)))
    }
}

impl Link {
    /// Work then goes on against the last known totals.
    pub fn is_down(&self) -> bool {
        self.failure.is_some() || self.asked.is_some_and(|since| since.elapsed() > PATIENCE)
    }

    /// For the user, with no cause.
    pub fn brief(&self, now: Timestamp) -> String {
        let age = self.heard_at.map(|at| match now.duration_since(at).as_secs().max(0) {
            seconds @ ..120 => format!("{seconds} s"),
            seconds @ ..7200 => format!("{} min", seconds / 60),
            seconds => format!("{} h", seconds / 3600),
        });
        age.map_or("other machines' figures are unknown".into(), |age| format!("other machines' figures are {age} old"))
    }

    pub fn summary(&self, now: Timestamp) -> String {
        let more = match &self.failure {
            Some(failure) => format!(": {failure}"),
            None if self.is_down() => ": the database does not answer".into(),
            None if self.is_catching_up => ", and reports leave them out until earlier entries have been sent".into(),
            None => String::new(),
        };
        format!("O{}{more}.", &self.brief(now)[1..])
    }
}

impl Shared {
    pub(super) fn load(&mut self, store: &Store) -> Result<(), StoreError> {
        if !self.is_loaded {
            self.known = store.get(&Known::key())?;
            for scope in self.known.iter().flat_map(|known| known.rules.keys()) {
                self.counts.insert(scope.clone(), Count::load(store, &count_keys(scope))?);
            }
            self.is_loaded = true;
        }
        Ok(())
    }

    /// That of a ceiling which counts other machines' spend.
    fn scope_of(&self, ceiling: &Ceiling<'_>) -> Option<String> {
        self.known.as_ref().filter(|_| ceiling.cap.is_none())?.scope(ceiling.project)
    }

    /// Whether two projects here are clones of one repository.
    pub(super) fn are_one(&self, one: &str, other: &str) -> bool {
        let name = |key| Some(&self.known.as_ref()?.projects.get(key)?.name);
        name(one).is_some_and(|own| Some(own) == name(other))
    }

    /// That of a project, or with none the person's.
    pub(super) fn rule(&self, project: Option<&str>) -> Option<&Rule> {
        let known = self.known.as_ref()?;
        known.rules.get(&known.scope(project)?)
    }

    /// The ceilings that were set on a project, or with none on the person.
    pub(super) fn ceilings<'a>(&self, project: Option<&'a str>) -> impl Iterator<Item = Ceiling<'a>> {
        let each = self.known.as_ref().filter(|_| project.is_some()).and_then(|known| known.rules.get(&known.each()));
        let own = if project.is_some() { Holder::Project(Setter::Shared) } else { Holder::SharedUser };
        let all = [(own, self.rule(project)), (Holder::Project(Setter::SharedEach), each)];
        all.into_iter().filter_map(move |(holder, rule)| {
            let (limit, zone) = rule.filter(|rule| rule.amount.is_some())?.limit();
            Some(Ceiling { zone, ..Ceiling::new(holder, limit, project) })
        })
    }

    fn link(&self) -> Option<Link> {
        let (heard_at, is_catching_up) =
            self.known.as_ref().map(|it| (it.heard_at, it.is_catching_up())).unwrap_or_default();
        Some(Link { heard_at, is_catching_up, ..self.link.clone()? })
    }
}

impl Shares {
    /// The counts whose sum is the spend under a ceiling.
    pub(super) fn counts<'a>(&'a self, ceiling: &Ceiling<'a>) -> Vec<&'a Count> {
        let Shared { known, counts, unsent, .. } = &self.shared;
        let shared = self.shared.scope_of(ceiling).and_then(|scope| counts.get(&scope));
        let mut all: Vec<_> = shared.into_iter().collect();
        for (key, share) in self.keyed_under(ceiling.project) {
            // Until a project's earlier entries have all been sent, some count twice, which frees nothing.
            let is_sent = known.as_ref().and_then(|known| known.projects.get(key)).map(|it| it.sent_until.is_none());
            all.extend(if shared.is_some() && is_sent == Some(true) { unsent.get(key) } else { Some(&share.count) });
        }
        all
    }
}

impl Ledger {
    /// Waits until this project's shared ceilings are known, if they never were. Under a ceiling, or with `is_reader`,
    /// also until an exchange has been tried since the daemon started.
    pub async fn heard(&self, is_reader: bool) {
        loop {
            let turn = self.pool.turn.notified();
            {
                let (mut shares, key) = (self.pool.lock(), self.keys.project());
                let is_patient = |shares: &Shares| {
                    is_reader
                        || [Some(key), None].iter().any(|it| !shares.set_on(*it, shares.budget_of(key)).is_empty())
                };
                let has_tried = shares.shared.link.as_ref().is_none_or(|link| link.has_tried) || !is_patient(&shares);
                let Shared { known, link: Some(link), .. } = &mut shares.shared else { return };
                let is_known = known.as_ref().is_some_and(|known| known.projects.contains_key(key));
                if link.is_down() || (is_known && has_tried) {
                    return;
                }
                link.asked.get_or_insert_with(Instant::now);
            }
            self.pool.wanted.notify_one();
            let _ = tokio::time::timeout(PATIENCE / 20, turn).await;
        }
    }

    /// `None` unless this machine has joined.
    pub fn link(&self) -> Option<Link> {
        self.pool.lock().shared.link()
    }
}
