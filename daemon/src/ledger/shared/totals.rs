//! The shared totals, kept by the day so that reports need no network: the person's own, and the rest of the team's.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::ledger::report::{Groups, Report};
use crate::ledger::sheet::Column;
use crate::ledger::sum::Parts;
use crate::ledger::{Ledger, Ledgers, Query, Sum};
use crate::store::{Batch, Key, Store, StoreError};

/// What other machines' spend is listed under, where only this one's has names.
const ELSEWHERE: &str = "(other machines)";

/// A person, machine, project, agent, model, phase and branch, and their sum.
#[derive(Serialize, Deserialize)]
pub struct Total<Name>([Name; 7], Parts);

/// Which days are kept.
#[derive(Default, Serialize, Deserialize)]
pub struct Days {
    is_own: bool,
    /// The number of the last change that they hold. It is 0 until they have been read.
    pub seq: i64,
    days: BTreeSet<Date>,
}

impl Days {
    pub fn load(store: &Store, is_own: bool) -> Result<Self, StoreError> {
        let none = Self { is_own, ..Self::default() };
        Ok(store.get(&none.key())?.unwrap_or(none))
    }

    fn key(&self) -> Key {
        Key::new("shared-days").with(if self.is_own { "own" } else { "team" })
    }

    pub fn put(&mut self, batch: &mut Batch, day: Date, totals: &[Total<String>]) {
        let packed = postcard::to_allocvec(totals).expect("names and numbers can be packed");
        batch.put_bytes(self.key().with(day.to_string()), packed.into());
        self.days.insert(day);
    }

    pub fn save(&self, batch: &mut Batch) {
        batch.put(self.key(), self);
    }
}

pub(super) fn forget(store: &Store, batch: &mut Batch) -> Result<(), StoreError> {
    for kept in [Days::load(store, true)?, Days::load(store, false)?] {
        for day in &kept.days {
            batch.delete(kept.key().with(day.to_string()));
        }
        batch.delete(kept.key());
    }
    Ok(())
}

impl Ledgers {
    /// Widens a report of this machine's entries to the other machines', where the query covers them.
    pub(in crate::ledger) fn widen(&self, report: &mut Report, query: &Query) -> Result<(), StoreError> {
        let _settled = self.pool.hearing.read();
        let (known, link, own) = (self.known()?.unwrap_or_default(), self.link(), Days::load(&self.store, true)?);
        let machine = link.as_ref().map_or_else(crate::words::host_name, |link| link.machine.clone());
        report.freshness = link.map(|link| link.summary(clock::now()));
        let place = |ledger: &Arc<Ledger>| known.projects.get(ledger.keys.project());
        let wanted = query.project.as_ref().map(|ledger| place(ledger).filter(|place| place.has_remote));
        if own.seq == 0 || known.is_catching_up() || query.session.is_some() || wanted == Some(None) {
            let [people, machines, _] = &mut report.places;
            people.add(&known.person, report.total);
            machines.add(&machine, report.total);
            return Ok(());
        }

        let (wanted, mut total) = (wanted.flatten().map(|place| place.name.as_str()), Sum::default());
        let (mut by_day, mut groups) = (Groups::default(), <[Groups; 7]>::default());
        let takes =
            |day: &Date| query.since.is_none_or(|since| since <= *day) && query.until.is_none_or(|until| *day <= until);
        let mut add = |day: &str, names: [&str; 7], sum: Sum| {
            if wanted.is_none_or(|wanted| wanted == names[2]) {
                groups.iter_mut().zip(names).for_each(|(groups, name)| groups.add(name, sum));
                by_day.add(day, sum);
                total += sum;
            }
        };
        for kept in [Some(own), query.team.then(|| Days::load(&self.store, false)).transpose()?].into_iter().flatten() {
            for day in kept.days.iter().filter(|day| takes(day)).map(Date::to_string) {
                let packed = self.store.get_bytes(&kept.key().with(&day))?.unwrap_or_default();
                let totals: Vec<Total<&str>> =
                    postcard::from_bytes(&packed).map_err(|_| StoreError::Record("other machines' totals".into()))?;
                totals.into_iter().for_each(|Total(names, parts)| add(&day, names, Sum::of_parts(parts)));
            }
        }
        let mut ledgers = self.all()?;
        ledgers.sort_by_cached_key(|ledger| ledger.path());
        for ledger in &ledgers {
            let name = place(ledger).map_or_else(|| ledger.path(), |place| place.name.clone());
            for (_, change) in ledger.unsent() {
                for (it, sum) in change.sums().filter(|(line, _)| takes(&line.day)) {
                    let names = [&known.person, &machine, &name, &it.agent, &it.model, &it.phase, &it.branch];
                    add(&it.day.to_string(), names.map(String::as_str), sum);
                }
            }
        }

        let [people, machines, projects, agents, models, phases, branches] = groups;
        // A project that is here is named by its folder, as without other machines.
        let mut by_folder = Groups::default();
        for (name, sum) in projects.named() {
            let here =
                query.project.iter().chain(&ledgers).find(|it| place(it).is_some_and(|place| place.name == name));
            by_folder.add(&here.map_or_else(|| name.to_owned(), |ledger| ledger.path()), *sum);
        }
        let shared = [Column::Day, Column::Agent, Column::Model, Column::Phase, Column::Branch];
        for (column, groups) in shared.into_iter().zip([by_day, agents, models, phases, branches]) {
            report.columns[column as usize] = groups;
        }
        // An entry here may be another person's in the shared ledger, as a unit of a harness's file in git can.
        let elsewhere = total - report.total;
        if elsewhere.parts()[..9].iter().all(|part| *part >= 0) && elsewhere.calls > 0 {
            [Column::Unit, Column::Session]
                .iter()
                .for_each(|it| report.columns[*it as usize].add(ELSEWHERE, elsewhere));
        }
        (report.total, report.places) = (total, [people, machines, by_folder]);
        Ok(())
    }
}
