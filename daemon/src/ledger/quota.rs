//! The [`Quota`] of each login: its windows as the provider last reported them, and whether its plan covers a call.

use std::collections::BTreeMap;
use std::sync::Arc;

use forge_models::Model;
use jiff::{SignedDuration, Timestamp};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::window::{Watched, Window};
use super::{Ledger, Origin, State};
use crate::clock;
use crate::events::Kind;
use crate::store::{Key, Store};
use crate::upstream::{Plan, QuotaReport};

const STORED: &str = "quota";
/// A login that has not called for this long is forgotten.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(40 * 24);
/// A login's token is renewed every few hours, and each of its agents may hold another.
const KEPT_MARKS: usize = 8;
/// The longest that extra usage is taken to go on with no full window to explain it: the shortest window's length.
const EXTRA_FOR: SignedDuration = SignedDuration::from_hours(5);
/// A limit that is named for one of these is on that family's models.
const FAMILIES: [&str; 5] = ["haiku", "sonnet", "opus", "fable", "mythos"];

/// For each plan, the login that last answered a call to its provider. `None` is a key.
pub type Logins = BTreeMap<Plan, Option<String>>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Login {
    binding: Option<String>,
    /// Past a full window, its calls go on and are billed.
    overage: bool,
    /// It has never shown a plan.
    per_token: bool,
    /// The models whose latest calls were billed as extra usage, and until when the next is taken to be.
    extra: BTreeMap<String, Timestamp>,
    windows: Vec<Watched>,
    /// Of its latest tokens, newest first.
    marks: Vec<String>,
    seen_at: Option<Timestamp>,
}

pub struct Quota {
    /// `None` until the store has been read.
    logins: Mutex<Option<BTreeMap<String, Login>>>,
    store: Arc<Store>,
}

impl Login {
    /// Those that have not been reset, and that the model draws on. With no model, all.
    fn windows(&self, id: &str, model: Option<&str>, now: Timestamp) -> Vec<Window> {
        let is_seen = model.is_some_and(|model| self.windows.iter().any(|window| window.models.contains(model)));
        let applies = |window: &&Watched| match (model, window.report.own_limit()) {
            (None, _) => true,
            (Some(model), Some(family)) if FAMILIES.contains(&family) => model.contains(family),
            (Some(model), _) if is_seen => window.models.contains(model),
            (_, own_limit) => own_limit.is_none(),
        };
        let live = || self.windows.iter().filter(|window| window.is_live(now)).filter(applies);
        let named = live().find(|window| Some(&window.report.name) == self.binding.as_ref());
        let binding = named.or_else(|| live().max_by(|a, b| a.report.used_share.total_cmp(&b.report.used_share)));
        let window = |watched: &Watched| Window {
            subscription: id.to_owned(),
            name: watched.report.name.clone(),
            used_share: watched.report.used_share,
            resets_at: watched.report.resets_at,
            runs_out_at: watched.runs_out_at(now),
            binding: binding.is_some_and(|binding| binding.report.name == watched.report.name),
            overage: self.overage,
            seen_at: watched.seen_at,
        };
        live().map(window).collect()
    }

    fn covers(&self, model: Option<&str>, now: Timestamp) -> bool {
        let is_past = self.overage && self.windows("", model, now).iter().any(|window| window.used_share >= 1.0);
        let mut extra = self.extra.iter().filter(|(billed, _)| model.is_none_or(|model| model == *billed));
        !self.per_token && !is_past && extra.all(|(_, until)| *until <= now)
    }

    /// A report is whole for the model that it answered, and for the plan if it has any of the plan's windows.
    fn take(&mut self, report: &QuotaReport, model: &str, now: Timestamp) {
        let has_plans = report.windows.iter().any(|window| window.own_limit().is_none());
        self.windows.retain_mut(|known| {
            if !report.windows.is_empty() && report.windows.iter().all(|window| window.name != known.report.name) {
                known.models.remove(model);
                return if known.report.own_limit().is_none() { !has_plans } else { !known.models.is_empty() };
            }
            known.is_live(now)
        });
        for window in &report.windows {
            let place = self.windows.iter().position(|known| known.report.name == window.name);
            let mut watched = Watched::after(place.map(|place| self.windows.remove(place)), window.clone(), now);
            watched.models.insert(model.to_owned());
            self.windows.push(watched);
        }
        self.windows.sort_by_cached_key(|it| (it.report.own_limit().map(str::to_owned), it.report.length));
        (self.binding, self.per_token) = (report.binding.clone(), false);
        self.overage = report.overage || self.overage && !has_plans && !report.windows.is_empty();
        self.extra.retain(|billed, until| billed != model && *until > now);
        if report.overage {
            let resets = self.windows("", Some(model), now).into_iter().filter_map(|window| window.resets_at);
            self.extra.insert(model.to_owned(), resets.fold(now + EXTRA_FOR, Timestamp::min));
        }
    }
}

