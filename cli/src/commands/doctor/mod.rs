//! `doctor`: finds what would stop Forge from working here.

mod agents;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::Result;
use forge_api::VERSION;
use forge_api::v1::{CheckResultsRequest, DaemonStatus};
use serde::Serialize;

use crate::Cx;
use crate::render::{self, BAD, CAUTION, GOOD, paint, plain};

/// Below this the store and the masked results may soon have no room.
const LOW_DISK_BYTES: u64 = 200 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Verdict,
    detail: String,
}

#[derive(Serialize)]
struct Diagnosis {
    ok: bool,
    checks: Vec<Check>,
}

fn check(name: &'static str, verdict: Verdict, detail: impl Into<String>) -> Check {
    Check { name, verdict, detail: detail.into() }
}

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let mut checks = vec![program().await];
    match super::status::fetch(cx).await {
        Ok(status) => checks.extend(daemon(status).into_iter().chain(results(cx).await)),
        Err(error) => checks.push(check("daemon", Verdict::Error, render::describe(&error))),
    }
    let has_daemon = checks.iter().any(|check| check.name == "store");
    checks.extend([privacy(cx), disk(cx)].into_iter().flatten().chain(agents::checks(cx, has_daemon).await));
    let diagnosis = Diagnosis { ok: checks.iter().all(|check| check.verdict != Verdict::Error), checks };
    cx.show(&diagnosis, render)?;
    Ok(if diagnosis.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn program() -> Check {
    let program = forge_api::daemon_program();
    let answer = tokio::process::Command::new(&program).arg("--version").output().await;
    let (program, advice) = (program.display(), "install both binaries from one release");
    match answer.map(|answer| String::from_utf8_lossy(&answer.stdout).trim().to_owned()) {
        Ok(version) if version == format!("forged {VERSION}") => {
            check("install", Verdict::Ok, format!("{program}, {VERSION}"))
        }
        Ok(version) => check("install", Verdict::Error, format!("{program} is {version}, not {VERSION}; {advice}")),
        Err(error) => check("install", Verdict::Error, format!("cannot run {program}: {error}; {advice}")),
    }
}

fn daemon(status: DaemonStatus) -> Vec<Check> {
    let mut checks = vec![
        match status.version == VERSION {
            true => check("daemon", Verdict::Ok, format!("pid {}, on {}", status.pid, status.socket)),
            false => {
                check("daemon", Verdict::Warning, format!("version {} is running; run `forgectl stop`", status.version))
            }
        },
        match status.store_error {
            Some(error) => check("store", Verdict::Error, error),
            None => check("store", Verdict::Ok, "open"),
        },
        check(
            "project",
            Verdict::Ok,
            format!("{}, routing {}", status.project, if status.routing { "on" } else { "off" }),
        ),
    ];
    checks.extend(status.file_errors.into_iter().map(|error| check("files", Verdict::Error, error)));
    checks.extend(status.preference_errors.into_iter().map(|error| check("project", Verdict::Error, error)));
    checks.extend(status.warnings.into_iter().map(|warning| check("project", Verdict::Warning, warning)));
    if status.budget.and_then(|budget| budget.remaining_usd).is_some_and(|left| left <= 0.0) {
        checks.push(check("budget", Verdict::Warning, "the ceiling is reached; see `forgectl budget`"));
    }
    checks
}

async fn results(cx: &Cx) -> Vec<Check> {
    let checked = async { anyhow::Ok(cx.daemon().await?.check_results(CheckResultsRequest {}).await?) };
    let warnings =
        checked.await.map_or_else(|error| vec![render::describe(&error)], |found| found.into_inner().warnings);
    warnings.into_iter().map(|warning| check("results", Verdict::Warning, warning)).collect()
}

fn privacy(cx: &Cx) -> Option<Check> {
    let dir = cx.home.data_dir();
    Some(match dir.metadata().ok()?.permissions().mode() & 0o022 {
        0 => check("home", Verdict::Ok, dir.display().to_string()),
        _ => check(
            "home",
            Verdict::Warning,
            format!("other users can write to {}; run `chmod 700` on it", dir.display()),
        ),
    })
}

fn disk(cx: &Cx) -> Option<Check> {
    let disk = rustix::fs::statvfs(cx.home.data_dir()).ok()?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Some(match free < LOW_DISK_BYTES {
        true => check(
            "disk",
            Verdict::Warning,
            format!("only {} MiB is free; `forgectl purge` deletes stored results", free >> 20),
        ),
        false => check("disk", Verdict::Ok, format!("{} MiB free", free >> 20)),
    })
}

fn render(diagnosis: &Diagnosis) -> String {
    let line = |check: &Check| {
        let verdict = match check.verdict {
            Verdict::Ok => paint(GOOD, "ok     "),
            Verdict::Warning => paint(CAUTION, "warning"),
            Verdict::Error => paint(BAD, "error  "),
        };
        format!("{verdict}  {:8}  {}\n", check.name, plain(&check.detail))
    };
    diagnosis.checks.iter().map(line).collect()
}
