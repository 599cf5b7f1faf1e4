//! The request formats, and telling them apart.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Json};

/// The shape of a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Anthropic Messages.
    #[default]
    Anthropic,
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// SF's own messages, in an object's `messages` or as a bare array.
    Sf,
    /// Gemini's `generateContent`, which is metered and never edited.
    Gemini,
}

impl Format {
    /// All that Forge can edit.
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Sf];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Sf => "sf",
            Self::Gemini => "gemini",
        }
    }

    pub fn is_editable(self) -> bool {
        Self::ALL.contains(&self)
    }

    /// Goes by the first field that only one format has, and failing that by the model's name.
    pub(crate) fn detect(root: Json<'_>) -> Self {
        let has = |key| root.get(key).is_some();
        if !has("messages") && (has("input") || has("previous_response_id")) {
            return Self::Responses;
        }
        if let Some(format) = root.get("messages").unwrap_or(root).items().find_map(Self::of_message) {
            return format;
        }
        let first_tool = root.get("tools").and_then(|tools| tools.items().next());
        let tool_has = |key| first_tool.is_some_and(|tool| tool.get(key).is_some());
        let first_message = root.get("messages").and_then(|messages| messages.items().next());
        let opens_with_system = first_message.is_some_and(|message| message.is("role", "system"));
        if root.is_array() || has("systemPrompt") {
            Self::Sf
        } else if has("system") || tool_has("input_schema") {
            Self::Anthropic
        } else if tool_has("function") || opens_with_system || !root.str("model").is_some_and(|m| m.contains("claude"))
        {
            Self::Chat
        } else {
            Self::Anthropic
        }
    }

    fn of_message(message: Json<'_>) -> Option<Self> {
        match message.str("role").as_deref() {
            Some("toolResult" | "bashExecution") => return Some(Self::Sf),
            Some("tool" | "function") => return Some(Self::Chat),
            _ if message.get("tool_calls").is_some() => return Some(Self::Chat),
            None if message.get("call_id").is_some() => return Some(Self::Responses),
            _ => {}
        }
        message.get("content")?.items().find_map(|part| match &*part.str("type")? {
            "tool_use" | "tool_result" => Some(Self::Anthropic),
            "toolCall" => Some(Self::Sf),
            "image_url" => Some(Self::Chat),
            _ => None,
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|format| name.trim().eq_ignore_ascii_case(format.as_str()));
        known.ok_or_else(|| Error::UnknownFormat(name.to_owned()))
    }
}
