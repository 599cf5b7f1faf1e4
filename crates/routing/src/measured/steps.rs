//! The steps that work which nothing checks moves along: effort first, then model.

use forge_models::Effort;

use super::priors::Candidate;
use crate::Choice;

/// Effort above `high` about doubles the cost, and in the priors' sources it solves 2 to 4 more units in a hundred.
pub(crate) fn usual(effort: Effort) -> Effort {
    effort.min(Effort::High)
}

pub(crate) struct Steps<'a> {
    /// Weakest first: each lower model at its least effort, then each effort of the ceiling's model.
    pub steps: Vec<&'a Candidate>,
    /// Where work starts: the ceiling's model, with effort at most `high`.
    pub start: usize,
}

impl<'a> Steps<'a> {
    /// `candidates` is not empty.
    pub fn new(candidates: &'a [Candidate]) -> Self {
        let own = &candidates[candidates.len() - 1];
        let mut steps: Vec<_> = candidates.iter().collect();
        steps.dedup_by(|next, kept| next.model == kept.model && kept.model != own.model);
        let is_usual =
            |step: &&Candidate| step.model == own.model && step.choice.effort <= own.choice.effort.map(usual);
        Self { start: steps.iter().rposition(is_usual).unwrap_or(steps.len() - 1), steps }
    }

    pub fn choices(&self) -> Vec<Choice> {
        self.steps.iter().map(|step| step.choice.clone()).collect()
    }

    /// Why `what` starts where it does.
    pub fn why_start(&self, what: &str) -> String {
        let start = &self.steps[self.start].choice;
        match self.start + 1 == self.steps.len() {
            true => format!("nothing checks {what}, so it starts on your own choice, {start}"),
            false => format!("nothing checks {what}, so it keeps its model, with effort at most high"),
        }
    }
}
