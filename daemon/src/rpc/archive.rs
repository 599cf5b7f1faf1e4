//! `forge.v1.Archive`.

use std::io::{Seek, Write};

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::prelude::*;
use crate::archive::{self, Imported};

#[tonic::async_trait]
impl archive_server::Archive for Api {
    type ExportStream = Replies<ExportPiece>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let ExportRequest { scope, this_project, path } = request.into_inner();
        let (forge, (project, _)) = (Arc::clone(&self.0), self.scope(scope).await?);
        let (pieces, stream) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let path = path.map(|path| Path::new(&path).components().collect::<PathBuf>());
            let only = path.as_deref().or(this_project.then(|| project.identity()));
            let send = |json| pieces.blocking_send(Ok(ExportPiece { json })).map_err(Error::unmet);
            if let Err(error) = archive::export(&forge.projects, only, send) {
                let _ = pieces.blocking_send(Err(error.into()));
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(stream))))
    }

    async fn import(&self, request: Request<Streaming<ImportPiece>>) -> Reply<ImportReply> {
        let mut pieces = request.into_inner();
        let first = pieces.message().await?.unwrap_or_default();
        let (forge, (project, _)) = (Arc::clone(&self.0), self.scope(first.scope).await?);
        // The document is read twice, to check it and to apply it, and can be larger than memory should be.
        let no_room =
            |error| Error::Unmet(format!("cannot hold the export in {}: {error}", self.home.data_dir().display()));
        let mut file = tempfile::tempfile_in(forge.home.data_dir()).map_err(no_room)?;
        file.write_all(&first.json).map_err(no_room)?;
        while let Some(piece) = pieces.message().await? {
            file.write_all(&piece.json).map_err(no_room)?;
        }
        file.rewind().map_err(no_room)?;
        let imported =
            blocking(move || archive::import(&forge.projects, &file, first.here.then(|| project.identity())));
        let Imported { projects, entries, skipped, warnings } = imported.await?;
        // What other machines have sent too counts twice until it has been sent from here.
        let syncer = Arc::clone(&self.syncer);
        let _ = blocking(move || syncer.catch_up(None, drop)).await;
        Ok(Response::new(ImportReply { projects, entries, skipped, warnings }))
    }
}
