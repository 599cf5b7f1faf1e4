//! A request's tokens by category, against the budgets and the window.

use super::budgets::part;
use super::{Budgets, Category, Survey};
use crate::Settings;

/// Compaction is due when the context is this full, whatever the threshold at which it is advised.
const DUE_FULLNESS: f64 = 0.8;

/// How badly a request needs compacting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    Low,
    Advised,
    Due,
}

impl Pressure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "not needed",
            Self::Advised => "advised",
            Self::Due => "due",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Breakdown {
    /// In the order of [`Category::ALL`].
    tokens: [u64; 5],
    pub window: u64,
    budgets: Budgets,
    threshold: f64,
}

impl Breakdown {
    pub fn new(survey: &Survey<'_>, settings: &Settings) -> Self {
        let mut tokens = [0; 5];
        for part in &survey.parts {
            let quoted = part.quoted_tokens();
            tokens[part.category() as usize] += part.tokens - quoted;
            tokens[Category::RetrievedDocuments as usize] += quoted;
        }
        let window = survey.model.window_or_assumed().0;
        Self { tokens, window, budgets: settings.budgets, threshold: settings.compaction_threshold }
    }

    /// The same request once masking has taken `tokens` of its tool outputs.
    #[must_use]
    pub fn after_masking(mut self, tokens: u64) -> Self {
        self.tokens[Category::ToolOutputs as usize] = self.tokens(Category::ToolOutputs).saturating_sub(tokens);
        self
    }

    pub fn tokens(&self, category: Category) -> u64 {
        self.tokens[category as usize]
    }

    pub fn total(&self) -> u64 {
        self.tokens.iter().sum()
    }

    /// The category's fraction of the request.
    pub fn share(&self, category: Category) -> f64 {
        self.tokens(category) as f64 / self.total().max(1) as f64
    }

    pub fn limit(&self, category: Category) -> Option<u64> {
        category.limit(&self.budgets, self.window, self.preamble())
    }

    pub fn buffer(&self) -> u64 {
        part(self.window.saturating_sub(self.preamble()), self.budgets.reserved_buffer)
    }

    /// The request's fraction of the window. It can pass 1.
    pub fn fullness(&self) -> f64 {
        self.total() as f64 / self.window.max(1) as f64
    }

    pub fn pressure(&self) -> Pressure {
        if self.fullness() >= DUE_FULLNESS {
            Pressure::Due
        } else if self.fullness() >= self.threshold || self.total() + self.buffer() > self.window {
            Pressure::Advised
        } else {
            Pressure::Low
        }
    }

    fn preamble(&self) -> u64 {
        self.tokens(Category::SystemPrompt) + self.tokens(Category::ToolDefinitions)
    }
}
