//! `inspect`: where a request's tokens go, and what broke its cache.

mod preamble;
pub(super) mod text;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::InspectRequest;

use crate::Cx;
use crate::input::{self, Source};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The request that was sent before it, to name what broke the cache
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    /// The time between the two requests
    #[arg(long, value_name = "SECONDS", requires = "previous")]
    pause: Option<u64>,
    /// Inspect the latest calls instead
    #[arg(long, conflicts_with_all = ["file", "previous", "format"])]
    live: bool,
    /// The context window [default: the model's]
    #[arg(long, value_name = "TOKENS")]
    window: Option<u64>,
    /// Check the success rate of this unit type only
    #[arg(long, value_name = "TYPE")]
    unit: Option<String>,
}

pub async fn run(Args { source, previous, pause, live, window, unit }: Args, cx: &Cx) -> Result<ExitCode> {
    let is_unnamed = source.file.is_none() && previous.is_none();
    let given = (!(live || is_unnamed && io::stdin().is_terminal()))
        .then(|| input::request(source.file.as_deref()))
        .transpose()?;
    let request = InspectRequest {
        scope: cx.scope(),
        request: given.filter(|request| !(is_unnamed && request.is_empty())),
        previous: previous.map(|file| input::request(Some(&file))).transpose()?,
        pause_seconds: pause,
        format: source.format,
        model: source.model,
        window,
        unit_type: unit,
    };
    let reply = cx.budgets().await?.inspect(request).await?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, text::render)
}
