//! `import`: merging an export into the store.

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::prelude::*;

const PIECE_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `export` [default: standard input]
    file: Option<PathBuf>,
    /// Put an export of one project into this project, wherever it came from
    #[arg(long)]
    here: bool,
}

pub async fn run(Args { file, here }: Args, cx: &Cx) -> Result<ExitCode> {
    let source: Box<dyn AsyncRead + Send + Unpin> = match input::named(file.as_deref()) {
        Some(file) => {
            Box::new(tokio::fs::File::open(file).await.with_context(|| format!("cannot read {}", file.display()))?)
        }
        None => Box::new(tokio::io::stdin()),
    };
    // A failed read ends the stream early, and the daemon refuses a document that is not whole.
    let pieces = stream::unfold(source, async |mut source| {
        let mut json = Vec::with_capacity(PIECE_BYTES);
        let read = source.read_buf(&mut json).await;
        let read = read.inspect_err(|error| render::warn(format!("cannot read the export: {error}")));
        read.is_ok_and(|bytes| bytes > 0).then(|| (ImportPiece { json, ..ImportPiece::default() }, source))
    });
    let first = ImportPiece { scope: cx.scope(), here, json: Vec::new() };
    let reply = cx.archive().await?.import(stream::iter([first]).chain(pieces)).await?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, |ImportReply { entries, skipped, projects, .. }| {
        let names: String = projects.iter().map(|project| format!("  {}\n", plain(project))).collect();
        format!("Ledger entries: {entries} imported, {skipped} there already. Projects: {}\n{names}", projects.len())
    })
}
