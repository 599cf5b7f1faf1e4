//! `replay`: what Forge would have saved on the user's own transcripts.

pub mod folders;
mod text;
mod words;

use std::{
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use forge_api::v1::{ReplayRequest, ReplayResult, transcripts_client::TranscriptsClient};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Cx;
use crate::render::{self, html};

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
    let request = ReplayRequest {
        scope: cx.scope(),
        paths: paths.collect::<Result<_>>()?,
        model: model.clone(),
        since,
        login,
        setup,
        html: html.is_some(),
    };
    let (result, page) = replay(request, cx).await?;
    words::problems(&result).for_each(render::warn);
    if model.is_some() && result.estimated_calls == 0 {
        render::warn("--model changed nothing: transcripts are billed as the models that they name");
    }
    if let Some(file) = html {
        html::write(&file, &page)?;
    }
    cx.show(&result, |result| text::render(result, all))
}

/// Shows progress on a terminal until the result comes, with its page if one was asked for.
async fn replay(request: ReplayRequest, cx: &Cx) -> Result<(ReplayResult, String)> {
    let mut client = forge_api::roomy!(TranscriptsClient::new(cx.channel().await?));
    let mut updates = client.replay(request).await?.into_inner();
    let style = ProgressStyle::with_template("Replaying {bar:30} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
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
