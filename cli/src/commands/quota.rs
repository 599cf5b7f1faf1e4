//! `quota`: each subscription's windows.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::{GetQuotaRequest, Quota, QuotaWindow};

use crate::Cx;
use crate::render::{BOLD, CAUTION, DIM, gauge, line, moment, paint, percent};

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let quota = LedgerClient::new(cx.channel().await?).get_quota(GetQuotaRequest {}).await?;
    cx.show(quota.get_ref(), render)
}

fn render(quota: &Quota) -> String {
    if quota.windows.is_empty() {
        return "No quota is known. It shows after your next call on a Claude or ChatGPT subscription.".into();
    }
    quota.windows.chunk_by(|a, b| a.subscription == b.subscription).map(subscription).collect::<Vec<_>>().join("\n")
}

fn subscription(windows: &[QuotaWindow]) -> String {
    let seen = windows.iter().map(|window| moment(&window.seen_at)).next().unwrap_or_default();
    let mut text =
        format!("{} {}\n", paint(BOLD, line(&windows[0].subscription)), paint(DIM, format!("(reported {seen})")));
    let width = windows.iter().map(|window| window.name.len()).max().unwrap_or(0);
    for window in windows {
        let (name, used) = (line(&window.name), percent(window.used_share));
        text += &format!("  {name:width$}  {} {used:>4} used", gauge(window.used_share, 0.0));
        text.extend(window.resets_at.as_deref().map(|at| format!(", resets {}", moment(at))));
        let outlook = match window.runs_out_at.as_deref() {
            Some(at) => paint(CAUTION, format!("At this pace it runs out {}.", moment(at))),
            None if window.used_share >= 1.0 => paint(CAUTION, "It is used up."),
            None => "At this pace it lasts.".to_owned(),
        };
        let binding = if window.binding && windows.len() > 1 { " This window is the one that limits you." } else { "" };
        text += &format!("\n  {:width$}  {outlook}{binding}\n", "");
    }
    if windows[0].overage {
        text += "  The plan is used up, so calls are billed.\n";
    }
    text
}
