//! Where calls go. An [`Endpoint`] is an [`Upstream`] with a dialect, [`Rejections`] is what each
//! does not accept, and a [`Target`] sends one request.

mod client;
mod network;
mod quota;
mod quota_headers;
mod regions;
mod rejections;
mod url;

pub use client::{Target, Unanswered};
use forge_wire::Format;
pub use network::Network;
pub use quota::{Plan, QuotaReport, WindowReport};
pub use quota_headers::login_mark;
pub use rejections::{Rejections, Suspect};
use serde::{Deserialize, Serialize};
pub use url::{Upstream, is_loopback};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Endpoint {
    /// `None` if a harness sends the request itself.
    pub upstream: Option<Upstream>,
    pub dialect: Format,
    /// It keeps calls within one region, which costs more.
    #[serde(default)]
    pub regional: bool,
}

/// Whose API an upstream offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Gemini,
}

impl Provider {
    /// The one whose upstream takes calls in this dialect.
    pub fn of(dialect: Format) -> Self {
        match dialect {
            Format::Anthropic => Self::Anthropic,
            Format::Chat | Format::Responses | Format::Sf => Self::OpenAi,
            Format::Gemini => Self::Gemini,
        }
    }

    pub fn usual_upstream(self) -> Upstream {
        let url = match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
        };
        url.parse().expect("a valid URL")
    }

    /// The dialect whose errors all of its clients understand.
    pub fn dialect(self) -> Format {
        match self {
            Self::Anthropic => Format::Anthropic,
            Self::OpenAi => Format::Chat,
            Self::Gemini => Format::Gemini,
        }
    }
}
