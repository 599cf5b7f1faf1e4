//! Where a metered call meets its transcript's line. [`Once`](crate::ledger::Once) decides what is booked.

use forge_models::{Extras, Usd};
use forge_wire::response::Report;

use super::{Call, Calls, Flight, Lane};
use crate::clock;
use crate::ledger::{Charge, Telling};
use crate::store::Batch;

impl Flight {
    /// Before a call is booked. No transcript has one of Forge's own.
    pub(super) fn meet_transcript(&self, report: &Report, charges: &[Charge], booking: &mut Batch) {
        let call = &self.call;
        let Some(usage) = report.usage.filter(|_| call.lane != Lane::Own && !call.hints.keep_alive) else { return };
        let telling = || Telling {
            call: call.id.clone(),
            at: clock::now(),
            sessions: call.agent_session.iter().chain(&call.hints.subagent).cloned().collect(),
            distinctive: report.id.as_deref().and_then(forge_replay::distinctive),
            prompt: usage.prompt(),
            origin: call.origin.clone(),
            charges: charges.to_vec(),
            has_extras: report.extras != Extras::default(),
        };
        if let Err(failure) = self.calls.once.metered(&self.project.ledger, booking, telling) {
            tracing::debug!("a transcript may book this call again: {failure}");
        }
    }
}

impl Calls {
    /// A transcript has told more of a call that is in the journal.
    pub fn amend(&self, Telling { call, origin, charges, .. }: &Telling) {
        let Some(known) = self.journal.latest(1, |known| known.id == *call).pop() else { return };
        let (usage, cost) = (charges.iter().map(|charge| charge.usage).sum(), charges.iter().map(|charge| charge.cost));
        let charge = known.charge.clone().map(|charge| Charge { usage, cost: cost.sum::<Option<Usd>>(), ..charge });
        self.journal.record(Call { origin: origin.clone(), charge, ..Call::clone(&known) });
    }
}
