//! Every preference, declared once. Reading, merging, `prefs`, the warnings of slips and the manual's tables all follow
//! from here. A ceiling's keys are in [`crate::budget`].

use std::collections::BTreeMap;
use std::time::Duration;

use forge_models::{Effort, ModelOverride, Overrides, PriceOverride, Skill, Tier, Tokens};
use forge_sf::Phase;

use crate::Budget;
use crate::choices::Compression::{Compress, Truncate};
use crate::choices::*;
use crate::declare::{Declared, Key, key, settings};
use crate::resolve::Merge;
use crate::value::Kind::{self, Command, Count, Model, Models, Money, Names, Percent, Switch, Url, Word};

pub(crate) const PROFILE: &str = "token_profile";
/// Follows `models.<phase>`. It is folded into the model's id once the whole file is read.
pub(crate) const PROVIDER_SUFFIX: &str = ".provider";
const TOKEN_COUNT: Kind = Count(1, 100_000_000);

settings! {
    /// The profile's defaults, then the user's file, then the project's.
    Preferences {
        /// Chooses the defaults below
        profile: Profile = key(PROFILE, Word(Profile::WORDS)).default(Profile::Balanced),
        budget: Budget = Budget::read,
        /// Run by the shell at each alert
        alert_command: Option<String> = key("alert_command", Command).user_only(),
        /// It has every phase
        models: BTreeMap<Phase, PhaseModel> = phase_models,
        skips: Skips = Skips::read,
        routing: Routing = Routing::read,
        prompts: Prompts = Prompts::read,
        context: ContextManagement = ContextManagement::read,
        gateway: Upstreams = Upstreams::read,
        stored_results: StoredResults = StoredResults::read,
        overrides: Overrides = |merge: &mut Merge<'_>| merge.each_override(model_override),
    }

    /// The units that do not run.
    #[derive(Copy)]
    Skips {
        /// Skip a milestone's research
        milestone_research: bool = key("phases.skip_research", Switch).by_profile([true, false, false]).or_bare(),
        /// Skip a slice's research
        slice_research: bool = key("phases.skip_slice_research", Switch).by_profile([true, true, false]).or_bare(),
        /// Skip reassessing the roadmap
        reassess: bool = key("phases.skip_reassess", Switch).by_profile([true, false, false]).or_bare(),
    }

    Routing {
        /// Choose the model and effort, and learn from outcomes and ratings
        enabled: bool = key("dynamic_routing.enabled", Switch).default(false).also("dynamic_routing"),
        /// `tiers` goes by the size of the work, `measured` by the expected cost of solving it
        strategy: Strategy = key("dynamic_routing.strategy", Word(Strategy::WORDS)).default(Strategy::Tiers),
        /// It has no empty list
        tier_models: BTreeMap<Tier, Vec<String>> = tier_models,
        /// Retry a failed unit a tier up
        escalate_on_failure: bool = routing("escalate_on_failure", Switch).default(true),
        /// Choose cheaper as a ceiling or quota nears
        budget_pressure: bool = routing("budget_pressure", Switch).default(true),
        /// Choose among candidates by score; off takes the first
        capability_routing: bool = routing("capability_routing", Switch).default(true),
        /// Let routing change the provider
        cross_provider: bool = routing("cross_provider", Switch).default(false),
    }

    #[derive(Copy)]
    Prompts {
        /// How much of `.sf/` a prompt holds
        inline_level: InlineLevel =
            key("inline_level", Word(InlineLevel::WORDS)).by_profile(Profile::ALL.map(Profile::inline_level)),
        /// How a prompt over its budget is shortened
        compression: Compression =
            key("compression_strategy", Word(Compression::WORDS)).by_profile([Compress, Compress, Truncate]),
        /// `smart` keeps only the relevant parts of large files
        selection: Selection = key("context_selection", Word(Selection::WORDS))
            .by_profile([Selection::Smart, Selection::Full, Selection::Full]),
        /// The most that a prompt may hold; unset, the inline level decides
        token_budget: Option<Tokens> = key("prompt_budget_tokens", TOKEN_COUNT),
        /// The part of that for earlier summaries
        summary_budget: Option<Tokens> = key("summary_budget_tokens", TOKEN_COUNT),
    }

    /// Here and in its budgets, a share runs from 0 to 1.
    ContextManagement {
        /// Hide old tool results when that pays
        observation_masking: bool = context("observation_masking", Switch).default(true),
        /// How many recent replies (not turns) keep their results
        observation_mask_turns: u32 = context("observation_mask_turns", Count(1, 50)).default(8),
        /// A longer result may be hidden
        tool_result_max_chars: usize = context("tool_result_max_chars", Count(1, 100_000_000)).default(800),
        /// Also cut new results to that length
        trim_fresh_results: bool = context("trim_fresh_results", Switch).default(false),
        /// More tools whose results are never hidden
        keep_tools: Vec<String> = context("keep_tools", Names),
        /// Let Forge choose when the agent compacts
        compact_by_price: bool = context("compact_by_price", Switch).by_profile([true, true, false]),
        /// The history that the agent gets before Forge has it compact
        least_room: Tokens = context("least_room_tokens", Count(100_000, 10_000_000)).default(100_000),
        /// Renew the cache in a pause when that pays; needs an API key
        keep_alive: bool = context("keep_alive", Switch).default(true),
        /// How full the window is when `inspect` advises compacting
        compaction_threshold: f64 = context("compaction_threshold_percent", Percent(1)).default(70),
        budgets: ContextBudgets = ContextBudgets::read,
        /// Writes the summaries of `compact`
        summariser_model: Option<String> =
            context("summariser_model", Model).also("context_management.summarizer_model"),
        /// That model's base URL
        summariser_url: Option<String> =
            context("summariser_url", Url).also("context_management.summarizer_url").user_only(),
    }

    #[derive(Copy)]
    ContextBudgets {
        /// Of what the system prompt and tools leave
        tool_outputs: f64 = context("budgets.tool_outputs", Percent(0)).default(35),
        /// Likewise
        message_history: f64 = context("budgets.message_history", Percent(0)).default(30),
        /// Likewise
        retrieved_documents: f64 = context("budgets.retrieved_documents", Percent(0)).default(20),
        /// Likewise, kept free
        reserved_buffer: f64 = context("budgets.reserved_buffer", Percent(0)).default(15),
        /// Of the whole window
        system_prompt: Option<f64> = context("budgets.system_prompt", Percent(0)),
        /// Of the whole window
        tool_definitions: Option<f64> = context("budgets.tool_definitions", Percent(0)),
    }

    Upstreams {
        /// Where calls go if the agent names no URL; unset, Anthropic
        anthropic_url: Option<String> = key("gateway.anthropic_url", Url).user_only().or_bare(),
        /// Likewise; unset, OpenAI
        openai_url: Option<String> = key("gateway.openai_url", Url).user_only().or_bare(),
    }

    #[derive(Copy)]
    StoredResults {
        /// The cap on hidden results that are kept for `recall`
        max_bytes: u64 = key("stored_results.max_megabytes", Count(1, 10_000_000)).default(256).user_only()
            => |megabytes: u64| megabytes << 20,
        /// Their age limit
        max_age: Duration = key("stored_results.max_age_days", Count(1, 36_500)).default(30).user_only()
            => |days: u64| Duration::from_hours(days * 24),
    }
}

