//! Where spend stands against one ceiling: a [`Standing`], and its [`Pace`].

use std::ops::Range;

use forge_config::{Counts, Limit, Period, Setter};
use forge_models::{Price, Tokens, Usd};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::Sum;
use super::calendar::around;
use super::cap::Cap;
use super::pool::Hold;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Today and the days before it that set the pace.
const PACE_DAYS: i32 = 7;
/// Further off than this, a ceiling is not in sight.
const HORIZON_DAYS: f64 = 3650.0;

/// Whose ceiling it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    Project(Setter),
    /// The project in this folder, whose repository holds the one that asked.
    Outer(String, Setter),
    /// Of all projects together.
    #[default]
    User,
    /// The same, set on any of the machines that share a database.
    SharedUser,
    Session,
    /// The launch with this pid, whose agent started the session.
    OuterSession(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub holder: Holder,
    pub limit: Limit,
    /// The key of the project, which covers those within it. `None` is all projects.
    pub(super) project: Option<String>,
    /// It covers only this cap's sessions.
    pub(super) cap: Option<Cap>,
    /// That of its periods. `None` is the daemon's.
    pub(super) zone: Option<TimeZone>,
    /// In this period, of what the ceiling counts and has a price.
    pub spent: Usd,
    /// What subscriptions covered in this period, at list prices. It is in `spent` unless only billed dollars count.
    pub subscription: Usd,
    pub unpriced: Tokens,
    /// What the unpriced tokens count at.
    pub guessed: Usd,
    /// For open runs and calls under way.
    pub reserved: Usd,
    pub reset_at: Option<Timestamp>,
    pub pace: Pace,
    /// It has no room for the calls that come.
    pub refusing: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// Over the last week, or for a daily ceiling over today.
    pub per_day: Usd,
    /// When the period ends.
    pub renews_at: Option<Timestamp>,
    /// The count by then.
    pub projected: Option<Usd>,
    /// When the ceiling will be reached, if that is still to come in this period.
    pub reached_at: Option<Timestamp>,
}

impl Standing {
    /// With nothing counted yet.
    pub(super) fn new(holder: Holder, limit: Limit, project: Option<&str>) -> Self {
        Self { holder, limit, project: project.map(Into::into), ..Self::default() }
    }

    pub(super) fn set_spend(&mut self, sum: Sum) {
        (self.spent, self.unpriced) = match self.limit.counts {
            Counts::All => (sum.cost, sum.unpriced),
            Counts::Billed => (sum.billed(), sum.unpriced - sum.subscription_unpriced),
        };
        (self.subscription, self.guessed) = (sum.subscription, sum.counted(self.limit.counts) - self.spent);
    }

    pub(super) fn is_users(&self) -> bool {
        matches!(self.holder, Holder::User | Holder::SharedUser)
    }

    pub(super) fn applies_to(&self, hold: &Hold) -> bool {
        !hold.is_free
            && (self.limit.counts == Counts::All || !hold.subscription)
            && self.cap.as_ref().is_none_or(|cap| cap.holds(&hold.project, &hold.session))
    }

    /// All that counts against the ceiling.
    pub fn counted(&self) -> Usd {
        self.spent + self.guessed
    }

    /// What is neither spent nor reserved.
    pub fn left(&self) -> Option<Usd> {
        self.limit.ceiling.map(|ceiling| ceiling - self.counted() - self.reserved)
    }

    /// The share of the ceiling that is spent.
    pub fn used(&self) -> Option<f64> {
        let share = |ceiling: Usd| if ceiling > Usd::ZERO { self.counted().dollars() / ceiling.dollars() } else { 1.0 };
        self.limit.ceiling.map(share)
    }

    /// Follows "the budget" or "the ceiling" in a message.
    pub(super) fn whose(&self) -> String {
        match &self.holder {
            Holder::Project(_) => String::new(),
            Holder::Outer(path, _) => format!(" for {path}, which holds this repository,"),
            Holder::User | Holder::SharedUser => " for all your projects".into(),
            Holder::Session => " for this session".into(),
            Holder::OuterSession(_) => " for the session that started this one".into(),
        }
    }

