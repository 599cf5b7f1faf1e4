//! Every key: what it holds, its default, who may set it, and the other ways to spell it.

use std::collections::HashMap;
use std::sync::LazyLock;

use forge_models::Tier;
use serde_json::{Value, json};

use crate::budget::{EACH_PROJECT, LIMIT};
use crate::settings::{Compression, Counts, Enforcement, InlineLevel, Period, Profile, Selection, Strategy};
use crate::value::{EFFORTS, Kind};
use forge_sf::Phase;

pub const PROFILE: &str = "token_profile";
pub const CEILING: &str = LIMIT[0];
pub const PROJECT_CEILING: &str = EACH_PROJECT[0];
pub const OVERRIDES: &str = "model_overrides";
/// Follows `models.<phase>`. It is folded into the model's id once the whole file is read.
pub const PROVIDER_SUFFIX: &str = ".provider";

const TOKEN_COUNT: Kind = Kind::Count { min: 1, max: 100_000_000 };

/// What a project's file may do with a key. A cloned repository is untrusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Anyone,
    UserOnly,
}

#[derive(Clone, Debug)]
pub enum Preset {
    Fixed(Value),
    ByProfile(fn(Profile) -> Value),
    /// The class that the profile gives the phase.
    Class(Phase),
}

#[derive(Clone, Debug)]
pub struct Key {
    pub path: String,
    pub kind: Kind,
    pub preset: Preset,
    pub trust: Trust,
    aliases: Vec<String>,
}

impl Key {
    fn new(path: impl Into<String>, kind: Kind) -> Self {
        Self { path: path.into(), kind, preset: Preset::Fixed(Value::Null), trust: Trust::Anyone, aliases: Vec::new() }
    }

    fn default(self, value: impl Into<Value>) -> Self {
        Self { preset: Preset::Fixed(value.into()), ..self }
    }

    fn by_profile(self, value: fn(Profile) -> Value) -> Self {
        Self { preset: Preset::ByProfile(value), ..self }
    }

    fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    fn also(mut self, alias: impl Into<String>) -> Self {
        self.aliases.push(alias.into());
        self
    }

    /// The name is clear enough to be read at the top level, without its section.
    fn or_bare(self) -> Self {
        let bare = self.path.split_once('.').map(|(_, bare)| bare.to_owned());
        bare.into_iter().fold(self, Self::also)
    }
}

/// The keys outside `model_overrides`, in the order that they are shown.
pub static KEYS: LazyLock<Table> = LazyLock::new(|| {
    let budget = |path: &str, kind| Key::new(path, kind).also(path.replace('_', "."));
    let skip = |name: &str, preset| Key::new(format!("phases.{name}"), Kind::Switch).by_profile(preset).or_bare();
    let routing = |name: &str, kind| Key::new(format!("dynamic_routing.{name}"), kind).or_bare();
    let context = |name: &str, kind| Key::new(format!("context_management.{name}"), kind).or_bare();
    let share = |name: &str| context(&format!("budgets.{name}"), Kind::Percent { min: 0 });
    let user_only = |path: &str, kind| Key::new(path, kind).trust(Trust::UserOnly);

    let mut keys = vec![
        Key::new(PROFILE, Kind::Word(Profile::WORDS)).default(Profile::Balanced.as_str()),
        budget(CEILING, Kind::Money),
        budget(LIMIT[1], Kind::Word(Period::WORDS)).default(Period::Total.as_str()),
        budget(LIMIT[2], Kind::Word(Enforcement::WORDS)).default(Enforcement::Pause.as_str()),
        budget(LIMIT[3], Kind::Word(Counts::WORDS)).default(Counts::All.as_str()),
        user_only(PROJECT_CEILING, Kind::Money),
        user_only(EACH_PROJECT[1], Kind::Word(Period::WORDS)),
        user_only(EACH_PROJECT[2], Kind::Word(Enforcement::WORDS)),
        user_only(EACH_PROJECT[3], Kind::Word(Counts::WORDS)),
        user_only("alert_command", Kind::Command),
    ];
    for phase in Phase::ALL {
        let path = format!("models.{phase}");
        keys.push(Key { preset: Preset::Class(phase), ..Key::new(&path, Kind::Model).also(format!("{path}.model")) });
        keys.push(Key::new(format!("{path}.effort"), Kind::Word(EFFORTS)));
        keys.push(Key::new(format!("{path}.fallbacks"), Kind::Models).default(json!([])));
        keys.push(Key::new(path + PROVIDER_SUFFIX, Kind::Model));
    }
    keys.extend([
        skip("skip_research", |profile| json!(profile == Profile::Budget)),
        skip("skip_slice_research", |profile| json!(profile != Profile::Quality)),
        skip("skip_reassess", |profile| json!(profile == Profile::Budget)),
        Key::new("dynamic_routing.enabled", Kind::Switch).default(false).also("dynamic_routing"),
        Key::new("dynamic_routing.strategy", Kind::Word(Strategy::WORDS)).default(Strategy::Tiers.as_str()),
    ]);
    keys.extend(Tier::ALL.map(|tier| routing(&format!("tier_models.{tier}"), Kind::Models).default(json!([]))));
    keys.extend([
        routing("escalate_on_failure", Kind::Switch).default(true),
        routing("budget_pressure", Kind::Switch).default(true),
        routing("capability_routing", Kind::Switch).default(true),
        routing("cross_provider", Kind::Switch).default(false),
        Key::new("inline_level", Kind::Word(InlineLevel::WORDS))
            .by_profile(|profile| json!(profile.inline_level().as_str())),
        Key::new("compression_strategy", Kind::Word(Compression::WORDS)).by_profile(|profile| {
            json!(if profile == Profile::Quality { Compression::Truncate } else { Compression::Compress }.as_str())
        }),
        Key::new("context_selection", Kind::Word(Selection::WORDS)).by_profile(|profile| {
            json!(if profile == Profile::Budget { Selection::Smart } else { Selection::Full }.as_str())
        }),
        Key::new("prompt_budget_tokens", TOKEN_COUNT),
        Key::new("summary_budget_tokens", TOKEN_COUNT),
        context("observation_masking", Kind::Switch).default(true),
        context("observation_mask_turns", Kind::Count { min: 1, max: 50 }).default(8),
        context("tool_result_max_chars", Kind::Count { min: 1, max: 100_000_000 }).default(800),
        context("trim_fresh_results", Kind::Switch).default(false),
        context("keep_tools", Kind::Names).default(json!([])),
        context("compact_by_price", Kind::Switch).by_profile(|profile| json!(profile != Profile::Quality)),
        context("least_room_tokens", Kind::Count { min: 100_000, max: 10_000_000 }).default(100_000),
        context("keep_alive", Kind::Switch).default(true),
        context("compaction_threshold_percent", Kind::Percent { min: 1 }).default(70),
        share("tool_outputs").default(35),
        share("message_history").default(30),
        share("retrieved_documents").default(20),
        share("reserved_buffer").default(15),
        share("system_prompt"),
        share("tool_definitions"),
        context("summariser_model", Kind::Model).also("context_management.summarizer_model"),
        context("summariser_url", Kind::Url).also("context_management.summarizer_url").trust(Trust::UserOnly),
        user_only("gateway.anthropic_url", Kind::Url).or_bare(),
        user_only("gateway.openai_url", Kind::Url).or_bare(),
        user_only("stored_results.max_megabytes", Kind::Count { min: 1, max: 10_000_000 }).default(256),
        user_only("stored_results.max_age_days", Kind::Count { min: 1, max: 36_500 }).default(30),
    ]);
    Table::new(keys)
});

