//! OpenAI Responses.

mod reply;

use super::{Dialect, Route, USUAL, openai};
use crate::request::read::Reader;
use crate::{Format, Json, Kind, Role};

/// The items that ask the client to run a tool whose input is text.
const CALLS: [&str; 5] = ["function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call"];

pub(super) const DIALECT: Dialect = Dialect {
    route: |path| {
        let compacts = path.ends_with("/responses/compact");
        (compacts || path.ends_with("/responses")).then_some(Route { compacts, ..Route::to(Format::Responses) })
    },
    history: |root| Some(root.get("input").unwrap_or(root)).filter(|input| input.is_array() || input.is_string()),
    read_head: |reader, root| {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("instructions"));
    },
    read_message: read_item,
    effort: |root| [root].into_iter().chain(root.each("input")).filter_map(|it| it.at("reasoning.effort")).last(),
    can_mark: openai::can_mark,
    text_part: "input_text",
    listener: || Box::new(reply::Reply::default()),
    ..USUAL
};

/// The id of the response that a request to this path fetches or cancels.
pub fn response_in(path: &str) -> Option<&str> {
    let (_, id) = path.strip_suffix("/cancel").unwrap_or(path).rsplit_once("/responses/")?;
    (!id.contains('/')).then_some(id)
}

fn read_item(reader: &mut Reader, item: Json<'_>) {
    let (kind, role) = match item.str("type").as_deref().unwrap_or("message") {
        "message" => return reader.spoken(item),
        "additional_tools" => return reader.tools(item.get("tools")),
        call if CALLS.contains(&call) => return reader.call(item, "call_id", item),
        "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
            reader.result(item, "call_id", "output");
            return;
        }
        "reasoning" => (Kind::Thinking, Role::Assistant),
        "computer_call_output" => (Kind::Image, Role::Tool),
        "image_generation_call" => (Kind::Image, Role::Assistant),
        other if other.ends_with("_call") => (Kind::Other, Role::Assistant),
        _ => (Kind::Other, Role::User),
    };
    reader.push(kind, role, item, None);
}
