//! The tries with the least expected cost for each unit solved, among those that solve nearly as many as the ceiling.

use super::ability::{Abilities, DIFFICULTY, FAILED_BEFORE, below, density};
use super::cost::RETRY_COST;
use super::priors::Candidate;
use super::{Measure, TRIES};

/// Difficulty is summed over this many points, this many standard deviations apart.
const POINTS: usize = 11;
const SPACING: f64 = 0.6;
/// A lower model's appetite is much less certain than its price, so it must promise this much more to go first.
const MODEL_MARGIN: f64 = 1.1;

/// A figure for each point of difficulty.
type ByDifficulty = [f64; POINTS];

pub(super) struct Planner<'a> {
    candidates: &'a [Candidate],
    costs: &'a [f64],
    /// Each choice's chance: on a unit that is new to its model, and on one that the model has failed.
    chances: Vec<[ByDifficulty; 2]>,
    /// The share of failures that nothing notices.
    missed: f64,
    escalates: bool,
}

/// Some tries of one unit, and what is expected of them together.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    choices: [usize; TRIES],
    count: usize,
    /// The share of units that reach another try.
    open: ByDifficulty,
    pub cost: f64,
    pub solved: f64,
}

impl Plan {
    fn empty() -> Self {
        let weights = points().map(density);
        let total: f64 = weights.iter().sum();
        Self { choices: [0; TRIES], count: 0, open: weights.map(|weight| weight / total), cost: 0.0, solved: 0.0 }
    }

    pub fn choices(&self) -> &[usize] {
        &self.choices[..self.count]
    }

    fn reaching(&self) -> f64 {
        self.open.iter().sum()
    }
}

fn points() -> ByDifficulty {
    std::array::from_fn(|point| (point as f64 - (POINTS / 2) as f64) * SPACING)
}

impl<'a> Planner<'a> {
    pub fn new(Measure { candidates, costs, inputs, .. }: &'a Measure<'_>, abilities: &Abilities, missed: f64) -> Self {
        let escalates = inputs.preferences.routing.escalate_on_failure;
        let chances = |choice| {
            let ability = abilities.of(candidates, choice);
            [ability, ability - FAILED_BEFORE].map(|ability| points().map(|point| below(ability - point * DIFFICULTY)))
        };
        Self { candidates, costs, chances: (0..candidates.len()).map(chances).collect(), missed, escalates }
    }

    fn own(&self) -> usize {
        self.candidates.len() - 1
    }

    /// The ceiling at every try.
    pub fn baseline(&self) -> Plan {
        self.through(&[self.own(); TRIES])
    }

    /// The best plan that starts with `failed` and is within `tolerance` of the baseline's solve rate, if any is.
    pub fn best(&self, failed: &[usize], tolerance: f64) -> Option<Plan> {
        let mut best = None;
        self.search(self.through(failed), self.baseline().solved - tolerance, failed.is_empty(), &mut best);
        best.map(|(_, plan)| plan).filter(|_| failed.len() < TRIES)
    }

    /// That `choice` solves a unit which has reached it through `failed`.
    pub fn chance(&self, failed: &[usize], choice: usize) -> f64 {
        let before = self.through(&failed[failed.len().saturating_sub(TRIES - 1)..]);
        (self.then(before, choice).solved - before.solved) / before.reaching().max(f64::MIN_POSITIVE)
    }

    fn through(&self, choices: &[usize]) -> Plan {
        choices.iter().take(TRIES).fold(Plan::empty(), |plan, choice| self.then(plan, *choice))
    }

    fn then(&self, mut plan: Plan, choice: usize) -> Plan {
        let model = self.candidates[choice].model;
        let has_failed = plan.choices().iter().any(|failed| self.candidates[*failed].model == model);
        plan.cost += self.costs[choice] * plan.reaching() * if plan.count > 0 { RETRY_COST } else { 1.0 };
        for (open, chance) in plan.open.iter_mut().zip(&self.chances[choice][usize::from(has_failed)]) {
            plan.solved += *open * chance;
            *open *= (1.0 - chance) * (1.0 - self.missed);
        }
        plan.choices[plan.count] = choice;
        plan.count += 1;
        plan
    }

    fn search(&self, plan: Plan, least_solved: f64, is_first: bool, best: &mut Option<(f64, Plan)>) {
        if plan.count == TRIES {
            let is_lower = is_first && self.candidates[plan.choices[0]].model != self.candidates[self.own()].model;
            let price = plan.cost / plan.solved * if is_lower { MODEL_MARGIN } else { 1.0 };
            if plan.solved >= least_solved && best.is_none_or(|(least, _)| price < least) {
                *best = Some((price, plan));
            }
            return;
        }
        for choice in (0..self.candidates.len()).filter(|choice| self.may_follow(plan.choices().last(), *choice)) {
            self.search(self.then(plan, choice), least_solved, is_first, best);
        }
    }

    /// A retry goes to something stronger. Only the ceiling is tried twice, and nothing else follows it.
    fn may_follow(&self, last: Option<&usize>, next: usize) -> bool {
        match last {
            None => true,
            Some(&last) if last == self.own() || !self.escalates => next == last,
            Some(&last) => next == self.own() || self.candidates[next].ability > self.candidates[last].ability,
        }
    }
}
