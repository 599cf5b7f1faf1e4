//! The [`Quota`] of each subscription: its [`Window`]s as the provider last reported them, and when they will run out.

use std::collections::BTreeMap;
use std::sync::Arc;

use forge_models::{Model, Vendor};
use jiff::{SignedDuration, Timestamp};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::alerts::thresholds;
use super::{Ledger, State};
use crate::clock::Clock;
use crate::events::Kind;
use crate::store::{Batch, Keys, Store};
use crate::upstream::{QuotaReport, WindowReport};

/// The pace is that of the last one or two such parts of a window.
const PACE_PARTS: i32 = 10;
/// A provider's figure for one reset varies by less than this from reply to reply.
const SAME_RESET: SignedDuration = SignedDuration::from_mins(10);
/// The least time that a pace is taken over.
const SHORTEST_PACE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Window {
    /// Stands for the subscription: `Claude` or `ChatGPT`, and a digest of the account if the provider names one.
    pub subscription: String,
    /// Its length, such as `5h`.
    pub name: String,
    pub used_share: f64,
    pub resets_at: Option<Timestamp>,
    /// At the recent pace, if that is before the reset.
    pub runs_out_at: Option<Timestamp>,
    /// The provider says that this one limits the subscription now. If it names none, the fullest does.
    pub binding: bool,
    /// The plan is used up, and calls are billed.
    pub overage: bool,
    pub seen_at: Timestamp,
}

impl Window {
    /// Such as "Claude's 5h quota".
    pub fn title(&self) -> String {
        format!("{}'s {} quota", self.subscription.split(' ').next().unwrap_or_default(), self.name)
    }

