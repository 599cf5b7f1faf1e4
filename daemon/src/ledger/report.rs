//! Summing the running totals: a [`Query`] gives a [`Report`], whose rows are [`By`] one thing or another.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{panic, thread};

use forge_config::Period;
use jiff::civil::Date;
use rustc_hash::FxHashMap;

use super::calendar::start_of;
use super::sheet::{COLUMNS, Sheet};
use super::{Ledger, Ledgers, Sum};
use crate::clock;
use crate::store::{StoreError, Titles};

/// Past this many, the cheapest rows are summed in one.
const MAX_ROWS: usize = 1000;
/// Projects are summed on up to this many threads.
const THREADS: usize = 4;
/// What other machines' spend is listed under, where only this one's has names.
const ELSEWHERE: &str = "(other machines)";

forge_config::choice! {
    /// What spend is grouped by. The order is that of a sheet's columns.
    By {
        Project = "project", Agent = "agent", Model = "model", Phase = "phase", Session = "session", Unit = "unit",
        Branch = "branch", Machine = "machine", Person = "person", Day = "day", Week = "week", Month = "month"
    }
}

#[derive(Clone, Default)]
pub struct Query {
    /// `None` is all of them.
    pub project: Option<Arc<Ledger>>,
    /// The first day and the last.
    pub since: Option<Date>,
    pub until: Option<Date>,
    pub session: Option<String>,
    /// Everyone's machines, and not only the person's.
    pub team: bool,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// Empty for spend that has none. A week is named by its Monday, and a project by its folder.
    pub name: String,
    /// Of a turn, or of a session that the user gave no name.
    pub title: Option<String>,
    pub sum: Sum,
}

#[derive(Default)]
pub struct Report {
    pub total: Sum,
    /// How fresh other machines' figures are, in a sentence, if this one has joined a database.
    pub freshness: Option<String>,
    ledgers: Vec<Arc<Ledger>>,
    columns: [Groups; COLUMNS],
}

#[derive(Default)]
struct Groups {
    places: FxHashMap<Box<str>, usize>,
    sums: Vec<Sum>,
}

impl Groups {
    fn place(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.sums.len());
            self.sums.push(Sum::default());
            self.sums.len() - 1
        })
    }

    fn add(&mut self, name: &str, sum: Sum) {
        let place = self.place(name);
        self.sums[place] += sum;
    }

    fn named(&self) -> impl Iterator<Item = (&str, &Sum)> {
        let all = self.places.iter().map(|(name, place)| (&**name, &self.sums[*place]));
        all.filter(|(_, sum)| !sum.is_zero())
    }
}

impl Ledgers {
    /// It blocks.
    pub fn report(&self, query: &Query) -> Result<Report, StoreError> {
        let mut ledgers = query.project.clone().map_or_else(|| self.all(), |project| Ok(vec![project]))?;
        ledgers.sort_by_cached_key(|ledger| ledger.path());
        let (person, link) = (self.known()?.unwrap_or_default().person, self.link());
        let machine = link.as_ref().map_or_else(crate::words::host_name, |link| link.machine.clone());
        let here = || Report::of(&ledgers, [&machine, &person], query);
        // Totals that cannot be read have been made again by the time that the error is returned.
        let mut report = here().or_else(|_| here())?;
        if let Some(everywhere) = self.shared_report(&machine, query)? {
            report = report.within(everywhere);
        }
        Ok(Report { ledgers, freshness: link.map(|link| link.summary(clock::now())), ..report })
    }
}

impl Report {
    fn of(ledgers: &[Arc<Ledger>], [machine, person]: [&str; 2], query: &Query) -> Result<Self, StoreError> {
        let sum_up = |some: &[Arc<Ledger>]| {
            let mut report = Self::default();
            for (ledger, path) in some.iter().map(|ledger| (ledger, ledger.path())) {
                ledger.each_sheet(|sheet| {
                    let mut sheet: Sheet<'_> = sheet;
                    for (by, name) in [(By::Project, &*path), (By::Machine, machine), (By::Person, person)] {
                        sheet.names[by as usize] = vec![name];
                    }
                    report.add(&sheet, query);
                })?;
            }
            Ok::<_, StoreError>(report)
        };
        thread::scope(|scope| {
            let shares = ledgers.chunks(ledgers.len().div_ceil(THREADS).max(1));
            let summing: Vec<_> = shares.map(|share| scope.spawn(move || sum_up(share))).collect();
            let mut parts = summing.into_iter().map(|part| part.join().unwrap_or_else(|why| panic::resume_unwind(why)));
            let first = parts.next().transpose()?.unwrap_or_default();
            parts.try_fold(first, |whole, part| Ok(whole.and(&part?)))
        })
    }

