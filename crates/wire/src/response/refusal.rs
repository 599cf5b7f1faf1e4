//! Forge's own errors, in the shape that each API's clients show to their user.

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

/// A refusal's HTTP status, and its name in each API. Where an API has no such names, Forge gives its own.
pub(crate) struct Names {
    pub status: u16,
    pub anthropic: &'static str,
    pub google: &'static str,
    pub own: &'static str,
}

impl Refusal {
    pub(crate) fn names(self) -> Names {
        let (status, anthropic, google, own) = match self {
            Self::Budget => (400, "billing_error", "FAILED_PRECONDITION", "forge_budget_exceeded"),
            Self::Invalid => (400, "invalid_request_error", "INVALID_ARGUMENT", "forge_invalid_request"),
            Self::Forbidden => (403, "permission_error", "PERMISSION_DENIED", "forge_forbidden"),
            Self::NotFound => (404, "not_found_error", "NOT_FOUND", "forge_not_found"),
            Self::TooLarge => (413, "request_too_large", "INVALID_ARGUMENT", "forge_request_too_large"),
            Self::Upgrade => (426, "invalid_request_error", "INVALID_ARGUMENT", "forge_no_websocket"),
            Self::Unreachable => (502, "api_error", "UNAVAILABLE", "forge_upstream_unreachable"),
        };
        Names { status, anthropic, google, own }
    }

    /// A budget refusal is never a 429, which agents retry in silence.
    pub fn status(self, format: Format) -> u16 {
        if self == Self::Budget { format.dialect().budget_status } else { self.names().status }
    }

    /// The JSON body.
    pub fn body(self, format: Format, message: &str) -> String {
        (format.dialect().error_body)(self, message).to_string()
    }
}
