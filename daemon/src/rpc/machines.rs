//! `forge.v1.Machines`.

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::prelude::*;
use crate::ledger::Ledger;
use crate::sync::{Address, State};

#[tonic::async_trait]
impl machines_server::Machines for Api {
    type SyncStream = Replies<SyncUpdate>;

    async fn sync(&self, request: Request<SyncRequest>) -> Reply<Self::SyncStream> {
        let SyncRequest { scope, url, env, from_env, machine } = request.into_inner();
        let dir = PathBuf::from(scope.as_ref().map_or("", |scope| &scope.dir));
        let address = url.map(|url| Address::parse(&url, &env, &dir)).transpose().map_err(Error::Invalid)?;
        let machine = machine.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let (forge, (project, _)) = (Arc::clone(&self.0), self.scope(scope).await?);
        self.transcripts.catch_up(None).await;
        let (updates, stream) = mpsc::unbounded_channel();
        tokio::task::spawn_blocking(move || {
            let work = || {
                address.map(|address| forge.syncer.join(address, machine.clone(), !from_env)).transpose()?;
                let ledgers = forge.projects.ledgers.all()?;
                let total_calls = ledgers.iter().filter_map(|it| Some(it.lock().ok()?.account.totals.sum.calls)).sum();
                let progress = |sent_calls| drop(updates.send(Ok(SyncUpdate { sent_calls, total_calls, state: None })));
                let found = forge.syncer.catch_up(machine, progress)?;
                let state = found.map(|found| state(found, &project.ledger)).unwrap_or_default();
                Ok::<_, Error>(SyncUpdate { state: Some(state), ..SyncUpdate::default() })
            };
            let _ = updates.send(work().map_err(Into::into));
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(stream))))
    }

    async fn leave(&self, _: Request<LeaveRequest>) -> Reply<SyncState> {
        let syncer = Arc::clone(&self.syncer);
        Ok(Response::new(SyncState { warnings: blocking(move || syncer.leave()).await?, ..SyncState::default() }))
    }
}

fn state(State { database, known, link, machines, warnings }: State, project: &Ledger) -> SyncState {
    let place = known.projects.get(project.keys.project()).filter(|place| place.has_remote);
    let machines = machines.into_iter().map(|(name, at)| SeenMachine { name, seen_at: format!("{at:.0}") }).collect();
    let project = place.map(|place| place.name.clone());
    SyncState { joined: true, database, person: known.person, machine: link.machine, project, machines, warnings }
}

pub fn freshness(ledger: &Ledger) -> Option<Freshness> {
    let (link, now) = (ledger.link()?, clock::now());
    Some(Freshness {
        synced_at: link.heard_at.map(|at| format!("{at:.0}")),
        age_seconds: link.heard_at.map(|at| now.duration_since(at).as_secs().max(0).unsigned_abs()),
        offline: link.is_down(),
        brief: link.brief(now),
        summary: link.summary(now),
    })
}