    /// Why `wanted` more does not fit, and what to do.
    pub(super) fn refusal(&self, wanted: Usd) -> String {
        let Self { spent, reserved, guessed, .. } = *self;
        let ceiling = format!("the budget ceiling of {}{}", self.limit.ceiling.unwrap_or_default(), self.whose());
        let why = match self.left().filter(|left| *left > Usd::ZERO) {
            Some(left) => format!("the expected cost, {wanted}, does not fit in the {left} left under {ceiling}"),
            None => format!("{ceiling} is reached"),
        };
        let mut figures = format!("{spent} is spent and {reserved} reserved");
        if self.limit.counts == Counts::All && self.subscription > Usd::ZERO {
            figures += &format!("; {} of it is a subscription's use at list prices", self.subscription);
        }
        if guessed > Usd::ZERO {
            figures += &format!("; unpriced models count as {guessed} more, at {}", Price::GUESS_IN_WORDS);
        }
        let raise = match self.holder {
            Holder::Project(Setter::EachProject | Setter::SharedEach) => {
                "Raise project_budget_ceiling with `forgectl budget set USD --each-project`"
            }
            Holder::Project(Setter::ProjectFile) => {
                "Raise budget_ceiling in the project's preferences, as `forgectl budget set USD` does"
            }
            Holder::Project(Setter::Command | Setter::Shared) => "Raise budget_ceiling with `forgectl budget set USD`",
            Holder::Outer(..) => "Raise budget_ceiling in that project",
            Holder::User | Holder::SharedUser => "Raise your own budget_ceiling with `forgectl budget set USD --user`",
            Holder::Session | Holder::OuterSession(_) => "Start the agent again with a higher --budget, or with none",
        };
        let reset = match self.holder {
            _ if self.cap.is_some() || self.counted() <= Usd::ZERO => "",
            Holder::Project(_) => ", or run `forgectl budget reset`",
            Holder::Outer(..) => ", or run `forgectl budget reset` there",
            _ => ", or run `forgectl budget reset --all`",
        };
        format!("{why} ({figures}). {raise}{reset}")
    }

    /// `during` gives the spend of a time, with the moment of each part.
    pub(super) fn set_pace(
        &mut self,
        during: impl Fn(Range<Timestamp>) -> Vec<(Timestamp, Sum)>,
        period: Option<Range<Timestamp>>,
        now: &ZonedDateTime,
    ) {
        let day_of = |at| around(Period::Day, at, now.time_zone()).unwrap_or(at..at);
        let (is_daily, today) = (self.limit.period == Period::Day, day_of(now.timestamp()));
        let week = day_of(now.timestamp() - DAY * (PACE_DAYS - 1)).start..today.end;
        let span = period.clone().filter(|_| is_daily).unwrap_or(week);
        let recent = during(span.clone());
        let first = recent.iter().map(|(at, _)| day_of(*at).start).min().filter(|_| !is_daily).unwrap_or(span.start);
        let days_to = |at: Timestamp| now.timestamp().duration_until(at).div_duration_f64(DAY);
        // The first minutes of a day say little of the rest.
        let elapsed = (-days_to(first)).max(if is_daily { 1.0 / 24.0 } else { 1.0 });
        let per_day = recent.iter().map(|(_, sum)| sum.counted(self.limit.counts)).sum::<Usd>().times(1.0 / elapsed);

        let renews_at = period.map(|period| period.end);
        let days_left = self.limit.ceiling.map(|ceiling| (ceiling - self.counted()).dollars() / per_day.dollars());
        let in_sight = |days: &f64| *days > 0.0 && *days < renews_at.map_or(HORIZON_DAYS, days_to);
        self.pace = Pace {
            per_day,
            renews_at,
            projected: renews_at.map(|end| self.counted() + per_day.times(days_to(end))),
            reached_at: days_left.filter(in_sight).and_then(|days| now.timestamp().checked_add(DAY.mul_f64(days)).ok()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_of_the_last_days_tells_when_a_ceiling_is_reached() {
        let dollars = |dollars| Sum { cost: Usd::from_dollars(dollars), ..Sum::default() };
        let now: ZonedDateTime = "2027-04-11T00:00[UTC]".parse().unwrap();
        let pace = |ceiling| {
            let limit = Limit { ceiling: Some(Usd::from_dollars(ceiling)), period: Period::Month, ..Limit::default() };
            let mut standing = Standing::new(Holder::User, limit, None);
            standing.set_spend(dollars(50.0));
            let recent = [("2027-04-07T09:00Z", 30.0), ("2027-04-09T09:00Z", 10.0)];
            let during = |_| recent.map(|(at, spent)| (at.parse().unwrap(), dollars(spent))).to_vec();
            standing.set_pace(during, around(Period::Month, now.timestamp(), now.time_zone()), &now);
            standing.pace
        };
        assert_eq!((pace(100.0).per_day.dollars(), pace(100.0).projected.map(Usd::dollars)), (10.0, Some(250.0)));
        assert_eq!(pace(100.0).reached_at, "2027-04-16T00:00Z".parse().ok());
        assert_eq!((pace(300.0).reached_at, pace(50.0).reached_at), (None, None));
    }
}
