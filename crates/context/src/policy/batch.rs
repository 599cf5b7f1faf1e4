//! The batches that could be made now, and making the best of them.

use super::{
    Draft, Means,
    protect::{Standing, Use},
    schedule::{FULL_WINDOW_REPLIES, Pressure},
};
use crate::{
    Mask,
    sizes::shown_tokens,
    state::{Binding, Clearing},
};

/// A set of masks to change together.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// By result number, in order.
    pub masks: Vec<(usize, Mask)>,
    /// What the provider is to clear, where it does the hiding.
    pub clearing: Option<Clearing>,
}

impl Draft<'_> {
    pub(super) fn consider_batch(&mut self) {
        if self.binding() == Binding::DropsReasoning {
            let reason = "This model drops the reasoning that follows an edit, so what was sent stays as it is.";
            return self.reasons.push(reason.to_owned());
        }
        let pressure = self.pressure();
        let most = if pressure == Pressure::Filling { FULL_WINDOW_REPLIES } else { u32::MAX };
        let window = self.call.settings.observation_mask_turns.clamp(1, most);
        let standings = self.standings(window);
        let mut batches = self.batches(&standings, &[]);
        if batches.is_empty() {
            return self.reasons.push(format!("No result older than {window} replies is left to mask."));
        }
        self.maskable = batches.iter().map(|batch| self.freed(&batch.masks)).fold(0.0, f64::max);
        // Reading what the agent is using takes a pass over the history, so it waits until a batch looks worth it.
        // A context that is filling has no room to spare those results.
        let (mut chosen, mut reason) = self.judge(&batches, pressure);
        if chosen.is_some() && pressure != Pressure::Filling {
            batches = self.batches(&standings, &self.uses());
            (chosen, reason) = self.judge(&batches, pressure);
        }
        self.reasons.push(reason);
        if let Some(batch) = chosen.map(|index| batches.swap_remove(index)) {
            self.maskable = 0.0;
            self.set_masks(&batch.masks);
            self.state.swept =
                standings.iter().rposition(|standing| *standing == Standing::Old).map_or(0, |last| last + 1);
            self.state.clearing = batch.clearing.unwrap_or_default();
        }
    }

    fn batches(&self, standings: &[Standing], uses: &[Use]) -> Vec<Batch> {
        let only_summarised = self.refetching_loses();
        let spared = |number: usize| match uses.get(number) {
            Some(Use::Drawing) => true,
            Some(Use::Idle) => only_summarised,
            Some(Use::Summarised) | None => false,
        };
        let mut batches = match self.means {
            Means::Clearing => self.clearing_batches(standings, &spared),
            _ => self.stub_batches(standings, &spared),
        };
        batches.retain(|batch| self.freed(&batch.masks) > 0.0);
        batches
    }

    /// The old results after the frontier; and those with the ones that earlier batches spared, at a longer rewrite.
    fn stub_batches(&self, standings: &[Standing], spared: &dyn Fn(usize) -> bool) -> Vec<Batch> {
        let stub = Mask::Stub { recall_tool: self.recall_tool };
        let due = (0..standings.len()).filter(|n| standings[*n] == Standing::Old && self.is_long(*n) && !spared(*n));
        let all: Vec<_> = due.map(|number| (number, stub)).collect();
        let near = all.partition_point(|(number, _)| self.conversation.results()[*number].block < self.state.frontier);
        let near = (near > 0).then(|| all[near..].to_vec());
        near.into_iter().chain([all]).map(|masks| Batch { masks, clearing: None }).collect()
    }

    /// The provider's tokens that these masks take out of the prompt.
    pub(super) fn freed(&self, masks: &[(usize, Mask)]) -> f64 {
        let size = |number, mask| shown_tokens(self.conversation, number, mask);
        masks.iter().map(|&(n, mask)| size(n, self.masks[n]) - size(n, mask)).sum::<f64>() * self.scale.ratio
    }
}
