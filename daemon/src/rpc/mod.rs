//! The gRPC server: a module for each service, all on [`Api`]. Only this module knows protobuf, and it decides nothing.

mod archive;
mod budgets;
mod carrying;
mod compactions;
mod convert;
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
mod prelude;
mod prices;
mod prompts;
mod replay;
mod replay_result;
mod routing;
mod sessions;

use std::ops::Deref;
use std::pin::Pin;

use forge_api::{DESCRIPTORS, WINDOW_BYTES, roomy};
use futures_util::{Stream, StreamExt};
pub use json::serve_json;
use tokio::net::UnixStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::{Code, Status};

use self::prelude::*;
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
    async fn scope(&self, scope: Option<Scope>) -> Result<(Arc<Project>, String), Error> {
        let Scope { dir, session } = scope.unwrap_or_default();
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
        scope: Option<Scope>,
        work: impl FnOnce(&Forge, &Arc<Project>, String) -> Result<T, Error> + Send + 'static,
    ) -> Reply<T> {
        let (forge, (project, session)) = (Arc::clone(&self.0), self.scope(scope).await?);
        Ok(Response::new(blocking(move || work(&forge, &project, session)).await?))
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
        .add_service(daemon_server::DaemonServer::new(api.clone()))
        .add_service(preferences_server::PreferencesServer::new(api.clone()))
        .add_service(routing_server::RoutingServer::new(api.clone()))
        .add_service(ledger_server::LedgerServer::new(api.clone()))
        .add_service(sessions_server::SessionsServer::new(api.clone()))
        .add_service(plugins_server::PluginsServer::new(api.clone()))
        .add_service(machines_server::MachinesServer::new(api.clone()))
        .add_service(archive_server::ArchiveServer::new(api.clone()))
        .add_service(compactions_server::CompactionsServer::new(api.clone()))
        .add_service(following_server::FollowingServer::new(api.clone()))
        .add_service(gateway_server::GatewayServer::new(api.clone()))
        .add_service(roomy!(budgets_server::BudgetsServer::new(api.clone())))
        .add_service(roomy!(carrying_server::CarryingServer::new(api.clone())))
        .add_service(roomy!(pages_server::PagesServer::new(api.clone())))
        .add_service(roomy!(masking_server::MaskingServer::new(api.clone())))
        .add_service(roomy!(prices_server::PricesServer::new(api.clone())))
        .add_service(roomy!(prompts_server::PromptsServer::new(api.clone())))
        .add_service(roomy!(transcripts_server::TranscriptsServer::new(api.clone())));

    let server =
        Server::builder().initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    let (clients, end) = (clients.map(std::io::Result::Ok), forge.shutdown.cancelled());
    if let Err(error) = server.serve_with_incoming_shutdown(routes.prepare(), clients, end).await {
        tracing::error!("the gRPC server failed: {error}");
        forge.stopping.cancel();
    }
}
