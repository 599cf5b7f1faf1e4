//! Joining two histories of one project. Runs' ids sort by time, so their outcomes can be interleaved.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::history::{FEEDBACK_LIMIT, Feedback, History};
use crate::window::Window;

impl History {
    /// Each run is kept once, with its later rating. Returns how many ratings were too old for the log.
    pub fn merge(&mut self, other: Self) -> usize {
        let rated_at = |history: &Self, run: &str| history.feedback.iter().find(|it| it.run == run).map(|it| it.at);
        let is_newer = |it: &&Feedback| Some(it.at) > rated_at(self, &it.run);
        let newer: HashSet<_> = other.feedback.iter().filter(is_newer).map(|it| it.run.clone()).collect();
        for (pattern, theirs) in other.patterns {
            let own = self.patterns.entry(pattern).or_default();
            // Counts from `routing-history.json` are a poorer copy of what runs have left.
            if own.is_imported() {
                *own = theirs;
                continue;
            }
            let (counts, runs): (Vec<_>, Vec<_>) = own.outcomes.drain(..).partition(|it| it.run.is_none());
            let mut runs: BTreeMap<_, _> = runs.into_iter().map(|it| (it.run.clone(), it)).collect();
            for outcome in theirs.outcomes {
                if outcome.run.as_ref().is_some_and(|run| newer.contains(run) || !runs.contains_key(&outcome.run)) {
                    runs.insert(outcome.run.clone(), outcome);
                }
            }
            *own = Window::default();
            counts.into_iter().chain(runs.into_values()).for_each(|outcome| own.push(outcome));
        }

        let mut all: Vec<_> = self.feedback.drain(..).chain(other.feedback).collect();
        all.sort_by_key(|it| (it.run.is_empty(), Reverse(it.at)));
        let mut kept: Vec<Feedback> = Vec::new();
        for it in all {
            // A rating from that file names no run, and may have lost the fractions of its time.
            let is_same = |known: &Feedback| match it.run.is_empty() {
                true => {
                    (&known.unit_type, &known.unit_id, known.at.as_second())
                        == (&it.unit_type, &it.unit_id, it.at.as_second())
                }
                false => known.run == it.run,
            };
            if !kept.iter().any(is_same) {
                kept.push(it);
            }
        }
        kept.sort_by_key(|it| it.at);
        let too_old = kept.len().saturating_sub(FEEDBACK_LIMIT);
        self.feedback = kept.split_off(too_old).into();
        too_old
    }
}
