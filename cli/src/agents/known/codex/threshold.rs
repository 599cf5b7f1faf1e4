//! The sizes at which Codex compacts. The daemon gives them, and `setup` and `run` put them into Codex's settings.

use anyhow::Result;
use forge_api::v1::{AttendRequest, CompactionMeans};
use serde_json::Value;

use super::config::{self, Config, is_projects};
use crate::agents::Invocation;
use crate::agents::setup::{self, Edit, Record};

const LIMIT: &str = "model_auto_compact_token_limit";
const SCOPE: &str = "model_auto_compact_token_limit_scope";
const TURN_END: &str = "model_post_turn_compact_threshold_percent";
const WINDOW: &str = "model_context_window";
/// Any of these is the user's own say in when Codex compacts, unless `setup` wrote it.
pub const KEYS: [&str; 4] = [LIMIT, SCOPE, TURN_END, WINDOW];

/// Whether `setup` gave a key this value.
pub fn is_ours(user: &Invocation, key: &str, value: &Value) -> bool {
    let record = Record::load(&user.home().join(setup::FOLDER));
    record.has(&super::folder(user).join("config.toml"), &Edit::toml(&[key], value.clone()))
}

/// Sizes that are `lasting` must suit any model that the user picks later.
pub fn request(line: &Invocation, lasting: bool) -> Result<AttendRequest> {
    let (config, model) = (Config::load(line)?, config::model(line).unwrap_or_default());
    let own = |key: &str| config.get(&[key]).filter(|value| !is_ours(line, key, value));
    let has_own = KEYS.iter().any(|key| own(key).is_some() || !lasting && is_projects(line, key));
    Ok(AttendRequest {
        program: "codex".into(),
        means: if has_own { CompactionMeans::Unspecified } else { CompactionMeans::Threshold }.into(),
        model: model["slug"].as_str().map(Into::into).or_else(|| config::named_model(line)),
        window_tokens: own(WINDOW).unwrap_or(&model[if lasting { "least_window" } else { "context_window" }]).as_u64(),
        compacts_at_tokens: own(LIMIT).and_then(Value::as_u64),
        ..AttendRequest::default()
    })
}

/// For a request that has been told its sizes. There are none for any other agent.
pub fn settings(AttendRequest { told, window_tokens, .. }: &AttendRequest) -> Vec<(&'static str, Value)> {
    let sizes = told.as_ref().and_then(|told| told.growth_tokens.zip(told.turn_end_tokens));
    let Some((growth, turn_end)) = sizes else { return Vec::new() };
    // Codex takes the percentage of 95% of its window.
    let percent = window_tokens.map(|window| (turn_end * 10_000).div_ceil(window.max(1) * 95));
    let at_turn_end = percent.filter(|percent| *percent < 100).map(|percent| (TURN_END, percent.into()));
    [(LIMIT, growth.into()), (SCOPE, "body_after_prefix".into())].into_iter().chain(at_turn_end).collect()
}
