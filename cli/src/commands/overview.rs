//! `forgectl` alone: today's spend and saving, the running sessions, and one next step.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::{DaemonStatus, GetReportRequest, ListSessionsRequest, RunningSession, Spend};
use serde::Serialize;

use crate::Cx;
use crate::agents::setup::{NO_AGENT, Standing, Way, standing};
use crate::render::{self, BOLD, DIM, LIST_PRICES, Table, count, paint, plain, usd};

#[derive(Serialize)]
struct Overview {
    /// In all projects. Absent while the store cannot be used.
    today: Option<Spend>,
    sessions: Vec<RunningSession>,
    next: String,
}

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let (status, channel) = (super::status::fetch(cx).await?, cx.channel().await?);
    let request = GetReportRequest { scope: cx.scope(), all: true, since: Some("today".into()), ..Default::default() };
    let today = match forge_api::roomy!(LedgerClient::new(channel.clone())).get_report(request).await {
        Err(_) if status.store_error.is_some() => None,
        report => report?.into_inner().total,
    };
    let sessions = GatewayClient::new(channel).list_sessions(ListSessionsRequest {}).await?.into_inner().sessions;
    let next =
        next_step(&status, &standing(cx).unwrap_or_default(), today.as_ref().is_some_and(|today| today.calls > 0));
    cx.show(&Overview { today, sessions, next }, render)
}

/// Faults first, then what a new user does in turn.
fn next_step(status: &DaemonStatus, agents: &[Standing], has_calls: bool) -> String {
    let budget = status.budget.as_ref();
    let named = |ways: &[Way]| agents.iter().filter(|of| ways.contains(&of.way)).map(|of| of.agent).collect::<Vec<_>>();
    let (due, ready) = (named(&[Way::NotSetUp]), named(&[Way::Plugin, Way::Hooks, Way::Transcripts]));
    match () {
        _ if status.store_error.iter().chain(&status.file_errors).chain(&status.preference_errors).count() > 0 => {
            "something is wrong, and `forgectl doctor` says what".into()
        }
        _ if budget.and_then(|budget| budget.remaining_usd).is_some_and(|left| left <= 0.0) => {
            "your ceiling is reached; `forgectl budget` shows it, and `forgectl budget set USD` raises it".into()
        }
        _ if !due.is_empty() => format!("run `forgectl setup` to install Forge into {}", due.join(", ")),
        _ if !has_calls && ready.is_empty() => NO_AGENT.into(),
        _ if !has_calls => format!("start {} as usual", ready.join(" or ")),
        _ if budget.is_some_and(|budget| budget.ceiling_usd.is_none()) => {
            "cap your spend, as with `forgectl budget set 200 --user --period month`".into()
        }
        _ => "`forgectl ui` shows where the money goes, live".into(),
    }
}

fn render(Overview { today, sessions, next }: &Overview) -> String {
    let mut rows = match today {
        None => vec![("Today", "unknown, since the ledger cannot be read".to_owned())],
        Some(today) => vec![("Today", spend(today)), ("Saving", saving(today))],
    };
    rows.push((
        "Running",
        if sessions.is_empty() { "no session".into() } else { several(sessions.len() as u64, "session") },
    ));
    let mut text = render::fields(rows);
    if !sessions.is_empty() {
        text += &format!("\n{}\n", table(sessions).to_string().trim_end());
    }
    text + &format!(
        "\n{} {}.\n{}",
        paint(BOLD, "Next:"),
        plain(next),
        paint(DIM, "`forgectl --help` lists the commands.")
    )
}

fn several(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

fn spend(today: &Spend) -> String {
    let mut parts = vec![format!("{} billed", paint(BOLD, usd(today.billed_usd)))];
    if today.subscription_usd > 0.0 {
        parts.push(format!("{} on a subscription ({LIST_PRICES})", paint(BOLD, usd(today.subscription_usd))));
    }
    parts.extend((today.unpriced_tokens > 0).then(|| format!("{} unpriced tokens", count(today.unpriced_tokens))));
    format!("{}, for {} in all your projects", parts.join(" and "), several(today.calls, "call"))
}

fn saving(today: &Spend) -> String {
    let mut text = format!("{} (an estimate)", paint(BOLD, usd(today.saved_usd)));
    if today.subscription_saved_usd != 0.0 {
        text += &format!(", of which {} on a subscription", usd(today.subscription_saved_usd));
    }
    if today.routing_saved_usd != 0.0 {
        text += &format!(", and {} by routing", usd(today.routing_saved_usd));
    }
    text
}

fn table(sessions: &[RunningSession]) -> Table {
    let mut table = Table::new(["Session", "Project", "Model", ">Calls", ">Spent"]);
    for RunningSession { name, project, traffic } in sessions {
        let traffic = traffic.clone().unwrap_or_default();
        let spent = match traffic.unpriced_calls > 0 && traffic.spent_usd == 0.0 {
            true => "unpriced".to_owned(),
            false => usd(traffic.spent_usd) + if traffic.subscription { " (subscription)" } else { "" },
        };
        let project = Path::new(project).file_name().unwrap_or_default().to_string_lossy();
        let name = if name.is_empty() { "-" } else { name };
        table.row([name, &project, traffic.model.as_deref().unwrap_or("-"), &traffic.calls.to_string(), &spent]);
    }
    table
}
