//! What is particular to each API. A new one is a folder here and a [`Format`].
//!
//! Its [`Dialect`] reads requests, and its [`Listener`] reads responses.

mod anthropic;
mod chat;
mod gemini;
mod openai;
mod responses;
mod sf;

use std::fmt::Debug;

pub use chat::UsageChunkFilter;
pub use responses::response_in;
use serde_json::Value;

use crate::request::read::Reader;
use crate::response::{Refusal, Report};
use crate::{Block, Format, Json, Request};

/// A path at which a POST calls a model and is billed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route<'a> {
    pub format: Format,
    /// Where the path names it, and the body does not.
    pub model: Option<&'a str>,
    /// It compacts the conversation and does not continue it.
    pub compacts: bool,
    /// Only a plan's login calls it, and never an API key.
    pub on_plan: bool,
}

impl<'a> Route<'a> {
    /// `path` has no query and no trailing slash.
    pub fn of(path: &'a str) -> Option<Self> {
        Format::ALL.into_iter().chain([Format::Gemini]).find_map(|format| format.dialect().route(path))
    }

    fn to(format: Format) -> Self {
        Self { format, model: None, compacts: false, on_plan: false }
    }
}

/// The model in a path such as `…/models/NAME:METHOD`, as Google's APIs have them, if the method is one of these.
fn model_in<'a>(path: &'a str, methods: [&str; 2]) -> Option<&'a str> {
    let (resource, method) = path.rsplit_once(':')?;
    methods.contains(&method).then(|| resource.rsplit('/').next())?
}

pub(crate) trait Dialect {
    fn route<'a>(&self, _path: &'a str) -> Option<Route<'a>> {
        None
    }

    /// The messages.
    fn history<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        Some(root.get("messages").unwrap_or(root)).filter(|history| history.is_array())
    }

    /// Lists the tools and the system prompt.
    fn read_head(&self, reader: &mut Reader, root: Json<'_>);

    fn read_message(&self, reader: &mut Reader, message: Json<'_>);

    /// See [`Request::effort`].
    fn effort<'a>(&self, _root: Json<'a>) -> Option<Json<'a>> {
        None
    }

    /// See [`Request::marks_like_anthropic`].
    fn marks_like_anthropic(&self, _root: Json<'_>) -> bool {
        false
    }

    /// See [`Request::can_mark`].
    fn can_mark(&self, _request: &Request<'_>, _block: &Block) -> bool {
        false
    }

    /// The `type` of a part that holds the user's text.
    fn text_part(&self) -> &'static str {
        "text"
    }

    fn listener(&self) -> Box<dyn Listener>;

    /// The status that makes a client stop and show its user that the budget is spent.
    fn budget_status(&self) -> u16 {
        400
    }

    fn error_body(&self, refusal: Refusal, message: &str) -> Value {
        openai::error_body(refusal, message)
    }
}

/// Reads one response into a report.
pub(crate) trait Listener: Debug + Send + Sync {
    /// One event of a stream.
    fn event(&mut self, event: Json<'_>, report: &mut Report);

    /// A response that is not streamed.
    fn whole(&mut self, response: Json<'_>, report: &mut Report);

    fn finish(&mut self, _report: &mut Report) {}
}

impl Format {
    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Sf => &sf::Sf,
            Self::Gemini => &gemini::Gemini,
        }
    }
}
