//! The frontier: where the next batch is expected to begin, and so where the cache has to be able to resume.

use std::ops::Range;

use super::{Draft, Means, protect::Standing};

/// A spared result holds the frontier back if masking it later would repay the longer rewrite in this many calls.
const SPARED_CALLS: f64 = 30.0;

impl Draft<'_> {
    /// Moves the frontier if the cache after it is being written anyway, and says whether it needs a breakpoint yet.
    pub(super) fn place_frontier(&mut self) -> bool {
        let (results, blocks) = (self.conversation.results(), self.conversation.entries().len());
        let standings = self.standings(self.call.settings.observation_mask_turns);
        let pending: Vec<_> = (0..results.len())
            .filter(|number| match self.means {
                Means::Stubs => self.is_long(*number) && standings[*number] != Standing::Protected,
                Means::Clearing => results[*number].call_number.is_some_and(|call| call >= self.state.clearing.calls),
                Means::None(_) => false,
            })
            .collect();
        let swept = if self.means == Means::Stubs { self.state.swept } else { 0 };
        let (spared, coming) = pending.split_at(pending.partition_point(|number| *number < swept));

        let frontier = self.state.frontier;
        let edit = self.first_edit.filter(|block| *block < self.state.blocks);
        let rewriting = edit.is_some() || self.state.cache.reach() <= frontier || frontier > blocks;
        let cached =
            if edit.is_some_and(|block| block < frontier) { 0 } else { self.state.cache.reach().min(frontier) };
        let guards_nothing = !pending.iter().any(|n| (frontier..self.state.blocks).contains(&results[*n].block));
        if rewriting || guards_nothing {
            self.state.frontier =
                self.hold_back(cached..coming.first().map_or(blocks, |number| results[*number].block), spared);
        }
        let batch_is_near = coming.first().is_some_and(|number| !matches!(standings[*number], Standing::Recent(2..)));
        self.state.frontier_marked = batch_is_near || self.state.swept > 0;
        self.state.frontier_marked
    }

    /// The end of `uncached`, or the spared result within it from which the next batch would gain most.
    fn hold_back(&self, uncached: Range<usize>, spared: &[usize]) -> usize {
        let end = uncached.end;
        let blocks = spared.iter().rev().map(|number| self.conversation.results()[*number].block);
        let (mut best, mut best_gain, mut freed) = (end, 0.0, 0.0);
        for block in blocks.take_while(|block| *block >= uncached.start) {
            freed += self.sizes.of(block + 1) - self.sizes.of(block);
            let rewritten = self.sizes.of(end) - self.sizes.of(block) - freed;
            let gain = freed * self.rates.read * SPARED_CALLS - rewritten * (self.rates.write_short - self.rates.read);
            if gain > best_gain {
                (best, best_gain) = (block, gain);
            }
        }
        best
    }
}
