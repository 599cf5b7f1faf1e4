//! The gRPC server: a module for each service, all on [`Api`]. Only this module knows protobuf, and it decides nothing.

mod archive;
mod budgets;
mod carrying;
mod compactions;
mod daemon;
mod following;
mod gateway;
mod history;
mod json;
mod ledger;
mod machines;
mod masking;
mod pages;
mod partition;
mod plugins;
mod preamble;
mod preferences;
mod prices;
mod prompts;
mod replay;
mod replay_result;
mod routing;
mod sessions;

use std::ops::Deref;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use forge_api::{DESCRIPTORS, WINDOW_BYTES, roomy, v1};
use forge_context::Levers;
use futures_util::{Stream, StreamExt};
pub use json::serve_json;
use tokio::net::UnixStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::{Code, Response, Status};

use crate::error::{Error, blocking};
use crate::forge::Forge;
use crate::projects::Project;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Each service's trait is implemented on this.
#[derive(Clone)]
struct Api(Arc<Forge>);

impl Deref for Api {
    type Target = Forge;

    fn deref(&self) -> &Forge {
        &self.0
    }
}

impl Api {
    /// The project and the session's name that a request gives. This works while the store is down.
    async fn scope(&self, scope: Option<v1::Scope>) -> Result<(Arc<Project>, String), Error> {
        let v1::Scope { dir, session } = scope.unwrap_or_default();
        if !Path::new(&dir).is_absolute() {
            return Err(Error::invalid("scope.dir must be the absolute path of a folder in the project"));
        }
        crate::sessions::check_name(&session)?;
        // A caller who has just removed the cause of a failure must not see it again.
        let _ = self.store.ready().await;
        Ok((self.projects.open(Path::new(&dir)).await?, session))
    }

    /// For work that reads files, counts tokens or waits for the disk. It runs to its end even if the caller goes.
    async fn in_project<T: Send + 'static>(
        &self,
        scope: Option<v1::Scope>,
        work: impl FnOnce(&Forge, &Arc<Project>, String) -> Result<T, Error> + Send + 'static,
    ) -> Reply<T> {
        let (forge, (project, session)) = (Arc::clone(&self.0), self.scope(scope).await?);
        Ok(Response::new(blocking(move || work(&forge, &project, session)).await?))
    }
}

/// For a reply's `document`.
fn shown(document: forge_api::view::Document) -> String {
    serde_json::to_string(&document).expect("text and numbers")
}

fn saved_by(Levers { masking, compaction, cache, keep_alive }: Levers) -> v1::SavedBy {
    v1::SavedBy {
        masking_usd: masking.dollars(),
        compaction_usd: compaction.dollars(),
        cache_usd: cache.dollars(),
        keep_alive_usd: keep_alive.dollars(),
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(_) => Code::InvalidArgument,
            Error::NotFound(_) => Code::NotFound,
            Error::Unmet(_) => Code::FailedPrecondition,
            Error::OverBudget(_) => Code::ResourceExhausted,
            Error::Store(_) => Code::Unavailable,
            Error::Internal(_) => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

/// Serves until the shutdown begins and the calls under way have ended.
pub async fn serve(forge: Arc<Forge>, clients: impl Stream<Item = UnixStream> + Send) {
    let api = Api(Arc::clone(&forge));
    let (_reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(health)
        .add_service(reflection().build_v1().expect("the descriptors are generated"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are generated"))
        .add_service(v1::daemon_server::DaemonServer::new(api.clone()))
        .add_service(v1::preferences_server::PreferencesServer::new(api.clone()))
        .add_service(v1::routing_server::RoutingServer::new(api.clone()))
        .add_service(v1::ledger_server::LedgerServer::new(api.clone()))
        .add_service(v1::sessions_server::SessionsServer::new(api.clone()))
        .add_service(v1::plugins_server::PluginsServer::new(api.clone()))
        .add_service(v1::machines_server::MachinesServer::new(api.clone()))
        .add_service(v1::archive_server::ArchiveServer::new(api.clone()))
        .add_service(v1::compactions_server::CompactionsServer::new(api.clone()))
        .add_service(v1::following_server::FollowingServer::new(api.clone()))
        .add_service(v1::gateway_server::GatewayServer::new(api.clone()))
        .add_service(roomy!(v1::budgets_server::BudgetsServer::new(api.clone())))
        .add_service(roomy!(v1::carrying_server::CarryingServer::new(api.clone())))
        .add_service(roomy!(v1::pages_server::PagesServer::new(api.clone())))
        .add_service(roomy!(v1::masking_server::MaskingServer::new(api.clone())))
        .add_service(roomy!(v1::prices_server::PricesServer::new(api.clone())))
        .add_service(roomy!(v1::prompts_server::PromptsServer::new(api.clone())))
        .add_service(roomy!(v1::transcripts_server::TranscriptsServer::new(api.clone())));

    let server =
        Server::builder().initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    let served = server.serve_with_incoming_shutdown(
        routes.prepare(),
        clients.map(Ok::<_, std::io::Error>),
        forge.shutdown.cancelled(),
    );
    if let Err(error) = served.await {
        tracing::error!("the gRPC server failed: {error}");
        forge.stopping.cancel();
    }
}
