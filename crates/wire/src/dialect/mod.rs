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
use serde_json::{Value, json};

use crate::request::read::Reader;
use crate::response::{Refusal, Report};
use crate::{Block, Format, Json, Request, Role};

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
        Format::ALL.into_iter().find_map(|format| (format.dialect().route)(path))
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

pub(crate) struct Dialect {
    pub route: fn(&str) -> Option<Route<'_>>,
    /// The messages of a request.
    pub history: fn(Json<'_>) -> Option<Json<'_>>,
    /// Lists its tools and its system prompt.
    pub read_head: fn(&mut Reader, Json<'_>),
    pub read_message: fn(&mut Reader, Json<'_>),
    /// These three answer the methods of [`Request`] that have their names.
    pub effort: fn(Json<'_>) -> Option<Json<'_>>,
    pub marks_like_anthropic: fn(Json<'_>) -> bool,
    pub can_mark: fn(&Request<'_>, &Block) -> bool,
    /// The `type` of a part that holds the user's text.
    pub text_part: &'static str,
    pub listener: fn() -> Box<dyn Listener>,
    /// The status that makes a client stop and show its user that the budget is spent.
    pub budget_status: u16,
    pub error_body: fn(Refusal, &str) -> Value,
}

/// What holds unless a dialect says otherwise.
const USUAL: Dialect = Dialect {
    route: |_| None,
    history: |root| Some(root.get("messages").unwrap_or(root)).filter(|history| history.is_array()),
    read_head: |reader, root| {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("system"));
    },
    read_message: Reader::spoken,
    effort: |_| None,
    marks_like_anthropic: |_| false,
    can_mark: |_, _| false,
    text_part: "text",
    listener: || Box::new(chat::Reply::default()),
    budget_status: 400,
    error_body: |refusal, message| {
        let kind = if refusal == Refusal::Unreachable { "server_error" } else { "invalid_request_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": refusal.names().own}})
    },
};

/// Reads one response into a report.
pub(crate) trait Listener: Debug + Send + Sync {
    /// One event of a stream.
    fn event(&mut self, event: Json<'_>, report: &mut Report);

    /// A response that is not streamed.
    fn whole(&mut self, response: Json<'_>, report: &mut Report) {
        self.event(response, report);
    }

    fn finish(&mut self, _report: &mut Report) {}
}

impl Format {
    pub(crate) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Anthropic => &anthropic::DIALECT,
            Self::Chat => &chat::DIALECT,
            Self::Responses => &responses::DIALECT,
            Self::Sf => &sf::DIALECT,
            Self::Gemini => &gemini::DIALECT,
        }
    }
}
