//! Lists the blocks of a request. A dialect says where they are, and calls what the dialects share.

use super::{Block, Kind, Message, Role};
use crate::Json;
use crate::dialect::Dialect;

#[derive(Default)]
pub(crate) struct Reader {
    pub blocks: Vec<Block>,
    pub messages: Vec<Message>,
    message: Option<usize>,
    turn: u32,
}

impl Reader {
    pub fn read(dialect: &Dialect, root: Json<'_>, history: Option<Json<'_>>) -> Self {
        let mut reader = Self::default();
        (dialect.read_head)(&mut reader, root);
        let lone_text = history.filter(|history| history.is_string());
        for message in lone_text.into_iter().chain(history.into_iter().flat_map(Json::items)) {
            let first = reader.blocks.len();
            reader.message = Some(reader.messages.len());
            if message.is_string() {
                reader.content(Role::User, Some(message));
            } else {
                (dialect.read_message)(&mut reader, message);
            }
            reader.messages.push(Message { span: message.span(), blocks: first..reader.blocks.len() });
        }
        reader
    }

    pub fn push(&mut self, kind: Kind, role: Role, node: Json<'_>, payload: Option<Json<'_>>) -> &mut Block {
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
    pub fn call(&mut self, node: Json<'_>, id_key: &str, details: Json<'_>) {
        let input = ["input", "arguments", "args", "action", "operation"].into_iter().find_map(|key| details.get(key));
        let block = self.push(Kind::ToolCall, Role::Assistant, node, input);
        block.name = details.get("name").or(node.get("type")).map(Json::id);
        block.call_id = node.get(id_key).map(Json::id);
    }

    pub fn result(&mut self, node: Json<'_>, id_key: &str, content_key: &str) -> &mut Block {
        let block = self.push(Kind::ToolResult, Role::Tool, node, node.get(content_key));
        block.call_id = node.get(id_key).map(Json::id);
        block.name = node.get("toolName").or(node.get("name")).map(Json::id);
        block.is_error = node.flag("is_error") || node.flag("isError");
        block
    }

    /// A deferred tool is outside the prompt, and can come and go without touching the cache.
    pub fn tools(&mut self, tools: Option<Json<'_>>) {
        for tool in tools.into_iter().flat_map(Json::items).filter(|tool| !tool.flag("defer_loading")) {
            let name = tool.get("function").unwrap_or(tool).get("name").or(tool.get("type"));
            self.push(Kind::ToolDefinition, Role::System, tool, None).name = name.map(Json::id);
        }
    }

    pub fn content(&mut self, role: Role, content: Option<Json<'_>>) {
        match content {
            Some(parts) if parts.is_array() => parts.items().for_each(|part| self.part(role, part)),
            lone => lone.into_iter().for_each(|part| self.part(role, part)),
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
    pub fn spoken(&mut self, message: Json<'_>) {
        match message.str("role").as_deref() {
            Some("user") => self.content(Role::User, message.get("content")),
            Some("assistant") => self.content(Role::Assistant, message.get("content")),
            Some("system" | "developer") => self.content(Role::System, message.get("content")),
            _ => {
                self.push(Kind::Other, Role::User, message, None);
            }
        }
    }
}
