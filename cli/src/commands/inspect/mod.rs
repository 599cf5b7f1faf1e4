//! `inspect`: where a request's tokens go, what broke its cache, and what is paid for and never used.

mod preamble;
pub(super) mod text;
mod unused;

use std::io::{self, IsTerminal};
use std::time::Duration;

use super::replay::folders;
use crate::prelude::*;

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
    let given = (!(live || is_unnamed && io::stdin().is_terminal()))
        .then(|| input::request(source.file.as_deref()))
        .transpose()?;
    let given = given.filter(|request| !(is_unnamed && request.is_empty()));
    let transcripts = if given.is_none() && !live { folders::usual().unwrap_or_default() } else { Vec::new() };
    let request = InspectRequest {
        scope: cx.scope(),
        request: given,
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
    let reply = cx.budgets().await?.inspect(request).await?.into_inner();
    drop(waiting);
    render::warn_all(&reply.warnings);
    cx.show(&reply, |it| render::paragraphs([text::render(it)].into_iter().chain(it.unused.iter().map(unused::render))))
}
