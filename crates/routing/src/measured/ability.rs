//! How able each choice is in this project: a joint Gaussian, updated once for each try by matching moments.
//!
//! A choice solves a unit with probability Φ(ability − difficulty). A unit's tries share its difficulty, so a retry
//! that fails says less against its choice than a first try does.

use forge_models::Tier;

use super::Try;
use super::priors::Candidate;
use crate::tally::RATING_WEIGHT;

/// The spread of units' difficulty.
pub(super) const DIFFICULTY: f64 = 1.8;
/// What a model loses on a unit that it has already failed, at any effort.
pub(super) const FAILED_BEFORE: f64 = 0.3;
/// The ceiling is first taken to solve about three units in four.
const OWN_ABILITY: f64 = 1.3;
/// What light work adds to every ability. It is an estimate, since the sources have no light tasks.
const LIGHT_WORK: f64 = 1.2;
/// How far the priors may be off: for the whole project, between two models, and for each step of effort.
const PROJECT_DOUBT: f64 = 0.4;
const MODEL_DOUBT: f64 = 0.25;
const STEP_DOUBT: f64 = 0.12;
/// How far, as a share, a project may differ in how much effort matters to it.
const EFFORT_DOUBT: f64 = 0.2;
/// A lower effort gets this much of the doubt about it as credit, so that it is tried and learned about.
const OPTIMISM: f64 = 0.3;

pub(super) struct Abilities {
    mean: Vec<f64>,
    covariance: Vec<Vec<f64>>,
}

impl Abilities {
    pub fn new(candidates: &[Candidate], tries: &[Try], tier: Tier) -> Self {
        let own = &candidates[candidates.len() - 1];
        let own_ability = OWN_ABILITY + if tier == Tier::Light { LIGHT_WORK } else { 0.0 };
        let shared = |a: &Candidate, b: &Candidate| {
            let steps = if a.level * b.level > 0 { a.level.abs().min(b.level.abs()) } else { 0 };
            let of_model = MODEL_DOUBT.powi(2) / 2.0 + STEP_DOUBT.powi(2) * f64::from(steps);
            let of_effort = EFFORT_DOUBT.powi(2) * a.ability_by_effort * b.ability_by_effort;
            PROJECT_DOUBT.powi(2) + of_effort + if a.model == b.model { of_model } else { 0.0 }
        };
        let mut abilities = Self {
            mean: candidates.iter().map(|candidate| own_ability + candidate.ability - own.ability).collect(),
            covariance: candidates.iter().map(|a| candidates.iter().map(|b| shared(a, b)).collect()).collect(),
        };
        for one in tries.iter().filter(|one| one.is_told) {
            let (mut difficulty, variance) = abilities.difficulty_after(&one.after);
            if one.after.iter().any(|failed| candidates[*failed].model == candidates[one.choice].model) {
                difficulty += FAILED_BEFORE;
            }
            for _ in 0..if one.under { RATING_WEIGHT } else { 1 } {
                abilities.observe(one.choice, one.success && !one.under, difficulty, variance);
            }
        }
        abilities
    }

    /// The mean and the variance of the difficulty of a unit that these choices have failed.
    fn difficulty_after(&self, failed: &[usize]) -> (f64, f64) {
        failed.iter().fold((0.0, DIFFICULTY.powi(2)), |(mean, variance), &choice| {
            let spread = (1.0 + variance + self.covariance[choice][choice]).sqrt();
            let (shift, shrink) = truncated((mean - self.mean[choice]) / spread);
            (mean + variance / spread * shift, variance - (variance / spread).powi(2) * shrink)
        })
    }

    fn observe(&mut self, choice: usize, success: bool, difficulty: f64, variance: f64) {
        let sign = if success { 1.0 } else { -1.0 };
        let spread = (1.0 + variance + self.covariance[choice][choice]).sqrt();
        let (shift, shrink) = truncated(sign * (self.mean[choice] - difficulty) / spread);
        let gains: Vec<f64> = self.covariance[choice].iter().map(|shared| shared / spread).collect();
        for ((mean, row), gain) in self.mean.iter_mut().zip(&mut self.covariance).zip(&gains) {
            *mean += sign * gain * shift;
            row.iter_mut().zip(&gains).for_each(|(shared, other)| *shared -= gain * other * shrink);
        }
    }

    /// The ability to plan with.
    pub fn of(&self, candidates: &[Candidate], choice: usize) -> f64 {
        let (own, shared) = (candidates.len() - 1, &self.covariance);
        let doubt = (shared[choice][choice] + shared[own][own] - 2.0 * shared[choice][own]).max(0.0).sqrt();
        self.mean[choice] + if candidates[choice].model == candidates[own].model { OPTIMISM * doubt } else { 0.0 }
    }
}

/// How far a standard normal's mean rises, and the share by which its variance falls, once it is known to be above `-z`.
fn truncated(z: f64) -> (f64, f64) {
    let shift = density(z) / below(z).max(f64::MIN_POSITIVE);
    (shift, shift * (shift + z))
}

pub(super) fn density(z: f64) -> f64 {
    (-z * z / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

/// Φ.
pub(super) fn below(z: f64) -> f64 {
    libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0
}
