//! `prefs`: the preferences in force, and where each came from.

use serde_json::{Value, json};

use crate::prelude::*;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let reply =
        cx.preferences().await?.get_preferences(GetPreferencesRequest { scope: cx.scope() }).await?.into_inner();
    cx.show(&typed(&reply), |_| render_preferences(&reply))?;
    render::warn_all(&reply.warnings);
    reply.errors.iter().for_each(render::error);
    Ok(if reply.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn value_of(setting: &Setting) -> Value {
    serde_json::from_str(&setting.value).unwrap_or_default()
}

/// The reply with its values as JSON values, by dotted key.
fn typed(reply: &EffectivePreferences) -> Value {
    let by_key = |part: fn(&Setting) -> Value| {
        reply.settings.iter().map(|setting| (&setting.key, part(setting))).collect::<Value>()
    };
    json!({
        "preferences": by_key(value_of),
        "sources": by_key(|setting| setting.source.clone().into()),
        "user_file": reply.user_file,
        "project_file": reply.project_file,
        "errors": reply.errors,
        "warnings": reply.warnings,
    })
}

fn render_preferences(reply: &EffectivePreferences) -> String {
    let row = |setting: &Setting| match value_of(setting) {
        Value::String(text) => cells![setting.key, setting.source, text],
        other => cells![setting.key, setting.source, or_dash((!other.is_null()).then_some(other))],
    };
    let files = render::fields([("user", plain(&reply.user_file)), ("project", plain(&reply.project_file))]);
    format!("{}\n{files}", render::table(&["Key", "From", "Value"], reply.settings.iter().map(row)))
}
