//! What a line of a rollout holds: a [`Payload`], and in some of them [`Counts`].

use forge_models::Usage;
use serde::{Deserialize, Serialize};
use serde_json::{Result, value::RawValue};

use crate::transcript::{
    Item, Speaker,
    json::{self, Count, Word},
};

/// Fields are left raw because events reuse their names for other shapes.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(in crate::transcript) struct Payload<'a> {
    #[serde(rename = "type")]
    pub kind: Word,
    pub id: Option<&'a RawValue>,
    pub session_id: Option<&'a RawValue>,
    pub cwd: Option<&'a RawValue>,
    pub model_provider: Option<&'a RawValue>,
    pub source: Option<&'a RawValue>,
    pub forked_from_id: Option<&'a RawValue>,
    pub model: Option<&'a RawValue>,
    role: Option<Word>,
    content: Option<&'a RawValue>,
    summary: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    call_id: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    action: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    pub info: Option<&'a RawValue>,
    pub num_turns: Option<usize>,
    pub message: Option<&'a RawValue>,
    pub effort: Option<&'a RawValue>,
    pub reasoning_effort: Option<&'a RawValue>,
    pub service_tier: Option<&'a RawValue>,
    pub thread_settings: Option<Box<Payload<'a>>>,
    pub thread_id: Option<&'a RawValue>,
    pub usage: Option<&'a RawValue>,
    pub rate_limits: Option<&'a RawValue>,
    pub replacement_history: Option<Vec<Payload<'a>>>,
}

impl Payload<'_> {
    pub fn items(&self) -> Result<Vec<Item>> {
        let call = |name, input| Ok(Item::ToolCall { id: json::text(self.call_id)?, name, input });
        let item = match &*self.kind {
            "message" => {
                let speaker = match self.role.as_deref() {
                    Some("assistant") => Speaker::Assistant,
                    Some("user") => Speaker::User,
                    _ => Speaker::System,
                };
                return json::items(self.content, speaker);
            }
            "reasoning" => Ok(Item::Thinking(json::text(self.summary)?)),
            "function_call" => call(json::text(self.name)?, json::text(self.arguments)?),
            "custom_tool_call" => {
                call(json::text(self.name)?, format!("{{\"input\":{}}}", self.input.map_or("null", RawValue::get)))
            }
            "local_shell_call" => call("shell".to_owned(), self.action.map_or("{}", RawValue::get).to_owned()),
            "function_call_output" | "custom_tool_call_output" => {
                Ok(Item::ToolResult { id: json::text(self.call_id)?, text: json::text(self.output)?, is_error: false })
            }
            _ => return Ok(Vec::new()),
        };
        item.map(|item| vec![item])
    }
}

/// What Codex last heard of a subscription's quota. With a key it is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Some models have a quota of their own.
    pub limit_id: Option<String>,
    pub limit_name: Option<String>,
    pub primary: Option<Window>,
    pub secondary: Option<Window>,
    credits: Option<Credits>,
    pub(super) plan_type: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub used_percent: f64,
    pub window_minutes: Option<u32>,
    /// In Unix seconds.
    pub resets_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Credits {
    has_credits: Option<bool>,
    unlimited: Option<bool>,
}

impl Limits {
    fn windows(&self) -> impl Iterator<Item = &Window> {
        self.primary.iter().chain(&self.secondary)
    }

    pub fn has_plan(&self) -> bool {
        self.plan_type.is_some() || self.windows().next().is_some()
    }

    /// Credits are being spent beyond the plan.
    pub fn is_overage(&self) -> bool {
        let has_credits = self.credits.is_some_and(|its| its.has_credits == Some(true) || its.unlimited == Some(true));
        has_credits && self.windows().map(|window| window.used_percent >= 100.0).max().unwrap_or(true)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Info {
    pub total_token_usage: Option<Counts<u64>>,
    pub last_token_usage: Option<Counts<Count>>,
}

/// Cached and written tokens are part of the input, and reasoning is part of the output.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Counts<T: Default> {
    input_tokens: T,
    cached_input_tokens: T,
    #[serde(alias = "cache_write_tokens")]
    cache_write_input_tokens: T,
    output_tokens: T,
}

impl Counts<u64> {
    pub fn since(self, before: Self) -> Counts<Count> {
        let grown = |now: u64, then: u64| Count(now.saturating_sub(then).min(Count::MOST));
        Counts {
            input_tokens: grown(self.input_tokens, before.input_tokens),
            cached_input_tokens: grown(self.cached_input_tokens, before.cached_input_tokens),
            cache_write_input_tokens: grown(self.cache_write_input_tokens, before.cache_write_input_tokens),
            output_tokens: grown(self.output_tokens, before.output_tokens),
        }
    }
}

impl Counts<Count> {
    pub fn usage(self) -> Usage {
        let (read, written) = (self.cached_input_tokens, self.cache_write_input_tokens);
        json::usage(Count(self.input_tokens.0.saturating_sub(read.0 + written.0)), read, written, self.output_tokens)
    }
}
