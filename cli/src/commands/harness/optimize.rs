//! `optimize`: masking one request for a harness that sends it itself.

use crate::commands::explain;
use crate::input::Source;
use crate::prelude::*;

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
    /// The provider caches nothing, so mask old results at every call
    #[arg(long)]
    uncached: bool,
}

pub async fn run(Args { source, time, compaction, uncached }: Args, cx: &Cx) -> Result<ExitCode> {
    let (request, Source { format, model, .. }) = (input::request(source.file.as_deref())?, source);
    let request = OptimizeRequest { scope: cx.scope(), request, format, model, time, run: None, compaction, uncached };
    let mut reply = cx.masking().await?.optimize(request).await?.into_inner();
    let mut account = Vec::from_iter(reply.call.as_ref().map(|call| explain::edits(call).trim_end().to_owned()));
    account.extend(reply.betas.iter().map(|beta| format!("Send it with the header `anthropic-beta: {beta}`.")));
    account.extend(reply.advice.iter().map(|advice| format!("{} {}", paint(BOLD, "advice:"), plain(advice))));
    super::show_request(cx, &std::mem::take(&mut reply.request), &reply, account)
}
