//! From format 1. Entries are read as they are (see [`Sum::overstated`]), and the totals are made again from them. That
//! leaves the sessions' records, which are rewritten in the batch that holds the new totals: a crash leaves a project
//! in one format or the other.

use forge_models::{Tokens, Usd};
use serde::Deserialize;

use super::cap::{Cap, Caps};
use super::session::SESSIONS;
use super::{SessionRecord, State, Sum};
use crate::clock;
use crate::store::{Batch, StoreError};

#[derive(Deserialize)]
struct OldSession {
    figures: Option<Figures>,
    cap: Option<OldCap>,
    #[serde(flatten)]
    rest: SessionRecord,
}

#[derive(Deserialize)]
struct Figures {
    counts: [i64; 7],
    money: [i64; 12],
}

#[derive(Deserialize)]
struct OldCap {
    amount: Usd,
    /// What was billed and what was covered: each a cost, a guess, and the tokens of that.
    spent: [(Usd, Usd, Tokens); 2],
    owner: u32,
}

impl State {
    pub(super) fn upgrade_sessions(&self, batch: &mut Batch) -> Result<(), StoreError> {
        for row in self.store.scan(&self.keys.table(SESSIONS)) {
            let (key, OldSession { figures: Some(Figures { counts, money }), cap, rest }) = row? else { continue };
            let parts = [&counts[..], &[0], &money, &[0, 0]].concat();
            let old = Sum::of_parts(std::array::from_fn(|index| parts[index]));
            let (saved, subscription_saved, saved_by, routing_saved) = Default::default();
            let overstated = old.saved + old.routing_saved;
            let sum = Sum { overstated, saved, subscription_saved, saved_by, routing_saved, ..old };
            let tally = |(cost, guessed, unpriced)| Sum { cost, guessed, unpriced, ..Sum::default() };
            // Only a launch that is still running needs its cap.
            let cap = cap.map(|OldCap { amount, spent: [billed, covered], owner }| Cap {
                amount,
                spent: tally(billed) + tally(covered).covered(true),
                owner,
                members: vec![(self.keys.project().to_owned(), key.last_part().to_owned())],
                is_nested: false,
                used_at: clock::now(),
            });
            if let Some(cap) = cap.filter(Cap::has_owner) {
                let caps = &mut self.pool.lock().caps;
                caps.0.push(cap);
                batch.put(Caps::key(), caps);
            }
            batch.put(key, &SessionRecord { sum, ..rest });
        }
        Ok(())
    }
}
