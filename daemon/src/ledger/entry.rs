//! One line of the ledger.

use forge_context::Levers;
use forge_models::{Price, Tokens, Usage, Usd};
use forge_sf::Unit;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::sum::Figures;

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
    /// What earned `saved`. What the other levers do not account for is masking's.
    #[serde(skip_serializing_if = "is_default")]
    pub saved_by: Levers,
    /// Against the user's own model and effort, retries charged. It is no part of `saved`.
    #[serde(rename = "routing_saved_nano_usd", skip_serializing_if = "is_default")]
    pub routing_saved: Usd,
    /// The tokens that `cost` leaves out.
    pub unpriced: Tokens,
    /// What those count at against a ceiling.
    #[serde(rename = "guessed_nano_usd", skip_serializing_if = "is_default")]
    pub guessed: Usd,
    /// How many resets the budget had had when this was booked. Without it, the entry's time tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets: Option<u32>,
    /// Spent before Forge first saw the project.
    pub earlier: bool,
    /// Imported, and spent before a reset of the budget.
    pub written_off: bool,
    /// The part of `cost` that was booked before the last reset, for an imported unit that has grown since.
    #[serde(rename = "carried_nano_usd")]
    pub carried: Usd,
    /// Holds nothing but the place of an imported unit that a run has booked.
    pub duplicate: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    /// One call or unit. With no cost, its tokens are unpriced.
    pub fn single(at: Timestamp, label: Label, usage: Usage, cost: Option<Usd>) -> Self {
        let entry = Self { at, label, calls: 1, usage, ..Self::default() };
        match cost {
            Some(cost) => Self { cost, ..entry },
            None => Self { unpriced: usage.total(), guessed: Price::guess().cost(&usage), ..entry },
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.usage += other.usage;
        self.cost += other.cost;
        self.estimated += other.estimated;
        self.saved += other.saved;
        self.saved_by += other.saved_by;
        self.routing_saved += other.routing_saved;
        self.unpriced += other.unpriced;
        self.guessed += other.guessed;
    }

    /// `None` when nothing in it has a price.
    pub fn priced_cost(&self) -> Option<Usd> {
        Figures::of(self).sum().priced_cost()
    }
}
