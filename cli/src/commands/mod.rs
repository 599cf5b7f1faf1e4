//! A file for each command, with its `Args` and its `run`. [`Command`] lists them, and `help` groups them by job.

mod budget;
mod completions;
mod doctor;
mod explain;
mod export;
mod finish;
mod gateway;
mod harness;
mod history;
mod hook;
mod import;
mod init;
mod inspect;
mod mcp;
mod overview;
mod prefs;
mod prices;
mod purge;
mod quota;
mod rate;
mod recall;
mod replay;
mod report;
mod route;
mod run;
mod setup;
mod start;
mod status;
mod statusline;
mod stop;
mod sync;
mod ui;
mod watch;

use crate::prelude::*;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install Forge into your agents
    Setup(setup::Args),
    /// Show what was spent and saved, in this project or in all
    Report(report::Args),
    /// Show spend and pace against your ceilings, or set one
    Budget(budget::Args),
    /// Show how much of each subscription is used, and when it runs out
    Quota,
    /// Say whether the last turn got more model than it needed, enough, or too little
    Rate(rate::Args),
    /// Open a live dashboard of all projects
    ///
    /// It is served on this machine only. Its address holds a token and stays the same, so you can bookmark it.
    Ui(ui::Args),
    /// Show what Forge would have saved on your past sessions
    ///
    /// It reads the transcripts of Claude Code, Codex, opencode and pi. It needs no network and no key, and books nothing.
    Replay(replay::Args),
    /// Run one agent, or any other command, through Forge without setting up
    Run(Box<run::Args>),
    /// Show what Forge changed in a recent call, why, and what that saved or cost
    Explain(explain::Args),
    /// Print or search what was masked or compacted
    Recall(recall::Args),
    /// Show what routing has learned, and the turns that you can rate
    History(history::Args),
    /// List the prices that Forge knows and how old they are, or update them
    Prices(prices::Args),
    /// Show the preferences in force, and where each came from
    Prefs,
    /// Write this project's .sf/PREFERENCES.md, with routing on; never overwrites
    Init,
    /// Print alerts, finished units and reloaded settings as they happen
    ///
    /// With --json, one object to a line.
    Watch,
    /// Check the installation, the setup and Forge's files, and say what to mend
    Doctor,
    /// Show the daemon, this project and its open runs
    Status,
    /// Stop the daemon, once no call is under way
    Stop,
    /// Delete this project's hidden results, notes, titles and record of recent calls
    Purge(purge::Args),
    /// Write the ledger and routing history of every project as JSON
    Export(export::Args),
    /// Merge an export; nothing is counted twice
    Import(import::Args),
    /// Share spend, ceilings and routing history with other machines, through PostgreSQL
    Sync(sync::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Print a lasting base URL that sends any program's calls through Forge
    Gateway(gateway::Args),
    /// Serve the recall tool over MCP, on standard input and output
    Mcp(mcp::Args),
    /// Print quota, model, spend, saving and alerts on one line, for an agent's footer
    Statusline(statusline::Args),
    /// Show which model and effort a unit of work would get, and why; records nothing
    Route(route::Unit),
    /// Choose a unit's model and effort, reserve its cost and open a run
    Start(start::Args),
    /// Book a run and learn from it
    Finish(finish::Args),
    /// Build a unit's prompt from .sf/
    ///
    /// Its model, and what each section cost, go to standard error.
    Prompt(harness::prompt::Args),
    /// Show or write what one phase of work hands to the next
    #[command(subcommand)]
    Anchor(harness::anchor::Command),
    /// Say whether to split work among sub-agents, or merge their reports
    Partition(harness::partition::Args),
    /// Hide a request's old tool results, and print the request to send
    Optimize(harness::optimize::Args),
    /// Show where a request's tokens go, what to do about it, and what broke its cache
    Inspect(inspect::Args),
    /// Print a request with 50 to 70% fewer tokens; what it leaves out can be recalled
    Compact(harness::compact::Args),
    /// What `run` has an agent call at its events
    #[command(subcommand, hide = true)]
    Hook(hook::Command),
}

pub async fn run(command: Option<Command>, cx: &Cx) -> Result<ExitCode> {
    let Some(command) = command else { return overview::run(cx).await };
    match command {
        Command::Setup(args) => setup::run(args, cx).await,
        Command::Report(args) => report::run(args, cx).await,
        Command::Budget(args) => budget::run(args, cx).await,
        Command::Quota => quota::run(cx).await,
        Command::Rate(args) => rate::run(args, cx).await,
        Command::Ui(args) => ui::run(args, cx).await,
        Command::Replay(args) => replay::run(args, cx).await,
        Command::Run(args) => run::run(*args, cx).await.map(ExitCode::from),
        Command::Explain(args) => explain::run(args, cx).await,
        Command::Recall(args) => recall::run(args, cx).await,
        Command::History(args) => history::run(args, cx).await,
        Command::Prices(args) => prices::run(args, cx).await,
        Command::Prefs => prefs::run(cx).await,
        Command::Init => init::run(cx).await,
        Command::Watch => watch::run(cx).await,
        Command::Doctor => doctor::run(cx).await,
        Command::Status => status::run(cx).await,
        Command::Stop => stop::run(cx).await,
        Command::Purge(args) => purge::run(args, cx).await,
        Command::Export(args) => export::run(args, cx).await,
        Command::Sync(args) => sync::run(args, cx).await,
        Command::Import(args) => import::run(args, cx).await,
        Command::Completions(args) => completions::run(args),
        Command::Gateway(args) => gateway::run(args, cx).await,
        Command::Mcp(args) => mcp::run(args, cx).await,
        Command::Statusline(args) => statusline::run(args, cx).await,
        Command::Route(args) => route::run(args, cx).await,
        Command::Start(args) => start::run(args, cx).await,
        Command::Finish(args) => finish::run(args, cx).await,
        Command::Prompt(args) => harness::prompt::run(args, cx).await,
        Command::Anchor(args) => harness::anchor::run(args, cx).await,
        Command::Partition(args) => harness::partition::run(args, cx).await,
        Command::Optimize(args) => harness::optimize::run(args, cx).await,
        Command::Inspect(args) => inspect::run(args, cx).await,
        Command::Compact(args) => harness::compact::run(args, cx).await,
        Command::Hook(args) => hook::run(args, cx).await,
    }
}
