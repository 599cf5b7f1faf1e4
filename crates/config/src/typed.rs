//! From the keys in force to [`Preferences`].

use std::collections::HashMap;
use std::time::Duration;

use forge_models::{Overrides, Rate, Tier, Tokens};
use serde_json::Value;

use crate::Budget;
use crate::keys::split_override;
use crate::resolve::{Entry, Source};
use crate::settings::*;
use forge_sf::Phase;

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

/// Values were checked when their file was read, and every key has an entry.
struct Values<'a>(HashMap<&'a str, &'a Entry>);

impl Values<'_> {
    fn get(&self, key: &str) -> &Value {
        &self.0[key].value
    }

    fn switch(&self, key: &str) -> bool {
        *self.get(key) == true
    }

    fn count(&self, key: &str) -> u64 {
        self.get(key).as_u64().unwrap_or_default()
    }

    fn tokens(&self, key: &str) -> Option<Tokens> {
        self.get(key).as_u64().map(Tokens)
    }

    fn share(&self, key: &str) -> Option<f64> {
        self.get(key).as_f64().map(|percent| percent / 100.0)
    }

    fn word(&self, key: &str) -> &str {
        self.get(key).as_str().unwrap_or_default()
    }

    /// Text that a file gave, as against the profile's description of a class.
    fn written(&self, key: &str) -> Option<String> {
        self.get(key).as_str().filter(|_| self.0[key].source != Source::Profile).map(str::to_owned)
    }

    fn list(&self, key: &str) -> Option<Vec<String>> {
        let items = self.get(key).as_array().filter(|items| !items.is_empty())?;
        Some(items.iter().filter_map(Value::as_str).map(str::to_owned).collect())
    }
}

pub fn preferences(entries: &[Entry], budget: Budget, profile: Profile) -> Preferences {
    let values = Values(entries.iter().map(|entry| (entry.key.as_str(), entry)).collect());
    let model = |phase| Some((phase, values.written(&format!("models.{phase}"))?));
    let effort = |phase| Some((phase, values.word(&format!("models.{phase}.effort")).parse().ok()?));
    let fallbacks = |phase| Some((phase, values.list(&format!("models.{phase}.fallbacks"))?));
    let tier_models = |tier| Some((tier, values.list(&format!("dynamic_routing.tier_models.{tier}"))?));
    Preferences {
        profile,
        budget,
        alert_command: values.written("alert_command"),
        models: Phase::ALL.into_iter().filter_map(model).collect(),
        efforts: Phase::ALL.into_iter().filter_map(effort).collect(),
        fallbacks: Phase::ALL.into_iter().filter_map(fallbacks).collect(),
        skips: Skips {
            milestone_research: values.switch("phases.skip_research"),
            slice_research: values.switch("phases.skip_slice_research"),
            reassess: values.switch("phases.skip_reassess"),
        },
        routing: Routing {
            enabled: values.switch("dynamic_routing.enabled"),
            strategy: Strategy::parse(values.word("dynamic_routing.strategy")).unwrap_or(Strategy::Tiers),
            tier_models: Tier::ALL.into_iter().filter_map(tier_models).collect(),
            escalate_on_failure: values.switch("dynamic_routing.escalate_on_failure"),
            budget_pressure: values.switch("dynamic_routing.budget_pressure"),
            capability_routing: values.switch("dynamic_routing.capability_routing"),
            cross_provider: values.switch("dynamic_routing.cross_provider"),
        },
        prompts: Prompts {
            inline_level: InlineLevel::parse(values.word("inline_level")).unwrap_or(profile.inline_level()),
            compression: Compression::parse(values.word("compression_strategy")).unwrap_or(Compression::Compress),
            selection: Selection::parse(values.word("context_selection")).unwrap_or(Selection::Full),
            token_budget: values.tokens("prompt_budget_tokens"),
            summary_budget: values.tokens("summary_budget_tokens"),
        },
        context: context(&values),
        overrides: overrides(entries),
        gateway: Upstreams {
            anthropic_url: values.written("gateway.anthropic_url"),
            openai_url: values.written("gateway.openai_url"),
        },
        stored_results: StoredResults {
            max_bytes: values.count("stored_results.max_megabytes") << 20,
            max_age: Duration::from_secs(values.count("stored_results.max_age_days") * SECONDS_PER_DAY),
        },
    }
}

fn context(values: &Values<'_>) -> ContextManagement {
    let key = |name| format!("context_management.{name}");
    let share = |name| values.share(&format!("context_management.budgets.{name}"));
    ContextManagement {
        observation_masking: values.switch(&key("observation_masking")),
        observation_mask_turns: values.count(&key("observation_mask_turns")) as u32,
        tool_result_max_chars: values.count(&key("tool_result_max_chars")) as usize,
        trim_fresh_results: values.switch(&key("trim_fresh_results")),
        keep_tools: values.list(&key("keep_tools")).unwrap_or_default(),
        compact_by_price: values.switch(&key("compact_by_price")),
        least_room_tokens: values.count(&key("least_room_tokens")),
        keep_alive: values.switch(&key("keep_alive")),
        compaction_threshold: values.share(&key("compaction_threshold_percent")).unwrap_or_default(),
        budgets: ContextBudgets {
            tool_outputs: share("tool_outputs").unwrap_or_default(),
            message_history: share("message_history").unwrap_or_default(),
            retrieved_documents: share("retrieved_documents").unwrap_or_default(),
            reserved_buffer: share("reserved_buffer").unwrap_or_default(),
            system_prompt: share("system_prompt"),
            tool_definitions: share("tool_definitions"),
        },
        summariser_model: values.written(&key("summariser_model")),
        summariser_url: values.written(&key("summariser_url")),
    }
}

fn overrides(entries: &[Entry]) -> Overrides {
    let mut overrides = Overrides::new();
    for Entry { key, value, .. } in entries.iter().filter(|entry| !entry.value.is_null()) {
        let Some((model, key)) = split_override(key) else { continue };
        let own = overrides.entry(model.to_owned()).or_default();
        let rate = value.as_f64().map(Rate::per_million);
        let score = value.as_u64().and_then(|score| u8::try_from(score).ok());
        match key.path.as_str() {
            "window" => own.window = value.as_u64().map(Tokens),
            "price.input" => own.price.input = rate,
            "price.output" => own.price.output = rate,
            "price.cache_read" => own.price.cache_read = rate,
            "price.cache_write_short" => own.price.cache_write_short = rate,
            "price.cache_write_long" => own.price.cache_write_long = rate,
            "scores.coding" => own.scores.coding = score,
            "scores.debugging" => own.scores.debugging = score,
            "scores.research" => own.scores.research = score,
            "scores.reasoning" => own.scores.reasoning = score,
            "scores.speed" => own.scores.speed = score,
            "scores.long_context" => own.scores.long_context = score,
            "scores.instruction" => own.scores.instruction = score,
            _ => {}
        }
    }
    overrides
}
