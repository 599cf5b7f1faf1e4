//! What a model charges.
//!
//! A [`Price`] has a [`Rate`] for each kind of token, and may have a [`LongContext`] surcharge.

use serde::{Deserialize, Serialize};

use crate::{Tokens, Usage, Usd};

const MILLION: i128 = 1_000_000;

/// The price of a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rate(pub Usd);

impl Rate {
    pub fn per_million(dollars: f64) -> Self {
        Self(Usd::from_dollars(dollars))
    }

    pub fn of(self, tokens: Tokens) -> Usd {
        let nanos = i128::from(self.0.nanos()) * i128::from(tokens.0) / MILLION;
        Usd::from_nanos(i64::try_from(nanos).unwrap_or(i64::MAX))
    }

    /// Dollars for one token, for weighing one plan against another.
    pub fn per_token(self) -> f64 {
        self.0.dollars() / MILLION as f64
    }

    fn times(self, factor: f64) -> Self {
        Self(self.0.times(factor))
    }
}

/// A rate for each bucket of [`Usage`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: Rate,
    pub output: Rate,
    pub cache_read: Rate,
    pub cache_write_short: Rate,
    pub cache_write_long: Rate,
    pub long_context: Option<LongContext>,
    /// What the priority tier costs, over the standard one.
    pub priority_factor: f64,
    /// The fee for one web search.
    pub search: Usd,
    /// What the tokens of each [`Medium`] cost, over those of text.
    pub media: [f64; Medium::ALL.len()],
}

/// Tokens that are not text, and that some models price apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    InputAudio,
    InputImage,
    InputVideo,
    CachedAudio,
    OutputAudio,
    OutputImage,
}

impl Medium {
    pub const ALL: [Self; 6] =
        [Self::InputAudio, Self::InputImage, Self::InputVideo, Self::CachedAudio, Self::OutputAudio, Self::OutputImage];
}

/// A surcharge on the whole of a call whose prompt is longer than `above`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongContext {
    pub above: Tokens,
    /// Applies to cache reads and writes too.
    pub input_factor: f64,
    pub output_factor: f64,
}

impl Price {
    /// What [`Self::guess`] is, for messages.
    pub const GUESS_IN_WORDS: &str = "$10 per million input tokens and $50 per million output tokens";

    /// What a model with no known price counts at against a ceiling: as much as the dearest of the usual models.
    pub fn guess() -> Self {
        Self::per_million(10.0, 50.0, 1.0, 12.5, 20.0)
    }

    /// From dollars per million tokens, with the usual surcharges.
    pub fn per_million(input: f64, output: f64, cache_read: f64, write_short: f64, write_long: f64) -> Self {
        Self {
            input: Rate::per_million(input),
            output: Rate::per_million(output),
            cache_read: Rate::per_million(cache_read),
            cache_write_short: Rate::per_million(write_short),
            cache_write_long: Rate::per_million(write_long),
            long_context: None,
            priority_factor: 2.0,
            search: Usd::from_dollars(0.01),
            media: [1.0; _],
        }
    }

    /// In the order of [`Self::per_million`].
    pub fn rates(&self) -> [Rate; 5] {
        [self.input, self.output, self.cache_read, self.cache_write_short, self.cache_write_long]
    }

    /// The rates that one call with a prompt of this size pays.
    #[must_use]
    pub fn at(&self, prompt: Tokens) -> Self {
        let surcharge = self.long_context.filter(|long| prompt > long.above);
        let (input, output) = surcharge.map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
        Self { output: self.output.times(output), long_context: None, ..self.times(input) }
    }

    /// Every rate for tokens, multiplied.
    pub fn times(&self, factor: f64) -> Self {
        Self {
            input: self.input.times(factor),
            output: self.output.times(factor),
            cache_read: self.cache_read.times(factor),
            cache_write_short: self.cache_write_short.times(factor),
            cache_write_long: self.cache_write_long.times(factor),
            ..*self
        }
    }

    /// The cost of one call.
    pub fn cost(&self, usage: &Usage) -> Usd {
        self.at(usage.prompt()).base_cost(usage)
    }

    /// What those of a call's tokens that are of this medium cost beyond text.
    pub fn beyond_text(&self, usage: &Usage, medium: Medium, tokens: Tokens) -> Usd {
        let rates = self.at(usage.prompt());
        let (rate, most) = match medium {
            Medium::InputAudio | Medium::InputImage | Medium::InputVideo => (rates.input, usage.input),
            Medium::CachedAudio => (rates.cache_read, usage.cache_read),
            Medium::OutputAudio | Medium::OutputImage => (rates.output, usage.output),
        };
        rate.of(tokens.min(most)).times(self.media[medium as usize] - 1.0)
    }

    /// The cost with no surcharge: for the sum of many calls, whose single sizes are unknown.
    pub fn base_cost(&self, usage: &Usage) -> Usd {
        self.input.of(usage.input)
            + self.cache_read.of(usage.cache_read)
            + self.cache_write_short.of(usage.cache_write_short)
            + self.cache_write_long.of(usage.cache_write_long)
            + self.output.of(usage.output)
    }
}

/// The rates that a user set for a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PriceOverride {
    pub input: Option<Rate>,
    pub output: Option<Rate>,
    pub cache_read: Option<Rate>,
    pub cache_write_short: Option<Rate>,
    pub cache_write_long: Option<Rate>,
}

impl PriceOverride {
    /// A model with no known price needs `input` and `output`; its cache rates then default to `input`.
    pub(crate) fn over(&self, known: Option<Price>) -> Option<Price> {
        let [input, output, read, short, long] = known.map_or([None; _], |price| price.rates().map(Some));
        let (input, output) = (self.input.or(input)?, self.output.or(output)?);
        let cache_read = self.cache_read.or(read).unwrap_or(input);
        let cache_write_short = self.cache_write_short.or(short).unwrap_or(input);
        let cache_write_long = self.cache_write_long.or(long).unwrap_or(cache_write_short);
        Some(Price {
            input,
            output,
            cache_read,
            cache_write_short,
            cache_write_long,
            ..known.unwrap_or_else(Price::guess)
        })
    }
}
