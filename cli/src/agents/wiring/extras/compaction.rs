//! Lets Forge choose when the agent compacts, by each agent's own means, and tells the daemon while the agent runs.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::{AttendRequest, Attendance, CompactionMeans, Scope};
use forge_api::{Channel, Home};
use serde_json::Value;
use tonic::Streaming;

use super::Kit;
use crate::agents::say;
use crate::agents::wiring::claude_settings::{self, Settings};
use crate::agents::wiring::{Invocation, Kind, codex, pi, recognise};

/// Claude Code asks its hook from 33k tokens below this on, which is before any history has used the room that it gets.
const CLAUDE_WINDOW: u64 = 150_000;
/// Any of these is the user's own say in when Claude Code compacts.
const CLAUDE_VARS: [&str; 5] = [
    "CLAUDE_CODE_AUTO_COMPACT_WINDOW",
    "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    "DISABLE_AUTO_COMPACT",
    "DISABLE_COMPACT",
];
const CODEX_LIMIT: &str = "model_auto_compact_token_limit";
const CODEX_SCOPE: &str = "model_auto_compact_token_limit_scope";
const CODEX_TURN_END: &str = "model_post_turn_compact_threshold_percent";
const CODEX_WINDOW: &str = "model_context_window";
const RETURN_PAUSE: Duration = Duration::from_millis(250);

pub async fn add(kit: &mut Kit<'_>) -> Result<()> {
    if kit.link.observe || kit.agent == Kind::Gemini {
        return Ok(());
    }
    let (mut window_tokens, mut compacts_at_tokens) = (None, None);
    let (means, model) = match kit.agent {
        Kind::Claude if claude_can_ask(kit.line)? => (CompactionMeans::Asks, None),
        Kind::Pi if !pi_has_own_setting(kit.line) => (CompactionMeans::Asks, None),
        Kind::Opencode => (CompactionMeans::Threshold, recognise(kit.line).model(kit.line)),
        Kind::Codex => {
            let config = codex::Config::load(kit.line)?;
            let model = kit.line.value(&["-m", "--model"]).or(config.text(&["model"]));
            let (window, model) = (codex::window(kit.line, model).map(|(window, slug)| (Some(window), Some(slug))))
                .unwrap_or((None, model.map(Into::into)));
            let number = |key| u64::try_from(config.get(&[key])?.as_integer()?).ok();
            (window_tokens, compacts_at_tokens) = (number(CODEX_WINDOW).or(window), number(CODEX_LIMIT));
            let is_set = |key: &&str| config.get(&[key]).is_some() || codex::is_set_by_project(kit.line, key);
            let has_own = [CODEX_LIMIT, CODEX_SCOPE, CODEX_TURN_END, CODEX_WINDOW].iter().any(is_set);
            (if has_own { CompactionMeans::Unspecified } else { CompactionMeans::Threshold }, model)
        }
        _ => (CompactionMeans::Unspecified, None),
    };
    let request = AttendRequest {
        scope: Some(Scope { dir: kit.link.dir.into(), session: kit.link.session.into() }),
        means: means.into(),
        summarises_apart: matches!(kit.agent, Kind::Opencode | Kind::Pi),
        model,
        told: None,
        program: Path::new(&kit.line.program).file_stem().unwrap_or_default().display().to_string(),
        window_tokens,
        compacts_at_tokens,
    };
    let mut stream = attend(kit.daemon.clone(), request.clone()).await?;
    let told = stream.message().await?.context("forged stopped as the agent was starting; start it again")?;
    told.notice.iter().for_each(say);
    if told.by_price {
        set_up(kit, &told, means == CompactionMeans::Asks, window_tokens)?;
    }
    tokio::spawn(stay(stream, Home::from_env()?, AttendRequest { told: Some(told), ..request }));
    Ok(())
}

fn set_up(kit: &mut Kit<'_>, told: &Attendance, asks: bool, window: Option<u64>) -> Result<()> {
    match kit.agent {
        Kind::Claude => {
            kit.hook("PreCompact", None, if asks { "hook compaction --choose" } else { "hook compaction" });
            kit.hook("SessionStart", Some("compact"), "hook compaction");
            if asks {
                // A variable would reach any Claude Code that this one starts, which has no hook to postpone for it.
                let mut settings = claude_settings::movable(kit.line)?;
                settings["autoCompactWindow"] = CLAUDE_WINDOW.into();
                let path = kit.link.write("settings.json", &settings.to_string())?;
                kit.line.remove(&["--settings"]);
                kit.line.prepend([OsString::from("--settings"), path.into()]);
            }
        }
        Kind::Codex => {
            if let Some((growth, turn_end)) = told.growth_tokens.zip(told.turn_end_tokens) {
                kit.codex_setting(CODEX_LIMIT, i64::try_from(growth)?);
                kit.codex_setting(CODEX_SCOPE, "body_after_prefix");
                // Codex takes the percentage of 95% of its window.
                let percent = window.map(|window| (turn_end * 10_000).div_ceil(window.max(1) * 95));
                percent.filter(|percent| *percent < 100).inspect(|it| kit.codex_setting(CODEX_TURN_END, *it as i64));
            }
        }
        Kind::Opencode | Kind::Pi => {
            let plan = serde_json::json!({"asks": asks, "threshold": told.threshold_tokens});
            kit.line.set_var("FORGE_RUN_COMPACTION", plan.to_string());
            kit.link.write("compaction.ts", include_str!("../plugins/compaction.ts"))?;
            match kit.agent {
                Kind::Pi => kit.script("pi-compaction.ts", include_str!("../plugins/pi-compaction.ts"))?,
                _ => kit.script("opencode-compaction.ts", include_str!("../plugins/opencode-compaction.ts"))?,
            }
        }
        _ => {}
    }
    Ok(())
}

/// The user has no setting of their own, and the hook will run. Without it, the low window would be final.
fn claude_can_ask(line: &Invocation) -> Result<bool> {
    let settings = Settings::load(line)?;
    let has_own = line.has(&["--autocompact"])
        || CLAUDE_VARS.iter().any(|name| settings.var(line, name).is_some())
        || settings.get("autoCompactWindow").is_some()
        || settings.get("autoCompactEnabled").and_then(Value::as_bool) == Some(false);
    Ok(!has_own && settings.runs_hooks(line))
}

fn pi_has_own_setting(line: &Invocation) -> bool {
    pi::settings(line)
        .into_iter()
        .any(|file| file["compaction"]["enabled"] == false || file["compaction"]["reserveTokens"].is_number())
}

async fn attend(daemon: Channel, request: AttendRequest) -> Result<Streaming<Attendance>, tonic::Status> {
    Ok(CompactionsClient::new(daemon).attend(request).await?.into_inner())
}

/// Holds a stream open until this process ends, with each daemon that runs meanwhile.
async fn stay(mut stream: Streaming<Attendance>, home: Home, request: AttendRequest) {
    loop {
        while let Ok(Some(_)) = stream.message().await {}
        tokio::time::sleep(RETURN_PAUSE).await;
        if let Ok(Some(daemon)) = forge_api::connect_if_running(&home).await
            && let Ok(next) = attend(daemon, request.clone()).await
        {
            stream = next;
        }
    }
}
