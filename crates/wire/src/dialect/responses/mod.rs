//! OpenAI Responses.

mod reply;

use super::{Dialect, Listener, Route, openai};
use crate::request::read::Reader;
use crate::{Block, Format, Json, Kind, Request, Role};

/// The items that ask the client to run a tool whose input is text.
const CALLS: [&str; 5] = ["function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call"];

pub(super) struct Responses;

/// The id of the response that a request to this path fetches or cancels.
pub fn response_in(path: &str) -> Option<&str> {
    let (_, id) = path.strip_suffix("/cancel").unwrap_or(path).rsplit_once("/responses/")?;
    (!id.contains('/')).then_some(id)
}

impl Dialect for Responses {
    fn route<'a>(&self, path: &'a str) -> Option<Route<'a>> {
        let compacts = path.ends_with("/responses/compact");
        (compacts || path.ends_with("/responses")).then_some(Route { compacts, ..Route::to(Format::Responses) })
    }

    fn history<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        Some(root.get("input").unwrap_or(root)).filter(|input| input.is_array() || input.is_string())
    }

    fn read_head(&self, reader: &mut Reader, root: Json<'_>) {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("instructions"));
    }

    fn read_message(&self, reader: &mut Reader, item: Json<'_>) {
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

    fn effort<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        [root].into_iter().chain(root.each("input")).filter_map(|holder| holder.at("reasoning.effort")).last()
    }

    fn can_mark(&self, request: &Request<'_>, block: &Block) -> bool {
        openai::can_mark(request, block)
    }

    fn text_part(&self) -> &'static str {
        "input_text"
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(reply::Reply::default())
    }
}
