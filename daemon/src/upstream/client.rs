//! Sending a request upstream.

use std::time::Duration;

use http::{HeaderMap, Method, Response};
use reqwest::{Body, Client, Url, redirect};
use tokio::sync::OnceCell;

use super::Upstream;

/// The only timeout: a model may think for minutes, and how long to wait is the client's choice.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Below the idle timeout of common load balancers, so that a pooled connection is seldom found closed.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// Where one request goes.
#[derive(Clone)]
pub struct Target {
    pub upstream: Upstream,
    url: Url,
    method: Method,
}

#[derive(Debug)]
pub struct Unanswered {
    /// If not, the provider cannot have billed it.
    pub was_sent: bool,
    pub message: String,
}

impl Target {
    /// `None` if the path climbs out of the upstream's base.
    pub fn new(upstream: Upstream, method: Method, path: &str) -> Option<Self> {
        Some(Self { url: upstream.url_for(path)?, upstream, method })
    }

    /// Ends when the response's head has come.
    pub async fn send(&self, headers: HeaderMap, body: Body) -> Result<Response<Body>, Unanswered> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body));
        let sent = async { client(&self.upstream).await?.execute(request).await };
        sent.await.map(Response::from).map_err(|error| {
            let was_sent = !error.is_connect() && !error.is_builder();
            let message = format!("Forge got no response from {}: {}", self.upstream, describe(error));
            tracing::warn!("{message}");
            Unanswered { was_sent, message }
        })
    }
}

/// The client for an upstream, built on first use. It follows no redirect, which would take the key elsewhere.
///
/// Proxies from the environment apply, but never to loopback. Plain loopback needs no root certificates either.
async fn client(upstream: &Upstream) -> reqwest::Result<Client> {
    static CLIENTS: [OnceCell<Client>; 3] = [const { OnceCell::const_new() }; 3];
    let is_local = upstream.path_on_loopback().is_some();
    let is_plain = is_local && upstream.as_str().starts_with("http:");
    let build = async || {
        // It fails only if a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT);
        if is_local {
            builder = builder.no_proxy();
        }
        if is_plain {
            builder = builder.tls_certs_only([]);
        }
        builder.build()
    };
    CLIENTS[usize::from(is_local) + usize::from(is_plain)].get_or_try_init(build).await.cloned()
}

/// An error with its causes and without its URL, whose query may hold a key.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
