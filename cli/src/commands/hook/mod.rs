//! The commands that an agent runs at its own events. Each reads the event from standard input.

mod event;
mod exchange;
mod turn;

use std::io::Read;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use forge_api::Channel;
use serde::de::DeserializeOwned;

use crate::Cx;

const PATIENCE: Duration = Duration::from_secs(10);
/// An event may hold whole tool results.
const EVENT_BYTES: u64 = forge_api::MAX_REQUEST_BYTES as u64;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answer any event of an agent's command hooks
    Event(event::Args),
    /// Hand the daemon a plugin's report, as JSON, and print its orders
    Plugin,
    /// What `run` leaves behind for a session that has gone to the background
    #[command(hide = true)]
    Keep(crate::agents::background::Left),
    /// Before a turn, print the model and effort to run it on
    Turn,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Event(args) => event::run(args, cx).await,
        Command::Plugin => exchange::run(cx).await,
        Command::Keep(left) => left.keep(cx).await,
        Command::Turn => turn::run(cx).await,
    }
}

fn read_event<T: DeserializeOwned>() -> serde_json::Result<T> {
    let mut bytes = Vec::new();
    std::io::stdin().take(EVENT_BYTES).read_to_end(&mut bytes).map_err(serde_json::Error::io)?;
    serde_json::from_slice(&bytes)
}

/// It never starts the daemon, since the agent is waiting.
async fn ask<T>(cx: &Cx, call: impl AsyncFnOnce(Channel) -> Result<tonic::Response<T>, tonic::Status>) -> Option<T> {
    let answer = async { call(forge_api::connect_if_running(&cx.home).await.ok()??).await.ok() };
    Some(tokio::time::timeout(PATIENCE, answer).await.ok()??.into_inner())
}
