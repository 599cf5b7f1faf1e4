//! The things that break a cache, and the cure for each.

use serde::{Deserialize, Serialize};

forge_models::choice! {
    CauseKind {
        ModelSwitch = "model_switch", Expired = "expired", ReorderedTools = "reordered_tools",
        ToolsChanged = "tools_changed", Timestamp = "timestamp", Id = "id", Whitespace = "whitespace",
        SystemPromptChanged = "system_prompt_changed", SettingChanged = "setting_changed",
        EditedMessage = "edited_message", NoBreakpoints = "no_breakpoints", Masking = "masking",
        Unexplained = "unexplained",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// Where it is, quoting the change.
    pub detail: String,
}

impl Cause {
    pub fn new(kind: CauseKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}

impl CauseKind {
    pub fn fix(self) -> &'static str {
        match self {
            Self::ModelSwitch => "Choose the model when a conversation starts; caches are per model.",
            Self::Expired => "Ask for a longer lifetime if such pauses are common; Forge does when it pays.",
            Self::ReorderedTools => "Send the tools in a fixed order, such as by name.",
            Self::ToolsChanged => "Send the same tool definitions for the whole conversation.",
            Self::Timestamp => "Move it into the newest message, and leave it as it is afterwards.",
            Self::Id => "Move it into the newest message or the request's metadata.",
            Self::Whitespace => "Render the text once and send the same bytes each time.",
            Self::SystemPromptChanged => "Keep the system prompt fixed; add news as a message.",
            Self::SettingChanged => "Keep the setting fixed for the whole conversation.",
            Self::EditedMessage => "Append to the history, and make edits seldom and in batches.",
            Self::NoBreakpoints => "Set `cache_control`, or let `optimize` or the gateway add it.",
            Self::Masking => "None needed; `forgectl explain` shows what the batch saves.",
            Self::Unexplained => {
                "Keep MCP servers and settings fixed in a session, and check for a proxy that edits requests."
            }
        }
    }
}
