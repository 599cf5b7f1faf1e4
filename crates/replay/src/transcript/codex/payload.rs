//! What the payload of a rollout's line holds: an item of the history, or [`Counts`].

use forge_models::{Tokens, Usage};
use serde::{Deserialize, Serialize};

use crate::transcript::{
    Field, Item, Role,
    json::{MOST_TOKENS, Result},
};

pub(in crate::transcript) fn items(item: Field<'_>) -> Result<Vec<Item>> {
    let (id, name) = (item.object()?.at("call_id"), item.at("name").string());
    let call = |name, input| vec![Item::ToolCall { id: id.string(), name, input }];
    Ok(match &*item.at("type").word() {
        "message" => item.at("content").items(match &*item.at("role").word() {
            "assistant" => Role::Assistant,
            "user" => Role::User,
            _ => Role::System,
        })?,
        "reasoning" => vec![Item::Thinking(item.at("summary").text()?)],
        "function_call" => call(name, item.at("arguments").text()?),
        "custom_tool_call" => call(name, format!("{{\"input\":{}}}", item.at("input").raw().unwrap_or("null"))),
        "local_shell_call" => call("shell".to_owned(), item.at("action").raw().unwrap_or("{}").to_owned()),
        "function_call_output" | "custom_tool_call_output" => vec![Item::result(id, item.at("output"), false)?],
        _ => Vec::new(),
    })
}

/// Whether a header is that of a sub-agent.
pub(in crate::transcript) fn is_subagents(meta: Field<'_>) -> bool {
    meta.at("source").raw().is_some_and(|source| source.contains("\"subagent\""))
}

/// Cached and written tokens are part of the input, and reasoning is part of the output.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    input_tokens: Tokens,
    cached_input_tokens: Tokens,
    cache_write_input_tokens: Tokens,
    output_tokens: Tokens,
}

impl Counts {
    /// Those of one call, unless they are a `total`.
    pub fn read(usage: Field<'_>, total: bool) -> Result<Option<Self>> {
        let written = if usage.has("cache_write_tokens") { "cache_write_tokens" } else { "cache_write_input_tokens" };
        let keys = ["input_tokens", "cached_input_tokens", written, "output_tokens"];
        let [input_tokens, cached_input_tokens, cache_write_input_tokens, output_tokens] =
            if total { usage.sums(keys)? } else { usage.counts(keys)? };
        Ok(usage.exists().then_some(Self {
            input_tokens,
            cached_input_tokens,
            cache_write_input_tokens,
            output_tokens,
        }))
    }

    pub fn since(self, before: Self) -> Self {
        let grown = |now: Tokens, then: Tokens| (now - then).min(Tokens(MOST_TOKENS));
        Self {
            input_tokens: grown(self.input_tokens, before.input_tokens),
            cached_input_tokens: grown(self.cached_input_tokens, before.cached_input_tokens),
            cache_write_input_tokens: grown(self.cache_write_input_tokens, before.cache_write_input_tokens),
            output_tokens: grown(self.output_tokens, before.output_tokens),
        }
    }

    pub fn usage(self) -> Usage {
        let (cache_read, cache_write_short) = (self.cached_input_tokens, self.cache_write_input_tokens);
        let input = self.input_tokens - cache_read - cache_write_short;
        Usage { input, cache_read, cache_write_short, output: self.output_tokens, ..Usage::default() }
    }
}
