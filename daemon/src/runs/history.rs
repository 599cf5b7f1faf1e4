//! Showing and clearing what was learned.

use forge_api::v1::{Feedback, History, PastRun, Window};
use forge_models::Usd;
use forge_routing::Attempts;

use crate::Error;
use crate::books::UnitRecord;
use crate::projects::Project;
use crate::store::Batch;

pub fn show(project: &Project) -> Result<History, Error> {
    let state = project.books.lock()?;
    let windows = state.history.view().into_iter().flat_map(|view| {
        view.tiers.into_iter().map(move |tier| Window {
            pattern: view.pattern.clone(),
            tier: tier.tier.to_string(),
            successes: tier.successes,
            failures: tier.failures,
            rated_over: tier.over,
            rated_under: tier.under,
            failure_rate: tier.failure_rate,
            cost_per_success_usd: tier.cost_per_success.map(Usd::dollars),
        })
    });
    let feedback = state.history.feedback.iter().rev().map(|entry| Feedback {
        time: entry.at.to_string(),
        unit_type: entry.unit_type.to_string(),
        unit_id: entry.unit_id.to_string(),
        tier: entry.tier.to_string(),
        rating: entry.rating.to_string(),
    });
    let mut runs = Vec::new();
    for id in &state.recent_runs {
        let Some(run) = state.run(&project.books.store, id)? else { continue };
        runs.extend(run.outcome.as_ref().map(|outcome| PastRun {
            run: run.id.clone(),
            unit_type: run.unit.kind.to_string(),
            unit_id: super::id_of(&run.unit),
            tier: run.tier.to_string(),
            model: run.model.clone(),
            ok: outcome.ok,
            abandoned: outcome.abandoned,
            cost_usd: run.cost().map(Usd::dollars),
            finished_at: outcome.at.to_string(),
        }));
    }
    let (windows, feedback) = (windows.collect(), feedback.collect());
    drop(state);
    Ok(History { windows, feedback, runs, warnings: project.history_file.warning().into_iter().collect() })
}

/// Forgets outcomes, ratings and which units failed. The ledger stays. It blocks.
pub fn clear(project: &Project) -> Result<(), Error> {
    let books = &project.books;
    let (mut state, mut batch) = (books.lock_to_change()?, Batch::default());
    for row in books.store.scan::<UnitRecord>(&books.keys.units()) {
        let (key, record) = row?;
        if record.attempts != Attempts::default() {
            batch.put(key, &UnitRecord { attempts: Attempts::default(), ..record });
        }
    }
    for row in books.store.scan::<String>(&books.keys.last_runs()) {
        batch.delete(row?.0);
    }
    state.recent_runs.clear();
    batch.delete(books.keys.recent_runs());
    state.replace_history(&mut batch, forge_routing::History::default());
    let written = books.store.commit(batch);
    drop(state);
    written.wait()?;
    project.history_file.update();
    Ok(())
}
