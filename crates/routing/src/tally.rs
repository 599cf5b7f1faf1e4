//! What a window's outcomes add up to at one tier, or at one model and effort.

use std::fmt;

use forge_models::{Tier, Usd};

use crate::Choice;
use crate::window::{Rating, Sample, Window};

/// An outcome weighs 1.
pub(crate) const RATING_WEIGHT: u32 = 2;
/// Less weight than this at a tier says nothing.
pub(crate) const MIN_WEIGHT: u32 = 3;
/// Failures or `over` votes must be above this share of the weight to move a tier.
pub(crate) const MOVE_ABOVE_PERCENT: u32 = 20;
/// Fewer priced outcomes than this at a tier are too few to compare.
pub(crate) const MIN_PRICED: u32 = 10;

/// What outcomes are counted by: a tier, or a model and an effort.
pub(crate) trait Rung: fmt::Display {
    fn holds(&self, outcome: &Sample) -> bool;
}

impl Rung for Tier {
    fn holds(&self, outcome: &Sample) -> bool {
        outcome.tier == *self
    }
}

impl Rung for Choice {
    fn holds(&self, outcome: &Sample) -> bool {
        outcome.choice.as_ref() == Some(self)
    }
}

impl Window {
    pub(crate) fn tally(&self, rung: &impl Rung) -> Tally {
        Tally::of(self.outcomes.iter().filter(|outcome| rung.holds(outcome)))
    }
}

/// What some outcomes add up to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub successes: u32,
    pub failures: u32,
    /// The successes that were not rated `under`.
    pub good: u32,
    pub over: u32,
    pub under: u32,
    /// Those whose cost is known, and their mean.
    pub priced: u32,
    pub cost_per_try: Option<Usd>,
    /// What they cost, failures included, for each of them that went well.
    pub cost_per_success: Option<Usd>,
}

impl Tally {
    pub(crate) fn of<'a>(outcomes: impl IntoIterator<Item = &'a Sample>) -> Self {
        let outcomes: Vec<_> = outcomes.into_iter().collect();
        let count = |test: fn(&Sample) -> bool| outcomes.iter().filter(|one| test(one)).count() as u32;
        let cost: Usd = outcomes.iter().filter_map(|one| one.cost).sum();
        let cost_per = |count: u32| cost.nanos().checked_div(count.into()).map(Usd::from_nanos);
        let priced = count(|one| one.cost.is_some());
        Self {
            successes: count(|one| one.success),
            failures: count(|one| !one.success),
            good: count(Sample::was_good),
            over: count(|one| one.rating == Some(Rating::Over)),
            under: count(|one| one.rating == Some(Rating::Under)),
            priced,
            cost_per_try: cost_per(priced),
            cost_per_success: cost_per(count(|one| one.cost.is_some() && one.was_good())),
        }
    }

    pub fn tries(&self) -> u32 {
        self.successes + self.failures
    }

    pub fn weight(&self) -> u32 {
        self.tries() + RATING_WEIGHT * (self.over + self.under)
    }

    pub fn failure_weight(&self) -> u32 {
        self.failures + RATING_WEIGHT * self.under
    }

    pub fn has_enough_weight(&self) -> bool {
        self.weight() >= MIN_WEIGHT
    }

    /// By weight, from 0 to 1, with `under` ratings as failures.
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
}
