//! When calls were metered that belong to no unit of a harness, so that the harness's own record of the same work is not
//! booked too. Each [`Minute`] can be claimed once, through [`Claims`].

use std::collections::HashMap;

use forge_models::{Catalog, Tokens, Usd};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Entry, State};
use crate::store::{Batch, Key, StoreError};

/// By hour, minute and model.
const METERED: &str = "metered";
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A harness may round the time at which a unit ended.
const END_SLACK: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_UNIT_HOURS: usize = 48;
/// The share of a unit that must have been metered for it to be the same work.
const SAME_WORK: f64 = 0.5;

/// One model's calls that ended in one minute, less what has been claimed.
#[derive(Clone, Serialize, Deserialize)]
struct Minute {
    model: String,
    first: Timestamp,
    last: Timestamp,
    tokens: Tokens,
    cost: Usd,
}

/// The minutes that claims have changed, which the store does not show yet.
#[derive(Default)]
pub struct Claims(HashMap<Key, Minute>);

fn hour_of(at: Timestamp) -> i64 {
    at.as_second() / 3600
}

impl State {
    fn hour_key(&self, hour: i64) -> Key {
        self.keys.table(METERED).with(format!("{hour:08}"))
    }

    pub(super) fn note_metered(&self, batch: &mut Batch, call: &Entry) {
        let (at, model) = (call.at, &call.label.model);
        let key = self.hour_key(hour_of(at)).with(format!("{:02}", at.as_second() / 60 % 60)).with(model);
        let mut minute = self.store.get(&key).ok().flatten().unwrap_or_else(|| {
            let oldest = self.store.scan::<Minute>(&self.keys.table(METERED)).map_while(Result::ok);
            for (key, _) in oldest.take_while(|(_, minute)| at.duration_since(minute.last) > KEPT_FOR) {
                batch.delete(key);
            }
            Minute { model: model.clone(), first: at, last: at, tokens: Tokens::ZERO, cost: Usd::ZERO }
        });
        (minute.last, minute.tokens, minute.cost) =
            (at, minute.tokens + call.sum.usage.total(), minute.cost + call.sum.cost);
        batch.put(key, &minute);
    }
}

impl Claims {
    /// Whether calls on the unit's model, between its start and its end, account for it. If so, they are used up.
    pub fn claim(
        &mut self,
        state: &State,
        unit: &Entry,
        started: Timestamp,
        catalog: &Catalog,
    ) -> Result<bool, StoreError> {
        let (ended, name) = (unit.at.checked_add(END_SLACK).unwrap_or(unit.at), |id: &str| catalog.model(id).name);
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let (mut missing, mut claimed) = (1.0_f64, Vec::new());
        for hour in (hour_of(started)..=hour_of(ended)).take(LONGEST_UNIT_HOURS) {
            for row in state.store.scan::<Minute>(&state.hour_key(hour)) {
                let (key, stored) = row?;
                let minute = self.0.get(&key).cloned().unwrap_or(stored);
                let by_tokens = share(minute.tokens.as_f64(), unit.sum.usage.total().as_f64());
                let worth = by_tokens.max(share(minute.cost.dollars(), unit.sum.cost.dollars()));
                let is_its_model = || unit.label.model.is_empty() || name(&unit.label.model) == name(&minute.model);
                if missing > 0.0 && worth > 0.0 && minute.last >= started && minute.first <= ended && is_its_model() {
                    let left = 1.0 - missing.min(worth) / worth;
                    missing -= worth;
                    claimed.push((
                        key,
                        Minute { tokens: minute.tokens.times(left), cost: minute.cost.times(left), ..minute },
                    ));
                }
            }
        }
        let is_metered = 1.0 - missing >= SAME_WORK;
        self.0.extend(claimed.into_iter().filter(|_| is_metered));
        Ok(is_metered)
    }

    pub fn save(self, batch: &mut Batch) {
        for (key, minute) in self.0 {
            batch.put(key, &minute);
        }
    }
}
