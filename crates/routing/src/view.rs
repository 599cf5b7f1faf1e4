//! Figures drawn from a history, for people and for the ledger.

use std::collections::BTreeSet;

use forge_models::{Tier, Usd};
use forge_sf::{Tag, UnitType};

use crate::learn::Evidence;
use crate::tally::MIN_WEIGHT;
use crate::{Choice, History, Tally, Window, Work};

/// The latest outcomes, which are compared with at least as many before them.
const RECENT_OUTCOMES: usize = 10;
/// A smaller fall in the success rate is within one outcome's noise.
const MIN_DECLINE: f64 = 0.15;

/// What a pattern has seen of each tier, lightest first, and of each model and effort.
#[derive(Clone, Debug, PartialEq)]
pub struct PatternView {
    pub pattern: String,
    pub outcomes: usize,
    pub tiers: Vec<(Tier, Tally)>,
    pub choices: Vec<(Choice, Tally)>,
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
        self.patterns.iter().map(|(pattern, window)| window.view(pattern)).collect()
    }

    /// The patterns of turns and sub-agents' runs, given oldest first with their costs. Silence is no success, so only
    /// the rated ones count towards what went well and what each of those cost.
    pub fn view_of_turns<'a>(&self, turns: impl Iterator<Item = (&'a Work, Option<Usd>)>) -> Vec<PatternView> {
        let mut of_turns = Self::default();
        turns.for_each(|(turn, cost)| of_turns.record(turn, true, cost));
        let view = |(pattern, mut window): (String, Window)| {
            let mut view = PatternView { tiers: Vec::new(), ..window.view(&pattern) };
            window.outcomes.retain_mut(|outcome| {
                outcome.rating = outcome.run.as_deref().and_then(|run| self.rating_of(run));
                outcome.rating.is_some()
            });
            for (choice, all) in &mut view.choices {
                let Tally { good, over, under, cost_per_success, .. } = window.tally(choice);
                *all = Tally { good, over, under, cost_per_success, ..*all };
            }
            view
        };
        of_turns.patterns.into_iter().map(view).collect()
    }

    /// What such a unit has cost on average: the dearest of its tags' patterns that have a few prices, else its type's.
    pub fn mean_cost(&self, kind: &UnitType, tags: &[Tag]) -> Option<Usd> {
        let (evidence, all) = (Evidence::new(self, kind, tags, None), |window: &Window| Tally::of(&window.outcomes));
        let specific = evidence.most_specific(|window| all(window).priced >= MIN_WEIGHT);
        let dearest = specific.into_iter().filter_map(|(_, window)| all(window).cost_per_try).max();
        dearest.or_else(|| all(self.patterns.get(kind.as_str())?).cost_per_try)
    }

    /// The steepest fall in success within a pattern's window, of one unit type or of any.
    pub fn decline(&self, kind: Option<&UnitType>) -> Option<Decline> {
        let is_meant = |pattern: &str| kind.is_none_or(|kind| pattern.split(':').next() == Some(kind.as_str()));
        let rate = |tally: Tally| f64::from(tally.good) / f64::from(tally.tries());
        let all = self.patterns.iter().filter(|(pattern, _)| is_meant(pattern)).filter_map(|(pattern, window)| {
            let split = window.outcomes.len().checked_sub(RECENT_OUTCOMES).filter(|at| *at >= RECENT_OUTCOMES)?;
            let (baseline, recent) = (window.outcomes.range(..split), window.outcomes.range(split..));
            Some(Decline {
                pattern: pattern.clone(),
                recent: rate(Tally::of(recent)),
                baseline: rate(Tally::of(baseline)),
            })
        });
        let fall = |decline: &Decline| decline.baseline - decline.recent;
        all.filter(|decline| fall(decline) > MIN_DECLINE).max_by(|a, b| fall(a).total_cmp(&fall(b)))
    }
}

impl Window {
    fn view(&self, pattern: &str) -> PatternView {
        let tiers = Tier::ALL.into_iter().map(|tier| (tier, self.tally(&tier))).filter(|(_, tally)| tally.tries() > 0);
        let choices: BTreeSet<_> = self.outcomes.iter().filter_map(|outcome| outcome.choice.as_ref()).collect();
        let choices = choices.into_iter().map(|choice| (choice.clone(), self.tally(choice))).collect();
        PatternView { pattern: pattern.to_owned(), outcomes: self.outcomes.len(), tiers: tiers.collect(), choices }
    }
}
