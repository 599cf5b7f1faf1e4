//! `prefs`: the preferences in force, and where each came from.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::preferences_client::PreferencesClient;
use forge_api::v1::{EffectivePreferences, GetPreferencesRequest, Setting};
use serde_json::{Value, json};

use crate::Cx;
use crate::render::{self, Table, plain};

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let mut client = forge_api::roomy!(PreferencesClient::new(cx.channel().await?));
    let reply = client.get_preferences(GetPreferencesRequest { scope: cx.scope() }).await?.into_inner();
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

fn render_preferences(preferences: &EffectivePreferences) -> String {
    let mut table = Table::new(["Key", "From", "Value"]);
    for setting in &preferences.settings {
        let value = match value_of(setting) {
            Value::Null => "-".to_owned(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        table.row([&setting.key, &setting.source, &value]);
    }
    let files =
        render::fields([("user", plain(&preferences.user_file)), ("project", plain(&preferences.project_file))]);
    format!("{table}\n{files}")
}
