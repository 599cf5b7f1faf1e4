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
use crate::agents::wiring::{Invocation, Kind, threshold};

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
const RETURN_PAUSE: Duration = Duration::from_millis(250);

pub async fn add(kit: &mut Kit<'_>) -> Result<()> {
    if kit.link.observe || kit.agent == Kind::Gemini {
        return Ok(());
    }
    let mut request = match kit.agent {
        Kind::Claude if claude_can_ask(kit.line)? => {
            AttendRequest { means: CompactionMeans::Asks.into(), ..Default::default() }
        }
        Kind::Codex => threshold::request(kit.line, false)?,
        _ => AttendRequest::default(),
    };
    request.scope = Some(Scope { dir: kit.link.dir.into(), session: kit.link.session.into() });
    request.program = Path::new(&kit.line.program).file_stem().unwrap_or_default().display().to_string();
    let mut stream = attend(kit.daemon.clone(), request.clone()).await?;
    let told = stream.message().await?.context("forged stopped as the agent was starting; start it again")?;
    told.notice.iter().for_each(say);
    if told.by_price {
        set_up(kit, &told, request.means() == CompactionMeans::Asks, request.window_tokens)?;
    }
    kit.tasks.spawn(stay(stream, Home::from_env()?, AttendRequest { told: Some(told), ..request }));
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
            threshold::settings(told, window).into_iter().for_each(|(key, value)| kit.codex_setting(key, value))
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

async fn attend(daemon: Channel, request: AttendRequest) -> Result<Streaming<Attendance>, tonic::Status> {
    Ok(CompactionsClient::new(daemon).attend(request).await?.into_inner())
}

/// Holds a stream open until the agent ends, with each daemon that runs meanwhile.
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
