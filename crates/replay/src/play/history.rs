//! One conversation as the gateway would have seen it: the recorded blocks, and the re-fetches among them.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use forge_context::{Conversation, Facts, Mask, Matching, Plan, Reported, State, decide, settle};
use forge_models::{Model, Tokens, Usage};
use forge_wire::{Format, Ttl};

use super::{
    bill::{self, Layout},
    blocks,
    sight::Sources,
    spend::{self, Resent, Stale},
};
use crate::transcript::{Call, NodeId, Tree};

/// No context window holds this many blocks. What lies before them is taken as fixed, which keeps the work linear.
const MOST_BLOCKS: usize = 20_000;
/// A branch can start from any of this many latest calls, and from one in [`OLDER_CALLS_STEP`] before them.
const RECENT_CALLS: usize = 64;
const OLDER_CALLS_STEP: u32 = 32;

/// The conversation after one call.
struct Checkpoint {
    number: u32,
    request: Option<NodeId>,
    blocks: usize,
    at: Duration,
    recorded: Usage,
    masks: Vec<Mask>,
    state: State,
}

/// What one call would have been billed through Forge, and what its recorded bill went on.
pub(super) struct Outcome {
    pub usage: Usage,
    pub refetch: Option<Usage>,
    pub gap: Option<Duration>,
    pub resent: Resent,
    pub stale: Vec<Stale>,
}

#[derive(Default)]
pub(super) struct History {
    conversation: Conversation,
    /// The blocks that only a run through Forge has.
    refetched: Vec<Range<usize>>,
    checkpoints: Vec<Checkpoint>,
    sources: Sources,
    /// The lifetime of the client's latest cache write.
    ttl: Ttl,
}

impl History {
    pub fn play(
        &mut self,
        tree: &Tree,
        call: &Call,
        recorded: Usage,
        token_ratio: f64,
        context: &forge_context::Call,
    ) -> Outcome {
        self.advance(tree, call, &recorded, token_ratio);
        self.mark(&recorded, context.model);
        let last = self.checkpoints.last();
        let mut plan = decide(&self.conversation, last.map(|last| &last.state), context);
        let layout = Layout::new(&self.conversation, &self.refetched, &plan, recorded.prompt());
        let before = last.map_or(&[][..], |last| &last.masks);
        let usage = bill::with_forge(&layout, &plan, before, &recorded, context.model);
        let mut outcome = Outcome {
            usage,
            refetch: None,
            gap: plan.gap,
            resent: last.map_or(Resent::default(), |last| Resent {
                tokens: last.recorded.prompt(),
                after_pause: context.now.saturating_sub(last.at)
                    > Matching::of(&self.conversation, context.model).lifetime(&self.conversation.breakpoints),
            }),
            stale: spend::stale(&layout, context.settings.observation_mask_turns, recorded.cache_read),
        };
        let number = last.map_or(0, |last| last.number + 1);
        report(&mut plan, usage, context.model);

        let lost = self.sources.lost(&self.conversation, &plan, tree.items(call.reply));
        if !lost.is_empty() {
            self.fetch_again(&lost);
            self.mark(&recorded, context.model);
            plan = decide(&self.conversation, Some(&plan.state), context);
            let usage = bill::extra_call(&plan, &usage);
            report(&mut plan, usage, context.model);
            outcome.refetch = Some(usage);
        }
        let (blocks, Plan { masks, state, .. }) = (self.conversation.entries().len(), plan);
        self.remember(Checkpoint { number, request: call.request, blocks, at: context.now, recorded, masks, state });
        outcome
    }

    /// Makes the conversation that of `call`: back to the last call that it extends, then on with what is new.
    fn advance(&mut self, tree: &Tree, call: &Call, recorded: &Usage, token_ratio: f64) {
        let mut ancestors = tree.ancestry(call.request).map(|(id, _)| id).peekable();
        while let Some(last) = self.checkpoints.last() {
            while ancestors.next_if(|id| Some(*id) > last.request).is_some() {}
            if ancestors.peek().is_some_and(|id| Some(*id) == last.request) {
                break;
            }
            self.checkpoints.pop();
        }
        let shared = self.checkpoints.last().and_then(|last| last.request);
        let items = tree.items_after(shared, call.request);
        let oldest = items.len().saturating_sub(MOST_BLOCKS / 2);
        let mut new: Vec<Facts> = items[oldest..].iter().map(|item| blocks::facts(item, token_ratio)).collect();
        match self.checkpoints.last().filter(|last| last.blocks + new.len() <= MOST_BLOCKS) {
            Some(last) => {
                if last.blocks < self.conversation.entries().len() {
                    self.conversation.truncate(last.blocks);
                    self.refetched.retain(|span| span.end <= last.blocks);
                    self.sources = Sources::default();
                }
                blocks::fit_growth(&mut new, recorded.prompt() - last.recorded.prompt(), last.recorded.output);
            }
            None => {
                *self = Self { ttl: self.ttl, ..Self::default() };
                let head = blocks::head(blocks::fit_opening(&mut new, recorded.prompt()));
                new.splice(..0, head);
            }
        }
        self.conversation.format = call.format;
        new.into_iter().for_each(|facts| self.conversation.push(Arc::new(facts)));
        self.sources.follow(&self.conversation);
    }

    /// Sets the breakpoints that the recorded usage implies. Agents send their own cache key.
    fn mark(&mut self, recorded: &Usage, model: &Model) {
        if recorded.cache_write() > Tokens::ZERO {
            self.ttl = if recorded.cache_write_long > recorded.cache_write_short { Ttl::Long } else { Ttl::Short };
        }
        let conversation = &mut self.conversation;
        let caches = recorded.input < recorded.prompt() || recorded.prompt() < model.min_cacheable;
        conversation.breakpoints = match conversation.format {
            Format::Anthropic if caches => blocks::breakpoints(conversation, self.ttl),
            _ => Vec::new(),
        };
        conversation.has_cache_key = true;
    }

    /// Adds a turn that repeats the calls of the `lost` results.
    fn fetch_again(&mut self, lost: &BTreeSet<usize>) {
        let (entries, results) = (self.conversation.entries(), self.conversation.results());
        let start = entries.len();
        let again = |facts: &Facts, number: usize| {
            let mut copy = facts.clone();
            copy.call_id = format!("again-{start}-{number}").into();
            copy.digest = crate::fingerprint((facts.digest, start));
            copy
        };
        // A result whose call is not in the transcript stands in for it.
        let called = lost.iter().filter(|number| results[**number].call.output.is_none());
        let calls = called.map(|&number| again(&results[number].call, number));
        let answers = lost.iter().map(|&number| again(&entries[results[number].block].facts, number));
        for facts in calls.chain(answers).collect::<Vec<_>>() {
            self.conversation.push(Arc::new(facts));
        }
        self.refetched.push(start..self.conversation.entries().len());
        self.sources.follow(&self.conversation);
    }

    fn remember(&mut self, checkpoint: Checkpoint) {
        self.checkpoints.push(checkpoint);
        let leaving = self.checkpoints.len().checked_sub(RECENT_CALLS + 1);
        if let Some(at) = leaving.filter(|at| !self.checkpoints[*at].number.is_multiple_of(OLDER_CALLS_STEP)) {
            self.checkpoints.remove(at);
        }
    }
}

/// Lets the policy learn from a call, as it does from a provider's answer.
fn report(plan: &mut Plan, usage: Usage, model: &Model) {
    settle(&mut plan.state, &plan.forecast, model, &Reported { usage, ..Reported::default() });
}
