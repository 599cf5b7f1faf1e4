//! What a project's entries come to, so that no budget question has to read them: its [`Account`], and in that the
//! [`Count`] against its ceiling.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, Sub};

use forge_config::Period;
use forge_models::{Tokens, Usd};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Entry;
use super::calendar::{Calendar, next_after};
use super::totals::Totals;

/// A month, and some to spare for days that a wrong clock gave.
const KEPT_DAYS: usize = 40;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The project's folder in its main checkout.
    pub path: String,
    /// What the folder is known by if it moves.
    pub marks: Vec<String>,
    /// The keys of the projects whose repositories hold this one's.
    pub within: Vec<String>,
    pub first_seen: Timestamp,
    pub reset_at: Option<Timestamp>,
    pub resets: u32,
    /// The subscription that answered the latest call, if one did.
    pub subscription: Option<String>,
    pub count: Count,
    pub totals: Totals,
}

impl Account {
    /// Whether an entry that has been booked is in the count.
    pub fn counts(&self, entry: &Entry) -> bool {
        let since_reset = match entry.resets {
            Some(resets) => resets == self.resets,
            None => self.resets == 0 && self.reset_at.is_none_or(|reset| entry.at >= reset),
        };
        since_reset && !entry.earlier && !entry.written_off
    }

    /// Whether spend that is imported now is from before the last reset. A reset in the future says nothing.
    pub fn was_reset_since(&self, at: Timestamp, now: Timestamp) -> bool {
        self.reset_at.is_some_and(|reset| at < reset && reset <= now)
    }

    pub fn reset(&mut self, now: Timestamp) {
        (self.reset_at, self.count) = (Some(now), Count::default());
        self.resets += 1;
    }
}

/// Spend since the last reset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Count {
    total: Tallies,
    days: BTreeMap<Date, Tallies>,
}

/// What was billed, and what subscriptions covered.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tallies(pub Tally, pub Tally);

/// The cost of what has a price, the guess for what has none, and the tokens of that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally(pub Usd, pub Usd, pub Tokens);

impl Count {
    pub fn add(&mut self, entry: &Entry, today: Date) {
        self.total = self.total + Tallies::of(entry);
        let day = self.days.entry(entry.label.day).or_default();
        *day = *day + Tallies::of(entry);
        if self.days.len() > KEPT_DAYS
            && let Some(oldest) = self.days.keys().copied().find(|day| *day != today)
        {
            self.days.remove(&oldest);
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.total = self.total - Tallies::of(entry);
        self.days.entry(entry.label.day).and_modify(|day| *day = *day - Tallies::of(entry));
    }

    pub fn in_period(&self, period: Period, calendar: &Calendar) -> Tallies {
        let of = |start| match next_after(period, start) {
            Some(next) => self.days.range(start..next).map(|(_, tallies)| *tallies).sum(),
            None => self.total,
        };
        calendar.periods(period).map(of).sum()
    }

    /// Each day's, from the first to the last.
    pub fn between(&self, first: Date, last: Date) -> impl Iterator<Item = (Date, Tallies)> {
        self.days.range(first..=last).map(|(day, tallies)| (*day, *tallies))
    }
}

impl Tallies {
    pub fn of(entry: &Entry) -> Self {
        let tally = Tally(entry.cost - entry.carried, entry.guessed, entry.unpriced);
        if entry.label.subscription { Self(Tally::default(), tally) } else { Self(tally, Tally::default()) }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

impl Add for Tallies {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Tallies {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let less = |a: Tally, b: Tally| Tally((a.0 - b.0).max(Usd::ZERO), (a.1 - b.1).max(Usd::ZERO), a.2 - b.2);
        Self(less(self.0, other.0), less(self.1, other.1))
    }
}

impl Sum for Tallies {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use jiff::civil::date;

    use super::*;
    use crate::ledger::Label;

    #[derive(Default)]
    struct Spender(Count, Calendar);

    impl Spender {
        fn spend_a_dollar(&mut self, day: Date) {
            self.1.turn_to(day);
            let label = Label { day, ..Label::default() };
            self.0.add(&Entry { label, cost: Usd::from_dollars(1.0), ..Entry::default() }, day);
        }

        fn on(&mut self, today: Date) -> [f64; 4] {
            self.1.turn_to(today);
            [Period::Day, Period::Week, Period::Month, Period::Total]
                .map(|period| self.0.in_period(period, &self.1).0.0.dollars())
        }
    }

    #[test]
    fn days_weeks_and_months_start_afresh_and_the_total_does_not() {
        let mut spender = Spender::default();
        for day in [date(2026, 11, 30), date(2026, 12, 27), date(2026, 12, 28), date(2026, 12, 31)] {
            spender.spend_a_dollar(day);
        }
        assert_eq!(spender.on(date(2026, 12, 31)), [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(spender.on(date(2027, 1, 1)), [0.0, 2.0, 0.0, 4.0]);
        assert_eq!(spender.on(date(2027, 1, 4)), [0.0, 0.0, 0.0, 4.0]);
    }

    #[test]
    fn a_clock_that_is_set_back_frees_nothing() {
        let mut spender = Spender::default();
        (0..100).for_each(|days| spender.spend_a_dollar(date(2026, 9, 23) + days.days()));
        assert_eq!(spender.on(date(2001, 1, 1)), [1.0, 4.0, 31.0, 100.0]);
        spender.spend_a_dollar(date(2001, 1, 1));
        assert_eq!(spender.on(date(2001, 1, 1)), [2.0, 5.0, 32.0, 101.0]);
        assert_eq!(spender.on(date(2026, 12, 31)), [1.0, 4.0, 31.0, 101.0]);
    }

    #[test]
    fn spend_under_a_clock_that_was_ahead_ends_with_the_period_in_which_it_was_put_right() {
        let mut spender = Spender::default();
        spender.spend_a_dollar(date(2032, 3, 10));
        spender.spend_a_dollar(date(2031, 3, 10));
        assert_eq!(spender.on(date(2031, 3, 10)), [2.0; 4]);
        assert_eq!(spender.on(date(2031, 3, 11)), [0.0, 2.0, 2.0, 2.0]);
        assert_eq!(spender.on(date(2031, 4, 1)), [0.0, 0.0, 0.0, 2.0]);
    }

    #[test]
    fn a_reset_parts_entries_by_their_order_and_not_by_their_time() {
        let mut account = Account::default();
        let at = |second| Timestamp::from_second(second).unwrap();
        account.reset(at(100));
        assert!(!account.counts(&Entry { at: at(200), resets: Some(0), ..Entry::default() }));
        assert!(account.counts(&Entry { at: at(50), resets: Some(1), ..Entry::default() }));
    }
}
