//! A model call through the gateway: prepared, sent, sent again without a rejected edit, and booked.

use std::sync::Arc;

use bytes::Bytes;
use forge_wire::Format;
use forge_wire::response::{Report, UsageChunkFilter};
use http::{HeaderMap, HeaderValue, Response, header};
use http_body_util::BodyExt;

use super::coding::{self, decode_request};
use super::headers;
use super::relay::{Ending, Relay, Tap};
use super::serve::{Failure, forward};
use crate::calls::{Calls, Flight, Outbound};
use crate::projects::Project;
use crate::upstream::{QuotaReport, Suspect, Target};

/// How much of an error is read to see what it objects to.
const ERROR_BYTES: usize = 64 << 10;

/// `headers` and `body` are the client's, less the headers that were for the gateway.
pub async fn meter(
    mut flight: Flight,
    target: &Target,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response<Relay>, Failure> {
    let json = decode_request(&headers, &body).map_err(|coding::TooLarge| Failure::too_large())?;
    // An error that names none of Forge's edits is about the client's own request, unless a retry proves otherwise.
    let mut own_error = None;
    loop {
        match attempt(&mut flight, target, &headers, &body, json.as_ref()).await {
            Ok(Answer::Taken { response, hides_usage }) => return Ok(relay(response, flight, hides_usage)),
            Ok(Answer::Rejected(error, Some(suspect))) => {
                own_error = own_error.or((!suspect.named).then_some(*error));
                flight.retry(suspect);
            }
            Ok(Answer::Rejected(error, None)) => return Ok(own_error.unwrap_or(*error)),
            Err(failure) => return own_error.ok_or(failure),
        }
    }
}

enum Answer {
    Taken {
        response: Response<reqwest::Body>,
        hides_usage: bool,
    },
    /// With the edit to go without, if that may help.
    Rejected(Box<Response<Relay>>, Option<Suspect>),
}

/// `json` is `body`, decoded.
async fn attempt(
    flight: &mut Flight,
    target: &Target,
    headers: &HeaderMap,
    body: &Bytes,
    json: Option<&Bytes>,
) -> Result<Answer, Failure> {
    let outbound = match json {
        Some(json) => flight.prepare(json).await?,
        None => flight.prepare_unread(body, "its Content-Encoding is unknown or broken").await?,
    };
    let (sent_headers, hides_usage) = (headers_for(&outbound, headers), outbound.asks_for_usage);
    let sent_body = outbound.body.map_or_else(|| body.clone(), Bytes::from);
    flight.hold_for_keep_alive(target, &sent_headers, &sent_body);
    flight.depart();
    let response = forward(target, sent_headers, sent_body.into()).await.inspect_err(|_| {
        flight.fail(None, &[]);
    })?;
    flight.answered(QuotaReport::read(headers, json.unwrap_or(body), &response).as_ref());
    if response.status().is_success() {
        return Ok(Answer::Taken { response, hides_usage });
    }
    let (head, mut rest) = response.into_parts();
    let status = head.status.as_u16();
    let error = if flight.may_be_blamed(status) { read_start(&mut rest).await } else { Ok(Bytes::new()) };
    let suspect = flight.fail(Some(status), error.as_deref().unwrap_or_default());
    Ok(Answer::Rejected(Box::new(Response::from_parts(head, Relay::new(rest).after(error?))), suspect))
}

fn headers_for(outbound: &Outbound, clients: &HeaderMap) -> HeaderMap {
    let mut headers = clients.clone();
    // The response is read for its usage, and a compressor upstream would hold events back.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::CONTENT_LENGTH);
    if let Some(beta) = outbound.beta {
        headers::add_beta(&mut headers, beta);
    }
    if outbound.body.is_some() {
        headers.remove(header::CONTENT_ENCODING);
    }
    headers
}

/// The call is booked when the response ends, or when the client leaves.
fn relay(response: Response<reqwest::Body>, flight: Flight, hides_usage: bool) -> Response<Relay> {
    let (mut head, body) = response.into_parts();
    let (status, dialect) = (head.status.as_u16(), flight.call.endpoint.dialect);
    let stated = headers::stated_cost(&head.headers);
    let settle = move |mut report: Report, ending| {
        report.extras.cost = report.extras.cost.or(stated);
        flight.end(status, &report, ending == Ending::Cut)
    };
    let mut relay = Relay::new(body);
    relay.tap = Some(Tap::new(dialect, &head.headers, settle));
    if hides_usage && !head.headers.contains_key(header::CONTENT_ENCODING) {
        head.headers.remove(header::CONTENT_LENGTH);
        relay.filter = Some(UsageChunkFilter::default());
    }
    Response::from_parts(head, relay)
}

/// Fetches or cancels a background response that is not booked yet.
pub async fn poll(
    calls: Arc<Calls>,
    project: Arc<Project>,
    id: String,
    target: &Target,
    mut headers: HeaderMap,
    body: reqwest::Body,
) -> Result<Response<Relay>, Failure> {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let mut response = forward(target, headers, body).await?.map(Relay::new);
    if response.status().is_success() {
        let status = response.status().as_u16();
        let book = move |report, _| calls.polled(&project, &id, status, &report);
        response.body_mut().tap = Some(Tap::new(Format::Responses, response.headers(), book));
    }
    Ok(response)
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
