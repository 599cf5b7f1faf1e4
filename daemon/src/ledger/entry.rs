//! One line of the ledger.

use forge_models::{Usage, Usd};
use forge_sf::Unit;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Sum, is_default};

/// A model's id comes from a request, and can be of any length.
const MAX_MODEL_BYTES: usize = 256;

/// What spend is grouped by. An empty field is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    /// In the daemon's time zone.
    pub day: Date,
    pub session: String,
    pub model: String,
    pub phase: String,
    /// The type and the id.
    pub unit: String,
    pub run: String,
    /// The program that made the calls.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: String,
    /// The git branch that was checked out.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: String,
    /// A plan covered the calls, so their cost is a list price that nobody is billed.
    #[serde(skip_serializing_if = "is_default")]
    pub subscription: bool,
}

impl Label {
    pub fn new(day: Date, session: &str, model: &str) -> Self {
        let model = model[..model.floor_char_boundary(MAX_MODEL_BYTES)].to_owned();
        Self { day, session: session.to_owned(), model, ..Self::default() }
    }

    pub fn set_unit(&mut self, unit: &Unit) {
        self.phase = unit.kind.phase().map(|phase| phase.as_str().to_owned()).unwrap_or_default();
        self.unit = unit.to_string();
    }
}

/// A run's reported cost, an imported unit, or the sum of calls with one label in one quarter of an hour. Summing calls
/// keeps the ledger's size in step with time and sessions, not with traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub at: Timestamp,
    pub label: Label,
    /// Without the parts that follow from the other fields, which [`Self::whole`] adds.
    #[serde(flatten)]
    pub sum: Sum,
    /// How many resets the budget had had when this was booked. Without it, the entry's time tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets: Option<u32>,
    /// How often calls have been added, which tells the later of two copies.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u32,
    /// Spent before Forge first saw the project.
    pub earlier: bool,
    /// Imported, and spent before a reset of the budget.
    pub written_off: bool,
    /// The part of `cost` that was booked before the last reset, for an imported unit that has grown since.
    #[serde(rename = "carried_nano_usd")]
    pub carried: Usd,
    /// Holds the place of work that another entry has booked.
    pub duplicate: bool,
    /// What format 1 booked as saved by routing, which is part of [`Sum::overstated`].
    #[serde(rename = "routing_saved_nano_usd", skip_serializing_if = "is_default")]
    pub routing_overstated: Usd,
}

impl Entry {
    /// One call or unit. With no cost, its tokens are unpriced.
    pub fn single(at: Timestamp, label: Label, usage: Usage, cost: Option<Usd>) -> Self {
        Self { at, label, sum: Sum::single(usage, cost), ..Self::default() }
    }

    /// What takes it back.
    #[must_use]
    pub fn negative(&self) -> Self {
        Self { sum: -self.sum, carried: -self.carried, routing_overstated: -self.routing_overstated, ..self.clone() }
    }

    /// What it adds to a report. What the other levers do not account for is masking's.
    pub fn whole(&self) -> Sum {
        let mut sum = self.sum.covered(self.label.subscription);
        sum.earlier = if self.earlier { sum.cost } else { Usd::ZERO };
        sum.overstated += self.routing_overstated;
        sum.saved_by.masking += sum.saved - sum.saved_by.total();
        sum
    }

    /// What it adds to the count against ceilings, if it is in that count.
    pub fn against_ceilings(&self) -> Sum {
        let Sum { cost, unpriced, guessed, .. } = self.sum;
        Sum { cost: cost - self.carried, unpriced, guessed, ..Sum::default() }.covered(self.label.subscription)
    }
}

#[cfg(test)]
mod tests {
    use forge_models::Tokens;

    use super::*;

    #[test]
    fn an_entry_is_taken_back_by_its_negative() {
        let usage = Usage { input: Tokens(u64::MAX), output: Tokens(7), ..Usage::default() };
        let entry = Entry::single(Timestamp::MIN, Label { subscription: true, ..Label::default() }, usage, None);
        let negative = entry.negative();
        assert!((entry.whole() + negative.whole()).is_zero());
        assert!((entry.against_ceilings() + negative.against_ceilings()).is_zero());
    }
}
