//! `ui`: the dashboard, in the user's browser.

use std::process::Stdio;
use std::time::Duration;

use crate::prelude::*;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
/// An opener that fails does so at once. One that is the browser itself runs on.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Only print its address
    #[arg(long)]
    no_open: bool,
    /// Give it a new address, and make the old one stop working
    #[arg(long)]
    new_url: bool,
}

pub async fn run(Args { no_open, new_url }: Args, cx: &Cx) -> Result<ExitCode> {
    let dashboard = cx.pages().await?.open_dashboard(OpenDashboardRequest { new_url }).await?;
    let shown = cx.show(dashboard.get_ref(), |dashboard| dashboard.url.clone())?;
    if !no_open && let Err(error) = open(&dashboard.get_ref().link).await {
        render::warn(format!("no browser was opened ({error}); open the address yourself"));
    }
    Ok(shown)
}

/// With `$BROWSER` if that is set.
async fn open(url: &str) -> Result<()> {
    let chosen = std::env::var("BROWSER").unwrap_or_default();
    let opener = chosen.split(':').next().filter(|opener| !opener.is_empty()).unwrap_or(OPENER);
    let mut command = tokio::process::Command::new(opener);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot run {opener}"))?;
    if let Ok(status) = tokio::time::timeout(PATIENCE, child.wait()).await {
        ensure!(status?.success(), "{opener} failed");
    }
    Ok(())
}
