//! One HTTP request: checked, then passed through or metered as a model call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use forge_wire::response::Refusal;
use forge_wire::{Format, MAX_REQUEST_BYTES};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;

use super::address::Address;
use super::listen::Port;
use super::relay::Relay;
use super::{Gateway, call, headers, provider};
use crate::calls::Lane;
use crate::error::Error;
use crate::loopback;
use crate::sessions;
use crate::upstream::{Endpoint, Network, Provider, Target, Unanswered};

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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::OverBudget(message) => Self::Refused(Refusal::Budget, message),
            error => Self::Refused(Refusal::Invalid, format!("Forge: {error}")),
        }
    }
}

/// Ends when the response's head has come.
pub async fn forward(
    target: &Target,
    headers: HeaderMap,
    body: reqwest::Body,
) -> Result<Response<reqwest::Body>, Failure> {
    let mut response = target.send(headers, body).await.map_err(|Unanswered { was_sent, message }| {
        if was_sent { Failure::Hangup } else { Failure::Refused(Refusal::Unreachable, message) }
    })?;
    headers::strip_hop(response.headers_mut());
    *response.version_mut() = http::Version::HTTP_11;
    Ok(response)
}

pub async fn answer(
    gateway: &Arc<Gateway>,
    port: &Port,
    request: Request<Incoming>,
) -> Result<Response<Relay>, &'static str> {
    let (head, body) = request.into_parts();
    let address = Address::parse(head.uri.path_and_query().map_or("", |all| all.as_str()));
    let (binding, route) = (gateway.binding(address.token), address.route(&head.method));
    let polled = forge_wire::response_in(address.path());
    let guess = || provider::of(&binding.clone().unwrap_or_default(), address.path(), &head.headers);
    let provider = route.map(|route| Provider::of(route.format)).or(polled.map(|_| Provider::OpenAi)).or_else(guess);
    let format = route.map_or(provider.map_or(Format::Chat, Provider::dialect), |route| route.format);

    let mut body = Some(body);
    let outcome = async {
        let refuse = |refusal, message: &str| Failure::Refused(refusal, message.to_owned());
        if !loopback::is_local(&head.headers, port.number) {
            return Err(refuse(
                Refusal::Forbidden,
                "Forge's gateway serves only programs on this machine, at 127.0.0.1",
            ));
        }
        let binding = binding.ok_or_else(|| {
            let unknown = "this is not a URL of Forge's gateway, or it has been revoked; start the agent again, or ask \
                           `forgectl gateway` for one";
            refuse(Refusal::NotFound, gateway.file_error().as_deref().unwrap_or(unknown))
        })?;
        if headers::wants_websocket(&head.headers) {
            return Err(refuse(Refusal::Upgrade, "Forge's gateway has no WebSocket; send the request over HTTP"));
        }
        let provider = provider.ok_or_else(|| {
            refuse(Refusal::Invalid, "Forge cannot tell which provider this request is for; send its usual headers")
        })?;
        let upstream = binding.upstream(provider).serving(address.path());
        let target = Target::new(upstream, head.method, &address.upstream_path())
            .ok_or_else(|| refuse(Refusal::Invalid, "the path leaves the upstream's base URL; remove its `..`"))?
            .via(Network { authorities: binding.authorities.clone(), proxies: port.proxies.clone() });
        let mut call = headers::read_call(&head.headers);
        let (agent_session, time) = (call.agent_session.clone(), call.hints.time);
        let mut headers = head.headers;
        headers::strip_hop(&mut headers);
        let open_session = async || {
            let name = address.session.as_deref().unwrap_or_default();
            [Some(name), address.run.as_deref()].into_iter().flatten().try_for_each(sessions::check_name)?;
            let project = gateway.projects.reopen(&binding.root).await?;
            let session = gateway.sessions.open(&project, name, agent_session.clone());
            session.state.lock().stated = time;
            if !port.is_lent {
                session.state.lock().last_call_by_url = Some(Instant::now());
            }
            if let Some(time) = time {
                gateway.calls.scheduler.advance(&session.timeline(), time).await;
            }
            Ok::<_, Error>((project, session))
        };
        let Some(route) = route else {
            if time.is_some() {
                open_session().await?;
            }
            let body = body.take().map(reqwest::Body::wrap).unwrap_or_default();
            if let Some(id) = polled
                && let Ok(project) = gateway.projects.reopen(&binding.root).await
                && gateway.calls.awaits(&project, id)
            {
                return call::poll(Arc::clone(&gateway.calls), project, id.to_owned(), &target, headers, body).await;
            }
            return Ok(forward(&target, headers, body).await?.map(Relay::new));
        };
        let body = read(&mut body).await?;
        let (project, session) = open_session().await?;
        if project.budget().ceiling.is_some() {
            // The cause of a failure may be gone, and the answer decides whether the call is admitted.
            let _ = project.ledger.store.ready().await;
        }
        let regional = target.upstream.is_regional(address.path());
        call.lane = if binding.observe || !route.format.is_editable() { Lane::Observed } else { Lane::Gateway };
        call.endpoint = Endpoint { upstream: Some(target.upstream.clone()), dialect: route.format, regional };
        call.origin.run.clone_from(&address.run);
        call.origin.subscription |= route.on_plan;
        call.hints.model = route.model.map(|model| percent_decode_str(model).decode_utf8_lossy().into_owned());
        call.hints.compaction |= route.compacts;
        // Only `forgectl run` attaches the tool, and it names the session.
        call.hints.recall_tool &= !session.name.is_empty();
        call::meter(gateway.calls.begin(project, session, call), &target, headers, body).await
    };
    match outcome.await {
        Ok(response) => Ok(response),
        Err(Failure::Hangup) => Err("the other side hung up"),
        Err(Failure::Refused(refusal, message)) => {
            if let Some(mut body) = body {
                let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
                tokio::spawn(tokio::time::timeout(LINGER, discard));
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
