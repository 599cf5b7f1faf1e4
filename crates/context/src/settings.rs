//! What the user asked for, and what the caller knows of one call.
//!
//! The first is [`Settings`], and the second a [`CallContext`].

use std::time::Duration;

pub use forge_config::ContextManagement as Settings;
use forge_models::Model;
use serde::{Deserialize, Serialize};

use crate::{Abilities, Course, KeepReadings};

pub(crate) const DEFAULT_MAX_CHARS: usize = 800;

/// A kind of edit, which a provider may reject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Technique {
    /// Any change to the text of a result.
    Masks,
    /// The provider's own clearing of results.
    Clearing,
    Breakpoints,
    /// Another cache lifetime than the client asked for.
    Lifetime,
    CacheKey,
    /// A request of Forge's own that renews the cache.
    KeepAlive,
    /// Asking a Chat Completions stream for its usage.
    Usage,
    /// Another model for a sub-agent.
    Model,
}

impl Technique {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Masks => "masking",
            Self::Clearing => "clearing by the provider",
            Self::Breakpoints => "added cache breakpoints",
            Self::Lifetime => "another cache lifetime",
            Self::KeepAlive => "keep-alives",
            Self::CacheKey => "an added cache key",
            Self::Usage => "asking for a stream's usage",
            Self::Model => "another model for sub-agents",
        }
    }
}

/// Everything that a decision depends on, besides the conversation and its state.
#[derive(Clone, Copy, Debug)]
pub struct CallContext<'a> {
    pub settings: &'a Settings,
    /// The model that the request goes to.
    pub model: &'a Model,
    /// Since the Unix epoch.
    pub now: Duration,
    pub abilities: Abilities,
    pub course: Course,
    /// Whether originals and state can be stored. If not, earlier masks stay and no new one is made.
    pub can_store: bool,
    /// Change nothing; only estimate.
    pub observe: bool,
    /// The client said that this is its compaction request. The usual wordings are recognised without it.
    pub compaction: bool,
    /// The agent has a recall tool. One among the request's tool definitions is recognised without this.
    pub recall_tool: bool,
    /// The edits to leave out. Earlier masks are dropped if their technique is among them.
    pub refused: &'a [Technique],
    /// The provider rejected hidden results in another request, so earlier masks stay and no new one is made.
    pub hold_masks: bool,
    /// The caller knows that the provider caches nothing. Otherwise three calls' reported usage shows it.
    pub uncached: bool,
    /// What the endpoint has shown of its clearing: the last [`Settled::keep_readings`](crate::Settled) there.
    pub keep_readings: KeepReadings,
}

impl<'a> CallContext<'a> {
    /// An ordinary call by a client of which nothing is known.
    pub fn new(settings: &'a Settings, model: &'a Model, now: Duration) -> Self {
        Self {
            settings,
            model,
            now,
            abilities: Abilities::default(),
            course: Course::default(),
            can_store: true,
            observe: false,
            compaction: false,
            recall_tool: false,
            refused: &[],
            hold_masks: false,
            uncached: false,
            keep_readings: KeepReadings::default(),
        }
    }
}
