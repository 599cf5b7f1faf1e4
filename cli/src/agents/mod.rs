//! Real agents: running one through the gateway, and the tools and status line that it gets from Forge.

mod invocation;
mod mcp;
mod process;
mod session;
mod statusline;
mod summary;
mod unit;
mod wiring;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::invocation::Invocation;
use self::session::Session;
use self::wiring::Upstreams;
use crate::Cx;
use crate::output::{self, DIM, paint, plain};

/// What is lost when calls do not pass the gateway.
const UNMETERED: &str = "nothing is masked or metered, and no ceiling applies";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run claude, codex, opencode, pi or any other command through the gateway
    #[command(after_help = "Examples:\n  forgectl run -- claude\n  \
        forgectl run --unit execute-task M001/S01/T01 --verify 'cargo test' -- codex")]
    Run(Run),
    /// Serve the recall tool to an agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Print one line: the model in use, spend against the ceiling, cache hit rate and saving
    Statusline,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    upstreams: Upstreams,
    /// Meter calls and change nothing in them
    #[arg(long)]
    observe: bool,
    #[command(flatten)]
    unit: unit::Args,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Run(run) => run_agent(run, cx).await.map(ExitCode::from),
        Command::Mcp(args) => mcp::serve(args, cx).await.map(|()| ExitCode::SUCCESS),
        Command::Statusline => statusline::print(cx).await,
    }
}

async fn run_agent(Run { upstreams, observe, unit, mut command }: Run, cx: &Cx) -> Result<u8> {
    let dir = Path::new(&cx.dir).canonicalize().with_context(|| format!("cannot enter {}", cx.dir))?;
    let line = Invocation::new(command.remove(0), command, dir);
    let mut session = Session::new(cx, &line, upstreams, observe)?;
    if unit.is_given() {
        return unit::run(unit, line, &mut session, cx).await;
    }
    let ended = session.launch(line, None).await?;
    match &ended.summary {
        // Standard output is the agent's.
        Some(summary) if cx.json => output::note(serde_json::to_string(summary)?),
        Some(summary) => summary.say(),
        None => {}
    }
    Ok(ended.exit.code())
}

/// Forge's own words, among the agent's output.
fn say(message: impl Display) {
    output::note(format!("{} {}", paint(DIM, "forge:"), plain(message)));
}
