//! What each part of a request may take of the context window.

use serde::{Deserialize, Serialize};

/// A part of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    SystemPrompt,
    ToolDefinitions,
    RetrievedDocuments,
    MessageHistory,
    ToolOutputs,
}

impl Category {
    pub const ALL: [Self; 5] =
        [Self::SystemPrompt, Self::ToolDefinitions, Self::RetrievedDocuments, Self::MessageHistory, Self::ToolOutputs];

    /// Its key under `context_management.budgets`.
    pub fn name(self) -> &'static str {
        match self {
            Self::SystemPrompt => "system_prompt",
            Self::ToolDefinitions => "tool_definitions",
            Self::RetrievedDocuments => "retrieved_documents",
            Self::MessageHistory => "message_history",
            Self::ToolOutputs => "tool_outputs",
        }
    }

    pub(super) fn label(self) -> String {
        self.name().replace('_', " ")
    }

    /// Whether it is sent ahead of the conversation and does not grow with it.
    pub fn is_preamble(self) -> bool {
        matches!(self, Self::SystemPrompt | Self::ToolDefinitions)
    }
}

/// Fractions from 0 to 1. The first four divide what the system prompt and the tools leave of the window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budgets {
    pub tool_outputs: f64,
    pub message_history: f64,
    pub retrieved_documents: f64,
    pub reserved_buffer: f64,
    /// A cap, as a fraction of the whole window.
    pub system_prompt: Option<f64>,
    /// A cap, as a fraction of the whole window.
    pub tool_definitions: Option<f64>,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            tool_outputs: 0.35,
            message_history: 0.30,
            retrieved_documents: 0.20,
            reserved_buffer: 0.15,
            system_prompt: None,
            tool_definitions: None,
        }
    }
}

impl Budgets {
    /// The tokens that `category` may take, when the system prompt and tools take `preamble`. `None` is no cap.
    pub fn limit(&self, category: Category, window: u64, preamble: u64) -> Option<u64> {
        let left = window.saturating_sub(preamble);
        match category {
            Category::SystemPrompt => self.system_prompt.map(|share| part(window, share)),
            Category::ToolDefinitions => self.tool_definitions.map(|share| part(window, share)),
            Category::RetrievedDocuments => Some(part(left, self.retrieved_documents)),
            Category::MessageHistory => Some(part(left, self.message_history)),
            Category::ToolOutputs => Some(part(left, self.tool_outputs)),
        }
    }

    /// The tokens to keep free for the reply and the next results.
    pub fn buffer(&self, window: u64, preamble: u64) -> u64 {
        part(window.saturating_sub(preamble), self.reserved_buffer)
    }

    /// The trigger that the masking schedule shares with the advice.
    pub fn tool_outputs_over(&self, window: u64, preamble: u64, tool_outputs: u64) -> bool {
        self.limit(Category::ToolOutputs, window, preamble).is_some_and(|limit| tool_outputs > limit)
    }
}

fn part(tokens: u64, share: f64) -> u64 {
    (tokens as f64 * share).round() as u64
}
