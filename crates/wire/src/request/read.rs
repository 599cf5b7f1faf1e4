//! Lists the blocks of a request in each format.

use super::{Block, Kind, Message, Role};
use crate::{Format, Json};

#[derive(Default)]
pub(super) struct Reader {
    pub blocks: Vec<Block>,
    pub messages: Vec<Message>,
    message: Option<usize>,
    turn: u32,
}

impl Reader {
    pub fn read(format: Format, root: Json<'_>, history: Option<Json<'_>>) -> Self {
        let mut reader = Self::default();
        reader.tools(root.get("tools"));
        reader.tools(root.get("functions"));
        let system = match format {
            Format::Anthropic => root.get("system"),
            Format::Chat => None,
            Format::Responses => root.get("instructions"),
            Format::Sf => root.get("systemPrompt").or(root.get("system")),
        };
        reader.content(Role::System, system);
        let lone_text = history.filter(|history| history.is_string());
        for message in lone_text.into_iter().chain(history.into_iter().flat_map(Json::items)) {
            let first = reader.blocks.len();
            reader.message = Some(reader.messages.len());
            match format {
                _ if message.is_string() => reader.content(Role::User, Some(message)),
                Format::Anthropic => reader.spoken(message),
                Format::Chat => reader.chat(message),
                Format::Responses => reader.item(message),
                Format::Sf => reader.sf(message),
            }
            reader.messages.push(Message { span: message.span(), blocks: first..reader.blocks.len() });
        }
        reader
    }

    fn push(&mut self, kind: Kind, role: Role, node: Json<'_>, payload: Option<Json<'_>>) -> &mut Block {
        let replying = self.blocks.last().is_some_and(|last| last.role == Role::Assistant);
        self.turn += u32::from(role == Role::Assistant && !replying);
        self.blocks.push_mut(Block {
            kind,
            role,
            message: self.message,
            turn: self.turn,
            span: node.span(),
            is_error: false,
            node: node.id(),
            payload: payload.map(Json::id),
            name: None,
            call_id: None,
        })
    }

    /// A call whose name and input are members of `details`.
    fn call(&mut self, node: Json<'_>, id_key: &str, details: Json<'_>) {
        let input = ["input", "arguments", "action", "operation"].into_iter().find_map(|key| details.get(key));
        let block = self.push(Kind::ToolCall, Role::Assistant, node, input);
        block.name = details.get("name").or(node.get("type")).map(Json::id);
        block.call_id = node.get(id_key).map(Json::id);
    }

    fn result(&mut self, node: Json<'_>, id_key: &str, content_key: &str) -> &mut Block {
        let block = self.push(Kind::ToolResult, Role::Tool, node, node.get(content_key));
        block.call_id = node.get(id_key).map(Json::id);
        block.name = node.get("toolName").or(node.get("name")).map(Json::id);
        block.is_error = node.flag("is_error") || node.flag("isError");
        block
    }

    /// A deferred tool is outside the prompt, and can come and go without touching the cache.
    fn tools(&mut self, tools: Option<Json<'_>>) {
        for tool in tools.into_iter().flat_map(Json::items).filter(|tool| !tool.flag("defer_loading")) {
            let name = tool.get("function").unwrap_or(tool).get("name").or(tool.get("type"));
            self.push(Kind::ToolDefinition, Role::System, tool, None).name = name.map(Json::id);
        }
    }

    fn content(&mut self, role: Role, content: Option<Json<'_>>) {
        let Some(content) = content else { return };
        if content.is_array() {
            content.items().for_each(|part| self.part(role, part));
        } else {
            self.part(role, content);
        }
    }

    fn part(&mut self, role: Role, part: Json<'_>) {
        let (kind, payload) = match part.str("type").as_deref().unwrap_or_default() {
            _ if part.is_string() => (Kind::Text, Some(part)),
            "text" | "input_text" | "output_text" => (Kind::Text, part.get("text")),
            "thinking" | "redacted_thinking" => (Kind::Thinking, part.get("thinking")),
            "tool_use" | "toolCall" => return self.call(part, "id", part),
            "tool_result" => {
                self.result(part, "tool_use_id", "content");
                return;
            }
            "image" | "image_url" | "input_image" => (Kind::Image, None),
            "document" | "search_result" | "file" | "input_file" => (Kind::Document, None),
            _ => (Kind::Other, None),
        };
        self.push(kind, role, part, payload);
    }

    /// A message with a role and content.
    fn spoken(&mut self, message: Json<'_>) {
        match message.str("role").as_deref() {
            Some("user") => self.content(Role::User, message.get("content")),
            Some("assistant") => self.content(Role::Assistant, message.get("content")),
            Some("system" | "developer") => self.content(Role::System, message.get("content")),
            _ => {
                self.push(Kind::Other, Role::User, message, None);
            }
        }
    }

    fn chat(&mut self, message: Json<'_>) {
        if message.is("role", "tool") || message.is("role", "function") {
            self.result(message, "tool_call_id", "content");
            return;
        }
        self.spoken(message);
        for call in message.get("tool_calls").into_iter().flat_map(Json::items).chain(message.get("function_call")) {
            self.call(call, "id", call.get("function").or(call.get("custom")).unwrap_or(call));
        }
    }

    fn item(&mut self, item: Json<'_>) {
        match item.str("type").as_deref().unwrap_or("message") {
            "message" => self.spoken(item),
            "additional_tools" => self.tools(item.get("tools")),
            "function_call" | "custom_tool_call" | "local_shell_call" | "shell_call" | "apply_patch_call" => {
                self.call(item, "call_id", item);
            }
            "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
                self.result(item, "call_id", "output");
            }
            "reasoning" => {
                self.push(Kind::Thinking, Role::Assistant, item, None);
            }
            other => {
                let role = if other.ends_with("_call") { Role::Assistant } else { Role::User };
                self.push(Kind::Other, role, item, None);
            }
        }
    }

    fn sf(&mut self, message: Json<'_>) {
        if message.is("role", "toolResult") {
            self.result(message, "toolCallId", "content");
        } else if message.is("role", "bashExecution") {
            let block = self.result(message, "id", "output");
            block.name = message.get("role").map(Json::id);
            block.is_error = message.get("exitCode").is_some_and(|code| code.raw() != "0");
        } else {
            self.spoken(message);
        }
    }
}
