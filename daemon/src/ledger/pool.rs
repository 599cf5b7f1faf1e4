//! What every project has spent and reserved, behind one lock, since a ceiling can span several. Each has a [`Share`]
//! in the [`Pool`].

use std::collections::HashMap;
use std::sync::Arc;

use forge_config::{Budget, Counts, Limit};
use forge_models::Usd;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::Notify;

use super::Count;
use super::alerts::Refusal;
use super::calendar::{Calendar, Term};
use super::cap::{Cap, Caps};
use super::shared::Shared;
use super::standing::{Holder, Standing};
use crate::clock;
use crate::events::Events;
use crate::store::{Keys, Store, StoreError};

pub struct Pool {
    shares: Mutex<Shares>,
    /// Told whenever a call or an exchange ends.
    pub turn: Notify,
    /// Told when a call wants an exchange with other machines.
    pub wanted: Notify,
    /// Written while what an exchange brought is stored, so that no report reads half of that.
    pub hearing: RwLock<()>,
}

pub struct Shares {
    /// By the project's key.
    pub by_project: HashMap<String, Share>,
    pub caps: Caps,
    pub shared: Shared,
    has_read_caps: bool,
    calendar: Calendar,
}

#[derive(Default)]
pub struct Share {
    pub path: String,
    pub within: Vec<String>,
    pub count: Count,
    pub reset_at: Option<Timestamp>,
    pub refusals: Vec<Refusal>,
    /// As the preferences last gave it, if they have been read.
    pub budget: Option<Budget>,
    pub events: Option<Arc<Events>>,
    /// What each open run still holds, and until when.
    pub runs: Vec<(Hold, Timestamp)>,
    /// By the call's id.
    pub calls: HashMap<String, Hold>,
}

/// Money that is set aside for a run or a call.
#[derive(Clone, Default)]
pub struct Hold {
    pub expected: Usd,
    /// The most that a call can come to.
    pub worst: Usd,
    pub run: Option<String>,
    /// The project's key.
    pub project: String,
    pub session: String,
    pub subscription: bool,
}

/// A ceiling, and the spend that it covers.
#[derive(Clone)]
pub struct Ceiling<'a> {
    pub holder: Holder,
    pub limit: Limit,
    /// The key of the project, which covers those within it. `None` is all projects.
    pub project: Option<&'a str>,
    /// It covers only this cap's sessions.
    pub cap: Option<Cap>,
    /// That of its periods. `None` is the daemon's.
    pub zone: Option<TimeZone>,
}

impl<'a> Ceiling<'a> {
    pub fn new(holder: Holder, limit: Limit, project: Option<&'a str>) -> Self {
        Self { holder, limit, project, cap: None, zone: None }
    }

    pub fn applies_to(&self, hold: &Hold) -> bool {
        (self.limit.counts == Counts::All || !hold.subscription)
            && self.cap.as_ref().is_none_or(|cap| cap.holds(&hold.project, &hold.session))
    }
}

impl Pool {
    pub fn new(store: &Arc<Store>) -> Self {
        let (by_project, caps, shared, has_read_caps) = Default::default();
        let shares = Shares { by_project, caps, shared, has_read_caps, calendar: Calendar::new(store) };
        Self { shares: Mutex::new(shares), turn: Notify::new(), wanted: Notify::new(), hearing: RwLock::default() }
    }

    /// Whoever also needs a project's state locks that first.
    pub fn lock(&self) -> MutexGuard<'_, Shares> {
        self.shares.lock()
    }
}

impl Shares {
    pub(super) fn read_caps(&mut self, store: &Store) -> Result<(), StoreError> {
        if !self.has_read_caps {
            (self.caps, self.has_read_caps) = (store.get(&Keys::caps())?.unwrap_or_default(), true);
        }
        Ok(())
    }

    pub fn of(&mut self, project: &str) -> &mut Share {
        self.by_project.entry(project.to_owned()).or_default()
    }

    pub fn under<'a>(&'a self, project: Option<&'a str>) -> impl Iterator<Item = &'a Share> {
        self.keyed_under(project).map(|(_, share)| share)
    }

