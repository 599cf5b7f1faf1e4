//! From format 1. Entries are read as they are (see [`Sum::overstated`]), and the totals are made again from them. That
//! leaves the sessions' records, which are rewritten in the batch that holds the new totals: a crash leaves a project
//! in one format or the other.

use forge_context::Levers;
use forge_models::{Tokens, Usd};
use serde::Deserialize;

use super::cap::Cap;
use super::{SessionRecord, State, Sum};
use crate::clock;
use crate::store::{Batch, Keys, StoreError};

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
        for row in self.store.scan(&self.keys.sessions()) {
            let (key, OldSession { figures: Some(Figures { counts, money }), cap, rest }) = row? else { continue };
            let parts = [&counts[..], &[0], &money, &[0, 0]].concat();
            let old = Sum::of_parts(std::array::from_fn(|index| parts[index]));
            let (saved, subscription_saved, saved_by) = (Usd::ZERO, Usd::ZERO, Levers::default());
            let sum = Sum { overstated: old.saved, saved, subscription_saved, saved_by, ..old };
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
                batch.put(Keys::caps(), caps);
            }
            batch.put(key, &SessionRecord { sum, ..rest });
        }
        Ok(())
    }
}
