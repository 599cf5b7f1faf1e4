//! Opening a run.

use forge_api::v1;
use forge_models::Usd;
use forge_sf::TaskPlan;
use jiff::Timestamp;

use super::decide::{Ask, decide, reply};
use crate::Error;
use crate::books::{RecentCosts, Run, new_id};
use crate::projects::Project;
use crate::store::{Batch, Commit};

/// Decides, admits and reserves in one step. A unit that the preferences skip gets no run.
pub async fn start(project: &Project, session: String, ask: Ask, reserve: Option<Usd>) -> Result<v1::Decision, Error> {
    let (decision, written) = open(project, session, &ask, reserve)?;
    if let Some(written) = written
        && let Err(failure) = written.await
    {
        // Nobody will finish a run whose id they were never given.
        let (mut state, mut batch) = (project.books.lock()?, Batch::default());
        if let Some(run) = decision.run.and_then(|run| state.open_runs.remove(&run)) {
            batch.delete(project.books.keys.open_runs().with(run.id));
            drop(project.books.store.commit(batch));
        }
        return Err(failure.into());
    }
    Ok(decision)
}

fn open(
    project: &Project,
    session: String,
    ask: &Ask,
    reserve: Option<Usd>,
) -> Result<(v1::Decision, Option<Commit>), Error> {
    let (settings, plan) = (project.settings(), TaskPlan::load(project.sf(), &ask.unit));
    let mut state = project.books.lock_to_change()?;
    let decision = decide(project, &settings, Some(&state), ask, &plan);
    if decision.skip {
        return Ok((reply(&settings, ask, decision), None));
    }

    let reserved = match reserve.or_else(|| state.history.mean_cost(&ask.unit.kind, &decision.tags)) {
        Some(reserved) => reserved,
        None => {
            let costs: Option<RecentCosts> =
                project.books.store.get(&project.books.keys.recent_costs(&ask.unit.kind))?;
            costs.unwrap_or_default().mean()
        }
    };
    settings.check_ceiling_is_in_force()?;
    let budget = &settings.preferences.budget;
    let over = match state.check(budget, reserved, None) {
        Err(refusal) if budget.enforcement.refuses() => return Err(refusal.into()),
        checked => checked.err(),
    };
    let now = Timestamp::now();
    let mut run = Run {
        id: new_id(),
        unit: ask.unit.clone(),
        tags: decision.tags.clone(),
        tier: decision.tier,
        model: decision.model.clone(),
        session,
        session_model: ask.session_model.clone(),
        routed: decision.routed,
        reserved,
        started_at: now,
        lease_until: now,
        metered: None,
        outcome: None,
    };
    run.renew(now);
    let mut reply = v1::Decision {
        run: Some(run.id.clone()),
        reserved_usd: Some(reserved.dollars()),
        ..reply(&settings, ask, decision)
    };
    reply.warnings.extend(over.map(|refusal| refusal.to_string()));

    let mut batch = Batch::default();
    state.close_lapsed_runs(&mut batch, now);
    state.save_run(&mut batch, run, now);
    Ok((reply, Some(project.books.store.commit(batch))))
}
