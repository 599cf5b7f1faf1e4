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
pub use totals::put_day;

use super::pool::Shares;
use super::{Count, Holder, Ledger, Standing};
use crate::store::{Key, Store, StoreError};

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
    /// The last change that the person's totals hold. It is 0 until they have been read.
    pub days_seq: i64,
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
    /// Who set it, and when by the database's clock.
    pub person: String,
    pub set_at: Option<Timestamp>,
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
    /// `None` unless this machine has joined.
    known: Option<Known>,
    link: Option<Link>,
    counts: HashMap<String, Count>,
    leases: HashMap<String, Lease>,
    /// By the project's key.
    unsent: HashMap<String, Count>,
}

/// All that was heard is stored under this, and forgotten together.
pub fn stored() -> Key {
    Key::new("shared")
}

fn count_rows(scope: &str) -> Key {
    stored().with("count").with(scope)
}

impl Known {
    fn key() -> Key {
        stored().with("known")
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

    pub fn is_catching_up(&self) -> bool {
        self.projects.values().any(|place| place.sent_until.is_some())
    }
}

impl Rule {
    pub fn of(limit: Limit) -> Self {
        let [period, enforcement, counts] =
            [limit.period.to_string(), limit.enforcement.to_string(), limit.counts.to_string()].map(Some);
        Self { amount: limit.ceiling, period, enforcement, counts, ..Self::default() }
    }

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
        self.known = store.get(&Known::key())?;
        for scope in self.known.iter().flat_map(|known| known.rules.keys()) {
            self.counts.insert(scope.clone(), Count::load(store, &count_rows(scope))?);
        }
        Ok(())
    }

    /// That of a ceiling which counts other machines' spend.
    fn scope_of(&self, ceiling: &Standing) -> Option<String> {
        self.known.as_ref().filter(|_| ceiling.cap.is_none())?.scope(ceiling.project.as_deref())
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
    pub(super) fn ceilings(&self, project: Option<&str>) -> impl Iterator<Item = Standing> {
        let each = self.known.as_ref().filter(|_| project.is_some()).and_then(|known| known.rules.get(&known.each()));
        let own = if project.is_some() { Holder::Project(Setter::Shared) } else { Holder::SharedUser };
        let all = [(own, self.rule(project)), (Holder::Project(Setter::SharedEach), each)];
        all.into_iter().filter_map(move |(holder, rule)| {
            let (limit, zone) = rule.filter(|rule| rule.amount.is_some())?.limit();
            Some(Standing { zone, ..Standing::new(holder, limit, project) })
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
    pub(super) fn counts<'a>(&'a self, ceiling: &'a Standing) -> Vec<&'a Count> {
        let Shared { known, counts, unsent, .. } = &self.shared;
        let shared = self.shared.scope_of(ceiling).and_then(|scope| counts.get(&scope));
        let mut all: Vec<_> = shared.into_iter().collect();
        for (key, share) in self.under(ceiling) {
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
            if self.has_heard(is_reader) {
                return;
            }
            let _ = tokio::time::timeout(PATIENCE / 20, turn).await;
        }
    }

    fn has_heard(&self, is_reader: bool) -> bool {
        let (mut shares, key) = (self.pool.lock(), self.keys.project());
        let Some(link) = shares.shared.link().filter(|link| !link.is_down()) else { return true };
        let budget = shares.of(key).budget;
        let is_patient =
            || is_reader || [Some(key), None].iter().any(|it| !shares.set_on(*it, budget.as_ref()).is_empty());
        let is_known = shares.shared.known.as_ref().is_some_and(|known| known.projects.contains_key(key));
        let has_heard = is_known && (link.has_tried || !is_patient());
        if !has_heard {
            self.ask(&mut shares);
        }
        has_heard
    }

    /// Asks for an exchange, and starts the time for which calls wait for it.
    fn ask(&self, shares: &mut Shares) {
        shares.shared.link.iter_mut().for_each(|link| _ = link.asked.get_or_insert_with(Instant::now));
        self.pool.wanted.notify_one();
    }

    /// `None` unless this machine has joined.
    pub fn link(&self) -> Option<Link> {
        self.pool.lock().shared.link()
    }
}
