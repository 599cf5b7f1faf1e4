//! What a window's outcomes add up to at one tier, or at one model and effort.

use std::fmt;

use forge_models::{Tier, Usd};

use crate::Choice;
use crate::window::{Outcome, Rating, Window};

/// An outcome weighs 1.
pub(crate) const RATING_WEIGHT: u32 = 2;
/// Less weight than this at a tier says nothing.
pub(crate) const MIN_WEIGHT: u32 = 3;
/// Failures or `over` votes must be above this share of the weight to move a tier.
pub(crate) const MOVE_ABOVE_PERCENT: u32 = 20;
/// Fewer priced outcomes than this at a tier are too few to compare.
const MIN_PRICED: u32 = 10;

/// What outcomes are counted by: a tier, or a model and an effort.
pub(crate) trait Rung: fmt::Display {
    fn holds(&self, outcome: &Outcome) -> bool;
}

impl Rung for Tier {
    fn holds(&self, outcome: &Outcome) -> bool {
        outcome.tier == *self
    }
}

impl Rung for Choice {
    fn holds(&self, outcome: &Outcome) -> bool {
        outcome.choice.as_ref() == Some(self)
    }
}

impl Window {
    pub(crate) fn tally(&self, rung: &impl Rung) -> Tally {
        let mut tally = Tally::default();
        for outcome in self.outcomes.iter().filter(|outcome| rung.holds(outcome)) {
            tally.successes += u32::from(outcome.success);
            tally.failures += u32::from(!outcome.success);
            tally.good += u32::from(outcome.was_good());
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

/// Counts at one rung of one pattern.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub successes: u32,
    pub failures: u32,
    /// The successes that were not rated `under`.
    pub good: u32,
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

    pub fn cost_per_try(&self) -> Option<Usd> {
        self.cost.nanos().checked_div(self.priced.into()).map(Usd::from_nanos)
    }

    /// What the priced outcomes cost, failures included, for each that went well.
    pub fn cost_per_success(&self) -> Option<Usd> {
        self.cost.nanos().checked_div(self.priced_good.into()).map(Usd::from_nanos)
    }
}
