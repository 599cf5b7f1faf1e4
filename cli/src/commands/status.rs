//! `status`: the daemon, and what it sees of this project.

use jiff::SignedDuration;

use crate::prelude::*;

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
        ("Project", line(&status.project)),
        ("Routing", plain(format!("{}, {} profile", if status.routing { "on" } else { "off" }, status.token_profile))),
    ];
    fields.extend(status.budget.iter().map(|budget| ("Budget", render::document(&budget.document))));
    let errors = status.store_error.iter().chain(&status.file_errors).chain(&status.preference_errors);
    fields.extend(errors.map(|error| ("Error", paint(BAD, error))));
    fields.extend(status.warnings.iter().map(|warning| ("Warning", paint(CAUTION, warning))));
    let row = |run: &OpenRun| {
        let (unit, model) = (unit_name(&run.unit_type, &run.unit_id), or_dash(run.model.as_ref()));
        cells![run.run, unit, run.tier, model, run.session, usd(run.reserved_usd), local_time(&run.started_at)]
    };
    let headings = ["Open run", "Unit", "Tier", "Model", "Session", ">Reserved", "Started"];
    render::paragraphs([render::fields(fields), render::table(&headings, status.open_runs.iter().map(row))])
}
