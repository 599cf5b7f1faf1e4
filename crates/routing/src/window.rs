//! One pattern's latest outcomes, and what they add up to at a tier.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use forge_models::{Tier, Usd};
use serde::{Deserialize, Serialize};

/// The outcomes that a pattern keeps.
pub const WINDOW_LIMIT: usize = 50;
/// An outcome weighs 1.
pub(crate) const RATING_WEIGHT: u32 = 2;
/// Less weight than this at a tier says nothing.
pub(crate) const MIN_WEIGHT: u32 = 3;
/// Failures or `over` votes must be above this share of the weight to move a tier.
pub(crate) const MOVE_ABOVE_PERCENT: u32 = 20;
/// Fewer priced outcomes than this at a tier are too few to compare.
const MIN_PRICED: u32 = 10;

/// The user's verdict on the tier that a unit got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rating {
    /// More model than it needed.
    Over,
    Ok,
    /// Less model than it needed.
    Under,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a rating. Use over, ok or under")]
pub struct UnknownRating(String);

impl Rating {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Over => "over",
            Self::Ok => "ok",
            Self::Under => "under",
        }
    }
}

impl fmt::Display for Rating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Rating {
    type Err = UnknownRating;

    fn from_str(text: &str) -> Result<Self, UnknownRating> {
        let found = [Self::Over, Self::Ok, Self::Under]
            .into_iter()
            .find(|rating| rating.as_str().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| UnknownRating(text.to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// An imported outcome has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub tier: Tier,
    pub success: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Usd>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rating: Option<Rating>,
}

impl Outcome {
    /// It finished, and the user did not find it wanting.
    pub fn was_good(&self) -> bool {
        self.success && self.rating != Some(Rating::Under)
    }
}

/// A queue of at most [`WINDOW_LIMIT`] outcomes, oldest first. A rating leaves with its outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    pub(crate) outcomes: VecDeque<Outcome>,
}

impl Window {
    /// Whether all that it holds came from SF's file, and none from a run.
    pub fn is_imported(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.run.is_none())
    }

    pub(crate) fn push(&mut self, outcome: Outcome) {
        self.outcomes.push_back(outcome);
        self.outcomes.drain(..self.outcomes.len().saturating_sub(WINDOW_LIMIT));
    }

    pub(crate) fn of_run(&mut self, run: &str) -> Option<&mut Outcome> {
        self.outcomes.iter_mut().find(|outcome| outcome.run.as_deref() == Some(run))
    }

    pub(crate) fn tally(&self, tier: Tier) -> Tally {
        let mut tally = Tally::default();
        for outcome in self.outcomes.iter().filter(|outcome| outcome.tier == tier) {
            tally.successes += u32::from(outcome.success);
            tally.failures += u32::from(!outcome.success);
            tally.over += u32::from(outcome.rating == Some(Rating::Over));
            tally.under += u32::from(outcome.rating == Some(Rating::Under));
            if let Some(cost) = outcome.cost {
                tally.cost += cost;
                tally.priced += 1;
                tally.priced_good += u32::from(outcome.was_good());
            }
        }
        tally
    }
}

/// Counts at one tier of one pattern.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub successes: u32,
    pub failures: u32,
    pub over: u32,
    pub under: u32,
    cost: Usd,
    priced: u32,
    priced_good: u32,
}

impl Tally {
    pub fn weight(&self) -> u32 {
        self.successes + self.failures + RATING_WEIGHT * (self.over + self.under)
    }

    pub fn failure_weight(&self) -> u32 {
        self.failures + RATING_WEIGHT * self.under
    }

    pub fn has_enough_weight(&self) -> bool {
        self.weight() >= MIN_WEIGHT
    }

    pub fn failure_rate(&self) -> f64 {
        f64::from(self.failure_weight()) / f64::from(self.weight().max(1))
    }

    pub fn over_rate(&self) -> f64 {
        f64::from(RATING_WEIGHT * self.over) / f64::from(self.weight().max(1))
    }

    pub fn is_failing(&self) -> bool {
        self.moves(self.failure_weight())
    }

    pub fn is_rated_over(&self) -> bool {
        self.moves(RATING_WEIGHT * self.over)
    }

    fn moves(&self, weight: u32) -> bool {
        self.has_enough_weight() && weight * 100 > self.weight() * MOVE_ABOVE_PERCENT
    }

    pub fn has_enough_prices(&self) -> bool {
        self.priced >= MIN_PRICED
    }

    /// What the priced outcomes cost, failures included, for each that went well.
    pub fn cost_per_success(&self) -> Option<Usd> {
        self.cost.nanos().checked_div(self.priced_good.into()).map(Usd::from_nanos)
    }
}
