//! Budget periods, under a clock that may jump and a time zone that may change. The [`Calendar`] says what counts now.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use forge_config::Period;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::Standing;
use crate::clock;
use crate::store::{Key, Store, StoreError};

/// A week starts on Monday.
pub fn start_of(period: Period, day: Date) -> Date {
    match period {
        Period::Day => day,
        Period::Week => day.saturating_sub(i64::from(day.weekday().to_monday_zero_offset()).days()),
        Period::Month => day.first_of_month(),
        Period::Total => Date::MIN,
    }
}

/// The period that holds this moment. `None` is all time.
pub fn around(period: Period, at: Timestamp, zone: &TimeZone) -> Option<Range<Timestamp>> {
    let length = match period {
        Period::Day => 1.day(),
        Period::Week => 1.week(),
        Period::Month => 1.month(),
        Period::Total => return None,
    };
    let first = start_of(period, zone.to_datetime(at).date());
    let midnight = |day: Date| zone.to_timestamp(day.into()).ok();
    Some(midnight(first)?..midnight(first.checked_add(length).ok()?)?)
}

/// The times whose spend counts now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// It ends when it was going to, whatever the time zone has become.
    pub present: Range<Timestamp>,
    /// Nobody can tell whether a clock that went back was wrong before or is wrong now. So the periods that it left count
    /// too, which frees nothing, but only until the one that it came to ends, which holds nothing back for long.
    left: Vec<Range<Timestamp>>,
}

impl Term {
    fn after(before: Option<&Self>, period: Period, now: Timestamp, zone: &TimeZone) -> Option<Self> {
        if let Some(term) = before.filter(|term| term.present.contains(&now)) {
            return Some(term.clone());
        }
        let present = around(period, now, zone)?;
        let left = before.filter(|term| now < term.present.start).into_iter().flat_map(Self::spans);
        Some(Self { left: left.map(|left| left.start.max(present.end)..left.end.max(present.end)).collect(), present })
    }

    /// They do not overlap.
    pub fn spans(&self) -> impl Iterator<Item = &Range<Timestamp>> {
        [&self.present].into_iter().chain(&self.left)
    }
}

#[derive(Default)]
pub struct Calendar {
    /// By the kind of period and the time zone.
    terms: RefCell<HashMap<String, Term>>,
    /// `None` until it has been read, so that a term that is found meanwhile does not take the stored one's place.
    store: Option<Arc<Store>>,
}

fn key() -> Key {
    Key::new("terms")
}

impl Calendar {
    pub fn load(store: &Arc<Store>) -> Result<Self, StoreError> {
        Ok(Self { terms: store.get(&key())?.unwrap_or_default(), store: Some(Arc::clone(store)) })
    }

    /// With no zone, each period is in the one that the daemon had when it began. `None` is all time.
    pub fn term(&self, Standing { limit, zone, .. }: &Standing) -> Option<Term> {
        let period = Some(limit.period).filter(|period| *period != Period::Total)?;
        let name = format!("{period} {}", zone.as_ref().and_then(TimeZone::iana_name).unwrap_or_default());
        let mut terms = self.terms.borrow_mut();
        let term = Term::after(terms.get(&name), period, clock::now(), &zone.clone().unwrap_or_else(clock::zone))?;
        if terms.insert(name, term.clone()).as_ref() != Some(&term) {
            self.store.as_ref().map(|store| store.write(|batch| _ = batch.put(key(), &*terms)));
        }
        Some(term)
    }
}

#[cfg(test)]
mod tests {
    use forge_models::Usd;
    use jiff::civil::date;
    use jiff::tz::{Offset, offset};

    use super::*;
    use crate::ledger::{Count, Sum};

    const PERIODS: [Period; 3] = [Period::Day, Period::Week, Period::Month];

    #[derive(Default)]
    struct Spender(Count, [Option<Term>; 3]);

    fn utc(day: Date, hour: i8) -> Timestamp {
        TimeZone::UTC.to_timestamp(day.at(hour, 0, 0, 0)).unwrap()
    }

    impl Spender {
        fn spend_a_dollar(&mut self, day: Date) {
            self.on(day);
            self.0.add(utc(day, 10), Sum { cost: Usd::from_dollars(1.0), ..Sum::default() });
        }

        fn on(&mut self, today: Date) -> [f64; 3] {
            self.at(utc(today, 10), Offset::UTC)
        }

        fn at(&mut self, now: Timestamp, offset: Offset) -> [f64; 3] {
            [0, 1, 2].map(|index| {
                let term = Term::after(self.1[index].as_ref(), PERIODS[index], now, &TimeZone::fixed(offset)).unwrap();
                let spans = self.1[index].insert(term).spans();
                spans.flat_map(|span| self.0.during(span)).map(|(_, sum)| sum.cost.dollars()).sum()
            })
        }
    }

    #[test]
    fn days_weeks_and_months_start_afresh_and_the_total_does_not() {
        let mut spender = Spender::default();
        for day in [date(2026, 11, 30), date(2026, 12, 27), date(2026, 12, 28), date(2026, 12, 31)] {
            spender.spend_a_dollar(day);
        }
        assert_eq!(spender.on(date(2026, 12, 31)), [1.0, 2.0, 3.0]);
        assert_eq!(spender.on(date(2027, 1, 1)), [0.0, 2.0, 0.0]);
        assert_eq!(spender.on(date(2027, 1, 4)), [0.0; 3]);
        assert_eq!(spender.0.total().cost.dollars(), 4.0);
    }

    #[test]
    fn a_clock_that_is_set_back_frees_nothing() {
        let mut spender = Spender::default();
        (0..100).for_each(|days| spender.spend_a_dollar(date(2026, 9, 23) + days.days()));
        assert_eq!(spender.on(date(2001, 1, 1)), [1.0, 4.0, 31.0]);
        spender.spend_a_dollar(date(2001, 1, 1));
        assert_eq!(spender.on(date(2001, 1, 1)), [2.0, 5.0, 32.0]);
        assert_eq!(spender.on(date(1999, 1, 1)), [2.0, 5.0, 32.0]);
        assert_eq!(spender.on(date(2026, 12, 31)), [1.0, 4.0, 31.0]);
    }

    #[test]
    fn spend_under_a_clock_that_was_ahead_ends_with_the_period_in_which_it_was_put_right() {
        let mut spender = Spender::default();
        spender.spend_a_dollar(date(2032, 3, 10));
        spender.spend_a_dollar(date(2031, 3, 10));
        assert_eq!(spender.on(date(2031, 3, 10)), [2.0; 3]);
        assert_eq!(spender.on(date(2031, 3, 11)), [0.0, 2.0, 2.0]);
        assert_eq!(spender.on(date(2031, 4, 1)), [0.0; 3]);
    }

    #[test]
    fn another_time_zone_frees_nothing_and_applies_from_the_next_period() {
        let (mut spender, sunday) = (Spender::default(), date(2027, 1, 31));
        spender.spend_a_dollar(sunday);
        for hours in [9, -11, 14] {
            assert_eq!(spender.at(utc(sunday, 16), offset(hours)), [1.0; 3], "{hours}");
        }
        assert_eq!(spender.at(utc(date(2027, 2, 1), 0), offset(9)), [0.0; 3]);
        assert_eq!(spender.1[0].as_ref().unwrap().present.end, utc(date(2027, 2, 1), 15));
    }
}
