//! The things that break a cache, and the cure for each.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    ModelSwitch,
    Expired,
    ReorderedTools,
    ToolsChanged,
    Timestamp,
    Id,
    Whitespace,
    SystemPromptChanged,
    SettingChanged,
    EditedMessage,
    NoBreakpoints,
    Masking,
    Unexplained,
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
    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn fix(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ModelSwitch => ("model_switch", "Choose the model when a conversation starts; caches are per model."),
            Self::Expired => {
                ("expired", "Ask for a longer lifetime if such pauses are common; Forge does when it pays.")
            }
            Self::ReorderedTools => ("reordered_tools", "Send the tools in a fixed order, such as by name."),
            Self::ToolsChanged => ("tools_changed", "Send the same tool definitions for the whole conversation."),
            Self::Timestamp => ("timestamp", "Move it into the newest message, and leave it as it is afterwards."),
            Self::Id => ("id", "Move it into the newest message or the request's metadata."),
            Self::Whitespace => ("whitespace", "Render the text once and send the same bytes each time."),
            Self::SystemPromptChanged => {
                ("system_prompt_changed", "Keep the system prompt fixed; add news as a message.")
            }
            Self::SettingChanged => ("setting_changed", "Keep the setting fixed for the whole conversation."),
            Self::EditedMessage => ("edited_message", "Append to the history, and make edits seldom and in batches."),
            Self::NoBreakpoints => ("no_breakpoints", "Set `cache_control`, or let `optimize` or the gateway add it."),
            Self::Masking => ("masking", "None needed; `forgectl explain` shows what the batch saves."),
            Self::Unexplained => (
                "unexplained",
                "Keep MCP servers and settings fixed in a session, and check for a proxy that edits requests.",
            ),
        }
    }
}
