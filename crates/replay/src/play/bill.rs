//! What a call would have been billed through Forge.
//!
//! The recorded usage says how the provider's cache really behaved, and that is taken over: a miss then is a miss with
//! Forge too, and a call that Forge leaves alone costs exactly what it did. The policy's model of the cache decides
//! only what a recording cannot: how much an edit loses, and what another lifetime or a keep-alive keeps.

use std::time::Duration;

use forge_context::inspect::SLACK;
use forge_context::{Matching, Plan, Technique};
use forge_models::{Model, Tokens, Usage};

use super::stage::Stage;

/// After this long the agent has mostly been started again, with a prompt that no kept cache would have matched.
const LONG_IDLE: Duration = Duration::from_secs(4 * 3600);

/// What is known of a recorded call.
#[derive(Clone, Copy)]
pub(super) struct Known {
    pub usage: Usage,
    /// The sum of its blocks. Agents drop things without a trace, such as old reasoning, so it can pass the prompt.
    pub blocks: Tokens,
    pub gap: Duration,
    /// The gap outlasted the agent's own cache lifetime.
    pub after_pause: bool,
}

/// One block's place in the recorded prompt, and its size through Forge.
#[derive(Clone, Copy)]
struct Extent {
    start: f64,
    /// Zero for a block that only a run through Forge has.
    recorded: f64,
    sent: f64,
}

/// The recorded prompt beside the one that Forge would have sent.
struct Layout(Vec<Extent>);

impl Layout {
    fn new(stage: &Stage, plan: &Plan, recorded: &Known) -> Self {
        let (entries, results) = (stage.conversation.entries(), stage.conversation.results());
        let extent = |tokens: Tokens| Extent { start: 0.0, recorded: tokens.as_f64(), sent: tokens.as_f64() };
        let mut extents: Vec<_> = entries.iter().map(|entry| extent(entry.facts.tokens)).collect();
        stage.added.iter().cloned().flatten().for_each(|block| extents[block].recorded = 0.0);

        let hidden =
            || results.iter().zip(&plan.masks).filter(|(_, mask)| mask.hides()).map(|(result, _)| result.block);
        let whole: f64 = hidden().map(|block| extents[block].sent).sum();
        let left = (1.0 - plan.removed_tokens.as_f64() / whole.max(1.0)).max(0.0);
        hidden().for_each(|block| extents[block].sent *= left);

        let summarised = recorded.blocks.as_f64() - extents.iter().map(|extent| extent.recorded).sum::<f64>();
        let (factor, mut start) = (recorded.usage.prompt().as_f64() / recorded.blocks.as_f64(), 0.0);
        for (block, extent) in extents.iter_mut().enumerate() {
            start += if block == stage.conversation.head() { summarised * factor } else { 0.0 };
            *extent = Extent { start, recorded: extent.recorded * factor, sent: extent.sent * factor };
            start += extent.recorded;
        }
        Self(extents)
    }

    /// The size through Forge of the first `blocks` blocks, as far as they lie within a prefix of the recorded prompt.
    fn sent(&self, blocks: usize, prefix: Tokens) -> Tokens {
        let share = |extent: &Extent| match extent.recorded > 0.0 {
            true => ((prefix.as_f64() - extent.start) / extent.recorded).clamp(0.0, 1.0),
            false => f64::from(u8::from(prefix > Tokens::ZERO && extent.start <= (prefix + SLACK).as_f64())),
        };
        Tokens(self.0[..blocks].iter().map(|extent| extent.sent * share(extent)).sum::<f64>().round() as u64)
    }
}

/// `edited` is the first block that differs from the call that this one extends.
pub(super) fn with_forge(stage: &Stage, plan: &Plan, edited: Option<usize>, call: &Known, model: &Model) -> Usage {
    let (conversation, layout) = (&stage.conversation, Layout::new(stage, plan, call));
    let (expected, recorded) = (plan.forecast.usage, call.usage);
    let prompt = layout.sent(stage.blocks(), recorded.prompt());
    let as_recorded = |blocks| layout.sent(blocks, recorded.cache_read);
    let mut read = match edited {
        None => as_recorded(stage.blocks()),
        Some(block) => {
            // What the model does not know to be stored is still read if the cache matches any prefix, or is the head.
            let sure = if model.cache_breakpoints { conversation.head() } else { block };
            expected.cache_read.min(as_recorded(block)).max(as_recorded(sure))
        }
    };
    let foreseen = match plan.forecast.extra_call {
        true => call.after_pause,
        false => recorded.cache_read + SLACK >= plan.forecast.plain_usage.cache_read,
    };
    if foreseen && call.gap < LONG_IDLE && expected.cache_read > read + SLACK {
        read = expected.cache_read;
    }

    let read = read.min(prompt);
    let marks = !conversation.breakpoints.is_empty();
    let input = match () {
        () if recorded.cache_write() > Tokens::ZERO || marks && edited.is_some() => recorded.input,
        () if !marks && Matching::of(conversation, model) == Matching::Breakpoints => expected.input,
        () => prompt,
    };
    let written = prompt - read - input;
    let long = match plan.techniques.contains(&Technique::Lifetime) {
        true if expected.cache_write_long == Tokens::ZERO => Tokens::ZERO,
        true => written - expected.cache_write_short,
        false => written.times(recorded.cache_write_long.as_f64() / recorded.cache_write().as_f64().max(1.0)),
    };
    Usage {
        input: prompt - read - written,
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
