//! What the gateway and the dashboard share as HTTP servers on 127.0.0.1: ports, tokens, connections, and whom to serve.

use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::Duration;

use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::upstream::is_loopback;

/// Below the ports that Linux and macOS hand to outgoing connections, one of which could hold ours at a restart.
const PORTS: Range<u16> = 20_000..32_768;
const PORTS_TO_TRY: usize = 64;
/// The wait before another try at a port that is taken, or at accepting when descriptors have run out.
pub const RETRY: Duration = Duration::from_secs(1);
/// What one connection may buffer in each direction. Past it a slow client slows its own upstream.
const BUFFER_BYTES: usize = 128 << 10;
const TOKEN_DIGITS: usize = 32;

pub fn bind(port: u16) -> io::Result<std::net::TcpListener> {
    std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

pub fn bind_anywhere() -> io::Result<std::net::TcpListener> {
    let mut tries = 1..=PORTS_TO_TRY;
    loop {
        match bind(PORTS.start + (getrandom::u32().map_err(io::Error::other)? % PORTS.len() as u32) as u16) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && tries.next().is_some() => {}
            bound => return bound,
        }
    }
}

pub fn new_token() -> Result<String, getrandom::Error> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

pub fn is_token(text: &str) -> bool {
    text.len() == TOKEN_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Serves until it is dropped.
pub fn accept<A, F, B, E>(
    listener: std::net::TcpListener,
    closing: &CancellationToken,
    tasks: &TaskTracker,
    answer: A,
) -> io::Result<impl Future<Output = ()> + use<A, F, B, E>>
where
    A: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Result<Response<B>, E>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    E: Into<Box<dyn Error + Send + Sync>> + 'static,
{
    listener.set_nonblocking(true)?;
    let (listener, closing, tasks) = (TcpListener::from_std(listener)?, closing.clone(), tasks.clone());
    Ok(async move {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            tasks.spawn(converse(stream, closing.clone(), answer.clone()));
        }
    })
}

/// Serves one connection. Once `closing` is cancelled, it finishes its request and is closed.
pub async fn converse<F, B, E>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    closing: CancellationToken,
    answer: impl Fn(Request<Incoming>) -> F,
) where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    let mut connection = std::pin::pin!(connection);
    // How a connection ends is the concern of its two ends: its call has been booked either way.
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// Whether a request is addressed to this machine, and comes from no web page but this port's own.
pub fn is_local(headers: &HeaderMap, port: u16) -> bool {
    let is_our_host = |value: &HeaderValue| {
        Authority::try_from(value.as_bytes()).is_ok_and(|host| !host.as_str().contains('@') && is_loopback(host.host()))
    };
    let is_our_origin = |value: &HeaderValue| {
        Uri::try_from(value.as_bytes())
            .is_ok_and(|origin| origin.host().is_some_and(is_loopback) && origin.port_u16() == Some(port))
    };
    headers.contains_key(header::HOST)
        && headers.get_all(header::HOST).iter().all(is_our_host)
        && headers.get_all(header::ORIGIN).iter().all(is_our_origin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn look_alike_hosts_and_origins_are_foreign() {
        for host in ["127.0.0.1:7", "LOCALHOST:7", "[::1]:7"] {
            assert!(is_local(&headers(&[("host", host), ("origin", "http://localhost:7")]), 7), "{host}");
        }
        for host in ["127.0.0.1.example", "localhost.example:7", "example@localhost", ""] {
            assert!(!is_local(&headers(&[("host", host)]), 7), "{host}");
        }
        for origin in ["null", "http://localhost:8", "http://localhost.example:7"] {
            assert!(!is_local(&headers(&[("host", "localhost:7"), ("origin", origin)]), 7), "{origin}");
        }
    }
}
