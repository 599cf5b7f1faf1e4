//! A request's tokens by category, against the budgets and the window.

use forge_config::ContextBudgets as Budgets;
use forge_models::choice;
use forge_wire::{Kind, Role};

use super::{Survey, documents};
use crate::Settings;

/// Compaction is due when the context is this full, whatever the threshold at which it is advised.
const DUE_FULLNESS: f64 = 0.8;

choice! {
    /// How badly a request needs compacting.
    Pressure { Low = "not needed", Advised = "advised", Due = "due" }
}

choice! {
    /// A part of a request, by its key under `context_management.budgets`. The first two do not grow with the conversation.
    Category {
        SystemPrompt = "system_prompt",
        ToolDefinitions = "tool_definitions",
        RetrievedDocuments = "retrieved_documents",
        MessageHistory = "message_history",
        ToolOutputs = "tool_outputs",
    }
}

impl Category {
    /// The tokens that it may take, when the system prompt and tools take `preamble`. `None` is no cap.
    pub fn limit(self, budgets: &Budgets, window: u64, preamble: u64) -> Option<u64> {
        let left = window.saturating_sub(preamble);
        match self {
            Self::SystemPrompt => budgets.system_prompt.map(|share| part(window, share)),
            Self::ToolDefinitions => budgets.tool_definitions.map(|share| part(window, share)),
            Self::RetrievedDocuments => Some(part(left, budgets.retrieved_documents)),
            Self::MessageHistory => Some(part(left, budgets.message_history)),
            Self::ToolOutputs => Some(part(left, budgets.tool_outputs)),
        }
    }
}

fn part(tokens: u64, share: f64) -> u64 {
    (tokens as f64 * share).round() as u64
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
            let category = match (part.block.kind, part.block.role) {
                (Kind::ToolDefinition, _) => Category::ToolDefinitions,
                (_, Role::System) => Category::SystemPrompt,
                (Kind::ToolResult, _) => Category::ToolOutputs,
                (Kind::Document, _) => Category::RetrievedDocuments,
                _ => Category::MessageHistory,
            };
            let quotes = if part.is(Role::User, Kind::Text) { documents::tagged(&part.text) } else { Vec::new() };
            let quoted =
                part.tokens * quotes.iter().map(|it| it.len() as u64).sum::<u64>() / part.text.len().max(1) as u64;
            tokens[category as usize] += part.tokens - quoted;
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
