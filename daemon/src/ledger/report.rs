//! Summing the running totals: a [`Query`] gives a [`Report`], whose rows are [`By`] one thing or another.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{panic, thread};

use forge_config::Period;
use jiff::civil::Date;
use rustc_hash::FxHashMap;

use super::calendar::start_of;
use super::sheet::{COLUMNS, Column, Line, Sheet};
use super::{Ledger, Ledgers, Sum};
use crate::store::{StoreError, Titles};

/// Past this many, the cheapest rows are summed in one.
const MAX_ROWS: usize = 1000;
/// Projects are summed on up to this many threads.
const THREADS: usize = 4;

forge_config::choice! {
    /// What spend is grouped by.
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
    projects: Vec<(Arc<Ledger>, Sum)>,
    pub(super) columns: [Groups; COLUMNS],
    /// By person, by machine and by project.
    pub(super) places: [Groups; 3],
}

#[derive(Default)]
pub(super) struct Groups {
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

    pub(super) fn add(&mut self, name: &str, sum: Sum) {
        let place = self.place(name);
        self.sums[place] += sum;
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&str, &Sum)> {
        let all = self.places.iter().map(|(name, place)| (&**name, &self.sums[*place]));
        all.filter(|(_, sum)| !sum.is_zero())
    }
}

impl Ledgers {
    /// It blocks.
    pub fn report(&self, query: &Query) -> Result<Report, StoreError> {
        // Totals that cannot be read have been made again by the time that the error is returned.
        let mut ledgers = match &query.project {
            Some(project) => vec![Arc::clone(project)],
            None => self.all()?,
        };
        ledgers.sort_by_cached_key(|ledger| ledger.path());
        let mut report = Report::of(&ledgers, query).or_else(|_| Report::of(&ledgers, query))?;
        self.widen(&mut report, query)?;
        Ok(report)
    }
}

impl Report {
    fn of(ledgers: &[Arc<Ledger>], query: &Query) -> Result<Self, StoreError> {
        let mut report = thread::scope(|scope| {
            let shares = ledgers.chunks(ledgers.len().div_ceil(THREADS).max(1));
            let summing: Vec<_> = shares.map(|share| scope.spawn(move || Self::of_share(share, query))).collect();
            let mut parts = summing.into_iter().map(|part| part.join().unwrap_or_else(|why| panic::resume_unwind(why)));
            let first = parts.next().transpose()?.unwrap_or_default();
            parts.try_fold(first, |whole, part| Ok::<_, StoreError>(whole.and(part?)))
        })?;
        report.total = report.projects.iter().map(|(_, own)| *own).sum();
        report.projects.iter().for_each(|(ledger, own)| report.places[2].add(&ledger.path(), *own));
        Ok(report)
    }

    fn of_share(ledgers: &[Arc<Ledger>], query: &Query) -> Result<Self, StoreError> {
        let mut report = Self::default();
        for ledger in ledgers {
            let mut own = Sum::default();
            ledger.each_sheet(|sheet| own += report.add(sheet, query))?;
            report.projects.push((Arc::clone(ledger), own));
        }
        Ok(report)
    }

    fn and(mut self, other: Self) -> Self {
        self.projects.extend(other.projects);
        for (groups, more) in self.columns.iter_mut().zip(&other.columns) {
            more.named().for_each(|(name, sum)| groups.add(name, *sum));
        }
        self
    }

    /// Returns the sum of the rows that the query takes.
    fn add(&mut self, sheet: &Sheet<'_>, query: &Query) -> Sum {
        let [since, until] = [query.since, query.until].map(|day| day.map(|day| day.to_string()));
        let in_range = |day: &&str| {
            since.as_deref().is_none_or(|since| since <= *day) && until.as_deref().is_none_or(|until| *day <= until)
        };
        let days: Vec<bool> = sheet.names[Column::Day as usize].iter().map(in_range).collect();
        let is_wanted = |name: &&str| query.session.as_deref().is_none_or(|session| session == *name);
        let sessions: Vec<bool> = sheet.names[Column::Session as usize].iter().map(is_wanted).collect();

        let is_taken = |Line { cell, .. }: &&Line| {
            days[cell[Column::Day as usize] as usize] && sessions[cell[Column::Session as usize] as usize]
        };
        let rows: Vec<_> = sheet.rows.iter().filter(is_taken).collect();
        let total = rows.iter().map(|row| row.sum).sum();

        for (column, (groups, names)) in self.columns.iter_mut().zip(&sheet.names).enumerate() {
            if let [only] = names[..] {
                groups.add(only, total);
                continue;
            }
            let mut places = vec![None; names.len()];
            for Line { cell, sum } in &rows {
                let index = cell[column] as usize;
                let place = *places[index].get_or_insert_with(|| groups.place(names[index]));
                groups.sums[place] += *sum;
            }
        }
        total
    }

    /// Dates come oldest first, and all else dearest first. Past 1,000 of the latter, the rest are "(others)".
    pub fn rows(&self, by: By) -> Vec<Row> {
        self.rows_up_to(by, MAX_ROWS)
    }

    pub fn rows_up_to(&self, by: By, limit: usize) -> Vec<Row> {
        let of = |column: Column| dearest(self.columns[column as usize].named().collect(), limit);
        let titled = |mut rows: Vec<Row>| {
            let mut untitled: FxHashMap<_, _> =
                rows.iter_mut().map(|row| (row.name.as_str(), &mut row.title)).collect();
            for (name, title) in
                self.projects.iter().flat_map(|(ledger, _)| Titles::of(&ledger.store, &ledger.keys).all())
            {
                if let Some(place) = untitled.remove(name.as_str()) {
                    *place = Some(title);
                }
            }
            rows
        };
        match by {
            By::Person => dearest(self.places[0].named().collect(), limit),
            By::Machine => dearest(self.places[1].named().collect(), limit),
            By::Project => dearest(self.places[2].named().collect(), limit),
            By::Agent => of(Column::Agent),
            By::Model => of(Column::Model),
            By::Branch => of(Column::Branch),
            By::Phase => of(Column::Phase),
            By::Unit => titled(of(Column::Unit)),
            By::Session => titled(of(Column::Session)),
            By::Day => self.dated(|day| day.to_string()),
            By::Week => self.dated(|day| start_of(Period::Week, day).to_string()),
            By::Month => self.dated(|day| day.strftime("%Y-%m").to_string()),
        }
    }

    fn dated(&self, name_of: impl Fn(Date) -> String) -> Vec<Row> {
        let mut sums = BTreeMap::<String, Sum>::new();
        for (day, sum) in self.columns[Column::Day as usize].named() {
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