impl Quota {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        Self { logins: Mutex::default(), store: Arc::clone(store) }
    }

    fn lock(&self) -> MappedMutexGuard<'_, BTreeMap<String, Login>> {
        let stored = || self.store.get(&Key::new(STORED)).ok().flatten().unwrap_or_default();
        MutexGuard::map(self.logins.lock(), |logins| logins.get_or_insert_with(stored))
    }

    pub fn windows(&self) -> Vec<Window> {
        self.lock().iter().flat_map(|(id, login)| login.windows(id, None, clock::now())).collect()
    }

    pub fn windows_of(&self, id: &str, model: Option<&Model>) -> Vec<Window> {
        let model = model.map(|model| model.name.as_str());
        self.lock().get(id).map(|login| login.windows(id, model, clock::now())).unwrap_or_default()
    }

    /// Returns the alerts that it sets off, whether the login has a plan, and whether that covered the call.
    fn record(&self, report: &QuotaReport, mark: Option<&String>, model: &str) -> (Vec<String>, bool, bool) {
        let (mut all, now, id) = (self.lock(), clock::now(), &report.subscription);
        all.retain(|_, login| now.duration_since(*login.seen_at.get_or_insert(now)) < KEPT_FOR);
        all.values_mut().for_each(|login| login.marks.retain(|known| Some(known) != mark));
        let known = all.entry(id.clone()).or_insert_with(|| Login { per_token: true, ..Login::default() });
        known.marks.splice(..0, mark.cloned());
        known.marks.truncate(KEPT_MARKS);
        known.seen_at = Some(now);
        let before: Vec<_> = known.windows(id, None, now).iter().flat_map(Window::alerts).collect();
        if !report.silent {
            known.take(report, model, now);
        }
        let newest = |window: &Window| window.alerts().pop().filter(|alert| !before.contains(alert));
        let alerts = known.windows(id, None, now).iter().filter_map(newest).collect();
        let is_covered = if report.silent { known.covers(Some(model), now) } else { !report.overage };
        let has_plan = !known.per_token;
        self.store.write(|batch| _ = batch.put(Key::new(STORED), &*all));
        (alerts, has_plan, is_covered)
    }
}

impl State {
    /// The session's login at the model's provider, else the project's. With no model, at whichever was called last.
    fn login_for(&self, session: &str, model: Option<&Model>) -> Option<String> {
        let own = Some(self.session(session)).filter(|own| !session.is_empty() && !own.logins.is_empty());
        let Some(model) = model else {
            return own.map_or_else(|| self.account.subscription.clone(), |own| own.subscription);
        };
        let plan = Plan::of(model.vendor)?;
        own.iter().map(|own| &own.logins).chain([&self.account.logins]).find_map(|logins| logins.get(&plan))?.clone()
    }

    /// The windows that a call of this model in this session would draw on.
    pub fn quota_for(&self, session: &str, model: Option<&Model>) -> Vec<Window> {
        self.login_for(session, model).map_or_else(Vec::new, |id| self.quota.windows_of(&id, model))
    }

    /// Whether a plan is expected to cover a call that is made with a subscription's kind of login.
    pub fn is_covered(&self, origin: &Origin, model: Option<&Model>) -> bool {
        let (id, all) = (self.login_for(&origin.session, model), self.quota.lock());
        let login = match &origin.login {
            Some(mark) => all.values().find(|login| login.marks.contains(mark)),
            None => id.and_then(|id| all.get(&id)),
        };
        origin.subscription && login.is_none_or(|login| login.covers(model.map(|model| &*model.name), clock::now()))
    }
}

impl Ledger {
    /// Notes who paid for a call, and how much of their quota is used. With no report, that is a key.
    ///
    /// Returns whether a plan covered the call.
    pub fn answered(&self, origin: &Origin, model: &Model, report: Option<&QuotaReport>) -> bool {
        let recorded = report.map(|report| self.quota.record(report, origin.login.as_ref(), &model.name));
        let (alerts, has_plan, is_covered) = recorded.unwrap_or_default();
        alerts
            .iter()
            .for_each(|alert| self.pool.lock().alert(Kind::QuotaAlert, alert, Some(self.keys.project()), true));
        if let Ok(mut state) = self.lock() {
            let id = report.filter(|_| has_plan).map(|report| report.subscription.clone());
            let login = report.map(QuotaReport::plan).or(Plan::of(model.vendor)).map(|plan| (plan, id.clone()));
            state.account.logins.extend(login.clone());
            state.account.subscription.clone_from(&id);
            let session = state.session_mut(&origin.session);
            session.logins.extend(login);
            session.subscription = id;
        }
        is_covered
    }
}
