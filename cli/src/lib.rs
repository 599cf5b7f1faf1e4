//! `forgectl`: arguments in, a gRPC call, text out.
//!
//! [`commands`] has a file for each command, which is given the [`Cx`] of the call. [`agents`] knows how each agent is
//! started, and [`render`] words figures and tables.

mod agents;
mod commands;
mod cx;
mod help;
mod input;
mod prelude;
mod render;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use commands::Command;
use cx::Cx;
pub use help::reference;

/// The exit status when the budget refuses work, so that a script can tell that from a fault.
const OVER_BUDGET: u8 = 3;

/// Forge cuts a coding agent's bill, shows where the money goes, and holds it to a ceiling.
#[derive(Parser)]
#[command(name = "forgectl", version)]
struct Arguments {
    /// Act as if started in this folder's project
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    dir: Option<PathBuf>,
    /// Print JSON, for programs
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// The session to act in, or a name for a new one
    #[arg(long, global = true, env = "FORGE_SESSION", value_name = "NAME", help_heading = "Global options")]
    session: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::from_arg_matches(&help::grouped(Arguments::command()).get_matches());
    let arguments = arguments.unwrap_or_else(|error| error.exit());
    let json = arguments.json;
    let fallback = if let Some(Command::Run(run)) = &arguments.command { run.fallback() } else { None };
    execute(arguments).unwrap_or_else(|error| {
        if let Some(fall_back) = fallback {
            fall_back(&render::describe(&error));
        }
        report(&error, json)
    })
}

fn execute(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let cx = Cx::new(arguments.dir, arguments.session, arguments.json)?;
    // The connection has a thread of its own, or a slow reader of the output would pass for a stuck daemon.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(commands::run(arguments.command, &cx));
    // A read of standard input that is still waiting must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn report(error: &anyhow::Error, json: bool) -> ExitCode {
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = render::describe(error);
    if json {
        let _ = render::json(&serde_json::json!({ "error": message }));
    }
    render::error(&message);
    match error.downcast_ref::<tonic::Status>().map(tonic::Status::code) {
        Some(tonic::Code::ResourceExhausted) => OVER_BUDGET.into(),
        _ => ExitCode::FAILURE,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_commands_or_flags_clash() {
        super::Arguments::command().debug_assert();
    }
}
