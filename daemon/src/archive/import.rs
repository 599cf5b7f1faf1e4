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
use super::twins;
use crate::clock;
use crate::error::Error;
use crate::ledger::{Entry, Ledger, UnitRecord};
use crate::projects::{Projects, Records};
use crate::store::Batch;

/// How many entries are merged before other calls get the ledger.
const ENTRIES_AT_ONCE: usize = 1000;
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
    let (project, twins, entries, reply) = Default::default();
    let mut merger = Merger { projects, here, others: projects.ledgers.all()?, project, twins, entries, reply };
    document::read(file, |record| merger.take(record))?;
    merger.book()?;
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
            Record::Ceilings(it) | Record::UserCeilings(it) if it.is_negative() => "a ceiling is negative",
            Record::UserCeilings(_) => return Ok(()),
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

struct Merger<'a> {
    projects: &'a Projects,
    /// With a folder to import into, an entry that another project holds is taken from it. Else it is left there.
    here: Option<&'a Path>,
    /// Every ledger that was there before.
    others: Vec<Arc<Ledger>>,
    project: Option<Records>,
    /// Those of the others that hold some of this project's entries.
    twins: Vec<Arc<Ledger>>,
    /// To book in one step, by their ids.
    entries: Vec<(String, Entry)>,
    reply: Imported,
}

impl Merger<'_> {
    fn take(&mut self, record: Record) -> Result<(), Error> {
        let (mut batch, warnings) = (Batch::default(), &mut self.reply.warnings);
        match (record, &self.project) {
            (Record::Project { path }, _) => {
                self.book()?;
                let path = self.here.unwrap_or(Path::new(&path));
                if !path.exists() {
                    let advice =
                        "if it has moved, run `forgectl export --from OLD_PATH | forgectl import --here` in it";
                    self.reply.warnings.push(format!("{} does not exist here; {advice}", path.display()));
                }
                self.reply.projects.push(path.display().to_string());
                (self.project, self.twins) = (Some(self.projects.records(path)), Vec::new());
            }
            (Record::UserCeilings(own), _) => {
                warnings.extend(own.add_to(&self.projects.ceiling_folder(None), "yours")?)
            }
            (_, None) => {}
            (Record::Ceilings(own), Some(Records { ledger, .. })) => {
                warnings.extend(own.add_to(&self.projects.ceiling_folder(Some(ledger)), &ledger.path())?);
            }
            (Record::History(history), Some(Records { ledger, learning, .. })) => {
                let mut own = learning.lock_to_change()?;
                let mut merged = own.clone();
                if let lost @ 1.. = merged.merge(history) {
                    warnings.push(format!(
                        "the log of ratings in {} is full, so the {lost} oldest have left it",
                        ledger.path()
                    ));
                }
                learning.replace(&mut own, merged, &mut batch);
                ledger.store.commit(batch);
            }
            (Record::RecentRuns(runs), Some(Records { ledger, .. })) => {
                let mut state = ledger.lock_to_change()?;
                if state.recent_runs.is_empty() {
                    for run in runs.into_iter().filter(|run| run.outcome.is_some()) {
                        state.recent_runs.push_back(run.id.clone());
                        state.save_run(&mut batch, run, clock::now());
                    }
                    batch.put(ledger.keys.recent_runs(), &state.recent_runs);
                    ledger.store.commit(batch);
                }
            }
            (Record::Unit(record), Some(Records { ledger, .. })) => {
                let (_alone, key) = (ledger.lock_to_change()?, ledger.keys.unit(&record.unit));
                if ledger.store.get::<UnitRecord>(&key)?.is_none() {
                    ledger.store.write(|batch| _ = batch.put(key, &record));
                }
            }
            (Record::Entry { id, entry }, _) => self.entries.push((id, *entry)),
        }
        if self.entries.len() >= ENTRIES_AT_ONCE { self.book() } else { Ok(()) }
    }

    /// Books the entries that have gathered, and waits until they and all before them are on the disk.
    fn book(&mut self) -> Result<(), Error> {
        let Some(Records { ledger, .. }) = &self.project else { return Ok(()) };
        for other in &self.others {
            let is_new = !self.twins.iter().chain([ledger]).any(|known| Arc::ptr_eq(known, other));
            if is_new && twins::holds_some(other, &self.entries)? {
                let fate = if self.here.is_some() { "has moved here from" } else { "stays with" };
                self.reply
                    .warnings
                    .push(format!("spend that was booked already {fate} {}, and counts once", other.path()));
                self.twins.push(Arc::clone(other));
            }
        }
        let mut locked = self.twins.iter().map(|twin| twin.lock_to_change()).collect::<Result<Vec<_>, _>>()?;
        let (mut state, mut batch) = (ledger.lock_to_change()?, Batch::default());
        let (mut seen, mut taken, mut new) = (HashSet::new(), Vec::new(), Vec::new());
        // The store does not show this batch's own entries yet.
        for (id, mut entry) in mem::take(&mut self.entries).into_iter().filter(|(id, _)| seen.insert(id.clone())) {
            let mut is_known = false;
            for (place, twin) in self.twins.iter().enumerate() {
                let Some(held) = twins::copy_in(twin, &id, &entry)? else { continue };
                // It may have grown since the export.
                entry.sum = std::cmp::max_by_key(entry.sum, held.sum, |sum| (sum.calls, sum.cost));
                is_known = self.here.is_none();
                taken.extend(self.here.map(|_| (place, id.clone(), held)));
            }
            let old: Option<Entry> = ledger.store.get(&ledger.keys.entries().with(&id))?;
            // An entry only grows, so the larger of two versions is the later.
            let version = |it: &Entry| (it.duplicate, it.sum.calls, it.sum.cost, !it.earlier);
            if is_known || old.as_ref().is_some_and(|old| version(old) >= version(&entry)) {
                self.reply.skipped += 1;
            } else {
                let written_off = entry.written_off || state.account.was_reset_since(entry.at, clock::now());
                new.push((id, old, Entry { written_off, sum: entry.sum.bounded(), ..entry }));
            }
        }
        self.reply.entries += new.len() as u64;
        taken.iter().for_each(|(place, id, held)| locked[*place].give_up(&mut batch, id, held));
        state.rebook_all(&mut batch, new.iter().map(|(id, old, new)| (id.as_str(), old.as_ref(), Some(new))));
        let written = ledger.store.commit(batch);
        drop((state, locked));
        Ok(written.wait()?)
    }
}
