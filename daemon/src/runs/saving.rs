//! Routing's estimated saving. Work that went below the user's own choice and failed, or was rated `under`, is all loss.

use forge_models::{Model, Tokens, Usage, Usd};
use forge_routing::{Rating, Work};

use super::Past;
use super::past::Source;
use crate::ledger::{Charge, Origin};
use crate::projects::Project;
use crate::store::Batch;

/// The part of `cost` that output makes: its own price, and the share of the prompt that `earlier` output takes up.
pub fn by_output(model: &Model, usage: &Usage, cost: Usd, earlier: Tokens) -> Usd {
    let price = model.price_or_guess();
    let (output, all) = (price.output.of(usage.output).dollars(), price.base_cost(usage).dollars());
    let resent = (earlier.as_f64() / usage.prompt().as_f64().max(1.0)).min(1.0);
    if all > 0.0 { cost.times((output + (all - output) * resent) / all) } else { Usd::ZERO }
}

pub(super) fn of(project: &Project, past: &Past, rating: Option<Rating>) -> Usd {
    let cost = past.cost.unwrap_or_default();
    let by_output = match &past.source {
        Source::Turn(turn) => turn.by_output,
        // Its calls are known only together, so its output is taken to have been sent again once.
        Source::Run(run) => {
            let model = project.settings().catalog.model(run.model.as_deref().unwrap_or_default());
            run.booked().map_or(Usd::ZERO, |calls| by_output(&model, &calls.usage, cost, calls.usage.output))
        }
    };
    past.basis.saving(cost, by_output, past.success && rating != Some(Rating::Under))
}

/// Adds to the saving that the ledger has for this work.
pub(super) fn book(project: &Project, work: &Work, routing_saved: Usd) {
    if routing_saved != Usd::ZERO {
        let (session, model) = (work.session.booked_as().to_owned(), work.model.clone().unwrap_or_default());
        let origin = Origin { session, unit: Some(work.unit.clone()), branch: project.branch(), ..Origin::default() };
        let charge = Charge { model, routing_saved, cost: Some(Usd::ZERO), ..Charge::default() };
        drop(project.ledger.book(&project.budget(), &origin, &charge, Batch::default()));
    }
}
