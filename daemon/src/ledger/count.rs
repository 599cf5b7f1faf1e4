//! A project's [`Count`]: its spend since the last reset, by the quarter of an hour. Every time zone's midnight falls
//! between two of those, so one count serves ceilings of any period and zone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use super::Sum;
use crate::store::{Batch, Key, Store, StoreError};

pub const QUARTER_SECONDS: i64 = 15 * 60;
const QUARTERS_A_DAY: i64 = 96;
/// The quarter that stands for all time, as in the shared ledger.
const ALL_TIME: i64 = 0;
/// A month, and some to spare for days that a wrong clock gave.
pub const KEPT_DAYS: usize = 40;

/// The number of the quarter of an hour that holds this moment.
pub fn quarter_of(at: Timestamp) -> i64 {
    at.as_second().div_euclid(QUARTER_SECONDS).max(ALL_TIME + 1)
}

#[derive(Default)]
pub struct Count {
    /// By the day in UTC, which is stored as one row, and then by the quarter.
    days: BTreeMap<i64, BTreeMap<i64, Sum>>,
    unsaved: BTreeSet<i64>,
}

impl Count {
    pub(super) fn load(store: &Store, rows: &Key) -> Result<Self, StoreError> {
        let days = store.scan(rows).map(|row| row.map(|(_, day)| day));
        Ok(Self { days: days.collect::<Result<_, _>>()?, unsaved: BTreeSet::new() })
    }

    pub(super) fn save(&mut self, batch: &mut Batch, rows: &Key) {
        while let Some(day) = self.unsaved.pop_first() {
            let key = rows.clone().with(day.to_string());
            match self.days.get(&day) {
                Some(quarters) => batch.put(key, &(day, quarters)),
                None => batch.delete(key),
            };
        }
    }

    pub fn total(&self) -> Sum {
        self.days.get(&ALL_TIME).and_then(|day| day.get(&ALL_TIME)).copied().unwrap_or_default()
    }

    /// A negative sum takes spend back.
    pub fn add(&mut self, at: Timestamp, sum: Sum) {
        *self.quarter_mut(ALL_TIME) += sum;
        *self.quarter_mut(quarter_of(at)) += sum;
    }

    /// The oldest other day makes room for it.
    pub(super) fn quarter_mut(&mut self, quarter: i64) -> &mut Sum {
        let day = quarter / QUARTERS_A_DAY;
        if self.days.len() > KEPT_DAYS
            && !self.days.contains_key(&day)
            && let Some(oldest) = self.days.keys().copied().find(|day| *day != ALL_TIME)
        {
            self.days.remove(&oldest);
            self.unsaved.insert(oldest);
        }
        self.unsaved.insert(day);
        self.days.entry(day).or_default().entry(quarter).or_default()
    }

    /// Each quarter's spend, with its start.
    pub fn during(&self, span: &Range<Timestamp>) -> impl Iterator<Item = (Timestamp, Sum)> + use<'_> {
        let quarters = quarter_of(span.start)..quarter_of(span.end);
        let days = self.days.range(quarters.start / QUARTERS_A_DAY..=quarters.end / QUARTERS_A_DAY);
        days.flat_map(move |(_, day)| day.range(quarters.clone()))
            .map(|(quarter, sum)| (Timestamp::from_second(quarter * QUARTER_SECONDS).unwrap_or_default(), *sum))
    }
}
