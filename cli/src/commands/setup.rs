//! `init`, `prefs`, `doctor` and `completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use forge_api::v1::preferences_client::PreferencesClient;
use forge_api::v1::{EffectivePreferences, GetPreferencesRequest, InitReply, InitRequest, Setting};
use serde_json::{Value, json};

use super::doctor;
use crate::output::{self, Table, plain};
use crate::{Arguments, Cx};

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented .sf/PREFERENCES.md with routing on; never overwrites
    Init,
    /// Show the effective preferences, and where each came from
    Prefs,
    /// Check the installation, the daemon, the store and the project
    Doctor,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Init => {
            let reply = PreferencesClient::new(cx.channel().await?).init(InitRequest { scope: cx.scope() }).await?;
            cx.show(reply.get_ref(), render_init)
        }
        Command::Prefs => {
            let mut client = forge_api::roomy!(PreferencesClient::new(cx.channel().await?));
            let reply = client.get_preferences(GetPreferencesRequest { scope: cx.scope() }).await?.into_inner();
            cx.show(&typed(&reply), |_| render_preferences(&reply))?;
            output::warn_all(&reply.warnings);
            reply.errors.iter().for_each(output::error);
            Ok(if reply.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Command::Doctor => doctor::run(cx).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "forgectl", &mut script);
            output::raw(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn render_init(reply: &InitReply) -> String {
    match reply.created {
        true => format!(
            "Wrote {}, with routing on.\nTry `forgectl route plan-slice`, or `forgectl run -- claude`.",
            plain(&reply.path)
        ),
        false => {
            format!("{} exists, and was left as it is. `forgectl prefs` shows what is in force.", plain(&reply.path))
        }
    }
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
        output::fields([("user", plain(&preferences.user_file)), ("project", plain(&preferences.project_file))]);
    format!("{table}\n{files}")
}
