//! One HTTP request: checked, then passed through or metered as a model call.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use forge_wire::response::Refusal;
use forge_wire::{Format, MAX_REQUEST_BYTES};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use reqwest::Url;

use super::address::Address;
use super::call::{self, Inbound};
use super::relay::Relay;
use super::upstream::{self, Upstream};
use super::{headers, provider};
use crate::Forge;

/// How long the rest of a refused request is read and thrown away. A client that is still sending when the
/// connection closes sees a broken pipe, and never the refusal.
const LINGER: Duration = Duration::from_secs(10);

/// Why a request gets no response from its upstream.
#[derive(Debug)]
pub enum Failure {
    Refused(Refusal, String),
    /// One side hung up, so the gateway hangs up on the other.
    Hangup,
}

impl Failure {
    pub fn too_large() -> Self {
        Self::Refused(Refusal::TooLarge, forge_wire::Error::TooLarge.to_string())
    }
}

/// Where one request goes.
pub struct Target {
    pub upstream: Upstream,
    url: Url,
    method: Method,
}

impl Target {
    /// Ends when the response's head has come.
    pub async fn send(&self, headers: HeaderMap, body: reqwest::Body) -> Result<Response<reqwest::Body>, Failure> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body));
        let sent = async { upstream::client(&self.upstream).await?.execute(request).await };
        let mut response = Response::from(sent.await.map_err(|error| self.failure(error))?);
        headers::strip_hop(response.headers_mut());
        *response.version_mut() = http::Version::HTTP_11;
        Ok(response)
    }

    fn failure(&self, error: reqwest::Error) -> Failure {
        let never_sent = error.is_connect() || error.is_builder();
        let message = format!("Forge got no response from {}: {}", self.upstream, upstream::describe(error));
        tracing::warn!("{message}");
        if never_sent { Failure::Refused(Refusal::Unreachable, message) } else { Failure::Hangup }
    }
}

pub async fn answer(
    forge: &Arc<Forge>,
    port: u16,
    request: Request<Incoming>,
) -> Result<Response<Relay>, &'static str> {
    let (head, body) = request.into_parts();
    let address = Address::parse(head.uri.path_and_query().map_or("", |all| all.as_str()));
    let binding = forge.gateway.binding(address.token);
    let endpoint = address.endpoint(&head.method);
    let guess = || provider::of(&binding.clone().unwrap_or_default(), address.path(), &head.headers);
    let format = endpoint.map_or_else(guess, |endpoint| endpoint.format);

    let mut body = Some(body);
    let outcome = async {
        let refuse = |refusal, message: &str| Failure::Refused(refusal, message.to_owned());
        if !headers::is_local(&head.headers, port) {
            return Err(refuse(
                Refusal::Forbidden,
                "Forge's gateway serves only programs on this machine, at 127.0.0.1",
            ));
        }
        let binding = binding.ok_or_else(|| {
            refuse(Refusal::NotFound, "this is not a URL of Forge's gateway; `forgectl gateway` gives one")
        })?;
        if headers::wants_websocket(&head.headers) {
            return Err(refuse(Refusal::Upgrade, "Forge's gateway has no WebSocket; send the request over HTTP"));
        }
        let upstream = binding.upstream(format);
        let url = (upstream.url_for(&address.upstream_path()))
            .ok_or_else(|| refuse(Refusal::Invalid, "the path leaves the upstream's base URL; remove its `..`"))?;
        let target = Target { upstream, url, method: head.method };
        let (mut headers, time) = (head.headers.clone(), headers::recorded_time(&head.headers));
        headers::strip_hop(&mut headers);
        let Some(endpoint) = endpoint else {
            let body = body.take().map(reqwest::Body::wrap).unwrap_or_default();
            return Ok(target.send(headers, body).await?.map(Relay::new));
        };
        let body = read(&mut body).await?;
        let (session, run) = (address.session.clone().unwrap_or_default(), address.run.clone());
        call::meter(forge, &binding, &target, Inbound { endpoint, session, run, time, headers, body }).await
    };
    match outcome.await {
        Ok(response) => Ok(response),
        Err(Failure::Hangup) => Err("the other side hung up"),
        Err(Failure::Refused(refusal, message)) => {
            if let Some(mut body) = body {
                tokio::spawn(tokio::time::timeout(
                    LINGER,
                    async move { while let Some(Ok(_)) = body.frame().await {} },
                ));
            }
            Ok(refusal_response(refusal, format, &message))
        }
    }
}

/// Takes the body if it is within the size limit.
async fn read(unread: &mut Option<Incoming>) -> Result<Bytes, Failure> {
    let Some(body) = unread else {
        return Ok(Bytes::new());
    };
    let declared = usize::try_from(body.size_hint().lower()).ok().filter(|&bytes| bytes <= MAX_REQUEST_BYTES);
    let mut whole = BytesMut::with_capacity(declared.ok_or_else(Failure::too_large)?);
    while let Some(frame) = body.frame().await {
        let chunk = frame.map_err(|_| Failure::Hangup)?.into_data().unwrap_or_default();
        if whole.len() + chunk.len() > MAX_REQUEST_BYTES {
            return Err(Failure::too_large());
        }
        whole.extend_from_slice(&chunk);
    }
    *unread = None;
    Ok(whole.freeze())
}

fn refusal_response(refusal: Refusal, format: Format, message: &str) -> Response<Relay> {
    let mut response = Response::new(Relay::new(refusal.body(format, message)));
    *response.status_mut() = StatusCode::from_u16(refusal.status(format)).unwrap_or(StatusCode::BAD_REQUEST);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if refusal != Refusal::Unreachable {
        // Both official SDKs obey this.
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}
