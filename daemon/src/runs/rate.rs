//! Rating the last finished unit.

use forge_models::Tier;
use forge_routing::{Inputs, Rating};
use forge_sf::TaskPlan;

use crate::error::Error;
use crate::ledger::Run;
use crate::projects::Project;
use crate::store::Batch;

pub struct Rated {
    pub run: Run,
    /// The tier that such a unit gets now.
    pub next_tier: Tier,
    pub effect: String,
}

pub fn rate(project: &Project, session: &str, rating: Rating) -> Result<Rated, Error> {
    let (ledger, settings) = (&project.ledger, project.settings());
    let state = ledger.lock_to_change()?;
    let last = ledger.store.get(&ledger.keys.last_run(session))?.or_else(|| state.recent_runs.front().cloned());
    let run = last.map(|id: String| state.run(&ledger.store, &id)).transpose()?.flatten().ok_or_else(|| {
        Error::NotFound(
            "no unit has finished in this project yet; run `forgectl start` and `forgectl finish` first".into(),
        )
    })?;
    if run.outcome.as_ref().is_some_and(|outcome| outcome.abandoned) {
        return Err(Error::Unmet(format!(
            "{} was abandoned, so there is nothing to rate; rate the next unit",
            run.unit
        )));
    }
    let lesson = run.lesson().ok_or_else(|| {
        Error::Unmet(format!(
            "{} ran with routing off, so a rating would change nothing; set `dynamic_routing: {{enabled: true}}` in \
             .sf/PREFERENCES.md (`forgectl init` writes such a file), and rate the next unit",
            run.unit
        ))
    })?;

    let plan = TaskPlan::load(project.sf(), &run.unit);
    let mut history = project.learning.lock()?;
    let rated = history.rate(&lesson, rating, ledger.clock.now());
    let mut batch = Batch::default();
    project.learning.save(&history, &rated.changed, &mut batch);
    let written = ledger.store.commit(batch);
    let next = forge_routing::route(&Inputs {
        plan: plan.as_ref().map(Option::as_ref),
        tags: &run.tags,
        session_model: run.session_model.as_deref(),
        budget_used: state.budget_used(&settings.preferences.budget),
        ..Inputs::new(&run.unit, &settings.preferences, &settings.catalog, &history)
    });
    drop((state, history));
    written.wait()?;
    project.history_file.update();
    Ok(Rated { run, next_tier: next.tier, effect: rated.effect })
}
