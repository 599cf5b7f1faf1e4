//! Gemini's `generateContent`, bare or in the envelope that a Google login uses. It is read to be metered, and never
//! edited: whether its signatures survive an edit is not known.

mod reply;

use serde_json::{Value, json};

use super::{Dialect, Listener, Route, model_in};
use crate::request::read::Reader;
use crate::response::Refusal;
use crate::{Format, Json, Kind, Role};

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn route<'a>(&self, path: &'a str) -> Option<Route<'a>> {
        let resource = model_in(path, ["generateContent", "streamGenerateContent"])?;
        let on_plan = resource == "v1internal";
        Some(Route { model: (!on_plan).then_some(resource), on_plan, ..Route::to(Format::Gemini) })
    }

    fn history<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        root.get("request").unwrap_or(root).get("contents").filter(|contents| contents.is_array())
    }

    fn read_head(&self, reader: &mut Reader, root: Json<'_>) {
        let request = root.get("request").unwrap_or(root);
        reader.tools(request.get("tools"));
        let instruction = request.get("systemInstruction").or(request.get("system_instruction"));
        instruction.into_iter().for_each(|instruction| read_parts(reader, Role::System, instruction));
    }

    fn read_message(&self, reader: &mut Reader, message: Json<'_>) {
        read_parts(reader, if message.is("role", "model") { Role::Assistant } else { Role::User }, message);
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(reply::Reply)
    }

    fn error_body(&self, refusal: Refusal, message: &str) -> Value {
        let status = match refusal {
            Refusal::Budget => "FAILED_PRECONDITION",
            Refusal::Forbidden => "PERMISSION_DENIED",
            Refusal::NotFound => "NOT_FOUND",
            Refusal::Invalid | Refusal::TooLarge | Refusal::Upgrade => "INVALID_ARGUMENT",
            Refusal::Unreachable => "UNAVAILABLE",
        };
        json!({"error": {"code": refusal.status(Format::Gemini), "message": message, "status": status}})
    }
}

fn read_parts(reader: &mut Reader, role: Role, content: Json<'_>) {
    for part in content.each("parts") {
        let either = |camel, snake| part.get(camel).or(part.get(snake));
        if let Some(call) = either("functionCall", "function_call") {
            reader.call(call, "id", call);
        } else if let Some(result) = either("functionResponse", "function_response") {
            reader.result(result, "id", "response");
        } else if let Some(text) = part.get("text") {
            reader.push(if part.flag("thought") { Kind::Thinking } else { Kind::Text }, role, part, Some(text));
        } else {
            let is_media = either("inlineData", "inline_data").or(either("fileData", "file_data")).is_some();
            reader.push(if is_media { Kind::Image } else { Kind::Other }, role, part, None);
        }
    }
}
