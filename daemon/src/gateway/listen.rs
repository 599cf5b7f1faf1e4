//! The gateway's loopback ports and their connections.

use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::{Gateway, serve};

/// Below the ports that Linux and macOS hand to outgoing connections, one of which could hold ours at a restart.
const PORTS: Range<u16> = 20_000..32_768;
const PORTS_TO_TRY: usize = 64;
/// The wait before another try at a port that is taken, or at accepting when descriptors have run out.
const RETRY: Duration = Duration::from_secs(1);
/// What one connection may buffer in each direction. Past it a slow client slows its own upstream.
const BUFFER_BYTES: usize = 128 << 10;

pub async fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
}

pub async fn bind_any() -> io::Result<(u16, TcpListener)> {
    let mut tries = 1..=PORTS_TO_TRY;
    loop {
        let port = PORTS.start + (getrandom::u32().map_err(io::Error::other)? % PORTS.len() as u32) as u16;
        match bind(port).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && tries.next().is_some() => {}
            bound => return Ok((port, bound?)),
        }
    }
}

/// Serves a port that URLs name. If another program holds it, it is taken back when that program lets go.
pub async fn resume(gateway: &Arc<Gateway>, port: u16) {
    let error = match bind(port).await {
        Ok(listener) => return accept(gateway, port, listener),
        Err(error) => error,
    };
    tracing::warn!(port, %error, "gateway URLs with this port will work again when it is free");
    let gateway = Arc::clone(gateway);
    tokio::spawn(gateway.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            tokio::time::sleep(RETRY).await;
            if let Ok(listener) = bind(port).await {
                return accept(&gateway, port, listener);
            }
        }
    }));
}

pub fn accept(gateway: &Arc<Gateway>, port: u16, listener: TcpListener) {
    gateway.serving.lock().insert(port);
    let gateway = Arc::clone(gateway);
    tokio::spawn(gateway.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(gateway.tasks.spawn(converse(Arc::clone(&gateway), port, stream))),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, "the gateway cannot accept a connection");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }));
}

/// When the daemon drains, the call under way is finished and the connection then closed.
async fn converse(gateway: Arc<Gateway>, port: u16, stream: TcpStream) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| serve::answer(&gateway, port, request));
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    // How a connection ends is the concern of its two ends: its call has been booked either way.
    if gateway.shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
