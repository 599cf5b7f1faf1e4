//! Showing and clearing what was learned.

use forge_routing::{Attempts, History};

use crate::error::Error;
use crate::ledger::{Run, UnitRecord};
use crate::projects::Project;
use crate::store::Batch;

/// The latest finished runs, newest first.
pub fn recent(project: &Project) -> Result<Vec<Run>, Error> {
    let state = project.ledger.lock()?;
    let runs = state.recent_runs.iter().filter_map(|id| state.run(&project.ledger.store, id).transpose());
    Ok(runs.collect::<Result<_, _>>()?)
}

/// Forgets outcomes, ratings and which units failed. The ledger stays.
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
    let mut history = project.learning.lock()?;
    project.learning.replace(&mut history, History::default(), &mut batch);
    let written = ledger.store.commit(batch);
    drop((state, history));
    written.wait()?;
    project.history_file.update();
    Ok(())
}
