//! `export`: the ledger and the routing history, as JSON.

use std::fs::File;
use std::io::{self, Write};

use tonic::Streaming;

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it [default: standard output]
    file: Option<PathBuf>,
    /// Only this project's
    #[arg(long)]
    project: bool,
    /// Only that of the project that was at this path, even if it has moved
    #[arg(long, value_name = "OLD_PATH", conflicts_with = "project")]
    from: Option<PathBuf>,
}

pub async fn run(Args { file, project, from }: Args, cx: &Cx) -> Result<ExitCode> {
    let path = from.map(std::path::absolute).transpose()?.map(|path| path.display().to_string());
    let request = ExportRequest { scope: cx.scope(), this_project: project, path };
    let pieces = cx.archive().await?.export(request).await?.into_inner();
    let Some(file) = input::named(file.as_deref()) else {
        return copy(pieces, &mut io::stdout()).await.map(|()| ExitCode::SUCCESS);
    };
    save(pieces, file).await.with_context(|| format!("cannot export to {}", file.display()))?;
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
