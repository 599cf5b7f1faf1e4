//! Each API's usage object, turned into disjoint buckets.

use forge_models::{Tokens, Usage};
use serde::Deserialize;

/// Work that a call caused outside its top-level usage: a server-side compaction, or an advisor's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SideUsage {
    /// Absent if it is the call's own model.
    pub model: Option<String>,
    pub usage: Usage,
}

/// No provider counts this many tokens in one call; a larger figure is a broken one.
const MAX_TOKENS: u64 = 1_000_000_000;

fn tokens(count: u64) -> Tokens {
    Tokens(count.min(MAX_TOKENS))
}

/// Anthropic's usage. Its input count leaves out cache reads and writes.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Anthropic {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Lifetimes>,
    output_tokens: Option<u64>,
    iterations: Option<Vec<Anthropic>>,
    /// Of an iteration.
    #[serde(rename = "type")]
    kind: Option<String>,
    model: Option<String>,
}

#[derive(Debug, Default, Clone, Copy, Deserialize)]
struct Lifetimes {
    ephemeral_5m_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
}

impl Anthropic {
    /// A stream's figures are cumulative, so later ones replace earlier ones.
    pub(super) fn overwrite(&mut self, later: Self) {
        // Compatible endpoints send zeros where Anthropic sends nothing.
        let inputs = [later.input_tokens, later.cache_read_input_tokens, later.cache_creation_input_tokens];
        if inputs.iter().flatten().any(|&count| count > 0) {
            self.input_tokens = later.input_tokens.or(self.input_tokens);
            self.cache_read_input_tokens = later.cache_read_input_tokens.or(self.cache_read_input_tokens);
            self.cache_creation_input_tokens = later.cache_creation_input_tokens.or(self.cache_creation_input_tokens);
        }
        self.cache_creation = later.cache_creation.filter(|split| split.total() > 0).or(self.cache_creation);
        self.output_tokens = later.output_tokens.or(self.output_tokens);
        self.iterations = later.iterations.or(self.iterations.take());
    }

    pub(super) fn usage(&self) -> Usage {
        let split = self.cache_creation.unwrap_or_default();
        let written = self.cache_creation_input_tokens.unwrap_or(split.total());
        let long = split.ephemeral_1h_input_tokens.unwrap_or(0).min(written);
        Usage {
            input: tokens(self.input_tokens.unwrap_or(0)),
            cache_read: tokens(self.cache_read_input_tokens.unwrap_or(0)),
            cache_write_short: tokens(written - long),
            cache_write_long: tokens(long),
            output: tokens(self.output_tokens.unwrap_or(0)),
        }
    }

    pub(super) fn side_usage(&self) -> Vec<SideUsage> {
        let iterations = self.iterations.iter().flatten();
        iterations
            .filter(|iteration| matches!(iteration.kind.as_deref(), Some("compaction" | "advisor_message")))
            .map(|iteration| SideUsage { model: iteration.model.clone(), usage: iteration.usage() })
            .collect()
    }
}

impl Lifetimes {
    fn total(self) -> u64 {
        self.ephemeral_5m_input_tokens.unwrap_or(0).saturating_add(self.ephemeral_1h_input_tokens.unwrap_or(0))
    }
}

/// The usage of Chat Completions or Responses. Its input count includes cache reads and writes.
#[derive(Debug, Deserialize)]
pub(super) struct OpenAi {
    prompt_tokens: Option<u64>,
    prompt_tokens_details: Option<InputDetails>,
    completion_tokens: Option<u64>,
    input_tokens: Option<u64>,
    input_tokens_details: Option<InputDetails>,
    output_tokens: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
struct InputDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_write_tokens_details: Option<WriteDetails>,
}

#[derive(Debug, Deserialize)]
struct WriteDetails {
    ttl_12h_tokens: Option<u64>,
}

impl OpenAi {
    pub(super) fn usage(self) -> Option<Usage> {
        let total = self.prompt_tokens.or(self.input_tokens)?;
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = details.cached_tokens.unwrap_or(0).min(total);
        let written = details.cache_write_tokens.unwrap_or(0).min(total - read);
        let long = details.cache_write_tokens_details.and_then(|split| split.ttl_12h_tokens).unwrap_or(0).min(written);
        Some(Usage {
            input: tokens(total - read - written),
            cache_read: tokens(read),
            cache_write_short: tokens(written - long),
            cache_write_long: tokens(long),
            output: tokens(self.completion_tokens.or(self.output_tokens).unwrap_or(0)),
        })
    }
}

/// The usage on one of SF's assistant messages. Its buckets are disjoint.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sf {
    input: u64,
    output: u64,
    #[serde(default)]
    cache_read: u64,
    #[serde(default)]
    cache_write: u64,
}

impl Sf {
    pub(super) fn usage(self) -> Usage {
        Usage {
            input: tokens(self.input),
            cache_read: tokens(self.cache_read),
            cache_write_short: tokens(self.cache_write),
            cache_write_long: tokens(0),
            output: tokens(self.output),
        }
    }
}
