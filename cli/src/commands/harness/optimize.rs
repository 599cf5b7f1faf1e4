//! `optimize`: masking one request for a harness that sends it itself.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::{Call, OptimizeRequest};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::input::{self, Source};
use crate::{Cx, render};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// When the request is sent, in Unix seconds [default: now]
    #[arg(long, value_name = "SECONDS")]
    time: Option<i64>,
    /// The request asks for a summary of the conversation, so make no new masks
    #[arg(long)]
    compaction: bool,
    /// The provider caches nothing, so mask old results every turn
    #[arg(long)]
    uncached: bool,
}

/// The reply, with the request as JSON in place of bytes.
#[derive(Serialize)]
struct Shown<'a> {
    request: &'a RawValue,
    changed: bool,
    betas: &'a [String],
    call: &'a Option<Call>,
    advice: &'a [String],
}

pub async fn run(
    Args { source: Source { file, format, model }, time, compaction, uncached }: Args,
    cx: &Cx,
) -> Result<ExitCode> {
    let request = input::request(file.as_deref())?;
    let request = OptimizeRequest { scope: cx.scope(), request, format, model, time, run: None, compaction, uncached };
    let reply = cx.masking().await?.optimize(request).await?.into_inner();
    if cx.json {
        let request = serde_json::from_str(str::from_utf8(&reply.request)?.trim_start_matches('\u{feff}'))?;
        let (betas, call, advice) = (&reply.betas, &reply.call, &reply.advice);
        render::json(&Shown { request, changed: reply.changed, betas, call, advice })?;
        return Ok(ExitCode::SUCCESS);
    }
    render::raw(&reply.request)?;
    if let Some(call) = &reply.call {
        let line_end = if io::stdout().is_terminal() { "\n" } else { "" };
        render::note(format!("{line_end}{}", crate::commands::explain::edits(call).trim_end()));
    }
    for beta in &reply.betas {
        render::note(format!("Send it with the header `anthropic-beta: {beta}`."));
    }
    for advice in &reply.advice {
        render::note(format!("{} {}", render::paint(render::BOLD, "advice:"), render::plain(advice)));
    }
    Ok(ExitCode::SUCCESS)
}
