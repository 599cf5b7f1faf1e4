//! The shared totals, kept as a sheet for each day so that reports need no network: the person's own, and the rest of
//! the team's.

use std::collections::HashMap;

use jiff::civil::Date;

use super::stored;
use crate::ledger::sheet::{COLUMNS, Sheet};
use crate::ledger::sum::Parts;
use crate::ledger::{By, Ledgers, Query, Report, Sum};
use crate::store::{Batch, Key, StoreError};

/// A person, machine, project, agent, model, phase and branch, and their sum.
pub type Total = ([String; 7], Parts);

fn days(is_own: bool) -> Key {
    stored().with(if is_own { "own-days" } else { "team-days" })
}

fn sheet_of<'a>(totals: impl Iterator<Item = (&'a str, &'a Total)>) -> Sheet<'a> {
    Sheet::of(totals.map(|(day, ([person, machine, project, agent, model, phase, branch], parts))| {
        let names: [&str; COLUMNS] = [project, agent, model, phase, "", "", branch, machine, person, day];
        (names, Sum::of_parts(*parts))
    }))
}

pub fn put_day(batch: &mut Batch, is_own: bool, day: Date, totals: &[Total]) {
    let day = day.to_string();
    batch.put_bytes(days(is_own).with(&day), sheet_of(totals.iter().map(|total| (&*day, total))).pack());
}

impl Ledgers {
    /// The report of all machines, if the query covers them. It has no units or sessions.
    pub(in crate::ledger) fn shared_report(&self, machine: &str, query: &Query) -> Result<Option<Report>, StoreError> {
        let (mut ledgers, _settled) = (self.all()?, self.pool.hearing.read());
        let known = self.known()?.unwrap_or_default();
        let is_local = query.project.as_ref().is_some_and(|ledger| known.scope(Some(ledger.keys.project())).is_none());
        if known.days_seq == 0 || known.is_catching_up() || query.session.is_some() || is_local {
            return Ok(None);
        }

        // A project that is here is named by its folder, as without other machines.
        let (mut folders, mut unsent) = (HashMap::new(), Vec::new());
        ledgers.sort_by_cached_key(|ledger| ledger.path());
        let places = ledgers.iter().rev().chain(&query.project).map(|it| (known.projects.get(it.keys.project()), it));
        folders.extend(places.filter_map(|(place, ledger)| Some((place?.name.as_str(), ledger.path()))));
        for ledger in &ledgers {
            let name = known.projects.get(ledger.keys.project()).map_or_else(|| ledger.path(), |it| it.name.clone());
            for (_, change) in ledger.unsent() {
                for (it, sum) in change.sums() {
                    let names = [&*known.person, machine, &name, &it.agent, &it.model, &it.phase, &it.branch];
                    unsent.push((it.day.to_string(), (names.map(String::from), sum.parts())));
                }
            }
        }
        let mut report = Report::default();
        let mut add = |sheet: Sheet<'_>| {
            let mut sheet: Sheet<'_> = sheet;
            for name in &mut sheet.names[By::Project as usize] {
                *name = folders.get(*name).map_or(*name, String::as_str);
            }
            report.add(&sheet, query);
        };
        add(sheet_of(unsent.iter().map(|(day, total)| (day.as_str(), total))));
        let since = query.since.map(|day| day.to_string()).unwrap_or_default();
        for rows in [Some(days(true)), query.team.then(|| days(false))].into_iter().flatten() {
            for row in self.store.scan_bytes(&rows, rows.clone().with(&since)) {
                add(Sheet::unpack(&row?.1)?);
            }
        }
        Ok(Some(report))
    }
}
