//! Gemini's `generateContent`, bare or in the envelope that a Google login uses. It is read to be metered, and never
//! edited: whether its signatures survive an edit is not known.

mod reply;

use serde_json::json;

use super::{Dialect, Route, USUAL, model_in};
use crate::request::read::Reader;
use crate::{Format, Json, Kind, Role};

pub(super) const DIALECT: Dialect = Dialect {
    route: |path| {
        let resource = model_in(path, ["generateContent", "streamGenerateContent"])?;
        let on_plan = resource == "v1internal";
        Some(Route { model: (!on_plan).then_some(resource), on_plan, ..Route::to(Format::Gemini) })
    },
    history: |root| root.get("request").unwrap_or(root).get("contents").filter(|contents| contents.is_array()),
    read_head: |reader, root| {
        let request = root.get("request").unwrap_or(root);
        reader.tools(request.get("tools"));
        let instruction = request.get("systemInstruction").or(request.get("system_instruction"));
        instruction.into_iter().for_each(|instruction| read_parts(reader, Role::System, instruction));
    },
    read_message: |reader, message| {
        read_parts(reader, if message.is("role", "model") { Role::Assistant } else { Role::User }, message);
    },
    listener: || Box::new(reply::Reply),
    error_body: |refusal, message| json!({"error": {"code": refusal.status(Format::Gemini), "message": message, "status": refusal.names().google}}),
    ..USUAL
};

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
