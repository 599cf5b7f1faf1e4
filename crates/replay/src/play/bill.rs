//! What a call would have been billed through Forge.
//!
//! The recorded usage says how the provider's cache really behaved, and that is taken over: a miss then is a miss with
//! Forge too, and a call that Forge leaves alone costs exactly what it did. The policy's model of the cache decides
//! only what a recording cannot: how much an edit loses, and what a longer lifetime keeps.

use std::ops::Range;

use forge_context::{Conversation, Mask, Plan};
use forge_models::{Model, Tokens, Usage, Vendor};
use forge_wire::Format;

/// Providers cache in steps and leave the last few tokens out, so counts this close together agree.
pub(super) const SLACK: Tokens = Tokens(512);

/// One block's place in the recorded prompt, and its size through Forge.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: f64,
    /// Zero for a block that only a run through Forge has.
    pub recorded: f64,
    sent: f64,
}

impl Extent {
    /// How much of the block, from 0 to 1, lies within the first `prefix` tokens of the recorded prompt.
    pub fn share_within(self, prefix: Tokens) -> f64 {
        match self.recorded > 0.0 {
            true => ((prefix.as_f64() - self.start) / self.recorded).clamp(0.0, 1.0),
            false => f64::from(u8::from(prefix > Tokens::ZERO && self.start <= (prefix + SLACK).as_f64())),
        }
    }
}

/// The recorded prompt beside the one that Forge would have sent.
pub(super) struct Layout<'a> {
    pub conversation: &'a Conversation,
    pub extents: Vec<Extent>,
}

impl<'a> Layout<'a> {
    pub fn new(conversation: &'a Conversation, refetched: &[Range<usize>], plan: &Plan, prompt: Tokens) -> Self {
        let (entries, results) = (conversation.entries(), conversation.results());
        let extent = |tokens: Tokens| Extent { start: 0.0, recorded: tokens.as_f64(), sent: tokens.as_f64() };
        let mut extents: Vec<_> = entries.iter().map(|entry| extent(entry.facts.tokens)).collect();
        refetched.iter().cloned().flatten().for_each(|block| extents[block].recorded = 0.0);

        let hidden =
            || results.iter().zip(&plan.masks).filter(|(_, mask)| mask.hides()).map(|(result, _)| result.block);
        let whole: f64 = hidden().map(|block| extents[block].sent).sum();
        let left = (1.0 - plan.removed_tokens.as_f64() / whole.max(1.0)).max(0.0);
        hidden().for_each(|block| extents[block].sent *= left);

        // Agents drop things without a trace, such as old reasoning, so the blocks can add up to more than the prompt.
        let factor = prompt.as_f64() / extents.iter().map(|extent| extent.recorded).sum::<f64>();
        let mut start = 0.0;
        for extent in &mut extents {
            *extent = Extent { start, recorded: extent.recorded * factor, sent: extent.sent * factor };
            start += extent.recorded;
        }
        Self { conversation, extents }
    }

    /// The size through Forge of the first `blocks` blocks, as far as they lie within a prefix of the recorded prompt.
    fn sent(&self, blocks: usize, prefix: Tokens) -> Tokens {
        let sizes = self.extents[..blocks].iter().map(|extent| extent.sent * extent.share_within(prefix));
        Tokens(sizes.sum::<f64>().round() as u64)
    }
}

/// `before` are the masks of the call that this one extends.
pub(super) fn with_forge(layout: &Layout, plan: &Plan, before: &[Mask], recorded: &Usage, model: &Model) -> Usage {
    let (conversation, expected) = (layout.conversation, plan.forecast.usage);
    let blocks = layout.extents.len();
    let prompt = layout.sent(blocks, recorded.prompt());
    let as_recorded = layout.sent(blocks, recorded.cache_read);

    let was = before.iter().chain(std::iter::repeat(&Mask::Whole));
    let edited = plan.masks.iter().zip(was).position(|(now, was)| now != was).map(|n| conversation.results()[n].block);
    let mut read = match edited.filter(|block| layout.extents[*block].start < recorded.cache_read.as_f64()) {
        None => as_recorded,
        Some(block) => {
            // What the model does not know to be stored is still read if the cache matches any prefix, or is the head.
            let sure = if model.cache_breakpoints { conversation.head() } else { block };
            expected.cache_read.min(layout.sent(block, recorded.cache_read)).max(layout.sent(sure, recorded.cache_read))
        }
    };
    let cared = (conversation.format, model.vendor) == (Format::Anthropic, Vendor::Anthropic)
        && plan.breakpoints != conversation.breakpoints;
    let explained = !plan.forecast.extra_call && recorded.cache_read + SLACK >= plan.forecast.plain_usage.cache_read;
    if cared && explained && expected.cache_read > read + SLACK {
        read = expected.cache_read;
    }

    let (read, client_writes) = (read.min(prompt), recorded.cache_write() > Tokens::ZERO);
    let unread = prompt - read;
    let input = match () {
        () if client_writes || !conversation.breakpoints.is_empty() && edited.is_some() => recorded.input,
        () if cared && conversation.breakpoints.is_empty() => expected.input,
        () => unread,
    };
    let written = unread - input;
    let mut long = written.times(recorded.cache_write_long.as_f64() / recorded.cache_write().as_f64().max(1.0));
    if cared && expected.cache_write_long > Tokens::ZERO {
        long = long.max(written - expected.cache_write_short).min(written).min(expected.cache_write_long.max(long));
    }
    Usage {
        input: unread - written,
        cache_read: read,
        cache_write_short: written - long,
        cache_write_long: long,
        output: recorded.output,
    }
}

/// The call that follows a re-fetch. It is charged the reply's output again, and is cached only if `first` was.
pub(super) fn extra_call(plan: &Plan, first: &Usage) -> Usage {
    let expected = Usage { output: first.output, ..plan.forecast.usage };
    match first.input == first.prompt() {
        true => Usage { input: expected.prompt(), output: first.output, ..Usage::default() },
        false => expected,
    }
}
