//! `forgectl statusline`: one line for an agent's footer, or a shell's prompt.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use serde_json::Value;

use crate::agents::process;
use crate::prelude::*;
use crate::render::time_until;

/// An agent writes its input at once; a script may leave the pipe open and empty.
const INPUT_WAIT: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: u64 = 1 << 20;
/// An agent's footer goes without the figures rather than wait for them.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Run this status line of your own on the same input, and join the two
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    after: Option<String>,
}

pub async fn run(Args { after }: Args, cx: &Cx) -> Result<ExitCode> {
    let input = agent_input().await.unwrap_or_default();
    let ours = async {
        let patience = if input.is_null() && after.is_none() { Duration::MAX } else { PATIENCE };
        tokio::time::timeout(patience, status(&input, cx)).await.context("forged does not answer")?
    };
    let Some(command) = &after else { return cx.show(&ours.await?, render) };
    let mut shell = tokio::process::Command::new("/bin/sh");
    let (theirs, ours) =
        tokio::join!(shell.args(["-c", command]).stdin(process::input(&input.to_string())?).output(), ours);
    let (theirs, ours) = (theirs?.stdout, ours.as_ref().map(render).unwrap_or_default());
    let parts = [theirs.trim_ascii_end(), ours.as_bytes()].into_iter().filter(|part| !part.is_empty());
    render::raw(&[parts.collect::<Vec<_>>().join(" · ".as_bytes()), b"\n".into()].concat())?;
    Ok(ExitCode::SUCCESS)
}

async fn status(input: &Value, cx: &Cx) -> Result<StatusLine> {
    let text = |pointer: &str| input.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let chose_dir = std::env::current_dir().is_ok_and(|here| here != Path::new(&cx.dir));
    let dir = text("/workspace/project_dir").or_else(|| text("/cwd")).filter(|_| !chose_dir);
    let scope = Some(Scope { dir: dir.unwrap_or_else(|| cx.dir.clone()), session: cx.session.clone() });
    let request = GetStatusLineRequest { scope, agent_session: text("/session_id"), model: text("/model/id") };
    Ok(cx.sessions().await?.get_status_line(request).await?.into_inner())
}

/// The JSON that Claude Code gives a status line command.
async fn agent_input() -> Option<Value> {
    if io::stdin().is_terminal() {
        return None;
    }
    let first = || serde_json::Deserializer::from_reader(io::stdin().take(MAX_INPUT_BYTES)).into_iter().next()?.ok();
    tokio::time::timeout(INPUT_WAIT, tokio::task::spawn_blocking(first)).await.ok()?.ok()?
}

fn render(status: &StatusLine) -> String {
    let choice = status.model.as_deref().map(|model| choice_name(Some(model), status.effort.as_deref()));
    let parts = status.quota.iter().map(window).chain(choice);
    let at_list =
        if status.subscription && !status.quota.is_empty() { format!(" {LIST_PRICES}") } else { String::new() };
    let session =
        status.session_usd.filter(|_| status.holder != "session").map(|cost| format!("session {}{at_list}", usd(cost)));
    // Beside a session's cost, the project's matters only against a ceiling.
    let spend =
        (session.is_none() || status.ceiling_usd.is_some() || status.unpriced_tokens > 0).then(|| spend(status));
    let parts = parts.chain(session).chain(spend);
    let parts = parts.chain(status.cache_hit_rate.map(|rate| format!("cache {}", percent(rate))));
    let saving = status.saved_usd.map(|saved| format!("est. saving {}", usd(saved)));
    // The figures after an alert's colon are on the line already.
    let alerts =
        status.alerts.iter().map(|alert| format!("⚠ {}", alert.rsplit_once(": ").map_or(&**alert, |cut| cut.0)));
    let stale = status.freshness.iter().filter(|it| it.offline).map(|it| format!("⚠ {}", it.brief));
    line(parts.chain(saving).chain(alerts).chain(stale).collect::<Vec<_>>().join(" · "))
}

fn window(window: &QuotaWindow) -> String {
    let outlook = match (&window.runs_out_at, &window.resets_at) {
        (Some(at), _) => format!(" (runs out in {})", time_until(at)),
        (None, Some(at)) if window.binding => format!(" (resets in {})", time_until(at)),
        _ => String::new(),
    };
    format!("{} {}{outlook}", window.name, percent(window.used_share))
}

fn spend(status: &StatusLine) -> String {
    let mut spend = usd(status.spent_usd);
    spend.extend(status.ceiling_usd.map(|ceiling| format!(" of {}", usd(ceiling))));
    spend += &match status.subscription_usd {
        0.0 if status.subscription => " billed".to_owned(),
        0.0 => String::new(),
        all if all == status.spent_usd => format!(" {LIST_PRICES}"),
        part => format!(" ({} of it {LIST_PRICES})", usd(part)),
    };
    spend += match status.holder.as_str() {
        "user" => " in all projects",
        "session" => " in this session",
        "outer" => " in the outer project",
        _ => "",
    };
    spend.extend((status.unpriced_tokens > 0).then(|| format!(" + {} unpriced tokens", count(status.unpriced_tokens))));
    spend
}
