//! Figures drawn from a history, for people and for the ledger.
//!
//! A [`PatternView`] has a [`TierView`] for each tier that was tried and a [`ChoiceView`] for each choice.

use std::collections::BTreeSet;

use forge_models::{Tier, Usd};
use forge_sf::{Tag, UnitType};

use crate::Choice;
use crate::history::{Finished, History};
use crate::learn::Evidence;
use crate::tally::MIN_WEIGHT;
use crate::window::{Outcome, Window};

/// The latest outcomes, which are compared with at least as many before them.
const RECENT_OUTCOMES: usize = 10;
/// A smaller fall in the success rate is within one outcome's noise.
const MIN_DECLINE: f64 = 0.15;

#[derive(Clone, Debug, PartialEq)]
pub struct PatternView {
    pub pattern: String,
    pub outcomes: usize,
    /// The tiers that have outcomes, lightest first.
    pub tiers: Vec<TierView>,
    pub choices: Vec<ChoiceView>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChoiceView {
    pub choice: Choice,
    pub tries: u32,
    /// Those that finished well and were not rated `under`.
    pub successes: u32,
    pub over: u32,
    pub under: u32,
    pub cost_per_success: Option<Usd>,
    pub cost_per_try: Option<Usd>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TierView {
    pub tier: Tier,
    pub successes: u32,
    pub failures: u32,
    pub over: u32,
    pub under: u32,
    pub weight: u32,
    /// By weight, from 0 to 1, with `under` ratings as failures.
    pub failure_rate: f64,
    pub cost_per_success: Option<Usd>,
}

/// A pattern whose success rate has fallen. Rates run from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Decline {
    pub pattern: String,
    pub recent: f64,
    pub baseline: f64,
}

impl History {
    pub fn view(&self) -> Vec<PatternView> {
        let view = |(pattern, window): (&String, &Window)| PatternView {
            pattern: pattern.clone(),
            outcomes: window.outcomes.len(),
            tiers: Tier::ALL.into_iter().map(|tier| tier_view(window, tier)).filter(|view| view.weight > 0).collect(),
            choices: choice_views(window),
        };
        self.patterns.iter().map(view).collect()
    }

    /// The patterns of turns and sub-agents' runs, oldest first. Silence is no success, so only the rated ones count
    /// towards successes and what each cost.
    pub fn view_of_turns(&self, turns: impl IntoIterator<Item = Finished>) -> Vec<PatternView> {
        let mut of_turns = Self::default();
        for turn in turns {
            of_turns.record(&turn);
        }
        let view = |(pattern, mut window): (String, Window)| {
            let mut choices = choice_views(&window);
            for outcome in &mut window.outcomes {
                outcome.rating = outcome.run.as_deref().and_then(|run| self.rating_of(run));
            }
            let outcomes = window.outcomes.len();
            window.outcomes.retain(|outcome| outcome.rating.is_some());
            for view in &mut choices {
                let rated = window.tally(&view.choice);
                (view.successes, view.over, view.under) = (rated.good, rated.over, rated.under);
                view.cost_per_success = rated.cost_per_success();
            }
            PatternView { pattern, outcomes, tiers: Vec::new(), choices }
        };
        of_turns.patterns.into_iter().map(view).collect()
    }

    /// What such a unit has cost on average: the dearest of its tags' patterns that have a few prices, else its type's.
    pub fn mean_cost(&self, kind: &UnitType, tags: &[Tag]) -> Option<Usd> {
        let costs = |window: &Window| window.outcomes.iter().filter_map(|outcome| outcome.cost).collect::<Vec<_>>();
        let mean = |window: &Window| {
            let costs = costs(window);
            costs.iter().copied().sum::<Usd>().nanos().checked_div(costs.len() as i64).map(Usd::from_nanos)
        };
        let evidence = Evidence::new(self, kind, tags, None);
        let specific = evidence.most_specific(|window| costs(window).len() >= MIN_WEIGHT as usize);
        specific
            .into_iter()
            .filter_map(|(_, window)| mean(window))
            .max()
            .or_else(|| mean(self.patterns.get(kind.as_str())?))
    }

    /// Whether such units have lately succeeded less often than they did earlier in the window.
    pub fn decline(&self, kind: &UnitType, tags: &[Tag]) -> Option<Decline> {
        let rate = |outcomes: &[&Outcome]| {
            outcomes.iter().filter(|outcome| outcome.was_good()).count() as f64 / outcomes.len() as f64
        };
        let evidence = Evidence::new(self, kind, tags, None);
        let specific = evidence.most_specific(|window| window.outcomes.len() >= 2 * RECENT_OUTCOMES);
        specific.into_iter().find_map(|(pattern, window)| {
            let outcomes: Vec<_> = window.outcomes.iter().collect();
            let (earlier, latest) = outcomes.split_at(outcomes.len() - RECENT_OUTCOMES);
            let (baseline, recent) = (rate(earlier), rate(latest));
            (baseline - recent > MIN_DECLINE).then(|| Decline { pattern: pattern.to_owned(), recent, baseline })
        })
    }
}

fn choice_views(window: &Window) -> Vec<ChoiceView> {
    let choices: BTreeSet<_> = window.outcomes.iter().filter_map(|outcome| outcome.choice.as_ref()).collect();
    let view = |choice: &Choice| {
        let tally = window.tally(choice);
        ChoiceView {
            choice: choice.clone(),
            tries: tally.successes + tally.failures,
            successes: tally.good,
            over: tally.over,
            under: tally.under,
            cost_per_success: tally.cost_per_success(),
            cost_per_try: tally.cost_per_try(),
        }
    };
    choices.into_iter().map(view).collect()
}

fn tier_view(window: &Window, tier: Tier) -> TierView {
    let tally = window.tally(&tier);
    TierView {
        tier,
        successes: tally.successes,
        failures: tally.failures,
        over: tally.over,
        under: tally.under,
        weight: tally.weight(),
        failure_rate: tally.failure_rate(),
        cost_per_success: tally.cost_per_success(),
    }
}
