//! Anthropic Messages, also as Foundry, Vertex and Mantle serve it.

mod reply;
mod usage;

use serde_json::{Value, json};

use super::{Dialect, Listener, Route, model_in};
use crate::request::read::Reader;
use crate::response::Refusal;
use crate::{Block, Format, Json, Kind, Request, Role};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn route<'a>(&self, path: &'a str) -> Option<Route<'a>> {
        let on_vertex = model_in(path, ["rawPredict", "streamRawPredict"]);
        let model = on_vertex.filter(|model| path.contains("/publishers/anthropic/") && *model != "count-tokens");
        let is_call = model.is_some() || path == "/messages" || path.ends_with("/v1/messages");
        is_call.then_some(Route { model, ..Route::to(Format::Anthropic) })
    }

    fn read_head(&self, reader: &mut Reader, root: Json<'_>) {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("system"));
    }

    fn read_message(&self, reader: &mut Reader, message: Json<'_>) {
        reader.spoken(message);
    }

    fn effort<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        [root].into_iter().chain(root.each("messages")).filter_map(|holder| holder.at("output_config.effort")).last()
    }

    fn marks_like_anthropic(&self, _: Json<'_>) -> bool {
        true
    }

    fn can_mark(&self, request: &Request<'_>, block: &Block) -> bool {
        match block.kind {
            Kind::Text => request.has_text(block) && (block.role != Role::System || block.message.is_none()),
            kind => !matches!(kind, Kind::Thinking | Kind::Other),
        }
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(reply::Reply::default())
    }

    fn budget_status(&self) -> u16 {
        402
    }

    fn error_body(&self, refusal: Refusal, message: &str) -> Value {
        let kind = match refusal {
            Refusal::Budget => "billing_error",
            Refusal::Forbidden => "permission_error",
            Refusal::NotFound => "not_found_error",
            Refusal::Invalid | Refusal::Upgrade => "invalid_request_error",
            Refusal::TooLarge => "request_too_large",
            Refusal::Unreachable => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }
}
