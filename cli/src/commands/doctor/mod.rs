//! `doctor`: finds what would stop Forge from working here.

mod agents;

use std::os::unix::fs::PermissionsExt;

use forge_api::VERSION;
use serde::Serialize;

use crate::prelude::*;

/// Below this the store and the masked results may soon have no room.
const LOW_DISK_MIB: u64 = 200;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Health,
    detail: String,
}

#[derive(Serialize)]
struct Diagnosis {
    ok: bool,
    checks: Vec<Check>,
}

impl Diagnosis {
    /// A check for each detail.
    fn add(&mut self, name: &'static str, verdict: Health, details: impl IntoIterator<Item = impl Into<String>>) {
        self.checks.extend(details.into_iter().map(|detail| Check { name, verdict, detail: detail.into() }));
        self.ok = self.checks.iter().all(|check| check.verdict != Health::Error);
    }

    /// One check, which is as bad as `verdict` if it has a `fault`.
    fn judge(&mut self, name: &'static str, fault: Option<String>, verdict: Health, fine: String) {
        self.add(name, if fault.is_some() { verdict } else { Health::Ok }, [fault.unwrap_or(fine)]);
    }
}

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let mut found = Diagnosis { ok: true, checks: Vec::new() };
    let program = forge_api::daemon_program().display().to_string();
    let fault = match forge_api::installed_version().await {
        Ok(version) => (version != VERSION).then(|| format!("{program} is forged {version}, not {VERSION}")),
        Err(error) => Some(format!("cannot run {program}: {error}")),
    };
    let fault = fault.map(|fault| fault + "; install both binaries from one release");
    found.judge("install", fault, Health::Error, format!("{program}, {VERSION}"));

    let status = super::status::fetch(cx).await;
    let has_daemon = status.is_ok();
    match status {
        Ok(status) => daemon(&mut found, status, cx).await,
        Err(error) => found.add("daemon", Health::Error, [render::describe(&error)]),
    }
    home(&mut found, cx);
    agents::check(&mut found, cx, has_daemon).await;
    cx.show(&found, render)?;
    Ok(if found.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn daemon(found: &mut Diagnosis, status: DaemonStatus, cx: &Cx) {
    let other =
        (status.version != VERSION).then(|| format!("version {} is running; run `forgectl stop`", status.version));
    found.judge("daemon", other, Health::Warning, format!("pid {}, on {}", status.pid, status.socket));
    found.judge("store", status.store_error, Health::Error, "open".into());
    let routing = if status.routing { "on" } else { "off" };
    found.add("project", Health::Ok, [format!("{}, routing {routing}", status.project)]);
    found.add("files", Health::Error, status.file_errors);
    found.add("project", Health::Error, status.preference_errors);
    found.add("project", Health::Warning, status.warnings);
    let is_reached = status.budget.and_then(|budget| budget.remaining_usd).is_some_and(|left| left <= 0.0);
    found.add("budget", Health::Warning, is_reached.then_some("the ceiling is reached; see `forgectl budget`"));

    let checked = async { Ok(cx.daemon().await?.check_results(CheckResultsRequest {}).await?.into_inner().warnings) };
    found.add("results", Health::Warning, checked.await.unwrap_or_else(|error| vec![render::describe(&error)]));
}

fn home(found: &mut Diagnosis, cx: &Cx) {
    let dir = cx.home.data_dir();
    let (Ok(folder), Ok(disk)) = (dir.metadata(), rustix::fs::statvfs(dir)) else { return };
    let (dir, is_open) = (dir.display(), folder.permissions().mode() & 0o022 != 0);
    let open = is_open.then(|| format!("other users can write to {dir}; run `chmod 700` on it"));
    found.judge("home", open, Health::Warning, dir.to_string());
    let free = disk.f_bavail.saturating_mul(disk.f_frsize) >> 20;
    let low =
        (free < LOW_DISK_MIB).then(|| format!("only {free} MiB is free; `forgectl purge` deletes stored results"));
    found.judge("disk", low, Health::Warning, format!("{free} MiB free"));
}

fn render(diagnosis: &Diagnosis) -> String {
    let line = |check: &Check| {
        let verdict = match check.verdict {
            Health::Ok => paint(GOOD, "ok     "),
            Health::Warning => paint(CAUTION, "warning"),
            Health::Error => paint(BAD, "error  "),
        };
        format!("{verdict}  {:8}  {}\n", check.name, plain(&check.detail))
    };
    diagnosis.checks.iter().map(line).collect()
}
