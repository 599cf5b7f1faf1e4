//! One window of a subscription's quota: as it is [`Watched`] from report to report, and as a [`Window`] to read.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alerts::thresholds;
use crate::upstream::WindowReport;

/// What a window of no stated length is taken to last.
const LONGEST: SignedDuration = SignedDuration::from_hours(7 * 24);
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
    /// Its length, such as `5h`, and which models it limits if not all, as in `7d_opus`.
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Watched {
    pub report: WindowReport,
    pub seen_at: Timestamp,
    /// Those whose latest replies reported it.
    #[serde(default)]
    pub models: BTreeSet<String>,
    /// Two earlier shares with their times, the older first.
    samples: [(Timestamp, f64); 2],
}

impl Watched {
    pub fn is_live(&self, now: Timestamp) -> bool {
        let lasts = self.report.length.unwrap_or(LONGEST);
        self.report.resets_at.map_or(now.duration_since(self.seen_at) < lasts, |reset| reset > now)
    }

    pub fn after(before: Option<Self>, mut report: WindowReport, now: Timestamp) -> Self {
        let is_same = |before: &Self| match (before.report.resets_at, report.resets_at) {
            (Some(then), Some(reset)) => then.duration_since(reset).abs() < SAME_RESET,
            _ => before.report.used_share <= report.used_share,
        };
        let models = before.as_ref().map(|before| before.models.clone()).unwrap_or_default();
        let Some(before) = before.filter(is_same) else {
            let opened = report.resets_at.zip(report.length).and_then(|(reset, length)| reset.checked_sub(length).ok());
            let latest = (now, report.used_share);
            return Self {
                samples: [opened.map_or(latest, |opened| (opened, 0.0)), latest],
                report,
                seen_at: now,
                models,
            };
        };
        let ([older, newer], part) = (before.samples, report.length.unwrap_or_default() / PACE_PARTS);
        // Replies to parallel calls come in any order.
        if now.duration_since(before.seen_at) < SHORTEST_PACE && before.report.used_share - report.used_share < 0.02 {
            report.used_share = report.used_share.max(before.report.used_share);
        }
        let samples =
            if now.duration_since(newer.0) > part { [newer, (now, report.used_share)] } else { [older, newer] };
        Self { report, seen_at: now, models, samples }
    }

    pub fn runs_out_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (used, (since, used_then)) = (self.report.used_share, self.samples[0]);
        let elapsed = now.duration_since(since).max(SHORTEST_PACE).as_secs_f64();
        let rest = (used > used_then && used < 1.0).then(|| elapsed * (1.0 - used) / (used - used_then))?;
        let at = now.checked_add(SignedDuration::try_from_secs_f64(rest.round()).ok()?).ok()?;
        self.report.resets_at.is_none_or(|reset| at < reset).then_some(at)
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
