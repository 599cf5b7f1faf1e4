//! What every project has spent and reserved, behind one lock, since a ceiling can span several. Each has a [`Share`]
//! in the [`Pool`].

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use forge_config::Budget;
use forge_models::Usd;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::Notify;

use super::alerts::Refusals;
use super::calendar::Calendar;
use super::cap::Caps;
use super::shared::Shared;
use super::{Count, Standing};
use crate::clock;
use crate::events::Events;
use crate::store::{Store, StoreError};

#[derive(Default)]
pub struct Pool {
    shares: Mutex<Shares>,
    /// Held across a change, so that of two projects only one sees a shared ceiling's threshold pass.
    pub alerting: Mutex<()>,
    /// Told whenever a call or an exchange ends.
    pub turn: Notify,
    /// Told when a call wants an exchange with other machines.
    pub wanted: Notify,
    /// Written while what an exchange brought is stored, so that no report reads half of that.
    pub hearing: RwLock<()>,
}

#[derive(Default)]
pub struct Shares {
    /// By the project's key.
    pub by_project: HashMap<String, Share>,
    pub caps: Caps,
    pub refusals: Refusals,
    pub calendar: Calendar,
    pub shared: Shared,
    /// From the user's own preferences.
    pub alert_command: Option<String>,
    is_loaded: bool,
}

#[derive(Default)]
pub struct Share {
    /// The project's folder in its main checkout.
    pub path: String,
    pub within: Vec<String>,
    pub count: Count,
    pub reset_at: Option<Timestamp>,
    /// As the preferences of this checkout last gave it, if they have been read.
    pub budget: Option<Budget>,
    pub checkout: PathBuf,
    pub events: Arc<Events>,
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
    /// Its model's price is known to be 0, so no ceiling has a reason to stop it.
    pub is_free: bool,
}

impl Pool {
    /// Whoever also needs a project's state locks that first.
    pub fn lock(&self) -> MutexGuard<'_, Shares> {
        self.shares.lock()
    }

    /// The same, once what belongs to no one project has been read.
    pub fn loaded(&self, store: &Arc<Store>) -> Result<MutexGuard<'_, Shares>, StoreError> {
        let mut shares = self.lock();
        if !shares.is_loaded {
            shares.caps = store.get(&Caps::key())?.unwrap_or_default();
            shares.refusals = store.get(&Refusals::key())?.unwrap_or_default();
            shares.calendar = Calendar::load(store)?;
            shares.shared.load(store)?;
            shares.is_loaded = true;
        }
        Ok(shares)
    }
}

impl Shares {
    pub fn of(&mut self, project: &str) -> &mut Share {
        self.by_project.entry(project.to_owned()).or_default()
    }

    /// The projects whose spend a ceiling covers.
    pub fn under<'a>(&'a self, ceiling: &'a Standing) -> impl Iterator<Item = (&'a String, &'a Share)> {
        let is_it =
            move |key: &String| ceiling.project.as_ref().is_none_or(|it| key == it || self.shared.are_one(key, it));
        self.by_project.iter().filter(move |(key, share)| is_it(key) || share.within.iter().any(is_it))
    }

    /// The calls under way, each at `amount`, and what each run holds beyond its own, except the run that is `drawn_on`.
    pub fn reserved(&self, ceiling: &Standing, drawn_on: Option<&str>, amount: impl Fn(&Hold) -> Usd) -> Usd {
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
        self.under(ceiling).map(|(_, share)| in_share(share)).sum::<Usd>() + self.others(ceiling).runs
    }
}
