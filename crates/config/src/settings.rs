//! The settings in force, typed.

use std::collections::BTreeMap;

use forge_models::{Effort, Overrides, Tier, Tokens};

use forge_sf::Phase;

use crate::Budget;

/// Declares a setting that is one of a few words.
#[macro_export]
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }

            /// Reads the word in any case.
            pub fn parse(word: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|choice| choice.as_str().eq_ignore_ascii_case(word.trim()))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

choice! {
    /// `token_profile`: a set of defaults.
    Profile { Budget = "budget", Balanced = "balanced", Quality = "quality" }
}
choice! {
    /// How much of the project a prompt holds.
    InlineLevel { Minimal = "minimal", Standard = "standard", Full = "full" }
}
choice! {
    /// `compression_strategy`: what happens first to a prompt that is over budget.
    Compression { Compress = "compress", Truncate = "truncate" }
}
choice! {
    /// `context_selection`: whole files, or their relevant chunks.
    Selection { Full = "full", Smart = "smart" }
}
choice! {
    /// `budget_period`, from the loosest to the tightest: a longer period allows less.
    Period { Day = "day", Week = "week", Month = "month", Total = "total" }
}
choice! {
    /// `budget_enforcement`, from the loosest to the tightest.
    Enforcement { Warn = "warn", Pause = "pause", Halt = "halt" }
}
choice! {
    /// `budget_counts`, from the loosest: only billed dollars, or also what subscriptions cover, at list prices.
    Counts { Billed = "billed", All = "all" }
}

choice! {
    /// `dynamic_routing.strategy`: a model for each tier, or the model and effort that cost least for each unit solved.
    Strategy { Tiers = "tiers", Measured = "measured" }
}

impl Enforcement {
    /// Whether work past the ceiling is refused.
    pub fn refuses(self) -> bool {
        self != Self::Warn
    }
}

impl Profile {
    pub fn inline_level(self) -> InlineLevel {
        match self {
            Self::Budget => InlineLevel::Minimal,
            Self::Balanced => InlineLevel::Standard,
            Self::Quality => InlineLevel::Full,
        }
    }

    /// The class of model that the profile gives a phase. With none, the session's model applies.
    pub fn class(self, phase: Phase) -> Option<Tier> {
        match (self, phase) {
            (Self::Budget, Phase::Planning | Phase::Execution) | (Self::Balanced, Phase::Subagent) => {
                Some(Tier::Standard)
            }
            (Self::Budget, Phase::ExecutionSimple | Phase::Completion | Phase::Subagent) => Some(Tier::Light),
            _ => None,
        }
    }
}

/// The profile's defaults, then the user's file, then the project's. `Default` gives those of no file at all.
#[derive(Clone, Debug, PartialEq)]
pub struct Preferences {
    pub profile: Profile,
    pub budget: Budget,
    /// A shell command to run at each alert. From the user's file alone.
    pub alert_command: Option<String>,
    /// Only the models that a file names. [`Profile::class`] has what the profile supplies.
    /// Here, in `fallbacks` and in `tier_models`, an id may end in an effort, as in `claude-opus-5-6@high`.
    pub models: BTreeMap<Phase, String>,
    /// `models.<phase>.effort`, which also holds for a phase with no model of its own.
    pub efforts: BTreeMap<Phase, Effort>,
    /// What to try, in order, when a phase's model is unavailable.
    pub fallbacks: BTreeMap<Phase, Vec<String>>,
    pub skips: Skips,
    pub routing: Routing,
    pub prompts: Prompts,
    pub context: ContextManagement,
    /// Prices come from the user's file alone.
    pub overrides: Overrides,
    /// From the user's file alone.
    pub gateway: Upstreams,
    /// From the user's file alone.
    pub stored_results: StoredResults,
}

/// `phases`: the units that do not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skips {
    pub milestone_research: bool,
    pub slice_research: bool,
    pub reassess: bool,
}

/// `dynamic_routing`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routing {
    pub enabled: bool,
    pub strategy: Strategy,
    /// The candidates that a file names for each tier; never an empty list.
    pub tier_models: BTreeMap<Tier, Vec<String>>,
    pub escalate_on_failure: bool,
    pub budget_pressure: bool,
    pub capability_routing: bool,
    pub cross_provider: bool,
}

impl Routing {
    /// Whether `strategy: measured` is in force.
    pub fn is_measured(&self) -> bool {
        self.enabled && self.strategy == Strategy::Measured
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prompts {
    pub inline_level: InlineLevel,
    pub compression: Compression,
    pub selection: Selection,
    /// `prompt_budget_tokens`. Without one, the inline level decides.
    pub token_budget: Option<Tokens>,
    /// `summary_budget_tokens`: the part of it that earlier summaries may take.
    pub summary_budget: Option<Tokens>,
}

/// `context_management`. Shares run from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextManagement {
    pub observation_masking: bool,
    pub observation_mask_turns: u32,
    pub tool_result_max_chars: usize,
    pub trim_fresh_results: bool,
    /// Added to the built-in list.
    pub keep_tools: Vec<String>,
    /// Forge chooses when the agent compacts.
    pub compact_by_price: bool,
    /// What a history always gets above the tools and the system prompt.
    pub least_room_tokens: u64,
    /// Forge renews the provider's cache during a pause, where that pays and the login allows it.
    pub keep_alive: bool,
    pub compaction_threshold: f64,
    pub budgets: ContextBudgets,
    pub summariser_model: Option<String>,
    /// From the user's file alone.
    pub summariser_url: Option<String>,
}

/// The first four are shares of what the system prompt and tools leave. The last two are shares of the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextBudgets {
    pub tool_outputs: f64,
    pub message_history: f64,
    pub retrieved_documents: f64,
    pub reserved_buffer: f64,
    pub system_prompt: Option<f64>,
    pub tool_definitions: Option<f64>,
}

/// `gateway`: where calls go when no flag says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstreams {
    pub anthropic_url: Option<String>,
    pub openai_url: Option<String>,
}

/// `stored_results`: how much masked output is kept for recall, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredResults {
    pub max_bytes: u64,
    pub max_age: std::time::Duration,
}
