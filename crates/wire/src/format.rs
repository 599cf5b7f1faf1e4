//! The request formats, and telling them apart.

use forge_models::choice;

use crate::{Error, Json};

choice! {
    /// The shape of a request.
    #[derive(Default)]
    Format {
        /// Anthropic Messages.
        #[default]
        Anthropic = "anthropic",
        /// OpenAI Chat Completions.
        Chat = "chat",
        /// OpenAI Responses.
        Responses = "responses",
        /// SF's own messages, in an object's `messages` or as a bare array.
        Sf = "sf",
        /// Gemini's `generateContent`, which is metered and never edited.
        Gemini = "gemini",
    }
}

impl Format {
    pub const EDITABLE: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Sf];

    pub fn is_editable(self) -> bool {
        Self::EDITABLE.contains(&self)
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

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::parse(name).filter(|format| format.is_editable()).ok_or_else(|| Error::UnknownFormat(name.to_owned()))
    }
}
