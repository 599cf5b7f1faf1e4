//! `run`: one agent through the gateway, or one unit of work.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use crate::agents::invocation::Invocation;
use crate::agents::session::{Options, Session};
use crate::agents::{summary, unit};
use crate::prelude::*;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  forgectl run -- claude\n  \
    forgectl run --unit execute-task M001/S01/T01 --verify 'cargo test' -- codex")]
pub struct Args {
    #[command(flatten)]
    options: Options,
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

pub async fn run(Args { options, unit, launcher, mut command }: Args, cx: &Cx) -> Result<u8> {
    let dir = Path::new(&cx.dir).canonicalize().with_context(|| format!("cannot enter {}", cx.dir))?;
    let line = Invocation { program: command.remove(0), args: command, ..Invocation::in_dir(dir) };
    let mut session = Session::new(cx, &line, options)?;
    if !unit.unit.is_empty() {
        return unit::run(unit, line, session).await;
    }
    let (exit, summary) = session.launch(line, None).await?;
    match &summary {
        // Standard output is the agent's.
        Some(summary) if cx.json => render::note(serde_json::to_string(summary)?),
        // Someone who opens their agent and closes it again needs no warning.
        Some(summary) if launcher.is_some() && summary.calls == 0 && summary.refusal.is_none() => {}
        Some(summary) => summary::say(summary),
        None => {}
    }
    Ok(exit.code)
}
