//! `replay`: what Forge would have saved on the user's own transcripts.

pub mod folders;

use std::path;

use crate::prelude::*;
use crate::render::html;

const LISTED_PROBLEMS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts, or folders to search [default: where those agents keep them]
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Leave out earlier calls: today, yesterday, a date such as 2026-03-02, or 12h, 7d, 2w
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// How the calls were paid for; only a key gets keep-alives [default: judged from each transcript]
    #[arg(long, value_parser = ["key", "subscription"])]
    login: Option<String>,
    /// Count only what `setup` gives: no masking in Claude Code and Codex
    #[arg(long)]
    setup: bool,
    /// List every conversation and project, not only the dearest
    #[arg(long)]
    all: bool,
    /// Bill recordings, which hold no usage, as this model; transcripts keep their own
    #[arg(long, value_name = "MODEL")]
    model: Option<String>,
}

pub async fn run(Args { paths, html, since, login, setup, all, model }: Args, cx: &Cx) -> Result<ExitCode> {
    html.as_deref().map(html::check_target).transpose()?;
    let paths = if paths.is_empty() { folders::usual()? } else { paths };
    let paths = paths.iter().map(|path| {
        let absolute = path::absolute(path).with_context(|| format!("cannot find {}", path.display()))?;
        let text =
            absolute.to_str().with_context(|| format!("{} is not valid UTF-8; name its folder", path.display()))?;
        Ok(text.to_owned())
    });
    let (paths, has_model) = (paths.collect::<Result<_>>()?, model.is_some());
    let request = ReplayRequest { scope: cx.scope(), paths, model, since, login, setup, all, html: html.is_some() };
    let (result, page) = replay(request, cx).await?;
    let (listed, more) = result.problems.split_at(result.problems.len().min(LISTED_PROBLEMS));
    listed.iter().for_each(|problem| render::warn(format!("{}: {}", problem.file, problem.message)));
    if !more.is_empty() {
        render::warn(format!("--json lists {} with problems", plural(more.len() as u64, "more file")));
    }
    if has_model && result.estimated_calls == 0 {
        render::warn("--model changed nothing: transcripts are billed as the models that they name");
    }
    html.map(|file| html::write(&file, &page)).transpose()?;
    cx.show(&result, |result| render::document(&result.document))
}

/// Shows progress on a terminal until the result comes, with its page if one was asked for.
async fn replay(request: ReplayRequest, cx: &Cx) -> Result<(ReplayResult, String)> {
    let mut updates = cx.transcripts().await?.replay(request).await?.into_inner();
    let bar = render::progress("Replaying {bar:30} {bytes} of {total_bytes}, {eta} left");
    while let Some(update) = updates.message().await? {
        if let Some(result) = update.result {
            return Ok((result, update.html.unwrap_or_default()));
        }
        if let Some(progress) = update.progress.filter(|progress| progress.total_bytes > 0) {
            bar.set_length(progress.total_bytes);
            bar.set_position(progress.read_bytes);
        }
    }
    bail!("forged ended the replay without a result; run it again")
}
