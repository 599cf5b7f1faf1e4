//! Writing an export.

use std::mem;
use std::path::{Path, PathBuf};

use super::ceilings::Ceilings;
use super::document::{FORMAT, Record, VERSION};
use crate::error::Error;
use crate::ledger::Entry;
use crate::projects::{Projects, Records};

const PIECE_BYTES: usize = 256 << 10;

/// Sends the document in pieces, one record to a line. It blocks.
pub fn export(
    projects: &Projects,
    only: Option<&Path>,
    send: impl Fn(Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut paths: Vec<PathBuf> = projects.ledgers.all()?.iter().map(|ledger| ledger.path().into()).collect();
    paths.retain(|path| only.is_none_or(|only| only == path));
    paths.sort();
    if let Some(path) = only.filter(|_| paths.is_empty()) {
        return Err(Error::NotFound(format!(
            "Forge knows no project at {}; `forgectl export` holds them all",
            path.display()
        )));
    }
    let mut piece = format!(r#"{{"format": "{FORMAT}", "version": {VERSION}, "records": ["#).into_bytes();
    let mut separator = "\n";
    let mut write = |record: Record| {
        piece.extend_from_slice(mem::replace(&mut separator, ",\n").as_bytes());
        serde_json::to_writer(&mut piece, &record).map_err(|error| Error::Internal(error.to_string()))?;
        if piece.len() >= PIECE_BYTES { send(mem::take(&mut piece)) } else { Ok(()) }
    };
    for path in paths {
        write_project(projects, &path, &mut write)?;
    }
    if let Some(ceilings) = Ceilings::of(&projects.ceiling_folder(None)).filter(|_| only.is_none()) {
        write(Record::UserCeilings(ceilings))?;
    }
    piece.extend_from_slice(b"\n]}\n");
    send(piece)
}

fn write_project(
    projects: &Projects,
    path: &Path,
    mut write: impl FnMut(Record) -> Result<(), Error>,
) -> Result<(), Error> {
    let Records { ledger, learning, .. } = projects.records(path);
    let ceilings = Ceilings::of(&projects.ceiling_folder(Some(&ledger)));
    let (account, history, recent) = {
        let state = ledger.lock()?;
        let recent = state.recent_runs.iter().filter_map(|id| state.run(&ledger.store, id).transpose());
        (state.account.clone(), learning.lock()?.clone(), recent.collect::<Result<_, _>>()?)
    };
    // A folder that Forge was merely asked about has nothing to move.
    let mut entries = ledger.store.scan::<Entry>(&ledger.keys.entries()).peekable();
    let mut units = ledger.store.scan(&ledger.keys.units()).peekable();
    if entries.peek().is_none() && units.peek().is_none() && history.patterns.is_empty() && ceilings.is_none() {
        return Ok(());
    }
    write(Record::Project { path: account.path.clone() })?;
    write(Record::History(history))?;
    write(Record::RecentRuns(recent))?;
    ceilings.map(Record::Ceilings).map_or(Ok(()), &mut write)?;
    for row in units {
        write(Record::Unit(row?.1))?;
    }
    for row in entries {
        let (key, entry) = row?;
        let entry = Box::new(Entry { written_off: !entry.earlier && !account.counts(&entry), resets: None, ..entry });
        write(Record::Entry { id: key.last_part().to_owned(), entry })?;
    }
    Ok(())
}