/// The keys below `model_overrides.<id>`.
pub static OVERRIDE_KEYS: LazyLock<Table> = LazyLock::new(|| {
    let price = |name| Key::new(format!("price.{name}"), Kind::Money).trust(Trust::UserOnly);
    let score = |name| {
        Key::new(format!("scores.{name}"), Kind::Count { min: 0, max: 100 }).also(format!("capabilities.{name}"))
    };
    let mut keys = vec![
        Key::new("window", TOKEN_COUNT).also("context_window"),
        price("cache_write_short").also("price.cache_write"),
        score("instruction").also("scores.instruction_following"),
    ];
    keys.extend(["input", "output", "cache_read", "cache_write_long"].map(price));
    keys.extend(["coding", "debugging", "research", "reasoning", "speed", "long_context"].map(score));
    Table::new(keys)
});

/// The model and the key in a stored path such as `model_overrides.gpt-5.4.price.input`.
pub fn split_override(path: &str) -> Option<(&str, &'static Key)> {
    let rest = path.strip_prefix(OVERRIDES)?.strip_prefix('.')?;
    OVERRIDE_KEYS.keys.iter().find_map(|key| Some((rest.strip_suffix(&key.path)?.strip_suffix('.')?, key)))
}

/// A name without its case and separators, so that `Budget ceiling`, `budgetCeiling` and `budget: ceiling:` agree.
pub fn squash(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Keys, found by their squashed path.
pub struct Table {
    pub keys: Vec<Key>,
    spellings: HashMap<String, usize>,
    /// The names directly below each section, squashed and as written. The top level is the section `""`.
    sections: HashMap<String, Vec<(String, String)>>,
}

impl Table {
    fn new(keys: Vec<Key>) -> Self {
        let (mut spellings, mut sections) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, key) in keys.iter().enumerate() {
            for spelling in [&key.path].into_iter().chain(&key.aliases) {
                let mut section = String::new();
                for name in spelling.split('.') {
                    let (names, entry) =
                        (sections.entry(section.clone()).or_default(), (squash(name), name.to_owned()));
                    section += &entry.0;
                    if !names.contains(&entry) {
                        names.push(entry);
                    }
                }
                spellings.insert(section, index);
            }
        }
        Self { keys, spellings, sections }
    }

    pub fn key(&self, squashed: &str) -> Option<&Key> {
        self.spellings.get(squashed).map(|index| &self.keys[*index])
    }

    /// The first name below a section, if `squashed` is one.
    pub fn first_below(&self, squashed: &str) -> Option<&str> {
        self.sections.get(squashed)?.first().map(|(_, name)| name.as_str())
    }

    /// The name in `section` that `name` is probably a slip for. Both are squashed.
    pub fn near_miss(&self, section: &str, name: &str) -> Option<&str> {
        let near = self.sections.get(section)?.iter().filter(|(known, _)| is_slip_for(known, name));
        near.min_by_key(|(known, _)| strsim::osa_distance(known, name)).map(|(_, written)| written.as_str())
    }
}

/// Whether `name` is `known`, give or take a letter, or two in a long name. Both are squashed.
pub fn is_slip_for(known: &str, name: &str) -> bool {
    const LONGEST_SHORT_NAME: usize = 7;
    let allowed = if known.len() <= LONGEST_SHORT_NAME { 1 } else { 2 };
    // The first two tests only spare the third, which is slow for a file of many keys.
    known.len().abs_diff(name.len()) <= allowed
        && name.chars().filter(|letter| !known.contains(*letter)).nth(allowed).is_none()
        && strsim::osa_distance(known, name) <= allowed
}
