//! `optimize`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::{Call, OptimizeRequest};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Cx, budgets, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The request [default: standard input]
    file: Option<PathBuf>,
    /// anthropic, chat, responses or sf [default: detected]
    #[arg(long)]
    format: Option<String>,
    /// The model, for a request that names none
    #[arg(long)]
    model: Option<String>,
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
    Arguments { file, format, model, time, compaction, uncached }: Arguments,
    cx: &Cx,
) -> Result<ExitCode> {
    let request = budgets::read(file.as_deref())?;
    let request = OptimizeRequest { scope: cx.scope(), request, format, model, time, run: None, compaction, uncached };
    let reply = super::client(cx).await?.optimize(request).await?.into_inner();
    if cx.json {
        let request = serde_json::from_str(str::from_utf8(&reply.request)?.trim_start_matches('\u{feff}'))?;
        let (betas, call, advice) = (&reply.betas, &reply.call, &reply.advice);
        output::json(&Shown { request, changed: reply.changed, betas, call, advice })?;
        return Ok(ExitCode::SUCCESS);
    }
    output::raw(&reply.request)?;
    if let Some(call) = &reply.call {
        let line_end = if io::stdout().is_terminal() { "\n" } else { "" };
        output::note(format!("{line_end}{}", super::explain::edits(call).trim_end()));
    }
    for beta in &reply.betas {
        output::note(format!("Send it with the header `anthropic-beta: {beta}`."));
    }
    for advice in &reply.advice {
        output::note(format!("{} {}", output::paint(output::BOLD, "advice:"), output::plain(advice)));
    }
    Ok(ExitCode::SUCCESS)
}
