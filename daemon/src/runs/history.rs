//! Showing and clearing what was learned.

use std::cmp::Reverse;

use forge_routing::{Attempts, History, PatternView, Work};

use super::Past;
use crate::error::Error;
use crate::ledger::UnitRecord;
use crate::projects::Project;
use crate::store::Batch;

/// The turns and sub-agents' runs that are listed. Older ones can still be rated by their id.
const RECENT_TURNS: usize = 50;

/// The latest finished runs, turns and sub-agents' runs, newest first: of the project, or of the session with this name.
pub fn recent(project: &Project, session: Option<&str>) -> Result<Vec<Past>, Error> {
    let (ledger, state) = (&project.ledger, project.ledger.lock()?);
    let runs = state.recent_runs.iter().filter_map(|id| state.run(&ledger.store, id).transpose());
    let mut all: Vec<_> = runs.collect::<Result<Vec<_>, _>>()?.iter().filter_map(Past::of_run).collect();
    drop(state);
    let is_wanted = |work: &Work| session.is_none_or(|name| work.session.booked_as() == name);
    all.retain(|past| is_wanted(past));
    let turns = project.learning.turns.latest().into_iter().filter(|turn| is_wanted(turn));
    all.extend(turns.take(RECENT_TURNS).map(Past::of_turn));
    all.sort_by_key(|past| Reverse(past.ended));
    Past::label(project, &mut all)?;
    Ok(all)
}

/// What each pattern has seen of each tier, and of each model and effort.
pub fn patterns(project: &Project) -> Result<Vec<PatternView>, Error> {
    let (turns, history) = (project.learning.turns.latest(), project.learning.lock()?);
    Ok([history.view(), history.view_of_turns(turns.iter().rev().map(|turn| (&turn.work, turn.cost)))].concat())
}

/// Forgets outcomes, turns, ratings and which units failed. The ledger stays.
pub fn clear(project: &Project) -> Result<(), Error> {
    let ledger = &project.ledger;
    let (mut state, mut batch) = (ledger.lock_to_change()?, Batch::default());
    for row in ledger.store.scan::<UnitRecord>(&ledger.keys.units()) {
        let (key, record) = row?;
        if record.attempts != Attempts::default() {
            batch.put(key, &UnitRecord { attempts: Attempts::default(), ..record });
        }
    }
    for row in ledger.store.scan::<String>(&ledger.keys.last_runs()) {
        batch.delete(row?.0);
    }
    state.recent_runs.clear();
    batch.delete(ledger.keys.recent_runs());
    project.learning.turns.clear(&mut batch);
    let mut history = project.learning.lock()?;
    project.learning.replace(&mut history, History::default(), &mut batch);
    let written = ledger.store.commit(batch);
    drop((state, history));
    written.wait()?;
    project.history_file.update();
    Ok(())
}
