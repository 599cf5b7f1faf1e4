//! Hiding results through the provider, which clears those of the first so many calls but for excluded tools.

use super::{Draft, batch::Batch, protect::Standing};
use crate::{ClearingEdit, Mask, keep::ExpectedClearing, state::Clearing};

impl Draft<'_> {
    /// Clears up to the first result that must stay. A protected result would hold the frontier for good, so each
    /// further batch excludes one more such result's tool.
    pub(super) fn clearing_batches(&self, standings: &[Standing], spared: &dyn Fn(usize) -> bool) -> Vec<Batch> {
        let results = self.conversation.results();
        let mut exclude_tools = self.state.clearing.exclude_tools.clone();
        let mut batches = Vec::new();
        for result in results.iter().filter(|result| self.call.settings.keeps(&result.call.tool)) {
            if self.state.clearing.calls <= result.call_number.unwrap_or(0)
                && !is_among(&exclude_tools, &result.call.tool)
            {
                exclude_tools.push(result.call.tool.to_string());
            }
        }
        loop {
            let stays = |number: &usize| {
                let must = standings[*number] != Standing::Old || spared(*number) && self.is_long(*number);
                must && self.masks[*number] != Mask::Cleared && !is_among(&exclude_tools, &results[*number].call.tool)
            };
            let blocker = (0..results.len()).filter(stays).min_by_key(|number| results[*number].call_number);
            let answered = results.iter().filter_map(|result| result.call_number).max().map_or(0, |last| last + 1);
            let calls = blocker.map_or(answered, |number| results[number].call_number.unwrap_or(0));
            batches.push(self.clearing_batch(Clearing { calls, exclude_tools: exclude_tools.clone() }));
            match blocker.filter(|number| standings[*number] == Standing::Protected) {
                Some(number) => exclude_tools.push(results[number].call.tool.to_string()),
                None => return batches,
            }
        }
    }

    fn clearing_batch(&self, clearing: Clearing) -> Batch {
        let masks = self.conversation.results().iter().enumerate().filter_map(|(number, result)| {
            let in_prefix = result.call_number.is_some_and(|call| call < clearing.calls);
            let cleared = in_prefix && !is_among(&clearing.exclude_tools, &result.call.tool);
            let mask = if cleared { Mask::Cleared } else { Mask::Whole };
            (mask != self.masks[number]).then_some((number, mask))
        });
        Batch { masks: masks.collect(), clearing: Some(clearing) }
    }

    /// Brings result `read` back into sight, since the history that follows it cannot be changed.
    pub(super) fn pull_clearing_back(&mut self, read: usize) {
        let calls = self.conversation.results()[read].call_number.unwrap_or(0).min(self.state.clearing.calls);
        self.state.clearing.calls = calls;
        self.set_masks(&self.clearing_batch(self.state.clearing.clone()).masks);
        self.reasons
            .push("A \"file unchanged\" reply needs a cleared result, so the clearing stops before it.".to_owned());
    }

    /// The edit that holds the frontier where it is, and what the provider should report for it.
    pub(super) fn clearing_edit(&self) -> Option<(ClearingEdit, ExpectedClearing)> {
        let Clearing { calls: frontier, exclude_tools } = &self.state.clearing;
        if !self.masks.contains(&Mask::Cleared) {
            return None;
        }
        let mut uses = vec![Some(0); self.conversation.calls().len()];
        for (result, call) in self.conversation.results().iter().filter_map(|r| Some((r, r.call_number?))) {
            // A result with an image is never too short.
            let chars = if result.output().recallable_whole { result.output().chars } else { usize::MAX };
            uses[call] = (!is_among(exclude_tools, &result.call.tool)).then_some(chars);
        }
        let expected = ExpectedClearing::new(self.call.keep_readings, uses, *frontier);
        Some((ClearingEdit { keep: expected.keep, exclude_tools: exclude_tools.clone() }, expected))
    }
}

fn is_among(tools: &[String], tool: &str) -> bool {
    tools.iter().any(|other| other == tool)
}
