//! `strategy: measured`: the model and effort with the least expected cost for each unit solved.
//!
//! A [`Measure`] holds what the priors and the history say of each choice that a unit has. Where a failure would be
//! noticed it plans the tries. Where none would, silence is no success, and only ratings and pressure move the choice.

mod ability;
mod cost;
mod plan;
mod priors;
mod steps;

use forge_models::{Tier, Usd};

use self::ability::Abilities;
use self::plan::Planner;
pub(crate) use self::priors::{Candidate, cost_ratios};
pub(crate) use self::steps::{Steps, usual};
use crate::learn::Evidence;
use crate::tally::RATING_WEIGHT;
use crate::window::Sample;
use crate::{Choice, Expected, Inputs, Rating, percent};

/// The tries that a unit is planned to have.
pub(crate) const TRIES: usize = 3;
/// How far the solve rate may fall below the ceiling's.
const TOLERANCE: f64 = 0.02;
/// What each level of budget pressure adds to that, and what ratings would if they made all of the weight.
const TOLERANCE_BY_PRESSURE: f64 = 0.03;
const TOLERANCE_BY_RATINGS: f64 = 0.1;
/// No check is taken to miss a smaller share of failures than this.
const LEAST_MISSED: f64 = 0.08;

/// An outcome, by the places of its choices among the candidates.
struct Try {
    choice: usize,
    after: Vec<usize>,
    success: bool,
    under: bool,
    over: bool,
    /// Its success or failure is known, and not only its cost.
    is_told: bool,
    cost: Option<f64>,
}

pub(crate) struct Measure<'a> {
    inputs: &'a Inputs<'a>,
    evidence: &'a Evidence<'a>,
    candidates: Vec<Candidate>,
    tries: Vec<Try>,
    costs: Vec<f64>,
    tier: Tier,
}

impl<'a> Measure<'a> {
    /// `None` if there is no model to start from.
    pub fn new(
        inputs: &'a Inputs<'a>,
        candidates: Vec<Candidate>,
        evidence: &'a Evidence<'a>,
        tier: Tier,
    ) -> Option<Self> {
        candidates.last()?;
        let place = |choice: &Choice| candidates.iter().position(|candidate| candidate.choice == *choice);
        let reports_failures = evidence.reports_failures();
        let as_try = |outcome: &Sample| {
            let (under, over) = (outcome.rating == Some(Rating::Under), outcome.rating == Some(Rating::Over));
            Some(Try {
                choice: place(outcome.choice.as_ref()?)?,
                after: outcome.after.iter().filter_map(place).collect(),
                success: outcome.success,
                under,
                over,
                is_told: outcome.checked || reports_failures || !outcome.success || outcome.rating.is_some(),
                cost: outcome.cost.map(Usd::dollars),
            })
        };
        // Light work says little of how a choice does on the rest.
        let alike =
            evidence.nearest(inputs.elsewhere).into_iter().filter(|one| tier == Tier::Light || one.tier != Tier::Light);
        let tries: Vec<_> = alike.filter_map(as_try).collect();
        Some(Self { inputs, evidence, costs: cost::costs(&candidates, &tries), candidates, tries, tier })
    }

    pub fn own(&self) -> &Choice {
        &self.candidates[self.candidates.len() - 1].choice
    }

    /// Whether a failure of this unit would be noticed.
    pub fn is_checked(&self) -> bool {
        self.inputs.checked || self.inputs.attempts.last_failed.is_some() || self.evidence.reports_failures()
    }

    pub fn choose(&self) -> (Choice, Vec<String>) {
        if self.is_checked() { self.by_plan() } else { self.by_steps() }
    }

    fn by_plan(&self) -> (Choice, Vec<String>) {
        let (planner, failed, tolerance) = (self.planner(), self.failed(), self.tolerance());
        let (own, points) = (self.own(), format!("{:.0}", tolerance * 100.0));
        let noticed = match self.inputs.checked || self.inputs.attempts.last_failed.is_some() {
            true => "a failure would be noticed",
            false => "this project reports the failures of such units",
        };
        let mut reasons = vec![format!("{noticed}, so it may start lower and be tried again")];
        if let (1.., spent) = self.inputs.pressure() {
            reasons.push(format!("budget pressure lets it give up {points} points of solve rate: {spent}"));
        }
        let Some(plan) = planner.best(&failed, tolerance) else {
            reasons.push(format!("after what has failed, only your own choice is left: {own}"));
            return (own.clone(), reasons);
        };
        let (choice, baseline) = (&self.candidates[plan.choices()[failed.len()]].choice, planner.baseline());
        reasons.push(match choice == own {
            true => format!("nothing below your own choice costs less for each unit solved, within {points} points of its solve rate"),
            false => format!(
                "{choice} costs least for each unit solved, within {points} points of your own choice: in {TRIES} tries it \
                 should solve {} against {}, at {} of the cost",
                percent(plan.solved),
                percent(baseline.solved),
                percent(plan.cost / plan.solved / (baseline.cost / baseline.solved)),
            ),
        });
        (choice.clone(), reasons)
    }

