//! `export` and `import`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use forge_api::v1::archive_client::ArchiveClient;
use forge_api::v1::{ExportPiece, ExportRequest, ImportPiece, ImportReply};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt};
use tonic::Streaming;

use crate::Cx;
use crate::output::{self, plain};

const PIECE_BYTES: usize = 1 << 20;

#[derive(Subcommand)]
pub enum Command {
    /// Write the routing history and ledger of every project as JSON
    Export {
        /// [default: standard output]
        file: Option<PathBuf>,
        /// Only this project's
        #[arg(long)]
        project: bool,
        /// Only that of the project that was at this path, even if it has moved
        #[arg(long, value_name = "OLD_PATH", conflicts_with = "project")]
        from: Option<PathBuf>,
    },
    /// Merge an export into the store; nothing is counted twice
    Import {
        /// [default: standard input]
        file: Option<PathBuf>,
        /// Put an export of one project into this project, wherever it came from
        #[arg(long)]
        here: bool,
    },
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    let named = |file: Option<PathBuf>| file.filter(|file| file != Path::new("-"));
    match command {
        Command::Export { file, project, from } => {
            let path = from.map(std::path::absolute).transpose()?.map(|path| path.display().to_string());
            export(cx, named(file), ExportRequest { scope: cx.scope(), this_project: project, path }).await
        }
        Command::Import { file, here } => import(cx, named(file), here).await,
    }
}

async fn export(cx: &Cx, file: Option<PathBuf>, request: ExportRequest) -> Result<ExitCode> {
    let pieces = ArchiveClient::new(cx.channel().await?).export(request).await?.into_inner();
    let Some(file) = file else { return copy(pieces, &mut io::stdout()).await.map(|()| ExitCode::SUCCESS) };
    save(pieces, &file).await.with_context(|| format!("cannot export to {}", file.display()))?;
    cx.show(&serde_json::json!({ "file": file }), |_| format!("Wrote {}.", plain(file.display())))
}

/// A file is replaced in one step, so that an export that fails does not cost the user the one before it.
async fn save(pieces: Streaming<ExportPiece>, file: &Path) -> Result<()> {
    if file.exists() && !file.is_file() {
        return copy(pieces, &mut File::create(file)?).await;
    }
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    copy(pieces, &mut draft).await?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

async fn copy(mut pieces: Streaming<ExportPiece>, to: &mut impl Write) -> Result<()> {
    while let Some(piece) = pieces.message().await? {
        to.write_all(&piece.json)?;
    }
    Ok(to.flush()?)
}

async fn import(cx: &Cx, file: Option<PathBuf>, here: bool) -> Result<ExitCode> {
    let source: Box<dyn AsyncRead + Send + Unpin> = match file {
        Some(file) => {
            Box::new(tokio::fs::File::open(&file).await.with_context(|| format!("cannot read {}", file.display()))?)
        }
        None => Box::new(tokio::io::stdin()),
    };
    // A failed read ends the stream early, and the daemon refuses a document that is not whole.
    let pieces = stream::unfold(source, async |mut source| {
        let mut json = Vec::with_capacity(PIECE_BYTES);
        let read = source
            .read_buf(&mut json)
            .await
            .inspect_err(|error| output::warn(format!("cannot read the export: {error}")));
        read.is_ok_and(|bytes| bytes > 0).then(|| (ImportPiece { json, ..ImportPiece::default() }, source))
    });
    let first = ImportPiece { scope: cx.scope(), here, json: Vec::new() };
    let reply = ArchiveClient::new(cx.channel().await?).import(stream::iter([first]).chain(pieces)).await?.into_inner();
    output::warn_all(&reply.warnings);
    cx.show(&reply, render_import)
}

fn render_import(reply: &ImportReply) -> String {
    let projects: String = reply.projects.iter().map(|project| format!("  {}\n", plain(project))).collect();
    format!(
        "Ledger entries: {} imported, {} there already. Projects: {}\n{projects}",
        reply.entries,
        reply.skipped,
        reply.projects.len()
    )
}
