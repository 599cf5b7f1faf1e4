//! Opening a run.

use forge_models::Usd;
use forge_routing::{SessionId, Work};
use forge_sf::TaskPlan;

use super::decide::{Ask, Routed, decide};
use crate::clock;
use crate::error::Error;
use crate::ledger::{RecentCosts, Run};
use crate::projects::Project;
use crate::store::Batch;

/// Decides, admits and reserves in one step. A unit that the preferences skip gets no run.
pub fn start(
    project: &Project,
    session: String,
    ask: &Ask,
    reserve: Option<Usd>,
) -> Result<(Routed, Option<Run>), Error> {
    let (ledger, settings, plan) = (&project.ledger, project.settings(), TaskPlan::load(project.sf(), &ask.unit));
    let mut state = ledger.lock_to_admit(&settings.preferences.budget)?;
    let mut routed = decide(project, &settings, Some(&state), ask, &plan);
    let decision = &routed.decision;
    if decision.skip {
        return Ok((routed, None));
    }

    let reserved = match reserve.or(project.learning.lock()?.mean_cost(&ask.unit.kind, &decision.tags)) {
        Some(reserved) => reserved,
        None => ledger.store.get::<RecentCosts>(&ledger.keys.recent_costs(&ask.unit.kind))?.unwrap_or_default().mean(),
    };
    routed.warnings.extend(state.admit(&settings.budget_in_force()?, reserved, Some(&session))?);
    let now = clock::now();
    let mut run = Run {
        work: Work::new(clock::new_id(), ask.unit.clone(), SessionId::named(&session), decision.clone()),
        session_model: ask.session_model.clone(),
        session_effort: ask.session_effort,
        prompt_tokens: ask.prompt_tokens,
        routed: decision.routed,
        reserved,
        started_at: now,
        lease_until: now,
        metered: None,
        outcome: None,
    };
    run.renew(now);

    let mut batch = Batch::default();
    state.close_lapsed_runs(&mut batch, now);
    state.save_run(&mut batch, run.clone(), now);
    let written = ledger.store.commit(batch);
    drop(state);
    if let Err(failure) = written.wait() {
        // Nobody will finish a run whose id they were never given.
        let (mut state, mut batch) = (ledger.lock()?, Batch::default());
        state.withdraw_run(&mut batch, &run.id);
        drop(ledger.store.commit(batch));
        return Err(failure.into());
    }
    Ok((routed, Some(run)))
}
