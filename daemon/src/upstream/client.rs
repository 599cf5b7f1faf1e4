//! Sending a request upstream.

use http::{HeaderMap, Method, Response};
use reqwest::{Body, Url};

use super::{Network, Upstream};

/// Where one request goes.
#[derive(Clone)]
pub struct Target {
    pub upstream: Upstream,
    url: Url,
    method: Method,
    network: Network,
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
        Some(Self { url: upstream.url_for(path)?, upstream, method, network: Network::default() })
    }

    pub fn via(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// Ends when the response's head has come.
    pub async fn send(&self, headers: HeaderMap, body: Body) -> Result<Response<Body>, Unanswered> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body));
        let sent = async { self.network.client(&self.upstream)?.execute(request).await };
        sent.await.map(Response::from).map_err(|error| {
            let was_sent = !error.is_connect() && !error.is_builder();
            let message = format!("Forge got no response from {}: {}", self.upstream, describe(error));
            tracing::warn!("{message}");
            Unanswered { was_sent, message }
        })
    }
}

/// An error with its causes and without its URL, whose query may hold a key.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    match text.contains("UnknownIssuer") {
        true => text + ". If your network has an authority of its own, name its PEM file in NODE_EXTRA_CA_CERTS",
        false => text,
    }
}
