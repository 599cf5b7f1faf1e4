//! `inspect`: where a request's tokens go, what broke its cache, and what is paid for and never used.

mod preamble;
pub(super) mod text;
mod unused;

use std::io::{self, IsTerminal};
use std::time::Duration;

use super::replay::folders;
use crate::prelude::*;

const NO_HISTORY: &str = "There is no call to inspect yet. After `forgectl setup`, use your agent as usual and ask again.\n\
    `forgectl inspect FILE` inspects one request.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: input::Source,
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
    let is_read = !(live || is_unnamed && io::stdin().is_terminal());
    let given = is_read.then(|| input::request(source.file.as_deref())).transpose()?;
    let request = given.filter(|request| !(is_unnamed && request.is_empty()));
    let is_of_history = request.is_none() && !live;
    let transcripts = if is_of_history { folders::usual().unwrap_or_default() } else { Vec::new() };
    let request = InspectRequest {
        scope: cx.scope(),
        request,
        transcripts: transcripts.iter().map(|path| path.display().to_string()).collect(),
        previous: previous.map(|file| input::request(Some(&file))).transpose()?,
        pause_seconds: pause,
        format: source.format,
        model: source.model,
        window,
        unit_type: unit,
    };
    let waiting = render::progress("{spinner} Reading");
    waiting.enable_steady_tick(Duration::from_millis(200));
    let reply = cx.budgets().await?.inspect(request).await;
    drop(waiting);
    if is_of_history && reply.as_ref().is_err_and(|status| status.code() == tonic::Code::NotFound) {
        return cx.show(&InspectReply::default(), |_| NO_HISTORY.into());
    }
    let reply = reply?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, text::render)
}
