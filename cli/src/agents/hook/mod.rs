//! The commands that an agent runs at its own events. Each reads the event from standard input.

mod compaction;
mod transcript;

use std::process::ExitCode;

use anyhow::Result;

use crate::Cx;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Before a compaction, say whether it should happen now; after it, print what the agent should remember
    Compaction(compaction::Args),
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Compaction(args) => compaction::run(args, cx).await,
    }
}
