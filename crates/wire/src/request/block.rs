//! The parts of a request.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use crate::json::NodeId;

/// Who a block comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Role {
    /// The system prompt, tool definitions, and system or developer messages.
    System,
    User,
    Assistant,
    /// A tool's result, whichever message carries it.
    Tool,
}

/// What a block is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    ToolDefinition,
    Text,
    /// Thinking, redacted thinking or a reasoning item.
    Thinking,
    ToolCall,
    ToolResult,
    Image,
    Document,
    /// Anything else. It is never changed.
    Other,
}

/// How long a cache entry lives without a hit, at Anthropic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Ttl {
    #[default]
    #[serde(rename = "5m")]
    Short,
    #[serde(rename = "1h")]
    Long,
}

impl Ttl {
    pub const fn duration(self) -> Duration {
        Duration::from_secs(match self {
            Self::Short => 300,
            Self::Long => 3600,
        })
    }
}

/// Asks the provider to cache the prompt up to and including a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Breakpoint {
    /// An index into the request's blocks.
    pub block: usize,
    pub ttl: Ttl,
}

/// One tool definition, part of a message, tool call or result. Its text is read through its [`Request`](crate::Request).
#[derive(Debug, Clone)]
pub struct Block {
    pub kind: Kind,
    pub role: Role,
    /// The index of its message; none for the top-level tools and system prompt.
    pub message: Option<usize>,
    /// How many model replies have begun, up to and including this block.
    pub turn: u32,
    /// Its JSON: an object, or a string where a message's content is one.
    pub span: Range<usize>,
    /// Whether the client flagged this result as a failure.
    pub is_error: bool,
    pub(crate) node: NodeId,
    /// The text, a call's input or a result's content.
    pub(crate) payload: Option<NodeId>,
    pub(crate) name: Option<NodeId>,
    pub(crate) call_id: Option<NodeId>,
}

/// One item of `messages`, or of `input`.
#[derive(Debug, Clone)]
pub struct Message {
    pub span: Range<usize>,
    /// Its blocks, as indices into the request's.
    pub blocks: Range<usize>,
}
