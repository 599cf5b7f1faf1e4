//! The commands that an agent runs at its own events. Each reads the event from standard input.

mod compaction;
mod transcript;
mod turn;

use std::io::Read;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use forge_api::Channel;
use serde::de::DeserializeOwned;

use crate::Cx;

const PATIENCE: Duration = Duration::from_secs(10);
const EVENT_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Before a compaction, say whether it should happen now; after it, print what the agent should remember
    Compaction(compaction::Args),
    /// Before a turn, print the model and effort to run it on
    Turn,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Compaction(args) => compaction::run(args, cx).await,
        Command::Turn => turn::run(cx).await,
    }
}

fn read_event<T: DeserializeOwned>() -> serde_json::Result<T> {
    serde_json::from_reader(std::io::stdin().lock().take(EVENT_BYTES))
}

/// It never starts the daemon, since the agent is waiting.
async fn ask<T>(cx: &Cx, call: impl AsyncFnOnce(Channel) -> Result<tonic::Response<T>, tonic::Status>) -> Option<T> {
    let answer = async { call(forge_api::connect_if_running(&cx.home).await.ok()??).await.ok() };
    Some(tokio::time::timeout(PATIENCE, answer).await.ok()??.into_inner())
}