    fn by_steps(&self) -> (Choice, Vec<String>) {
        let steps = Steps::new(&self.candidates);
        let (ladder, mut at) = (steps.choices(), steps.start);
        let mut reasons =
            vec![format!("{}. If a failure would be noticed, pass --checked", steps.why_start("this unit"))];
        // A rung is left downwards only if nothing speaks against the one below, so this never turns back.
        while let (to, Some(why)) = self.evidence.lesson(&ladder, at) {
            let was = std::mem::replace(&mut at, to);
            reasons.push(if to == was { why } else { format!("ratings move it to {}: {why}", ladder[to]) });
            if to == was {
                break;
            }
        }
        let (pressure, spent) = self.inputs.pressure();
        for below in (0..at).rev().take(pressure) {
            if let Some(objection) = self.evidence.objection(&ladder, below) {
                reasons.push(format!("{spent}, but {objection}"));
                break;
            }
            at = below;
            reasons.push(format!("budget pressure lowers it to {}: {spent}", ladder[at]));
        }
        (ladder[at].clone(), reasons)
    }

    /// What is expected of `choice`, and the same in words.
    pub fn expect(&self, choice: &Choice) -> (Expected, String) {
        let (planner, mut failed, place) = (self.planner(), self.failed(), self.nearest(choice));
        let cost = Usd::from_dollars(self.costs[place] * if failed.is_empty() { 1.0 } else { cost::RETRY_COST });
        let chance = planner.chance(&failed, place);
        failed.push(place);
        let is_retried = self.inputs.preferences.routing.escalate_on_failure && failed.len() < TRIES;
        let next = is_retried.then(|| match planner.best(&failed, self.tolerance()) {
            Some(plan) => self.candidates[plan.choices()[failed.len()]].choice.clone(),
            None => self.own().clone(),
        });
        let source = match self.tries.len() {
            0 => "from published runs alone".to_owned(),
            count => format!("from published runs and {count} of yours"),
        };
        let then = next
            .as_ref()
            .map_or("no retry follows it".to_owned(), |next| format!("if it fails, the next try is {next}"));
        let words =
            format!("it should cost about {cost}, with a {} chance of success ({source}); {then}", percent(chance));
        (Expected { cost, chance, next }, words)
    }

    /// What the ceiling is expected to cost over `choice`, and the factor of that which the effort makes.
    pub fn own_cost_ratios(&self, choice: &Choice) -> Option<(f64, f64)> {
        let (own, chosen) = (self.costs.len() - 1, self.nearest(choice));
        let ratio = self.costs[own] / self.costs[chosen];
        (choice != self.own() && ratio.is_normal())
            .then(|| cost_ratios(&self.candidates[own], &self.candidates[chosen], ratio))
    }

    /// The candidate that is most like a choice, which other settings may have made. It is the ceiling if none is.
    fn nearest(&self, choice: &Choice) -> usize {
        let of_model = || (0..self.candidates.len()).filter(|at| self.candidates[*at].choice.model == choice.model);
        let reaching = of_model().find(|at| self.candidates[*at].choice.effort >= choice.effort);
        reaching.or_else(|| of_model().next_back()).unwrap_or(self.candidates.len() - 1)
    }

    fn failed(&self) -> Vec<usize> {
        let failed = self.inputs.attempts.failed.iter().filter(|_| self.inputs.preferences.routing.escalate_on_failure);
        failed.map(|choice| self.nearest(choice)).collect()
    }

    fn weight(&self, counts: impl Fn(&Try) -> bool) -> f64 {
        self.tries.iter().filter(|one| counts(one)).count() as f64
    }

    fn planner(&self) -> Planner<'_> {
        // An `under` on a unit that passed is a failure that its check missed.
        let missed = f64::from(RATING_WEIGHT) * self.weight(|one| one.under && one.success);
        let missed = (missed / (missed + self.weight(|one| !one.success) + 2.0)).max(LEAST_MISSED);
        let abilities = Abilities::new(&self.candidates, &self.tries, self.tier);
        Planner::new(self, &abilities, missed)
    }

    fn tolerance(&self) -> f64 {
        let rated = |counts: &dyn Fn(&Try) -> bool| f64::from(RATING_WEIGHT) * self.weight(counts);
        let votes = rated(&|one| one.over) - rated(&|one| one.under && one.choice + 1 < self.candidates.len());
        let share = votes / (self.weight(|_| true) + rated(&|one| one.over || one.under)).max(1.0);
        (TOLERANCE + TOLERANCE_BY_RATINGS * share).max(0.0) + TOLERANCE_BY_PRESSURE * self.inputs.pressure().0 as f64
    }
}