    /// One message for each threshold that is reached.
    pub fn alerts(&self) -> Vec<String> {
        thresholds(self.used_share).map(|percent| format!("{percent}% of {} is used", self.title())).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Subscription {
    binding: Option<String>,
    overage: bool,
    windows: Vec<Watched>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Watched {
    report: WindowReport,
    seen_at: Timestamp,
    /// Two earlier shares with their times, the older first.
    samples: [(Timestamp, f64); 2],
}

pub struct Quota {
    /// `None` until the store has been read.
    subscriptions: Mutex<Option<BTreeMap<String, Subscription>>>,
    store: Arc<Store>,
    clock: Clock,
}

impl Watched {
    fn after(before: Option<Self>, mut report: WindowReport, now: Timestamp) -> Self {
        let is_same = |before: &Self| match (before.report.resets_at, report.resets_at) {
            (Some(then), Some(reset)) => then.duration_since(reset).abs() < SAME_RESET,
            _ => before.report.used_share <= report.used_share,
        };
        let Some(before) = before.filter(is_same) else {
            let opened = report.resets_at.zip(report.length).and_then(|(reset, length)| reset.checked_sub(length).ok());
            let latest = (now, report.used_share);
            return Self { samples: [opened.map_or(latest, |opened| (opened, 0.0)), latest], report, seen_at: now };
        };
        let ([older, newer], part) = (before.samples, report.length.unwrap_or_default() / PACE_PARTS);
        // Replies to parallel calls come in any order.
        if now.duration_since(before.seen_at) < SHORTEST_PACE && before.report.used_share - report.used_share < 0.02 {
            report.used_share = report.used_share.max(before.report.used_share);
        }
        let samples =
            if now.duration_since(newer.0) > part { [newer, (now, report.used_share)] } else { [older, newer] };
        Self { report, seen_at: now, samples }
    }

    fn runs_out_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (used, (since, used_then)) = (self.report.used_share, self.samples[0]);
        let elapsed = now.duration_since(since).max(SHORTEST_PACE).as_secs_f64();
        let rest = (used > used_then && used < 1.0).then(|| elapsed * (1.0 - used) / (used - used_then))?;
        let at = now.checked_add(SignedDuration::try_from_secs_f64(rest.round()).ok()?).ok()?;
        self.report.resets_at.is_none_or(|reset| at < reset).then_some(at)
    }
}

impl Subscription {
    /// Those that have not been reset since they were reported.
    fn windows(&self, id: &str, now: Timestamp) -> Vec<Window> {
        let live = || self.windows.iter().filter(|window| window.report.resets_at.is_none_or(|reset| reset > now));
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
}

impl Quota {
    pub(super) fn new(store: &Arc<Store>, clock: &Clock) -> Self {
        Self { subscriptions: Mutex::default(), store: Arc::clone(store), clock: clock.clone() }
    }

    fn lock(&self) -> MappedMutexGuard<'_, BTreeMap<String, Subscription>> {
        let stored = || self.store.get(&Keys::quota()).ok().flatten().unwrap_or_default();
        MutexGuard::map(self.subscriptions.lock(), |subscriptions| subscriptions.get_or_insert_with(stored))
    }

    pub fn windows(&self) -> Vec<Window> {
        self.lock().iter().flat_map(|(id, subscription)| subscription.windows(id, self.clock.now())).collect()
    }

    pub fn windows_of(&self, id: &str) -> Vec<Window> {
        self.lock().get(id).map(|subscription| subscription.windows(id, self.clock.now())).unwrap_or_default()
    }

    /// Returns the alerts that it sets off.
    fn record(&self, report: &QuotaReport) -> Vec<String> {
        let (mut all, now, id) = (self.lock(), self.clock.now(), &report.subscription);
        let known = all.entry(id.clone()).or_default();
        let before: Vec<_> = known.windows(id, now).iter().flat_map(Window::alerts).collect();
        (known.binding, known.overage) = (report.binding.clone(), report.overage);
        known.windows.retain(|window| window.report.resets_at.is_none_or(|reset| reset > now));
        for window in &report.windows {
            let place = known.windows.iter().position(|known| known.report.name == window.name);
            let earlier = place.map(|place| known.windows.remove(place));
            known.windows.push(Watched::after(earlier, window.clone(), now));
        }
        known.windows.sort_by_cached_key(|window| (window.report.length, window.report.name.clone()));
        let newest = |window: &Window| window.alerts().pop().filter(|alert| !before.contains(alert));
        let alerts = known.windows(id, now).iter().filter_map(newest).collect();
        let mut batch = Batch::default();
        batch.put(Keys::quota(), &*all);
        drop(self.store.commit(batch));
        alerts
    }
}

impl State {
    /// The windows that a call of this model in this session would draw on.
    pub fn quota_for(&self, session: &str, model: Option<&Model>) -> Vec<Window> {
        let serves = |id: &String| match model.map(|model| model.vendor) {
            Some(Vendor::Anthropic) => id.starts_with("Claude"),
            Some(Vendor::OpenAi) => id.starts_with("ChatGPT"),
            vendor => vendor.is_none(),
        };
        let own = self.session(session).subscription.filter(|_| !session.is_empty());
        own.into_iter()
            .chain(self.account.subscription.clone())
            .find(serves)
            .map_or_else(Vec::new, |id| self.quota.windows_of(&id))
    }
}

impl Ledger {
    /// Notes whose quota a session's call drew on, if any, and how much of it is used.
    pub fn answered(&self, session: &str, report: Option<&QuotaReport>) {
        for alert in report.map(|report| self.quota.record(report)).unwrap_or_default() {
            self.alert(Kind::QuotaAlert, &alert, true);
        }
        if let Ok(mut state) = self.lock() {
            state.account.subscription = report.map(|report| report.subscription.clone());
            if let Some(report) = report {
                state.session_mut(session).subscription = Some(report.subscription.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minutes: i64) -> Timestamp {
        Timestamp::from_second(60 * minutes).unwrap()
    }

    fn seen(shares: &[(i64, f64)]) -> Watched {
        let (name, length) = ("5h".to_owned(), Some(SignedDuration::from_hours(5)));
        let report = |used_share| WindowReport { name: name.clone(), length, used_share, resets_at: Some(minute(300)) };
        shares.iter().fold(None, |before, (at, used)| Some(Watched::after(before, report(*used), minute(*at)))).unwrap()
    }

    #[test]
    fn one_reading_gives_the_pace_since_the_window_opened() {
        assert_eq!(seen(&[(60, 0.5)]).runs_out_at(minute(60)), Some(minute(120)));
        assert_eq!(seen(&[(200, 0.5)]).runs_out_at(minute(200)), None, "it lasts until the reset");
    }

    #[test]
    fn later_readings_give_the_recent_pace() {
        assert_eq!(seen(&[(180, 0.1), (220, 0.5)]).runs_out_at(minute(220)), Some(minute(270)));
    }
}