/// What the files give a phase. [`Profile::class`] has what the profile supplies. An id may end in an effort, as in
/// `claude-opus-5-6@high`.
#[derive(Clone, Debug, PartialEq)]
pub struct PhaseModel {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub fallbacks: Vec<String>,
}

fn phase_models(merge: &mut Merge<'_>) -> BTreeMap<Phase, PhaseModel> {
    let read = |phase| {
        let key = |name, kind| key(format!("models.{phase}{name}"), kind);
        let class = |profile: Profile| profile.class(phase).map(|class| ["Haiku", "Sonnet", "Opus"][class as usize]);
        let classes = Profile::ALL.map(|profile| class(profile).map(|class| format!("{class} class")));
        let model = key("", Model).by_profile(classes).also(format!("models.{phase}.model"));
        let own = PhaseModel {
            model: merge.get(model, "The strongest model that routing gives the phase"),
            effort: merge.get(key(".effort", Word(Effort::WORDS)), "The effort that the phase runs at"),
            fallbacks: merge.get(key(".fallbacks", Models), "Models for a harness to try next"),
        };
        merge.keys.push(Key { meaning: "A prefix for the model's id", ..key(PROVIDER_SUFFIX, Model) });
        (phase, own)
    };
    Phase::ALL.map(read).into()
}

fn tier_models(merge: &mut Merge<'_>) -> BTreeMap<Tier, Vec<String>> {
    let read = |tier| (tier, merge.get(routing(&format!("tier_models.{tier}"), Models), "The candidates for a tier"));
    Tier::ALL.into_iter().map(read).filter(|(_, ids): &(_, Vec<_>)| !ids.is_empty()).collect()
}

/// The keys below `model_overrides.<id>`.
pub(crate) fn model_override(merge: &mut Merge<'_>) -> ModelOverride {
    let window = merge.get(key("window", TOKEN_COUNT).also("context_window"), "Its context window, in tokens");
    let rate = |name| key(format!("price.{name}"), Money).user_only();
    let price = PriceOverride {
        input: merge.get(rate("input"), "Per million tokens; needed for an unknown model"),
        output: merge.get(rate("output"), "Likewise"),
        cache_read: merge.get(rate("cache_read"), "For an unknown model, cache rates default to `input`"),
        cache_write_short: merge.get(rate("cache_write_short").also("price.cache_write"), "For the usual lifetime"),
        cache_write_long: merge.get(rate("cache_write_long"), "For the long lifetime"),
    };
    let score = |skill| {
        let key = key(format!("scores.{skill}"), Count(0, 100)).also(format!("capabilities.{skill}"));
        let key = if skill == Skill::Instruction { key.also("scores.instruction_following") } else { key };
        Some((skill, merge.get::<Option<u8>>(key, "How good it is at that")?))
    };
    ModelOverride { window, price, scores: Skill::ALL.into_iter().filter_map(score).collect() }
}

fn routing(name: &str, kind: Kind) -> Key {
    key(format!("dynamic_routing.{name}"), kind).or_bare()
}

fn context(name: &str, kind: Kind) -> Key {
    key(format!("context_management.{name}"), kind).or_bare()
}

impl Routing {
    /// Whether `strategy: measured` is in force.
    pub fn is_measured(&self) -> bool {
        self.enabled && self.strategy == Strategy::Measured
    }
}
