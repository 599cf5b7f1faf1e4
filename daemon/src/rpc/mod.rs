//! The gRPC server, and the services for routing, the ledger and the daemon itself.

mod daemon;
mod ledger;
mod preferences;
mod routing;

use std::pin::Pin;
use std::sync::Arc;

use forge_api::{DESCRIPTORS, WINDOW_BYTES, v1};
use futures_util::Stream;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::{Response, Status};

use crate::{Forge, archive, budgets, context, gateway, prompts, replay};

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Each service's trait is implemented on this.
#[derive(Clone)]
pub struct Api(pub Arc<Forge>);

/// Serves until the shutdown begins and the calls under way have ended.
pub async fn serve(forge: Arc<Forge>, listener: UnixListener) {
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
        .add_service(v1::ledger_server::LedgerServer::new(api.clone()));
    let areas = [archive::mount, budgets::mount, context::mount, gateway::mount, prompts::mount, replay::mount];
    let routes = areas.into_iter().fold(routes, |routes, mount| mount(routes, &forge));

    let server =
        Server::builder().initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    let served = server.serve_with_incoming_shutdown(
        routes.prepare(),
        UnixListenerStream::new(listener),
        forge.shutdown.cancelled(),
    );
    if let Err(error) = served.await {
        tracing::error!("the gRPC server failed: {error}");
        forge.shutdown.cancel();
    }
}
