//! `forgectl statusline`: one line for an agent's footer, or a shell's prompt.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use forge_api::v1::sessions_client::SessionsClient;
use forge_api::v1::{GetStatusLineRequest, QuotaWindow, Scope, StatusLine};
use serde_json::Value;

use crate::Cx;
use crate::render::{LIST_PRICES, choice_name, count, line, percent, time_until, usd};

/// An agent writes its input at once; a script may leave the pipe open and empty.
const INPUT_WAIT: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: u64 = 1 << 20;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let input = agent_input().await.unwrap_or_default();
    let text = |pointer: &str| input.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let chose_dir = std::env::current_dir().is_ok_and(|here| here != std::path::Path::new(&cx.dir));
    let dir = text("/workspace/project_dir").or_else(|| text("/cwd")).filter(|_| !chose_dir);
    let scope = Some(Scope { dir: dir.unwrap_or_else(|| cx.dir.clone()), session: cx.session.clone() });
    let request = GetStatusLineRequest { scope, agent_session: text("/session_id"), model: text("/model/id") };
    let status = SessionsClient::new(cx.channel().await?).get_status_line(request).await?;
    cx.show(status.get_ref(), render)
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
    let parts = status.quota.iter().map(window).chain(choice).chain([spend(status)]);
    let parts = parts.chain(status.cache_hit_rate.map(|rate| format!("cache {}", percent(rate))));
    let saving =
        status.saved_usd.map_or("no calls through Forge".into(), |saved| format!("est. saving {}", usd(saved)));
    // The figures after an alert's colon are on the line already.
    let alerts =
        status.alerts.iter().map(|alert| format!("⚠ {}", alert.rsplit_once(": ").map_or(&**alert, |cut| cut.0)));
    line(parts.chain([saving]).chain(alerts).collect::<Vec<_>>().join(" · "))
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
