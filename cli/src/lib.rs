//! `forgectl`: arguments in, a gRPC call, text out.
//!
//! Each area has a clap `Command` and a `run` that takes the [`Cx`] of the call.

mod agents;
mod budgets;
mod commands;
mod context;
mod cx;
mod help;
mod html;
mod output;
mod prompts;
mod replay;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use cx::Cx;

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
    /// Name this editor session
    #[arg(long, global = true, env = "FORGE_SESSION", value_name = "NAME", help_heading = "Global options")]
    session: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Replay(replay::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Routing(commands::routing::Command),
    /// Show what was spent and saved, in this project or in all
    Report(commands::report::Args),
    /// Show spend and pace against the ceilings, or set one
    Budget(commands::budget::Args),
    /// Show how much of each subscription is used, and when it runs out
    Quota,
    #[command(flatten)]
    Prices(commands::prices::Command),
    #[command(flatten)]
    Ui(commands::ui::Command),
    #[command(flatten)]
    Prompts(prompts::Command),
    #[command(flatten)]
    Context(context::Command),
    #[command(flatten)]
    Budgets(budgets::Command),
    #[command(flatten)]
    Setup(commands::setup::Command),
    #[command(flatten)]
    Daemon(commands::daemon::Command),
    #[command(flatten)]
    Archive(commands::archive::Command),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::from_arg_matches(&help::grouped(Arguments::command()).get_matches());
    let arguments = arguments.unwrap_or_else(|error| error.exit());
    let json = arguments.json;
    let fallback = if let Command::Agents(command) = &arguments.command { command.fallback() } else { None };
    execute(arguments).unwrap_or_else(|error| {
        if let Some(fall_back) = fallback {
            fall_back(&output::describe(&error));
        }
        report(&error, json)
    })
}

fn execute(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let cx = Cx::new(arguments.dir, arguments.session, arguments.json)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match arguments.command {
            Command::Replay(command) => replay::run(command, &cx).await,
            Command::Agents(command) => agents::run(command, &cx).await,
            Command::Routing(command) => commands::routing::run(command, &cx).await,
            Command::Prices(command) => commands::prices::run(command, &cx).await,
            Command::Report(args) => commands::report::run(args, &cx).await,
            Command::Budget(args) => commands::budget::run(args, &cx).await,
            Command::Quota => commands::quota::run(&cx).await,
            Command::Ui(command) => commands::ui::run(command, &cx).await,
            Command::Prompts(command) => prompts::run(command, &cx).await,
            Command::Context(command) => context::run(command, &cx).await,
            Command::Budgets(command) => budgets::run(command, &cx).await,
            Command::Setup(command) => commands::setup::run(command, &cx).await,
            Command::Daemon(command) => commands::daemon::run(command, &cx).await,
            Command::Archive(command) => commands::archive::run(command, &cx).await,
        }
    });
    // A read of standard input that is still waiting must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn report(error: &anyhow::Error, json: bool) -> ExitCode {
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = output::describe(error);
    if json {
        let _ = output::json(&serde_json::json!({ "error": message }));
    }
    output::error(&message);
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
