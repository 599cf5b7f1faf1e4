//! `prompt`, `anchor` and `partition`.

mod anchor;
mod partition;
mod prompt;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::prompts_client::PromptsClient;
use forge_api::{Channel, roomy};

use crate::{Cx, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a unit's prompt; its model and what each section cost go to standard error
    Prompt(prompt::Arguments),
    /// Show or write what one phase hands to the next
    #[command(subcommand)]
    Anchor(anchor::Command),
    /// Say whether to split a slice or subtasks among sub-agents, or merge their reports
    Partition(partition::Arguments),
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Prompt(arguments) => prompt::run(arguments, cx).await,
        Command::Anchor(command) => anchor::run(command, cx).await,
        Command::Partition(arguments) => partition::run(arguments, cx).await,
    }
}

async fn client(cx: &Cx) -> Result<PromptsClient<Channel>> {
    Ok(roomy!(PromptsClient::new(cx.channel().await?)))
}

/// A program gets the exact bytes, and a terminal none that it would obey.
fn print_text(text: &str) -> std::io::Result<()> {
    if std::io::stdout().is_terminal() { output::print(&output::plain(text)) } else { output::raw(text.as_bytes()) }
}
