//! Forge's own errors, in the shape that each API's clients show to their user.

use serde_json::json;

use crate::Format;

/// Why the gateway answers a request itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The ceiling is reached, or cannot be enforced.
    Budget,
    /// The `Host` or `Origin` is not this machine's.
    Forbidden,
    /// The path token is wrong.
    NotFound,
    /// The request is malformed as HTTP, or its project cannot be opened.
    Invalid,
    TooLarge,
    /// The client asked for a WebSocket.
    Upgrade,
    /// The upstream gave no response.
    Unreachable,
}

impl Refusal {
    /// The HTTP status. A budget refusal is never a 429, which agents retry in silence.
    pub fn status(self, format: Format) -> u16 {
        match self {
            Self::Budget if format == Format::Anthropic => 402,
            Self::Budget | Self::Invalid => 400,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::Upgrade => 426,
            Self::Unreachable => 502,
        }
    }

    /// The JSON body.
    pub fn body(self, format: Format, message: &str) -> String {
        let (anthropic_type, openai_code) = match self {
            Self::Budget => ("billing_error", "forge_budget_exceeded"),
            Self::Forbidden => ("permission_error", "forge_forbidden"),
            Self::NotFound => ("not_found_error", "forge_not_found"),
            Self::Invalid => ("invalid_request_error", "forge_invalid_request"),
            Self::TooLarge => ("request_too_large", "forge_request_too_large"),
            Self::Upgrade => ("invalid_request_error", "forge_no_websocket"),
            Self::Unreachable => ("api_error", "forge_upstream_unreachable"),
        };
        let body = if format == Format::Anthropic {
            json!({"type": "error", "error": {"type": anthropic_type, "message": message}})
        } else {
            let kind = if self == Self::Unreachable { "server_error" } else { "invalid_request_error" };
            json!({"error": {"message": message, "type": kind, "param": null, "code": openai_code}})
        };
        body.to_string()
    }
}
