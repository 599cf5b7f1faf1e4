//! What a response said about its call, in any dialect.

use forge_models::{Extras, Usage, Usd};

use crate::Json;

/// How much generated text is kept to estimate an unreported output from.
const SAMPLE_BYTES: usize = 8 << 10;
/// How much of an error message is kept.
const ERROR_CHARS: usize = 1000;
/// xAI's unit of cost.
const TICKS_PER_DOLLAR: f64 = 1e10;

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Report {
    /// Of a reply in Anthropic's form. Other endpoints than its own may reuse one.
    pub id: Option<String>,
    /// The model that answered.
    pub model: Option<String>,
    /// The latest usage of the reply. Until `usage_is_final`, its output count is too low.
    pub usage: Option<Usage>,
    pub usage_is_final: bool,
    /// What else bears on the cost.
    pub extras: Extras,
    /// How many results the provider's own clearing took out.
    pub cleared_tool_uses: Option<u64>,
    /// The provider left out earlier reasoning, because what came before it had changed.
    pub dropped_reasoning: bool,
    /// The reply asks for a tool, so the agent's turn goes on.
    pub calls_tool: bool,
    /// The id of a response that the provider works on without a connection.
    pub background: Option<String>,
    /// The provider last said that it is still at work.
    pub unfinished: bool,
    /// A stream sent its last event.
    pub ended: bool,
    /// The message of an error body, or of an error event after a 200.
    pub error: Option<String>,
    pub output: Output,
}

/// The generated text that was seen, for when the provider does not count it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Output {
    pub bytes: u64,
    /// Its beginning.
    pub sample: String,
}

impl Report {
    pub(crate) fn note_model(&mut self, model: Option<Json<'_>>) {
        let model = model.and_then(Json::as_str).filter(|model| !model.is_empty());
        if let Some(model) = model.filter(|model| self.model.as_deref() != Some(model)) {
            self.model = Some(model.into());
        }
    }

    pub(crate) fn note_error(&mut self, payload: Json<'_>) {
        let error = payload.get("error").or(payload.is("type", "error").then_some(payload));
        if let Some(error) = error {
            self.error = Some(error.get("message").unwrap_or(error).text().chars().take(ERROR_CHARS).collect());
        }
    }

    /// The cost and the searches that a usage object states, which routers spell alike in every API.
    pub(crate) fn note_charges(&mut self, usage: Json<'_>) {
        let number = |path| usage.at(path).and_then(Json::as_f64);
        let ticks = number("cost_in_usd_ticks").map(|ticks| ticks / TICKS_PER_DOLLAR);
        let stated = number("cost").or(number("cost.total_cost")).or(number("estimated_cost")).or(ticks);
        // With the user's own key, OpenRouter's figure is only its fee.
        let upstream = if usage.flag("is_byok") { number("cost_details.upstream_inference_cost") } else { Some(0.0) };
        let cost = stated.zip(upstream).and_then(|(stated, upstream)| Usd::checked(stated + upstream).ok());
        self.extras.cost = cost.or(self.extras.cost);
        let searches = usage.tokens(&["server_tool_use.web_search_requests"]).unwrap_or_default();
        self.extras.searches = self.extras.searches.max(searches.0);
    }
}

impl Output {
    /// Adds the members of `holder` that have these keys.
    pub(crate) fn add(&mut self, holder: Json<'_>, keys: &[&str]) {
        for text in keys.iter().filter_map(|key| holder.get(key)).map(Json::text) {
            self.bytes += text.len() as u64;
            let room = SAMPLE_BYTES.saturating_sub(self.sample.len());
            self.sample.push_str(&text[..text.floor_char_boundary(room)]);
        }
    }
}
