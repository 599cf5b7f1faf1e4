//! Reading the database's rows. One that cannot be read is [`Skipped`], and the user is told.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::messages::{Quarter, Row, ScopeNews, Since};
use crate::ledger::Sum;
use crate::ledger::shared::{Heard, Known, Rule, put_day};
use crate::store::Batch;

/// What was passed over, for the user.
#[derive(Default)]
pub struct Skipped(pub Vec<String>);

impl Skipped {
    const KEPT: usize = 10;

    pub fn read<T: DeserializeOwned>(&mut self, place: &str, row: &RawValue) -> Option<T> {
        self.parse(place, row.get())
    }

    pub fn parse<T: DeserializeOwned>(&mut self, place: &str, row: &str) -> Option<T> {
        let unreadable = |error| self.note(format!("a row of {place} cannot be read, and was skipped: {error}"));
        serde_json::from_str(row).map_err(unreadable).ok()
    }

    pub fn note(&mut self, message: String) {
        if self.0.len() < Self::KEPT && !self.0.contains(&message) {
            tracing::warn!("{message}");
            self.0.push(message);
        }
    }

    pub fn take_scopes(&mut self, scopes: Vec<ScopeNews>, known: &mut Known, heard: &mut Heard) {
        let old_rules = std::mem::take(&mut known.rules);
        for it in scopes {
            for (number, parts) in it.counts.iter().filter_map(|row| self.read::<Quarter>("forge.counts", row)) {
                let sum = |(is_covered, cost, guessed, unpriced)| {
                    Sum { cost, guessed, unpriced, ..Sum::default() }.covered(is_covered)
                };
                heard.counts.push((it.scope.clone(), number, parts.into_iter().map(sum).sum()));
            }
            // A ceiling that cannot be read stays as it was.
            let read = |row: Row| self.read::<Rule>("forge.limits", &row).or(old_rules.get(&it.scope).cloned());
            known.rules.insert(it.scope.clone(), it.limit.and_then(read).unwrap_or_default());
            heard.others.insert(it.scope, it.leases);
        }
    }

    /// Returns the last.
    pub fn take_days(&mut self, rows: &[(Row, Vec<Row>)], is_own: bool, batch: &mut Batch) -> Option<Date> {
        let taken = rows.iter().filter_map(|(day, totals)| {
            let day = self.read("forge.totals", day)?;
            let totals: Vec<_> = totals.iter().filter_map(|row| self.read("forge.totals", row)).collect();
            put_day(batch, is_own, day, &totals);
            Some(day)
        });
        taken.max()
    }
}

/// Those that are new are read whole.
pub fn scopes(known: &Known) -> Vec<Since> {
    let projects = known.projects.keys().map(|key| Some(key.as_str()));
    let all: BTreeSet<_> =
        projects.chain([None]).filter_map(|project| known.scope(project)).chain([known.each()]).collect();
    let since = |scope: &String| if known.rules.contains_key(scope) { known.seq } else { 0 };
    all.into_iter().map(|name| Since { since: since(&name), name }).collect()
}
