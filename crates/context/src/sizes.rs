//! Token counts scaled to what the provider reports, and prices as multiples of the input price.
//!
//! A [`Calibration`] gives the [`Scale`] for the counts, and [`Rates`] holds the prices.

use forge_models::{Model, Price, Tokens, Usage};
use forge_wire::Ttl;
use serde::{Deserialize, Serialize};

use crate::{Conversation, Mask, Stub, cache::Split, keep::SHORTEST_CLEARED};

/// The model's usual ratio weighs as much as this many tokens of observed growth.
const PRIOR_TOKENS: f64 = 1000.0;
/// A ratio outside these bounds says more about the report than about the tokenizer.
const RATIO_BOUNDS: (f64, f64) = (0.5, 3.0);
const STUB_CHARS_PER_TOKEN: f64 = 3.6;
/// The framing of a result, and the provider's placeholder.
const CLEARED_TOKENS: f64 = 9.0;

/// Turns Forge's counts into the provider's.
///
/// The ratio comes from how the prompt grows between calls. What it leaves unexplained is put down to the tools and
/// the system prompt, where providers add text of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Calibration {
    grown_counted: f64,
    grown_reported: f64,
    /// The last prompt that the provider reported on.
    counted: f64,
    reported: f64,
}

impl Calibration {
    /// Whether the provider has yet to report on any prompt.
    pub fn is_a_guess(&self) -> bool {
        self.reported == 0.0
    }

    pub fn scale(&self, model: &Model) -> Scale {
        let ratio = (self.grown_reported + PRIOR_TOKENS * model.token_ratio) / (self.grown_counted + PRIOR_TOKENS);
        let ratio = ratio.clamp(RATIO_BOUNDS.0, RATIO_BOUNDS.1);
        Scale { ratio, offset: self.reported - self.counted * ratio }
    }

    /// `appended` is whether this prompt is the last one with blocks added.
    pub fn record(&mut self, counted: f64, reported: f64, appended: bool) {
        if appended && self.reported > 0.0 && counted > self.counted && reported > self.reported {
            self.grown_counted += counted - self.counted;
            self.grown_reported += reported - self.reported;
        }
        (self.counted, self.reported) = (counted, reported);
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub ratio: f64,
    offset: f64,
}

impl Scale {
    /// The provider's count for a prefix of the prompt.
    pub fn prefix(self, counted: f64) -> f64 {
        if counted > 0.0 { (counted * self.ratio + self.offset).max(0.0) } else { 0.0 }
    }
}

/// Forge's count of result `number` as `mask` shows it.
pub(crate) fn shown_tokens(conversation: &Conversation, number: usize, mask: Mask) -> f64 {
    let result = &conversation.results()[number];
    let (whole, output) = (conversation.entries()[result.block].facts.tokens.as_f64(), result.output());
    let source = conversation.shown_by(number, mask).output();
    let text = match mask {
        Mask::Whole => return whole,
        Mask::Cleared if output.chars < *SHORTEST_CLEARED.start() => return whole,
        Mask::Cleared => return CLEARED_TOKENS,
        Mask::Stub { .. } | Mask::Pointer { .. } => Stub::room(source.chars).unwrap_or(0) as f64 / STUB_CHARS_PER_TOKEN,
        Mask::Trimmed { chars, .. } => output.text_tokens.as_f64() * (f64::from(chars) / output.chars as f64).min(1.0),
        Mask::Restored => source.text_tokens.as_f64(),
    };
    whole - output.text_tokens.as_f64() + text
}

/// Forge's count of each prefix of a prompt: item `n` is for the first `n` blocks.
#[derive(Clone, Debug)]
pub(crate) struct Prefixes(Vec<f64>);

impl Prefixes {
    pub fn masked(conversation: &Conversation, masks: &[Mask]) -> Self {
        let changed = masks.iter().enumerate().filter(|(_, mask)| **mask != Mask::Whole);
        let sizes = changed.map(|(n, mask)| (conversation.results()[n].block, shown_tokens(conversation, n, *mask)));
        Self::with(conversation, sizes)
    }

    /// As the client would have sent it had nothing been hidden: without the calls that fetched it again.
    pub fn plain(conversation: &Conversation, refetched: &[u32]) -> Self {
        let results = refetched.iter().filter_map(|number| conversation.results().get(*number as usize));
        let blocks = results
            .flat_map(|result| result.call_number.map(|n| conversation.calls()[n]).into_iter().chain([result.block]));
        Self::with(conversation, blocks.map(|block| (block, 0.0)))
    }

    fn with(conversation: &Conversation, changes: impl Iterator<Item = (usize, f64)>) -> Self {
        let own = conversation.entries().iter().map(|entry| entry.facts.tokens.as_f64());
        let mut sizes: Vec<_> = [0.0].into_iter().chain(own).collect();
        changes.for_each(|(block, size)| sizes[block + 1] = size);
        (1..sizes.len()).for_each(|n| sizes[n] += sizes[n - 1]);
        Self(sizes)
    }

    pub fn of(&self, blocks: usize) -> f64 {
        self.0[blocks]
    }

    pub fn total(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    pub fn bill(&self, split: Split) -> Bill {
        Bill([split.read, split.written_long, split.written, self.0.len() - 1].map(|blocks| self.0[blocks]))
    }
}

/// Forge's counts up to the end of what is read, written for an hour, written at all, and sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bill(pub [f64; 4]);

impl Bill {
    pub fn total(self) -> f64 {
        self.0[3]
    }

    /// The bill had no breakpoint been set past `counted` tokens.
    pub fn cached_up_to(self, counted: f64) -> Self {
        let [read, long, written, all] = self.0;
        Self([read.min(counted), long.min(counted), written.min(counted), all])
    }

    pub fn usage(self, scale: Scale) -> Usage {
        let [read, long, written, all] = self.0.map(|counted| Tokens(scale.prefix(counted).round() as u64));
        Usage {
            input: all - written,
            cache_read: read,
            cache_write_short: written - long,
            cache_write_long: long - read,
            output: Tokens::ZERO,
        }
    }
}

/// A model's prices over its input price. An unpriced model is given the common ones.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    pub read: f64,
    pub write_short: f64,
    pub write_long: f64,
    pub output: f64,
}

impl Rates {
    pub fn of(price: Option<&Price>) -> Self {
        let Some(price) = price.filter(|price| price.input.per_token() > 0.0) else {
            return Self { read: 0.1, write_short: 1.25, write_long: 2.0, output: 5.0 };
        };
        let [read, write_short, write_long, output] =
            [price.cache_read, price.cache_write_short, price.cache_write_long, price.output]
                .map(|rate| rate.per_token() / price.input.per_token());
        Self { read, write_short, write_long, output }
    }

    pub fn write(self, ttl: Ttl) -> f64 {
        if ttl == Ttl::Long { self.write_long } else { self.write_short }
    }

    pub fn cost(self, usage: &Usage) -> f64 {
        usage.input.as_f64()
            + usage.cache_read.as_f64() * self.read
            + usage.cache_write_short.as_f64() * self.write_short
            + usage.cache_write_long.as_f64() * self.write_long
            + usage.output.as_f64() * self.output
    }
}
