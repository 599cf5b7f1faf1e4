//! What each part of a request may take of the context window.

pub use forge_config::ContextBudgets as Budgets;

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

pub(super) fn part(tokens: u64, share: f64) -> u64 {
    (tokens as f64 * share).round() as u64
}
