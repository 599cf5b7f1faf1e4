//! Real agents: running one through the gateway, and the tools and status line that it gets from Forge.

mod hook;
mod invocation;
mod mcp;
mod network;
mod port;
mod process;
mod session;
mod setup;
mod statusline;
mod summary;
mod unit;
mod wiring;

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use self::invocation::Invocation;
use self::session::Session;
pub use self::setup::{Standing, standing};
use self::wiring::Upstreams;
use crate::Cx;
use crate::output::{self, DIM, paint, plain};

/// What is lost when calls do not pass the gateway.
const UNMETERED: &str = "nothing is masked or metered, and no ceiling applies";

/// How long a launcher waits for the daemon before it starts the agent without it.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a plain claude, codex, opencode or pi, and your editor's agents, go through Forge
    Setup(setup::Args),
    /// Run claude, codex, opencode, pi, gemini or any other command through the gateway
    #[command(after_help = "Examples:\n  forgectl run -- claude\n  \
        forgectl run --unit execute-task M001/S01/T01 --verify 'cargo test' -- codex")]
    Run(Box<Run>),
    /// Serve the recall tool to an agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Print one line: quota, the model in use, spend against the ceiling, cache hit rate, saving and alerts
    Statusline,
    /// What `run` has an agent call at its events
    #[command(subcommand, hide = true)]
    Hook(hook::Command),
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    upstreams: Upstreams,
    /// Meter calls and change nothing in them
    #[arg(long)]
    observe: bool,
    /// Refuse this session's calls once it has spent this many dollars
    #[arg(long, value_name = "USD", value_parser = crate::commands::dollars, allow_negative_numbers = true)]
    budget: Option<f64>,
    #[command(flatten)]
    unit: unit::Args,
    /// The script of `setup` that takes over if Forge cannot start the agent
    #[arg(long, hide = true)]
    launcher: Option<PathBuf>,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Setup(args) => setup::run(args, cx),
        Command::Run(run) => run_agent(*run, cx).await.map(ExitCode::from),
        Command::Mcp(args) => mcp::serve(args, cx).await.map(|()| ExitCode::SUCCESS),
        Command::Hook(command) => hook::run(command, cx).await,
        Command::Statusline => statusline::print(cx).await,
    }
}

/// The authorities that a program started here would trust.
pub fn authorities_in_environment() -> Vec<String> {
    network::authorities(&Invocation::new("".into(), Vec::new(), std::env::current_dir().unwrap_or_default()))
}

impl Command {
    /// What to call with the reason if the command fails: it hands this process back to the launcher that began it.
    pub fn fallback(&self) -> Option<impl FnOnce(&str) + use<>> {
        let Self::Run(run) = self else { return None };
        let Run { launcher: Some(launcher), command, .. } = &**run else { return None };
        let mut launcher = std::process::Command::new(launcher);
        launcher.args(command);
        Some(move |why: &str| drop(launcher.env("FORGE_FAILED", plain(why)).exec()))
    }
}

async fn run_agent(Run { upstreams, observe, budget, unit, launcher, mut command }: Run, cx: &Cx) -> Result<u8> {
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
        Some(summary) if cx.json => output::note(serde_json::to_string(summary)?),
        // Someone who opens their agent and closes it again needs no warning.
        Some(summary) if launcher.is_some() && summary.calls == 0 => {}
        Some(summary) => summary::say(summary),
        None => {}
    }
    Ok(ended.exit.code())
}

/// Forge's own words, among the agent's output.
fn say(message: impl Display) {
    output::note(format!("{} {}", paint(DIM, "forge:"), plain(message)));
}
