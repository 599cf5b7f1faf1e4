//! Rating the last finished unit.

use forge_api::v1::RateReply;
use forge_routing::{Inputs, Rating};
use forge_sf::TaskPlan;
use jiff::Timestamp;

use crate::Error;
use crate::projects::Project;
use crate::store::Batch;

/// It blocks.
pub fn rate(project: &Project, session: &str, rating: Rating) -> Result<RateReply, Error> {
    let (books, settings) = (&project.books, project.settings());
    let mut state = books.lock_to_change()?;
    let last = books.store.get(&books.keys.last_run(session))?.or_else(|| state.recent_runs.front().cloned());
    let run = last.map(|id: String| state.run(&books.store, &id)).transpose()?.flatten().ok_or_else(|| {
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

    let rated = state.history.rate(&lesson, rating, Timestamp::now());
    let mut batch = Batch::default();
    state.save_history(&mut batch, &rated.changed);
    let written = books.store.commit(batch);
    let plan = TaskPlan::load(project.sf(), &run.unit);
    let next = forge_routing::route(&Inputs {
        plan: plan.as_ref().map(Option::as_ref),
        tags: &run.tags,
        session_model: run.session_model.as_deref(),
        budget_used: state.budget_used(&settings.preferences.budget),
        ..Inputs::new(&run.unit, &settings.preferences, &settings.catalog, &state.history)
    });
    drop(state);
    written.wait()?;
    project.history_file.update();

    Ok(RateReply {
        unit_type: run.unit.kind.to_string(),
        unit_id: super::id_of(&run.unit),
        tier: run.tier.to_string(),
        run: run.id,
        rating: rating.to_string(),
        next_tier: next.tier.to_string(),
        effect: rated.effect,
        warnings: project.history_file.warning().into_iter().collect(),
    })
}
