//! `run`: one agent through the gateway, or one unit of work.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::session::Session;
use crate::agents::wiring::Upstreams;
use crate::agents::{summary, unit};
use crate::render::{self, plain};

/// How long a launcher waits for the daemon before it starts the agent without it.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  forgectl run -- claude\n  \
    forgectl run --unit execute-task M001/S01/T01 --verify 'cargo test' -- codex")]
pub struct Args {
    #[command(flatten)]
    upstreams: Upstreams,
    /// Meter calls and change nothing in them
    #[arg(long)]
    observe: bool,
    /// Refuse this session's calls once it has spent this many dollars
    #[arg(long, value_name = "USD", value_parser = crate::input::dollars, allow_negative_numbers = true)]
    budget: Option<f64>,
    #[command(flatten)]
    unit: unit::Args,
    /// The script of an older `setup` that takes over if Forge cannot start the agent
    #[arg(long, hide = true)]
    launcher: Option<PathBuf>,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    /// What to call with the reason if the command fails: it hands this process back to the launcher that began it.
    pub fn fallback(&self) -> Option<impl FnOnce(&str) + use<>> {
        let Self { launcher: Some(launcher), command, .. } = self else { return None };
        let mut launcher = std::process::Command::new(launcher);
        launcher.args(command);
        Some(move |why: &str| drop(launcher.env("FORGE_FAILED", plain(why)).exec()))
    }
}

pub async fn run(Args { upstreams, observe, budget, unit, launcher, mut command }: Args, cx: &Cx) -> Result<u8> {
    let dir = Path::new(&cx.dir).canonicalize().with_context(|| format!("cannot enter {}", cx.dir))?;
    let line = Invocation::new(command.remove(0), command, dir);
    let mut session = Session::new(cx, &line, upstreams, observe)?;
    session.budget = budget;
    if launcher.is_some() {
        session.patience = LAUNCHER_PATIENCE;
    }
    if unit.is_given() {
        return unit::run(unit, line, &mut session, cx).await;
    }
    let ended = session.launch(line, None).await?;
    match &ended.summary {
        // Standard output is the agent's.
        Some(summary) if cx.json => render::note(serde_json::to_string(summary)?),
        // Someone who opens their agent and closes it again needs no warning.
        Some(summary) if launcher.is_some() && summary.calls == 0 && summary.refusal.is_none() => {}
        Some(summary) => summary::say(summary),
        None => {}
    }
    Ok(ended.exit.code())
}
