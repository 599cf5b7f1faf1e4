//! What a prompt may hold, and how large it may be.

use forge_config::{InlineLevel, Prompts};
use forge_models::{Model, Tokens};

use crate::reduce::abridge::PARSED_BYTES;

pub(crate) const MAX_BYTES_PER_TOKEN: usize = 10;
const MINIMAL_BUDGET: Tokens = Tokens(8_000);
const STANDARD_BUDGET: Tokens = Tokens(16_000);
/// At the full level the budget is this share of the window, and the window is taken as at most `LARGEST_WINDOW`.
const FULL_SHARE: f64 = 0.40;
const LARGEST_WINDOW: Tokens = Tokens(200_000);
/// Summaries take up to 6k of 8k at the minimal level; otherwise 6k of 16k, or 15% of the window against 40%.
const MINIMAL_SUMMARY_SHARE: f64 = 0.75;
const SUMMARY_SHARE: f64 = 0.375;
/// Whatever the budget, the rest of the window is left for the agent's own tools and replies.
const MAX_WINDOW_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub prompts: Prompts,
    /// The context window of the model that will get the prompt, in its own tokens.
    pub window: Tokens,
    /// That model's tokens for each one that is counted here.
    pub token_ratio: f64,
}

impl Settings {
    /// For a model of which nothing is known.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts, window: LARGEST_WINDOW, token_ratio: 1.0 }
    }

    pub fn for_model(prompts: Prompts, model: &Model) -> Self {
        Self { prompts, window: model.window_or_assumed(), token_ratio: model.token_ratio }
    }

    /// The window that a model like this one needs for a prompt of this size.
    pub fn window_for(&self, tokens: Tokens) -> Tokens {
        tokens.times(self.token_ratio / MAX_WINDOW_SHARE) + Tokens(1)
    }

    /// The largest prompt that the model can work with.
    pub(crate) fn capacity(&self) -> Tokens {
        self.window.times(MAX_WINDOW_SHARE / self.token_ratio)
    }

    pub(crate) fn budget(&self) -> Tokens {
        let by_level = match self.prompts.inline_level {
            InlineLevel::Minimal => MINIMAL_BUDGET,
            InlineLevel::Standard => STANDARD_BUDGET,
            InlineLevel::Full => self.window.min(LARGEST_WINDOW).times(FULL_SHARE),
        };
        self.prompts.token_budget.unwrap_or(by_level).min(self.capacity())
    }

    /// How much of one file is parsed: far more than the budget can hold.
    pub(crate) fn parsed_bytes(&self) -> usize {
        PARSED_BYTES.max(self.budget().0 as usize * MAX_BYTES_PER_TOKEN)
    }

    pub(crate) fn summary_budget(&self) -> Tokens {
        let minimal = self.prompts.inline_level == InlineLevel::Minimal;
        let by_level = self.budget().times(if minimal { MINIMAL_SUMMARY_SHARE } else { SUMMARY_SHARE });
        self.prompts.summary_budget.unwrap_or(by_level).min(self.budget())
    }
}
