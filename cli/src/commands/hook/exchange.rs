//! One exchange with the daemon for an agent that is waiting. It starts the daemon, and never waits long.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use forge_api::v1::plugins_client::PluginsClient;
use forge_api::v1::{PluginOrders, PluginReport};
use serde_json::json;

use super::read_event;
use crate::{Cx, render};

const PATIENCE: Duration = Duration::from_secs(5);
/// Writing notes may mean reading a long transcript.
const PATIENCE_FOR_NOTES: Duration = Duration::from_secs(20);
/// For a daemon that has been found stuck: enough to notice that it is back.
const GLANCE: Duration = Duration::from_millis(150);

/// The daemon gave no orders.
pub struct Stuck {
    pub why: String,
    pub has_ceiling: bool,
    /// No exchange has found this daemon so before.
    pub is_news: bool,
}

/// `forgectl hook plugin`.
pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let mut report: PluginReport = read_event().context("standard input must be a PluginReport, as JSON")?;
    report.off |= is_off();
    match exchange(cx, report).await? {
        Ok(orders) => render::json(&orders)?,
        Err(Stuck { why, has_ceiling, .. }) => {
            render::json(&json!({"stuck": true, "why": why, "has_ceiling": has_ceiling}))?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn is_off() -> bool {
    std::env::var("FORGE").is_ok_and(|value| value.trim().eq_ignore_ascii_case("off"))
        || std::env::var_os("FORGE_RUN_OBSERVE").is_some_and(|value| !value.is_empty())
}

pub async fn exchange(cx: &Cx, mut report: PluginReport) -> Result<Result<PluginOrders, Stuck>> {
    report.scope = report.scope.or_else(|| cx.scope());
    let (dir, off) = (report.scope.clone().unwrap_or_default().dir, report.off);

    let mark = cx.home.data_dir().join("forged.stuck");
    let daemon = || cx.home.running().map(|daemon| daemon.to_string()).unwrap_or_default();
    let marked = fs::read_to_string(&mark).ok().filter(|marked| *marked == daemon());
    let patience = match &marked {
        Some(daemon) if !daemon.is_empty() => GLANCE,
        _ if report.compacted.is_some() => PATIENCE_FOR_NOTES,
        _ => PATIENCE,
    };
    let ask = async { anyhow::Ok(PluginsClient::new(forge_api::connect(&cx.home).await?).exchange(report).await?) };
    let is_our_fault = |status: &tonic::Status| status.code() == tonic::Code::InvalidArgument;
    let why = match tokio::time::timeout(patience, ask).await {
        Ok(Ok(orders)) => {
            let _ = fs::remove_file(&mark);
            return Ok(Ok(orders.into_inner()));
        }
        Ok(Err(error)) if error.downcast_ref().is_some_and(is_our_fault) => return Err(error),
        Ok(Err(error)) => render::describe(&error),
        Err(_) => "forged does not answer".to_owned(),
    };
    let _ = fs::write(&mark, daemon());
    Ok(Err(Stuck { why, has_ceiling: !off && has_ceiling(cx, Path::new(&dir)), is_news: marked.is_none() }))
}

/// Whether any preferences that may apply name a ceiling. Only the daemon reads them in full.
fn has_ceiling(cx: &Cx, dir: &Path) -> bool {
    // A worktree may take its preferences from its repository.
    let git =
        Command::new("git").args(["rev-parse", "--path-format=absolute", "--git-common-dir"]).current_dir(dir).output();
    let repository = git.map(|git| String::from_utf8_lossy(&git.stdout).trim().to_owned()).unwrap_or_default();
    let around = dir.ancestors().chain(Path::new(&repository).parent());
    let folders = around.flat_map(|dir| [dir.join(".sf"), dir.join(".gsd")]).chain([cx.home.config_dir().to_owned()]);
    let files = folders.flat_map(|folder| ["PREFERENCES.md", "preferences.md"].map(|name| folder.join(name)));
    files.filter(|file| file.is_file()).filter_map(|file| fs::read(file).ok()).any(|bytes| names_a_ceiling(&bytes))
}

fn names_a_ceiling(file: &[u8]) -> bool {
    // Dropping zeros reads UTF-16 too.
    let text = String::from_utf8_lossy(file).to_lowercase().replace(['\0', '_', '-', ' '], "");
    let settings = text.lines().filter_map(|line| line.split('#').next()?.split_once("budgetceiling"));
    settings.into_iter().any(|(_, value)| value.contains(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::names_a_ceiling;

    #[test]
    fn a_ceiling_is_seen_however_it_is_written() {
        let utf16: Vec<u8> = "budget_ceiling: 5\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [&b"budget_ceiling: 5"[..], b"- **Budget ceiling**: $5", b"project_budget_ceiling: 0.5", &utf16] {
            assert!(names_a_ceiling(file), "{file:?}");
        }
        for file in ["# budget_ceiling: 5", "budget_ceiling: null # 5", "version: 1"] {
            assert!(!names_a_ceiling(file.as_bytes()), "{file}");
        }
    }
}
