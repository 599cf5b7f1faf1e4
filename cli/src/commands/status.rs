//! `status`: the daemon, and what it sees of this project.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::{DaemonStatus, GetStatusRequest};
use jiff::SignedDuration;

use super::budget;
use crate::Cx;
use crate::render::{self, BAD, CAUTION, Table, local_time, paint, plain, unit_name, usd};

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    cx.show(&fetch(cx).await?, render_status)
}

pub async fn fetch(cx: &Cx) -> Result<DaemonStatus> {
    Ok(cx.daemon().await?.get_status(GetStatusRequest { scope: cx.scope() }).await?.into_inner())
}

fn render_status(status: &DaemonStatus) -> String {
    let uptime = SignedDuration::from_secs(status.uptime_seconds.try_into().unwrap_or(i64::MAX));
    let mut fields = vec![
        ("Daemon", plain(format!("forged {}, pid {}, up {uptime:#}", status.version, status.pid))),
        ("Log", plain(&status.log)),
        ("Project", render::line(&status.project)),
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
    let mut text = render::fields(fields);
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
