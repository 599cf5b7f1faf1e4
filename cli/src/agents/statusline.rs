//! `forgectl statusline`: one line for an agent's footer, or a shell's prompt.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::masking_client::MaskingClient;
use forge_api::v1::{ExplainRequest, GetBudgetRequest, GetReportRequest, GetTrafficRequest, Scope};
use serde::Serialize;
use serde_json::Value;

use super::summary::LIST_PRICES;
use crate::Cx;
use crate::output::{count, percent, plain, usd};

/// An agent writes its input at once; a script may leave the pipe open and empty.
const INPUT_WAIT: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize)]
struct Status {
    model: Option<String>,
    /// The project's, as the ceiling counts it.
    spent_usd: f64,
    ceiling_usd: Option<f64>,
    unpriced_tokens: u64,
    /// This and the saving are the session's, or with no session the project's.
    cache_hit_rate: Option<f64>,
    saved_usd: Option<f64>,
    subscription: bool,
}

pub async fn print(cx: &Cx) -> Result<ExitCode> {
    let input = agent_input().await.unwrap_or_default();
    let text = |pointer: &str| input.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let chose_dir = std::env::current_dir().is_ok_and(|here| here != std::path::Path::new(&cx.dir));
    let dir = text("/workspace/project_dir").or_else(|| text("/cwd")).filter(|_| !chose_dir);
    let scope = Some(Scope { dir: dir.unwrap_or_else(|| cx.dir.clone()), session: cx.session.clone() });
    let agent_session = text("/session_id");

    let channel = cx.channel().await?;
    let mut ledger = LedgerClient::new(channel.clone());
    let budget = ledger.get_budget(GetBudgetRequest { scope: scope.clone() }).await?.into_inner();
    let request = GetTrafficRequest { scope: scope.clone(), agent_session: agent_session.clone() };
    let traffic = GatewayClient::new(channel.clone()).get_traffic(request).await?.into_inner();
    let mut status = Status {
        model: traffic.model.or_else(|| text("/model/id")),
        spent_usd: budget.spent_usd,
        ceiling_usd: budget.ceiling_usd,
        unpriced_tokens: budget.unpriced_tokens,
        cache_hit_rate: traffic.cache_hit_rate,
        saved_usd: (traffic.calls > 0).then_some(traffic.saved_usd),
        subscription: traffic.subscription,
    };
    if cx.session.is_empty() && agent_session.is_none() {
        let request = GetReportRequest { scope: scope.clone(), ..Default::default() };
        let total = ledger.get_report(request).await?.into_inner().total.unwrap_or_default();
        let latest = MaskingClient::new(channel).explain(ExplainRequest { scope, ..Default::default() }).await;
        let latest = latest.ok().and_then(|reply| reply.into_inner().calls.into_iter().next()?.model);
        status.model = latest.or(status.model);
        status.cache_hit_rate = total.cache_hit_rate;
        status.saved_usd = (total.calls > 0).then_some(total.saved_usd);
    }
    cx.show(&status, render)
}

/// The JSON that Claude Code gives a status line command.
async fn agent_input() -> Option<Value> {
    if io::stdin().is_terminal() {
        return None;
    }
    let first = || serde_json::Deserializer::from_reader(io::stdin().take(MAX_INPUT_BYTES)).into_iter().next()?.ok();
    tokio::time::timeout(INPUT_WAIT, tokio::task::spawn_blocking(first)).await.ok()?.ok()?
}

fn render(status: &Status) -> String {
    let mut spend = usd(status.spent_usd);
    spend.extend(status.ceiling_usd.map(|ceiling| format!(" of {}", usd(ceiling))));
    spend.extend(status.subscription.then(|| format!(" {LIST_PRICES}")));
    spend.extend((status.unpriced_tokens > 0).then(|| format!(" + {} unpriced tokens", count(status.unpriced_tokens))));
    let parts = [
        status.model.as_ref().map(|model| plain(model).replace('\n', " ")),
        Some(spend),
        status.cache_hit_rate.map(|rate| format!("cache {}", percent(rate))),
        Some(status.saved_usd.map_or("no calls through Forge".into(), |saved| format!("est. saving {}", usd(saved)))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
