//! The sizes at which Codex compacts. The daemon gives them, and `setup` and `run` put them into Codex's settings.

use anyhow::Result;
use forge_api::v1::{AttendRequest, Attendance, CompactionMeans};

use super::{Invocation, codex};
use crate::agents::setup;

const LIMIT: &str = "model_auto_compact_token_limit";
const SCOPE: &str = "model_auto_compact_token_limit_scope";
const TURN_END: &str = "model_post_turn_compact_threshold_percent";
const WINDOW: &str = "model_context_window";
/// Any of these is the user's own say in when Codex compacts, unless `setup` wrote it.
pub const KEYS: [&str; 4] = [LIMIT, SCOPE, TURN_END, WINDOW];

/// Sizes that are `lasting` must suit any model that the user picks later.
pub fn request(line: &Invocation, lasting: bool) -> Result<AttendRequest> {
    let config = codex::Config::load(line)?;
    let named = line.value(&["-m", "--model"]).or(config.text(&["model"]));
    let (window, model) = codex::window(line, named, lasting).unzip();
    let own = |key: &str| config.get(&[key]).filter(|value| !setup::wrote_for_codex(line, key, value));
    let number = |key| u64::try_from(own(key)?.as_integer()?).ok();
    let has_own = KEYS.iter().any(|key| own(key).is_some() || !lasting && codex::is_set_by_project(line, key));
    Ok(AttendRequest {
        program: "codex".into(),
        means: if has_own { CompactionMeans::Unspecified } else { CompactionMeans::Threshold }.into(),
        model: model.or(named.map(Into::into)),
        window_tokens: number(WINDOW).or(window),
        compacts_at_tokens: number(LIMIT),
        ..AttendRequest::default()
    })
}

pub fn settings(told: &Attendance, window: Option<u64>) -> Vec<(&'static str, toml::Value)> {
    let Some((growth, turn_end)) = told.growth_tokens.zip(told.turn_end_tokens) else { return Vec::new() };
    // Codex takes the percentage of 95% of its window.
    let percent =
        window.map(|window| (turn_end * 10_000).div_ceil(window.max(1) * 95)).filter(|percent| *percent < 100);
    let mut settings = vec![(LIMIT, growth.cast_signed().into()), (SCOPE, "body_after_prefix".into())];
    settings.extend(percent.map(|percent| (TURN_END, percent.cast_signed().into())));
    settings
}