    fn and(mut self, other: &Self) -> Self {
        self.total += other.total;
        for (groups, more) in self.columns.iter_mut().zip(&other.columns) {
            more.named().for_each(|(name, sum)| groups.add(name, *sum));
        }
        self
    }

    /// The report of all machines, with this one's units and sessions, whose names are not shared.
    fn within(mut self, mut all: Self) -> Self {
        // An entry here may be another person's in the shared ledger, as a unit of a harness's file in git can.
        let elsewhere = all.total - self.total;
        for column in [By::Unit as usize, By::Session as usize] {
            all.columns[column] = std::mem::take(&mut self.columns[column]);
            if elsewhere.parts()[..9].iter().all(|part| *part >= 0) && elsewhere.calls > 0 {
                all.columns[column].add(ELSEWHERE, elsewhere);
            }
        }
        all
    }

    /// Adds the rows that the query takes.
    pub(super) fn add(&mut self, sheet: &Sheet<'_>, query: &Query) {
        let [since, until] = [query.since, query.until].map(|day| day.map(|day| day.to_string()));
        let path = query.project.as_ref().map(|ledger| ledger.path());
        let between = |by: By, first: &Option<String>, last: &Option<String>| {
            let is_in = |it: &&str| first.as_deref() <= Some(it) && last.as_deref().is_none_or(|last| *it <= last);
            (by as usize, sheet.names[by as usize].iter().map(is_in).collect::<Vec<_>>())
        };
        let session = between(By::Session, &query.session, &query.session);
        let filters = [between(By::Day, &since, &until), between(By::Project, &path, &path), session];
        let taken = sheet.rows.iter().filter(|(cell, _)| filters.iter().all(|(by, takes)| takes[cell[*by] as usize]));
        let rows: Vec<_> = taken.map(|(cell, parts)| (cell, Sum::of_parts(*parts))).collect();
        let total = rows.iter().map(|(_, sum)| *sum).sum();

        self.total += total;
        for (column, (groups, names)) in self.columns.iter_mut().zip(&sheet.names).enumerate() {
            if let [only] = names[..] {
                groups.add(only, total);
                continue;
            }
            let mut places = vec![None; names.len()];
            for (cell, sum) in &rows {
                let index = cell[column] as usize;
                let place = *places[index].get_or_insert_with(|| groups.place(names[index]));
                groups.sums[place] += *sum;
            }
        }
    }

    /// Dates come oldest first, and all else dearest first. Past 1,000 of the latter, the rest are "(others)".
    pub fn rows(&self, by: By) -> Vec<Row> {
        self.rows_up_to(by, MAX_ROWS)
    }

    pub fn rows_up_to(&self, by: By, limit: usize) -> Vec<Row> {
        let mut rows = match by {
            By::Day => return self.dated(|day| day.to_string()),
            By::Week => return self.dated(|day| start_of(Period::Week, day).to_string()),
            By::Month => return self.dated(|day| day.strftime("%Y-%m").to_string()),
            _ => dearest(self.columns[by as usize].named().collect(), limit),
        };
        if matches!(by, By::Unit | By::Session) {
            let mut untitled: FxHashMap<_, _> = rows.iter_mut().map(|row| (&*row.name, &mut row.title)).collect();
            for (name, title) in self.ledgers.iter().flat_map(|ledger| Titles::of(&ledger.store, &ledger.keys).all()) {
                if let Some(place) = untitled.remove(name.as_str()) {
                    *place = Some(title);
                }
            }
        }
        rows
    }

    fn dated(&self, name_of: impl Fn(Date) -> String) -> Vec<Row> {
        let mut sums = BTreeMap::<String, Sum>::new();
        for (day, sum) in self.columns[By::Day as usize].named() {
            *sums.entry(day.parse().map_or_else(|_| day.to_owned(), &name_of)).or_default() += *sum;
        }
        sums.into_iter().map(|(name, sum)| Row { name, title: None, sum }).collect()
    }
}

fn dearest(mut groups: Vec<(&str, &Sum)>, limit: usize) -> Vec<Row> {
    let mut others = Sum::default();
    if groups.len() > limit {
        groups.select_nth_unstable_by_key(limit, |(name, sum)| (Reverse(sum.cost), *name));
        groups.drain(limit..).for_each(|(_, sum)| others += *sum);
    }
    groups.sort_unstable_by_key(|(name, sum)| (Reverse(sum.cost), *name));
    let rows = groups.into_iter().map(|(name, sum)| Row { name: name.to_owned(), title: None, sum: *sum });
    rows.chain((!others.is_zero()).then(|| Row { name: "(others)".into(), title: None, sum: others })).collect()
}
