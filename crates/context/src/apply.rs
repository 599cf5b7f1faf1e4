//! Writes a plan into a request.

use forge_wire::{Splice, Ttl, quote};
use serde_json::json;

use crate::{ClearingEdit, Conversation, Plan};

const CACHE_OPTIONS: &str = "prompt_cache_options";

impl Plan {
    /// Adds the plan's edits to a splice of the request that `conversation` was read from.
    pub fn apply(&self, conversation: &Conversation, splice: &mut Splice<'_>) {
        let request = splice.request();
        for (number, result) in conversation.results().iter().enumerate() {
            if let Some(text) = self.replacement(conversation, request, number) {
                splice.set_result_text(&request.blocks()[result.block], &text);
            }
            let was_marked = self.state.marked_results.contains(&number);
            if was_marked && self.breakpoints.iter().all(|mark| mark.block != result.block) {
                splice.result_as_part(&request.blocks()[result.block]);
            }
        }
        let mut own: Vec<_> = conversation.breakpoints.iter().map(|mark| mark.block).collect();
        own.dedup();
        for block in own.into_iter().filter(|block| self.breakpoints.iter().all(|mark| mark.block != *block)) {
            splice.remove_breakpoint(&request.blocks()[block]);
        }
        let mut changed: Vec<_> =
            self.breakpoints.iter().filter(|mark| !conversation.breakpoints.contains(mark)).collect();
        changed.dedup();
        changed.into_iter().for_each(|mark| splice.set_breakpoint(&request.blocks()[mark.block], mark.ttl));
        if let Some(key) = &self.cache_key {
            splice.set(request.root(), "prompt_cache_key", &quote(key));
        }
        if let Some(ttl) = self.lifetime {
            let ttl = if ttl == Ttl::Long { r#""12h""# } else { r#""30m""# };
            match request.root().get(CACHE_OPTIONS).filter(|options| options.raw().starts_with('{')) {
                Some(options) => splice.set(options, "ttl", ttl),
                None => splice.set(request.root(), CACHE_OPTIONS, &format!(r#"{{"ttl":{ttl}}}"#)),
            }
        }
        if let Some(clearing) = &self.clearing {
            add_clearing(clearing, splice);
        }
    }
}

/// The client's own edits come first.
fn add_clearing(clearing: &ClearingEdit, splice: &mut Splice<'_>) {
    let mut edit = json!({
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "input_tokens", "value": 1},
        "keep": {"type": "tool_uses", "value": clearing.keep},
    });
    if !clearing.exclude_tools.is_empty() {
        edit["exclude_tools"] = json!(clearing.exclude_tools);
    }
    let root = splice.request().root();
    match root.get("context_management").map(|options| (options, options.get("edits"))) {
        Some((_, Some(edits))) => splice.append(edits, &edit.to_string()),
        Some((options, None)) => splice.set(options, "edits", &format!("[{edit}]")),
        None => splice.set(root, "context_management", &format!(r#"{{"edits":[{edit}]}}"#)),
    }
}
