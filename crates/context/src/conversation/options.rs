//! What a request asks of the provider, besides its blocks.

use std::time::Duration;

use forge_wire::{Format, Json, Request};

use super::Conversation;

/// OpenAI's lifetimes that differ from a model's usual one.
const TWELVE_HOURS: Duration = Duration::from_secs(12 * 3600);
const IN_MEMORY: Duration = Duration::from_secs(10 * 60);

impl Conversation {
    pub(super) fn read_options(&mut self, request: &Request<'_>) {
        let root = request.root();
        let cache_option = |key, value| root.get("prompt_cache_options").is_some_and(|all| all.is(key, value));
        let mut edits =
            root.get("context_management").and_then(|all| all.get("edits")).into_iter().flat_map(Json::items);
        let clears = edits.any(|edit| !edit.str("type").is_some_and(|kind| kind.starts_with("clear_thinking")));
        // Claude Code, known by its note for billing, sets no breakpoint only when its user has turned caching off.
        let claude_code = self.entries[..self.head].iter().any(|entry| entry.facts.digest == 0);
        self.bytes = request.body().len();
        self.breakpoints = request.breakpoints();
        self.marks_like_anthropic = request.marks_like_anthropic();
        // The provider holds a thread's history from the request that creates it.
        self.hides_history =
            request.hides_history() || self.format == Format::Anthropic && root.get("thread").is_some();
        self.manages_context = self.format == Format::Anthropic && (clears || root.get("compaction").is_some());
        self.has_cache_key = root.get("prompt_cache_key").is_some();
        self.declines_cache = self.breakpoints.is_empty() && (cache_option("mode", "explicit") || claude_code);
        self.cache_lifetime = (cache_option("ttl", "12h").then_some(TWELVE_HOURS))
            .or(root.is("prompt_cache_retention", "in_memory").then_some(IN_MEMORY));
    }
}
