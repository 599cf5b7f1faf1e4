//! Routing's estimated saving. Work that went below the user's own choice and failed, or was rated `under`, is all loss.

use forge_models::Usd;
use forge_routing::{Finished, Rating};

use crate::ledger::{Charge, Origin};
use crate::projects::Project;
use crate::store::Batch;

pub(super) fn of(work: &Finished, rating: Option<Rating>) -> Usd {
    work.basis.saving(work.cost.unwrap_or_default(), work.success && rating != Some(Rating::Under))
}

/// Adds to the saving that the ledger has for this work.
pub(super) fn book(project: &Project, work: &Finished, routing_saved: Usd) {
    if routing_saved != Usd::ZERO {
        let origin = Origin { session: work.session.name.clone(), unit: Some(work.unit.clone()), ..Origin::default() };
        let model = work.choice.as_ref().map(|choice| choice.model.clone()).unwrap_or_default();
        let charge = Charge { model, routing_saved, cost: Some(Usd::ZERO), ..Charge::default() };
        drop(project.ledger.book(&project.budget(), &origin, &charge, Batch::default()));
    }
}
