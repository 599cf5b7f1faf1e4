//! `forge.v1.Archive`: history and ledger as one JSON document, written and read a record at a time.

mod document;
mod export;
mod import;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_api::v1::archive_server::{Archive, ArchiveServer};
use forge_api::v1::{ExportPiece, ExportRequest, ImportPiece, ImportReply};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Streaming};

use crate::rpc::{Api, Replies, Reply};
use crate::{Error, Forge, blocking};

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    routes.add_service(ArchiveServer::new(Api(Arc::clone(forge))))
}

#[tonic::async_trait]
impl Archive for Api {
    type ExportStream = Replies<ExportPiece>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let ExportRequest { scope, this_project, path } = request.into_inner();
        let (forge, (project, _)) = (Arc::clone(&self.0), self.0.scope(scope).await?);
        let (pieces, stream) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let path = path.map(|path| Path::new(&path).components().collect::<PathBuf>());
            let only = path.as_deref().or(this_project.then(|| project.identity()));
            let send = |json| pieces.blocking_send(Ok(ExportPiece { json })).map_err(Error::unmet);
            if let Err(error) = export::export(&forge, only, send) {
                let _ = pieces.blocking_send(Err(error.into()));
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(stream))))
    }

    async fn import(&self, request: Request<Streaming<ImportPiece>>) -> Reply<ImportReply> {
        let mut pieces = request.into_inner();
        let first = pieces.message().await?.unwrap_or_default();
        let (forge, (project, _)) = (Arc::clone(&self.0), self.0.scope(first.scope).await?);
        // The document is read twice, to check it and to apply it, and can be larger than memory should be.
        let no_room =
            |error| Error::Unmet(format!("cannot hold the export in {}: {error}", self.0.home.data_dir().display()));
        let mut file = tempfile::tempfile_in(forge.home.data_dir()).map_err(no_room)?;
        file.write_all(&first.json).map_err(no_room)?;
        while let Some(piece) = pieces.message().await? {
            file.write_all(&piece.json).map_err(no_room)?;
        }
        file.rewind().map_err(no_room)?;
        let imported = blocking(move || import::import(&forge, &file, first.here.then(|| project.identity())));
        Ok(Response::new(imported.await?))
    }
}
