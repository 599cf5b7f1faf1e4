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

impl Refusal {
    /// The HTTP status. A budget refusal is never a 429, which agents retry in silence.
    pub fn status(self, format: Format) -> u16 {
        match self {
            Self::Budget => format.dialect().budget_status(),
            Self::Invalid => 400,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::Upgrade => 426,
            Self::Unreachable => 502,
        }
    }

    /// The JSON body.
    pub fn body(self, format: Format, message: &str) -> String {
        format.dialect().error_body(self, message).to_string()
    }
}
