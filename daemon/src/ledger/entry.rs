//! One line of the ledger.

use forge_models::{Tokens, Usage, Usd};
use forge_sf::Unit;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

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

/// A run's reported cost, an imported unit, or the sum of calls with one label. Summing calls keeps the ledger's
/// size in step with days and sessions, not with traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub at: Timestamp,
    pub label: Label,
    pub calls: u64,
    pub usage: Usage,
    #[serde(rename = "cost_nano_usd")]
    pub cost: Usd,
    /// The part of `cost` that no provider reported.
    #[serde(rename = "estimated_nano_usd")]
    pub estimated: Usd,
    #[serde(rename = "saved_nano_usd")]
    pub saved: Usd,
    /// The tokens that `cost` leaves out.
    pub unpriced: Tokens,
    /// Spent before Forge first saw the project.
    pub earlier: bool,
    /// Imported from a store whose budget had been reset since.
    pub written_off: bool,
    /// The part of `cost` that was booked before the last reset, for an imported unit that has grown since.
    #[serde(rename = "carried_nano_usd")]
    pub carried: Usd,
    /// Holds nothing but the place of an imported unit that a run has booked.
    pub duplicate: bool,
}

impl Entry {
    /// One call or unit. With no cost, its tokens are unpriced.
    pub fn single(at: Timestamp, label: Label, usage: Usage, cost: Option<Usd>) -> Self {
        let unpriced = if cost.is_none() { usage.total() } else { Tokens::ZERO };
        Self { at, label, calls: 1, usage, cost: cost.unwrap_or_default(), unpriced, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.usage += other.usage;
        self.cost += other.cost;
        self.estimated += other.estimated;
        self.saved += other.saved;
        self.unpriced += other.unpriced;
    }

    /// `None` when nothing in it has a price.
    pub fn priced_cost(&self) -> Option<Usd> {
        (self.cost != Usd::ZERO || self.unpriced == Tokens::ZERO).then_some(self.cost)
    }
}