    pub fn keyed_under<'a>(&'a self, project: Option<&'a str>) -> impl Iterator<Item = (&'a String, &'a Share)> {
        let is_it = move |key: &String| project.is_none_or(|it| key == it || self.shared.are_one(key, it));
        self.by_project.iter().filter(move |(key, share)| is_it(key) || share.within.iter().any(is_it))
    }

    pub fn budget_of(&self, project: &str) -> Option<&Budget> {
        self.by_project.get(project)?.budget.as_ref()
    }

    /// The ceilings on a project, the lowest first, or with none on the user: those of the files, and the shared ones.
    pub fn set_on<'a>(&self, project: Option<&'a str>, budget: Option<&Budget>) -> Vec<Ceiling<'a>> {
        let in_files = budget.into_iter().flat_map(|budget| match project {
            Some(_) => budget.own().into_iter().map(|(setter, limit)| (Holder::Project(setter), limit)).collect(),
            None => Vec::from_iter(budget.user.ceiling.map(|_| (Holder::User, budget.user))),
        });
        let in_files = in_files.map(|(holder, limit)| Ceiling::new(holder, limit, project));
        let mut all: Vec<_> = self.shared.ceilings(project).chain(in_files).collect();
        all.sort_by_key(|ceiling| ceiling.limit.ceiling);
        all
    }

    /// `None` if it never starts afresh.
    pub fn term(&self, ceiling: &Ceiling<'_>) -> Option<Term> {
        self.calendar.term(ceiling.limit.period, ceiling.zone.as_ref())
    }

    /// With nothing reserved, and no pace.
    pub fn spend(&self, ceiling: &Ceiling<'_>) -> Standing {
        let counts = self.counts(ceiling).into_iter();
        let sum = match (&ceiling.cap, self.term(ceiling)) {
            (Some(cap), _) => cap.spent,
            (_, Some(term)) => {
                counts.flat_map(|count| term.spans().flat_map(|span| count.during(span))).map(|at| at.1).sum()
            }
            _ => counts.map(|count| count.total).sum(),
        };
        let reset_at = ceiling.project.and_then(|project| self.by_project.get(project)?.reset_at);
        let reset_at = self.shared.rule(ceiling.project).map_or(reset_at, |rule| rule.reset_at);
        self.with_refusals(ceiling, Standing { reset_at, ..Standing::new(ceiling.holder.clone(), ceiling.limit, sum) })
    }

    /// Completes what [`Self::spend`] gave, for a reader.
    pub fn complete(&self, ceiling: &Ceiling<'_>, spend: Standing) -> Standing {
        let mut standing = Standing { reserved: self.reserved(ceiling, None, |call| call.expected), ..spend };
        if ceiling.cap.is_none() {
            let now = clock::now().to_zoned_datetime(ceiling.zone.clone().unwrap_or_else(|| clock::zone()));
            let during = |span| self.counts(ceiling).into_iter().flat_map(|count| count.during(&span)).collect();
            standing.set_pace(during, self.term(ceiling).map(|term| term.present), &now);
        }
        standing
    }

    /// The calls under way, each at `amount`, and what each run holds beyond its own, except the run that is `drawn_on`.
    pub fn reserved(&self, ceiling: &Ceiling<'_>, drawn_on: Option<&str>, amount: impl Fn(&Hold) -> Usd) -> Usd {
        let now = clock::now();
        let in_share = |share: &Share| {
            let calls = || share.calls.values().filter(|call| ceiling.applies_to(call));
            let runs = share.runs.iter().filter(|(run, until)| {
                *until > now && ceiling.applies_to(run) && (drawn_on.is_none() || run.run.as_deref() != drawn_on)
            });
            let beyond_calls = runs.map(|(run, _)| {
                let own = calls().filter(|call| call.run.is_some() && call.run == run.run);
                (run.expected - own.map(&amount).sum()).max(Usd::ZERO)
            });
            beyond_calls.sum::<Usd>() + calls().map(&amount).sum()
        };
        self.under(ceiling.project).map(in_share).sum::<Usd>() + self.reserved_elsewhere(ceiling)
    }
}
