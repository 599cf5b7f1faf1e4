//! `forge.v1.Transcripts`.

use std::pin::pin;
use std::time::Duration;

use forge_replay::{Allowed, RECORDING_MODEL};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::prelude::*;
use super::replay_result;
use crate::replay::{Job, Progress};
use crate::web;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[tonic::async_trait]
impl transcripts_server::Transcripts for Api {
    type ReplayStream = Replies<ReplayUpdate>;

    async fn replay(&self, request: Request<ReplayRequest>) -> Reply<Self::ReplayStream> {
        let ReplayRequest { scope, paths, model, since, login: paid_by, html, setup, all } = request.into_inner();
        let folder = PathBuf::from(scope.as_ref().map_or("", |scope| &scope.dir));
        let (project, _) = self.scope(scope).await?;
        if paths.is_empty() {
            return Err(Error::invalid("name at least one transcript, or a folder that holds some").into());
        }
        let settings = project.settings();
        let calls = self.calls.clone();
        let job = Job {
            paths: paths.iter().map(|path| folder.join(path)).collect(),
            settings: settings.preferences.context.clone(),
            catalog: settings.catalog.clone(),
            recording_model: model.unwrap_or_else(|| RECORDING_MODEL.to_owned()),
            allowed: Allowed { login: login(&paid_by.unwrap_or_default())?, gateway: !setup },
            has_steered: Box::new(move |session| calls.has_steered(session)),
            since: since.map(|text| clock::since(&text)).transpose().map_err(Error::Invalid)?,
            zone: clock::zone(),
            stop: self.shutdown.child_token(),
            progress: Progress::default(),
        };
        let (client, updates) = mpsc::channel(1);
        tokio::spawn(serve(Arc::new(job), html, all, client));
        Ok(Response::new(Box::pin(ReceiverStream::new(updates))))
    }
}

/// Runs the job off the async threads, for as long as the client listens.
async fn serve(job: Arc<Job>, wants_page: bool, all: bool, client: mpsc::Sender<Result<ReplayUpdate, Status>>) {
    let _stop_on_return = job.stop.clone().drop_guard();
    let worker = Arc::clone(&job);
    let mut work = pin!(blocking(move || {
        let replayed = worker.run()?;
        let html = wants_page.then(|| web::replay_page(&replayed, &worker, all));
        Ok(ReplayUpdate { progress: None, result: Some(replay_result::result(&replayed, &worker, all)), html })
    }));
    let mut ticks = tokio::time::interval(PROGRESS_EVERY);
    let outcome = loop {
        tokio::select! {
            biased;
            () = client.closed() => return,
            _ = ticks.tick() => {
                // A client that is behind gets the next one.
                let (read_bytes, total_bytes) = job.progress.now();
                let progress = Some(ReplayProgress { read_bytes, total_bytes });
                let _ = client.try_send(Ok(ReplayUpdate { progress, ..ReplayUpdate::default() }));
            }
            outcome = &mut work => break outcome,
        }
    };
    let stopped = Status::unavailable("forged was stopped during the replay; run it again");
    let _ = client.send(if job.stop.is_cancelled() { Err(stopped) } else { outcome.map_err(Status::from) }).await;
}
