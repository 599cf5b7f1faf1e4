//! What the policy remembers of a conversation between calls.
//!
//! The main type is [`State`].

use std::collections::BTreeSet;

use forge_models::{Model, Tokens};
use forge_wire::Ttl;
use serde::{Deserialize, Serialize};

use crate::{Technique, cache::Cache, mask::Masks, sizes::Calibration};

/// A conversation after one call: under two kilobytes, and a byte for each result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub(crate) id: u64,
    pub(crate) calls: u32,
    /// When the last call was made, in Unix seconds.
    pub(crate) at: u64,
    /// The hash of the model, the tools and the system prompt.
    pub(crate) setting: u64,
    /// How many blocks the last request had, their hash, and its replies.
    pub(crate) blocks: usize,
    pub(crate) prefix: u64,
    #[serde(rename = "turns")]
    pub(crate) replies: u32,

    pub(crate) masks: Masks,
    /// The results that fetched something hidden, which a run without Forge would not hold.
    pub(crate) refetched: Vec<u32>,
    /// Batches have looked at this many results.
    pub(crate) swept: usize,
    /// How many blocks the next batch is expected to leave as they are.
    pub(crate) frontier: usize,
    /// The frontier has a breakpoint, where the format has them.
    pub(crate) frontier_marked: bool,
    /// The block at which the last request picked up the cache, if that took a breakpoint of its own.
    pub(crate) resumed: Option<usize>,
    /// The results that have had a breakpoint at OpenAI. They stay in the form that this gave them.
    pub(crate) marked_results: BTreeSet<usize>,
    pub(crate) clearing: Clearing,

    pub(crate) cache: Cache,
    /// The cache as it would be without Forge's edits and keep-alives.
    pub(crate) plain_cache: Cache,
    /// The lifetime of the end of the last prompt.
    pub(crate) ttl: Ttl,
    /// The provider's count of the tools and the system prompt, and Forge's.
    pub(crate) preamble: (f64, f64),
    /// What was read even from a cold cache, because the user's other sessions keep it.
    pub(crate) shared: Tokens,
    /// The output of the last call.
    pub(crate) reply: Tokens,
    pub(crate) calibration: Calibration,
    pub(crate) account: Account,
    pub(crate) observed: Observed,
}

impl State {
    /// Shared by the calls of one conversation, and by its forks.
    pub fn conversation_id(&self) -> String {
        format!("{:016x}", self.id)
    }

    /// How many calls the conversation has made.
    pub fn calls(&self) -> u32 {
        self.calls
    }
}

/// What the provider is asked to clear.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Clearing {
    /// The results of this many calls, from the first.
    pub calls: usize,
    /// But for those of these tools.
    pub exclude_tools: Vec<String>,
}

/// Running totals, in units of the price of one input token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Account {
    /// What the conversation would have cost without Forge.
    pub plain: f64,
    pub saved: f64,
    /// What fetching hidden results again has cost.
    pub refetching: f64,
    /// What hiding results has taken off the prompts, before rewrites and re-fetches.
    pub hiding: f64,
}

/// What the provider's reports have shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Observed {
    /// Calls in a row that read nothing from a cache that should have been warm.
    pub misses: u32,
    /// Calls in a row that read far less than they should have.
    pub shortfalls: u32,
    /// The cache has been seen to work as expected, so a later shortfall has a cause.
    pub cache_works: bool,
    /// Batches after which the cache did not resume where it should have.
    pub failed_resumes: u32,
    /// Calls in a row on which the provider cleared something else than was meant.
    pub misclearings: u32,
    /// The longest gap, in seconds, that the cache has outlived against expectation.
    pub lifetime: u64,
    /// The hash of the model id that was last answered for, and the binding of the model that answered.
    pub answered: Option<(u64, Binding)>,
    pub stood_down: Vec<Technique>,
}

/// What a model does about an edit to the history before its own thinking, from the most lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Binding {
    Accepts,
    DropsReasoning,
    Rejects,
}

impl Binding {
    pub fn of(model: &Model) -> Self {
        match (model.binds_thinking, model.drops_reasoning) {
            (true, _) => Self::Rejects,
            (_, true) => Self::DropsReasoning,
            _ => Self::Accepts,
        }
    }
}
