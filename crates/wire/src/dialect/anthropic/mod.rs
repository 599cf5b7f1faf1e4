//! Anthropic Messages, also as Foundry, Vertex and Mantle serve it.

mod reply;
mod usage;

use serde_json::json;

use super::{Dialect, Route, USUAL, model_in};
use crate::{Format, Kind, Role};

pub(super) const DIALECT: Dialect = Dialect {
    route: |path| {
        let on_vertex = model_in(path, ["rawPredict", "streamRawPredict"]);
        let model = on_vertex.filter(|model| path.contains("/publishers/anthropic/") && *model != "count-tokens");
        let is_call = model.is_some() || path == "/messages" || path.ends_with("/v1/messages");
        is_call.then_some(Route { model, ..Route::to(Format::Anthropic) })
    },
    effort: |root| {
        [root].into_iter().chain(root.each("messages")).filter_map(|it| it.at("output_config.effort")).last()
    },
    marks_like_anthropic: |_| true,
    can_mark: |request, block| match block.kind {
        Kind::Text => request.has_text(block) && (block.role != Role::System || block.message.is_none()),
        kind => !matches!(kind, Kind::Thinking | Kind::Other),
    },
    listener: || Box::new(reply::Reply::default()),
    budget_status: 402,
    error_body: |refusal, message| json!({"type": "error", "error": {"type": refusal.names().anthropic, "message": message}}),
    ..USUAL
};
