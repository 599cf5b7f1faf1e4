//! `status`, `watch` and `stop`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::{DaemonStatus, Event, GetStatusRequest, StopReply, StopRequest, WatchRequest};
use jiff::SignedDuration;
use rustix::process::{Pid, Signal, kill_process};

use super::{budget, unit_name};
use crate::Cx;
use crate::output::{self, BAD, CAUTION, DIM, Table, local_time, paint, plain, usd};

#[derive(Subcommand)]
pub enum Command {
    /// Show the daemon, the project, its open runs and any errors in its preferences
    Status,
    /// Stream reloads, finished units and budget alerts; with --json, one object to a line
    Watch,
    /// Stop the daemon, once the calls under way have ended
    Stop,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Status => cx.show(&status(cx).await?, render_status),
        Command::Watch => watch(cx).await,
        Command::Stop => cx.show(&stop(cx).await?, |reply| match reply.pid {
            Some(pid) if reply.running_agents > 0 => {
                format!("Stopped forged (pid {pid}). An agent is still running through Forge, and starts it again.")
            }
            Some(pid) => format!("Stopped forged (pid {pid})."),
            None => "forged is not running.".to_owned(),
        }),
    }
}

pub async fn status(cx: &Cx) -> Result<DaemonStatus> {
    let mut client = forge_api::roomy!(DaemonClient::new(cx.channel().await?));
    Ok(client.get_status(GetStatusRequest { scope: cx.scope() }).await?.into_inner())
}

async fn stop(cx: &Cx) -> Result<StopReply> {
    let reply = match forge_api::connect_if_running(&cx.home).await? {
        Some(channel) => DaemonClient::new(channel).stop(StopRequest {}).await?.into_inner(),
        // Its socket is gone, or it is ending.
        None => {
            let pid = cx.home.running().map(|daemon| daemon.pid);
            let _ =
                pid.and_then(|pid| Pid::from_raw(pid.cast_signed().max(0))).map(|pid| kill_process(pid, Signal::TERM));
            StopReply { pid, ..StopReply::default() }
        }
    };
    if let Some(pid) = reply.pid {
        forge_api::wait_until_stopped(&cx.home, pid).await?;
    }
    Ok(reply)
}

async fn watch(cx: &Cx) -> Result<ExitCode> {
    let mut events =
        DaemonClient::new(cx.channel().await?).watch(WatchRequest { scope: cx.scope() }).await?.into_inner();
    while let Some(event) = events.message().await? {
        if cx.json {
            output::raw((serde_json::to_string(&event)? + "\n").as_bytes())?;
        } else {
            output::print(&render_event(&event))?;
        }
    }
    output::note("forged has stopped.");
    Ok(ExitCode::SUCCESS)
}

fn render_event(event: &Event) -> String {
    let style = match event.kind.as_str() {
        "preferences_error" | "anchor_error" => BAD,
        "budget_alert" | "notice" => CAUTION,
        _ => anstyle::Style::new(),
    };
    format!("{}  {}", paint(DIM, local_time(&event.time)), paint(style, &event.message))
}

fn render_status(status: &DaemonStatus) -> String {
    let uptime = SignedDuration::from_secs(status.uptime_seconds.try_into().unwrap_or(i64::MAX));
    let sf = if status.has_sf { "" } else { " (no .sf/; `forgectl init` makes one)" };
    let mut fields = vec![
        ("Daemon", plain(format!("forged {}, pid {}, up {uptime:#}", status.version, status.pid))),
        ("Log", plain(&status.log)),
        ("Project", output::line(format!("{}{sf}", status.project))),
        ("Routing", plain(format!("{}, {} profile", if status.routing { "on" } else { "off" }, status.token_profile))),
    ];
    fields.extend(status.budget.iter().map(|budget| ("Budget", budget::budget_line(budget))));
    fields.extend(
        status
            .store_error
            .iter()
            .chain(&status.file_errors)
            .chain(&status.preference_errors)
            .map(|error| ("Error", paint(BAD, error))),
    );
    fields.extend(status.warnings.iter().map(|warning| ("Warning", paint(CAUTION, warning))));
    let mut text = output::fields(fields);
    if !status.open_runs.is_empty() {
        let mut table = Table::new(["Open run", "Unit", "Tier", "Model", "Session", ">Reserved", "Started"]);
        for run in &status.open_runs {
            let (unit, model) = (unit_name(&run.unit_type, &run.unit_id), run.model.as_deref().unwrap_or("-"));
            table.row([
                &run.run,
                &unit,
                &run.tier,
                model,
                &run.session,
                &usd(run.reserved_usd),
                &local_time(&run.started_at),
            ]);
        }
        text += &format!("\n{table}");
    }
    text
}
