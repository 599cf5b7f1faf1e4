//! A project's [`Count`]: its spend since the last reset, by the quarter of an hour. Every time zone's midnight falls
//! between two of those, so one count serves ceilings of any period and zone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use super::Sum;
use crate::store::{Batch, Keys, Store, StoreError};

pub const QUARTER_SECONDS: i64 = 15 * 60;
const QUARTERS_A_DAY: i64 = 96;
/// A month, and some to spare for days that a wrong clock gave.
pub const KEPT_DAYS: usize = 40;

/// The number of the quarter of an hour that holds this moment.
pub fn quarter_of(at: Timestamp) -> i64 {
    at.as_second().div_euclid(QUARTER_SECONDS)
}

fn day_of(at: Timestamp) -> i64 {
    quarter_of(at).div_euclid(QUARTERS_A_DAY)
}

#[derive(Default)]
pub struct Count {
    pub total: Sum,
    /// By the day in UTC, which is stored as one row, and then by the quarter.
    days: BTreeMap<i64, BTreeMap<i64, Sum>>,
    unsaved: BTreeSet<i64>,
}

impl Count {
    pub(super) fn load(store: &Store, keys: &Keys) -> Result<Self, StoreError> {
        let days = store.scan(&keys.counted_days()).map(|row| row.map(|(_, day)| day));
        let total = store.get(&keys.counted())?.unwrap_or_default();
        Ok(Self { total, days: days.collect::<Result<_, _>>()?, unsaved: BTreeSet::new() })
    }

    pub(super) fn save(&mut self, keys: &Keys, batch: &mut Batch) {
        batch.put(keys.counted(), &self.total);
        while let Some(day) = self.unsaved.pop_first() {
            let key = keys.counted_days().with(day.to_string());
            match self.days.get(&day) {
                Some(quarters) => batch.put(key, &(day, quarters)),
                None => batch.delete(key),
            };
        }
    }

    pub(super) fn replaces(&mut self, old: &Self) {
        self.unsaved.extend(old.days.keys());
    }

    /// A negative sum takes spend back.
    pub fn add(&mut self, at: Timestamp, sum: Sum, now: Timestamp) {
        self.total += sum;
        *self.days.entry(day_of(at)).or_default().entry(quarter_of(at)).or_default() += sum;
        self.unsaved.insert(day_of(at));
        if self.days.len() > KEPT_DAYS
            && let Some(oldest) = self.days.keys().copied().find(|day| *day != day_of(now))
        {
            self.days.remove(&oldest);
            self.unsaved.insert(oldest);
        }
    }

    /// Replaces the spend of the quarter that starts then, or with none the total.
    pub(super) fn set(&mut self, at: Option<Timestamp>, sum: Sum, now: Timestamp) {
        let total = if at.is_some() { self.total } else { sum };
        if let Some(at) = at {
            let old = self.days.get(&day_of(at)).and_then(|day| day.get(&quarter_of(at))).copied();
            self.add(at, sum - old.unwrap_or_default(), now);
        }
        self.total = total;
    }

    /// Each quarter's spend, with its start.
    pub fn during(&self, span: &Range<Timestamp>) -> impl Iterator<Item = (Timestamp, Sum)> + use<'_> {
        let quarters = quarter_of(span.start)..quarter_of(span.end);
        let days = self.days.range(day_of(span.start)..=day_of(span.end));
        days.flat_map(move |(_, day)| day.range(quarters.clone()))
            .map(|(quarter, sum)| (Timestamp::from_second(quarter * QUARTER_SECONDS).unwrap_or_default(), *sum))
    }
}
