//! `forge.v1.Daemon`.

use std::process;

use forge_api::VERSION;
use futures_util::{StreamExt, stream};
use tokio_stream::wrappers::BroadcastStream;

use super::ledger;
use super::prelude::*;
use crate::events::{self, Kind};
use crate::forge::Forge;
use crate::ledger::Run;
use crate::projects::Project;

#[tonic::async_trait]
impl daemon_server::Daemon for Api {
    type WatchStream = Replies<Event>;

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<DaemonStatus> {
        self.in_project(request.into_inner().scope, |forge, project, _| Ok(status(forge, project))).await
    }

    async fn check_results(&self, _: Request<CheckResultsRequest>) -> Reply<Findings> {
        let conversations = Arc::clone(&self.conversations);
        let warnings = blocking(move || Ok(conversations.results.check())).await?;
        let unreadable = |error| vec![format!("cannot read the stored results: {error}; mend that, or purge them")];
        Ok(Response::new(Findings { warnings: warnings.unwrap_or_else(unreadable) }))
    }

    async fn stop(&self, _: Request<StopRequest>) -> Reply<StopReply> {
        self.stopping.cancel();
        Ok(Response::new(StopReply { pid: Some(process::id()), running_agents: self.gateway.launched().len() as u64 }))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let (forge, (project, _)) = (Arc::clone(&self.0), self.scope(request.into_inner().scope).await?);
        let events = BroadcastStream::new(project.events.subscribe());
        let own = move |kind, message| events::Event { time: clock::now(), kind, message };
        let first = own(Kind::Watching, format!("watching {}", project.root().display()));
        let following = blocking(move || Ok(forge.projects.follow_anchors(&project))).await?;
        let events = events.map(move |event| {
            let _as_long_as_the_stream = &following;
            event.unwrap_or_else(|missed| own(Kind::Notice, format!("this watcher fell behind: {missed}")))
        });
        let events = stream::iter([first]).chain(events).take_until(self.shutdown.clone().cancelled_owned());
        Ok(Response::new(Box::pin(events.map(|events::Event { time, kind, message }| {
            Ok(Event { time: time.to_string(), kind: kind.to_string(), message })
        }))))
    }
}

fn status(forge: &Forge, project: &Project) -> DaemonStatus {
    let (settings, warnings, now) = (project.settings(), project.warnings(), clock::now());
    let state = project.ledger.lock();
    let open_runs = state.iter().flat_map(|state| state.open_runs.values()).filter(|run| run.lease_until > now);
    DaemonStatus {
        pid: process::id(),
        version: VERSION.into(),
        uptime_seconds: forge.started.elapsed().as_secs(),
        socket: forge.home.socket().display().to_string(),
        log: forge.home.log().display().to_string(),
        project: project.root().display().to_string(),
        has_sf: project.sf().exists(),
        routing: settings.preferences.routing.enabled,
        token_profile: settings.preferences.profile.to_string(),
        budget: state.as_ref().ok().map(|state| ledger::budget(state, &settings.preferences.budget)),
        open_runs: open_runs.map(open_run).collect(),
        preference_errors: settings.errors.clone(),
        warnings: [warnings, forge.gateway.warnings()].concat(),
        file_errors: forge.gateway.file_error().into_iter().chain(forge.price_file.fault()).collect(),
        store_error: forge.store.failure().or(state.as_ref().err().cloned()).map(|failure| failure.to_string()),
    }
}

fn open_run(run: &Run) -> OpenRun {
    OpenRun {
        run: run.id.clone(),
        unit_type: run.unit.kind.to_string(),
        unit_id: id_of(&run.unit),
        tier: run.tier.to_string(),
        model: run.model.clone(),
        session: run.session.name.clone(),
        reserved_usd: run.still_reserved().dollars(),
        started_at: run.started_at.to_string(),
    }
}
