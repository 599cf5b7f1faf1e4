//! A project's running totals, so that no budget question has to read the ledger.

use std::path::Path;

use forge_config::Period;
use forge_models::{Tokens, Usd};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Entry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub spent: Usd,
    pub unpriced: Tokens,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The project's folder in its main checkout.
    pub path: String,
    pub first_seen: Timestamp,
    pub reset_at: Option<Timestamp>,
    /// The day that `month` and `day` are of.
    as_of: Date,
    total: Tally,
    month: Tally,
    day: Tally,
}

impl Account {
    pub fn new(path: &Path, now: Timestamp) -> Self {
        Self { path: path.to_string_lossy().into_owned(), first_seen: now, ..Self::default() }
    }

    /// A clock that is set back does not start a new period.
    pub fn tally(&self, period: Period, today: Date) -> Tally {
        match period {
            Period::Total => self.total,
            Period::Month if today.first_of_month() <= self.as_of => self.month,
            Period::Day if today <= self.as_of => self.day,
            _ => Tally::default(),
        }
    }

    /// Whether the entry counts against the ceiling, in its own period.
    pub fn counts(&self, entry: &Entry) -> bool {
        !entry.earlier && !entry.written_off && self.reset_at.is_none_or(|reset| entry.at >= reset)
    }

    pub fn replace(&mut self, old: Option<&Entry>, new: Option<&Entry>, today: Date) {
        (self.month, self.day) = (self.tally(Period::Month, today), self.tally(Period::Day, today));
        self.as_of = self.as_of.max(today);
        if let Some(old) = old {
            self.each_tally_of(old, today, |tally| {
                tally.spent = (tally.spent - (old.cost - old.carried)).max(Usd::ZERO);
                tally.unpriced -= old.unpriced;
            });
        }
        if let Some(new) = new {
            self.each_tally_of(new, today, |tally| {
                tally.spent += new.cost - new.carried;
                tally.unpriced += new.unpriced;
            });
        }
    }

    pub fn reset(&mut self, now: Timestamp) {
        *self = Self { reset_at: Some(now), ..Self::new(Path::new(&self.path), self.first_seen) };
    }

    fn each_tally_of(&mut self, entry: &Entry, today: Date, change: impl Fn(&mut Tally)) {
        if self.counts(entry) {
            change(&mut self.total);
            if entry.label.day >= today.first_of_month() {
                change(&mut self.month);
            }
            if entry.label.day >= today {
                change(&mut self.day);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::ledger::Label;

    fn dollar(day: Date) -> Entry {
        Entry { label: Label { day, ..Label::default() }, cost: Usd::from_dollars(1.0), ..Entry::default() }
    }

    fn spent(account: &Account, today: Date) -> [f64; 3] {
        [Period::Day, Period::Month, Period::Total].map(|period| account.tally(period, today).spent.dollars())
    }

    #[test]
    fn days_and_months_start_afresh_and_the_total_does_not() {
        let mut account = Account::default();
        for day in [date(2026, 11, 30), date(2026, 12, 30), date(2026, 12, 31)] {
            account.replace(None, Some(&dollar(day)), day);
        }
        assert_eq!(spent(&account, date(2026, 12, 31)), [1.0, 2.0, 3.0]);
        assert_eq!(spent(&account, date(2027, 1, 1)), [0.0, 0.0, 3.0]);
        assert_eq!(spent(&account, date(2026, 12, 30)), [1.0, 2.0, 3.0], "a clock set back frees nothing");
    }

    #[test]
    fn a_late_entry_counts_in_its_own_period() {
        let mut account = Account::default();
        account.replace(None, Some(&dollar(date(2026, 12, 1))), date(2026, 12, 31));
        assert_eq!(spent(&account, date(2026, 12, 31)), [0.0, 1.0, 1.0]);
    }

    #[test]
    fn removing_an_entry_from_before_a_reset_frees_nothing() {
        let (mut account, today) = (Account::default(), date(2026, 12, 31));
        let reset = Timestamp::from_second(100).unwrap();
        account.replace(None, Some(&dollar(today)), today);
        account.reset(reset);
        account.replace(Some(&dollar(today)), Some(&Entry { at: reset, ..dollar(today) }), today);
        assert_eq!(spent(&account, today), [1.0; 3]);
    }
}
