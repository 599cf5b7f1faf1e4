//! Merging an export into the store.

use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::mem;
use std::path::Path;
use std::sync::Arc;

use forge_models::Usd;
use parking_lot::Mutex;

use super::document::{self, Record};
use super::twins::Twins;
use crate::clock;
use crate::error::Error;
use crate::ledger::{Entry, Ledger, State, UnitRecord};
use crate::projects::{Projects, Records};
use crate::store::Batch;

/// How many records are merged before other calls get the ledger.
const RECORDS_AT_ONCE: usize = 1000;
const MAX_ID_BYTES: usize = 64;

#[derive(Default)]
pub struct Imported {
    pub projects: Vec<String>,
    pub entries: u64,
    pub skipped: u64,
    pub warnings: Vec<String>,
}

/// It blocks. An import that is cut short can be run again.
pub fn import(projects: &Projects, mut file: &File, here: Option<&Path>) -> Result<Imported, Error> {
    if check(file)? > 1 && here.is_some() {
        return Err(Error::invalid("--here needs an export of one project; make one with `forgectl export --project`"));
    }
    file.rewind().map_err(Error::unmet)?;

    // An import may hold two ledgers at once, which nothing else does.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let mut merger = Merger { others: projects.ledgers.all()?, moves: here.is_some(), ..Merger::default() };
    document::read(file, |record| {
        if let Record::Project { path } = &record {
            merger.flush()?;
            let (old_path, path) = (Path::new(path), here.unwrap_or(Path::new(path)));
            if !path.exists() {
                let advice = "if it has moved, run `forgectl export --from OLD_PATH | forgectl import --here` in it";
                merger.reply.warnings.push(format!("{} does not exist here; {advice}", path.display()));
            }
            merger.reply.projects.push(path.display().to_string());
            let records = projects.records(path);
            for old in merger.others.iter().filter(|old| Path::new(&old.path()) == old_path && !old_path.exists()) {
                projects.hand_over_ceiling(old, &records.ledger).map_err(Error::unmet)?;
            }
            (merger.project, merger.twins) = (Some(records), Twins::default());
        }
        merger.records.push(record);
        if merger.records.len() >= RECORDS_AT_ONCE { merger.flush() } else { Ok(()) }
    })?;
    merger.flush()?;
    Ok(merger.reply)
}

/// Returns the number of projects.
fn check(file: &File) -> Result<usize, Error> {
    let mut projects = 0;
    document::read(file, |record| {
        let fault = match &record {
            Record::Project { path } if Path::new(path).is_absolute() => {
                projects += 1;
                return Ok(());
            }
            Record::Project { .. } => "a project's path is not absolute",
            _ if projects == 0 => "a record comes before its project",
            Record::Entry { id, .. } if id.is_empty() || id.len() > MAX_ID_BYTES => "an entry has a bad id",
            Record::Entry { entry, .. }
                if !(Usd::ZERO..=entry.sum.cost).contains(&entry.carried) || entry.sum.guessed < Usd::ZERO =>
            {
                "an entry has a negative cost"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(format!("nothing was imported, because {fault}; use a file from `forgectl export`")))
    })?;
    Ok(projects)
}

#[derive(Default)]
struct Merger {
    project: Option<Records>,
    /// Every ledger that was there before, and those of them that hold some of this project's entries.
    others: Vec<Arc<Ledger>>,
    twins: Twins,
    /// An entry that another project holds is taken from it. Else it is left there.
    moves: bool,
    records: Vec<Record>,
    /// To book in one step: each with its id, and what it replaces.
    entries: Vec<(String, Option<Entry>, Entry)>,
    reply: Imported,
}

impl Merger {
    fn flush(&mut self) -> Result<(), Error> {
        let Some(Records { ledger, learning, .. }) = self.project.clone() else { return Ok(()) };
        for twin in self.twins.find(&self.others, &ledger, &self.records)? {
            let fate = if self.moves { "has moved here from" } else { "stays with" };
            self.reply.warnings.push(format!("spend that was booked already {fate} {}, and counts once", twin.path()));
        }
        let twins = self.twins.ledgers();
        let mut twins =
            twins.iter().map(|twin| Ok((twin, twin.lock_to_change()?))).collect::<Result<Vec<_>, Error>>()?;
        let (mut state, mut batch) = (ledger.lock_to_change()?, Batch::default());
        let mut own = learning.lock()?;
        let mut seen = HashSet::new();
        let merged = mem::take(&mut self.records).into_iter().try_for_each(|record| match record {
            Record::History(history) => {
                let mut merged = own.clone();
                if let lost @ 1.. = merged.merge(history) {
                    let path = &state.account.path;
                    self.reply
                        .warnings
                        .push(format!("the log of ratings in {path} is full, so the {lost} oldest have left it"));
                }
                learning.replace(&mut own, merged, &mut batch);
                Ok(())
            }
            // The store does not show this batch's own entries yet.
            Record::Entry { ref id, .. } if !seen.insert(id.clone()) => Ok(()),
            Record::Entry { id, mut entry } => {
                for (twin, its_state) in &mut twins {
                    let Some(held) = Twins::copy_in(twin, &id, &entry)? else { continue };
                    if !self.moves {
                        self.reply.skipped += 1;
                        return Ok(());
                    }
                    its_state.give_up(&mut batch, &id, &held);
                    // It may have grown since the export.
                    entry.sum = std::cmp::max_by_key(entry.sum, held.sum, |sum| (sum.calls, sum.cost));
                }
                self.merge(&ledger, &mut state, &mut batch, Record::Entry { id, entry })
            }
            _ => self.merge(&ledger, &mut state, &mut batch, record),
        });
        let entries = mem::take(&mut self.entries);
        state.rebook_all(&mut batch, entries.iter().map(|(id, old, new)| (id.as_str(), old.as_ref(), Some(new))));
        let written = ledger.store.commit(batch);
        drop((state, own, twins));
        merged.and(written.wait().map_err(Error::from))
    }

    fn merge(&mut self, ledger: &Ledger, state: &mut State, batch: &mut Batch, record: Record) -> Result<(), Error> {
        match record {
            Record::Project { .. } | Record::History(_) => {}
            Record::RecentRuns(runs) if state.recent_runs.is_empty() => {
                for run in runs.into_iter().filter(|run| run.outcome.is_some()) {
                    state.recent_runs.push_back(run.id.clone());
                    state.save_run(batch, run, clock::now());
                }
                batch.put(ledger.keys.recent_runs(), &state.recent_runs);
            }
            Record::RecentRuns(_) => {}
            Record::Unit(record) => {
                let key = ledger.keys.unit(&record.unit);
                if ledger.store.get::<UnitRecord>(&key)?.is_none() {
                    batch.put(key, &record);
                }
            }
            Record::Entry { id, entry } => {
                let old: Option<Entry> = ledger.store.get(&ledger.keys.entries().with(&id))?;
                // An entry only grows, so the larger of two versions is the later.
                if old.as_ref().is_some_and(|old| {
                    (old.duplicate, old.sum.calls, old.sum.cost, entry.earlier)
                        >= (entry.duplicate, entry.sum.calls, entry.sum.cost, old.earlier)
                }) {
                    self.reply.skipped += 1;
                } else {
                    let written_off = entry.written_off || state.account.was_reset_since(entry.at, clock::now());
                    self.entries.push((id, old, Entry { written_off, sum: entry.sum.bounded(), ..*entry }));
                    self.reply.entries += 1;
                }
            }
        }
        Ok(())
    }
}
