//! Replaying transcripts. It reads the project's preferences and the files that it is given, and writes nothing.

mod files;
mod job;
mod result;

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use forge_api::v1::{
    ReplayRequest, ReplayUpdate,
    transcripts_server::{Transcripts, TranscriptsServer},
};
use forge_replay::RECORDING_MODEL;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, service::Routes};

use self::job::{Job, Progress};
use crate::{
    Error, Forge, blocking, context,
    rpc::{Api, Replies, Reply},
};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    routes.add_service(forge_api::roomy!(TranscriptsServer::new(Api(Arc::clone(forge)))))
}

#[tonic::async_trait]
impl Transcripts for Api {
    type ReplayStream = Replies<ReplayUpdate>;

    async fn replay(&self, request: Request<ReplayRequest>) -> Reply<Self::ReplayStream> {
        let ReplayRequest { scope, paths, model } = request.into_inner();
        let folder = PathBuf::from(scope.as_ref().map_or("", |scope| &scope.dir));
        let (project, _) = self.0.scope(scope).await?;
        if paths.is_empty() {
            return Err(Error::invalid("name at least one transcript, or a folder that holds some").into());
        }
        let settings = project.settings();
        let job = Job {
            paths: paths.iter().map(|path| folder.join(path)).collect(),
            settings: context::settings(&settings.preferences),
            catalog: settings.catalog.clone(),
            recording_model: model.unwrap_or_else(|| RECORDING_MODEL.to_owned()),
            stop: self.0.shutdown.child_token(),
            progress: Progress::default(),
        };
        let (client, updates) = mpsc::channel(1);
        tokio::spawn(serve(Arc::new(job), client));
        Ok(Response::new(Box::pin(ReceiverStream::new(updates))))
    }
}

/// Runs the job off the async threads, for as long as the client listens.
async fn serve(job: Arc<Job>, client: mpsc::Sender<Result<ReplayUpdate, Status>>) {
    let _stop_on_return = job.stop.clone().drop_guard();
    let worker = Arc::clone(&job);
    let mut work = pin!(blocking(move || worker.run()));
    let mut ticks = tokio::time::interval(PROGRESS_EVERY);
    let outcome = loop {
        tokio::select! {
            biased;
            () = client.closed() => return,
            _ = ticks.tick() => {
                // A client that is behind gets the next one.
                let _ = client.try_send(Ok(ReplayUpdate { progress: Some(job.progress.now()), result: None }));
            }
            outcome = &mut work => break outcome,
        }
    };
    let last = match outcome {
        _ if job.stop.is_cancelled() => Err(Status::unavailable("forged was stopped during the replay; run it again")),
        Ok(result) => Ok(ReplayUpdate { progress: None, result: Some(result) }),
        Err(error) => Err(error.into()),
    };
    let _ = client.send(last).await;
}
