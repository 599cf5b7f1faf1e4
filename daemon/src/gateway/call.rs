//! A model call through the gateway: prepared, sent, sent again without a rejected edit, and booked.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use forge_wire::Kind;
use forge_wire::response::{Refusal, Report};
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body_util::BodyExt;
use jiff::Timestamp;

use super::address::Endpoint;
use super::bindings::Binding;
use super::coding::{self, decode_request};
use super::headers::{self, Caller};
use super::relay::{Ending, Relay, Tap};
use super::serve::{Failure, Target};
use super::traffic::Counted;
use crate::books::Origin;
use crate::context::{self, Exchange, Job, Lane, Prepared, Rejection};
use crate::store::Commit;
use crate::{Error, Forge};

/// How much of an error is read to see what it objects to.
const ERROR_BYTES: usize = 64 << 10;

/// A call as the client made it, less the headers that were for the gateway.
pub struct Inbound {
    pub endpoint: Endpoint,
    pub session: String,
    pub run: Option<String>,
    pub time: Option<Timestamp>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub async fn meter(
    forge: &Arc<Forge>,
    binding: &Binding,
    target: &Target,
    inbound: Inbound,
) -> Result<Response<Relay>, Failure> {
    let project = forge.gateway.project(forge, &binding.root).await;
    let project = project.map_err(|error| Failure::Refused(Refusal::Invalid, format!("Forge: {error}")))?;
    if forge.store.failure().is_some() && project.budget().ceiling.is_some() {
        // The cause may be gone, and the answer decides whether the call is admitted.
        let _ = forge.store.ready().await;
    }
    let caller = Caller::read(&inbound.headers);
    let counted =
        forge.gateway.traffic.begin(project.key(), &inbound.session, caller.session.as_deref(), caller.subscription);
    let origin = Origin { session: inbound.session.clone(), run: inbound.run.clone(), unit: None };
    let lane = if binding.observe { Lane::Observed } else { Lane::Gateway };
    let mut job = Job {
        time: inbound.time.unwrap_or_else(Timestamp::now),
        compaction: inbound.endpoint.compacts || caller.compacts,
        // `forgectl run` names the session and attaches the tool, which Codex leaves out of its list.
        recall_tool: caller.hides_tools && !inbound.session.is_empty(),
        subagent: caller.subagent.as_ref().map(|id| format!("{} {id}", caller.session.as_deref().unwrap_or_default())),
        ..Job::new(project, origin, lane, target.upstream.to_string())
    };
    let json = decode_request(&inbound.headers, &inbound.body).map_err(|coding::TooLarge| Failure::too_large())?;
    let mut flight = Flight { exchange: None, counted, is_main: false };
    loop {
        let (prepared, has_tools) = prepare(forge, &job, &inbound, json.as_ref()).await.map_err(|refusal| {
            let message = match refusal {
                Error::OverBudget(refusal) => refusal.to_string(),
                cause => format!("Forge cannot hold this call to the budget's ceiling: {cause}"),
            };
            flight.counted.refused(&message);
            Failure::Refused(Refusal::Budget, message)
        })?;
        let (headers, body) = outbound(&inbound, prepared.body, prepared.beta);
        prepared.exchange.depart();
        (flight.exchange, flight.is_main) = (Some(prepared.exchange), has_tools && job.subagent.is_none());

        let response = target.send(headers, body.into()).await.inspect_err(|_| drop(flight.fail(None)))?;
        let status = response.status().as_u16();
        if response.status().is_success() {
            return Ok(relay(response, &inbound.endpoint, flight, prepared.asks_for_usage));
        }
        let ((head, mut body), rejection) = (response.into_parts(), flight.fail(Some(status)));
        let error = if rejection.is_some() { read_start(&mut body).await? } else { Bytes::new() };
        let suspect = rejection.and_then(|rejection| rejection.suspect(&String::from_utf8_lossy(&error)));
        match suspect.filter(|suspect| !job.suspects(suspect.edit)) {
            Some(suspect) => job.suspects.push(suspect),
            None => return Ok(Response::from_parts(head, Relay::new(body).after(error))),
        }
    }
}

/// Also says whether the request offers tools, which titles and summaries do not.
async fn prepare(
    forge: &Arc<Forge>,
    job: &Job,
    inbound: &Inbound,
    json: Option<&Bytes>,
) -> Result<(Prepared, bool), Error> {
    let format = inbound.endpoint.format;
    let read = async {
        let json = json.ok_or_else(|| "its Content-Encoding is unknown or broken".to_owned())?;
        let request = context::parse(json, Some(format)).map_err(|error| error.to_string())?;
        let has_tools = request.blocks().first().is_some_and(|block| block.kind == Kind::ToolDefinition);
        Ok(context::prepare(forge, job, &request, json)
            .await
            .map(|prepared| (prepared, has_tools || request.turns() > 0)))
    };
    // A fault in Forge must not cost the user a request that would have worked without it.
    let cause = match AssertUnwindSafe(read).catch_unwind().await {
        Ok(Ok(outcome)) => return outcome,
        Ok(Err(cause)) => cause,
        Err(_) => "Forge failed on it".to_owned(),
    };
    let exchange = Exchange::unread(forge, job, format, json.unwrap_or(&inbound.body), &cause)?;
    Ok((Prepared { body: None, beta: None, asks_for_usage: false, exchange }, false))
}

fn outbound(inbound: &Inbound, edited: Option<Vec<u8>>, beta: Option<&str>) -> (HeaderMap, Bytes) {
    let mut headers = inbound.headers.clone();
    // The response is read for its usage, and a compressor upstream would hold events back.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::CONTENT_LENGTH);
    if let Some(beta) = beta {
        headers::add_beta(&mut headers, beta);
    }
    if edited.is_some() {
        headers.remove(header::CONTENT_ENCODING);
    }
    (headers, edited.map_or_else(|| inbound.body.clone(), Bytes::from))
}

fn relay(
    response: Response<reqwest::Body>,
    endpoint: &Endpoint,
    mut flight: Flight,
    hides_usage: bool,
) -> Response<Relay> {
    let (mut head, body) = response.into_parts();
    let status = head.status.as_u16();
    let tap =
        Tap::new(endpoint.format, &head.headers, move |report, ending| flight.land(Some(status), &report, ending));
    let mut relay = Relay::new(body).tapped(tap);
    if hides_usage && !head.headers.contains_key(header::CONTENT_ENCODING) {
        head.headers.remove(header::CONTENT_LENGTH);
        relay = relay.hiding_usage();
    }
    Response::from_parts(head, relay)
}

async fn read_start(body: &mut reqwest::Body) -> Result<Bytes, Failure> {
    let mut start = Vec::new();
    while start.len() < ERROR_BYTES
        && let Some(frame) = body.frame().await
    {
        start.extend_from_slice(&frame.map_err(|_| Failure::Hangup)?.into_data().unwrap_or_default());
    }
    Ok(start.into())
}

/// A call that has been sent. If it is dropped because the client left, it is booked as an estimate.
struct Flight {
    exchange: Option<Exchange>,
    counted: Counted,
    is_main: bool,
}

impl Flight {
    fn land(&mut self, status: Option<u16>, report: &Report, ending: Ending) -> Option<Commit> {
        let booked = self.exchange.take()?.finish(status, report, ending == Ending::Cut);
        self.counted.booked(&booked, self.is_main);
        booked.commit
    }

    fn fail(&mut self, status: Option<u16>) -> Option<Rejection> {
        self.exchange.take()?.fail(status).1
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.land(None, &Report::default(), Ending::Cut);
    }
}
