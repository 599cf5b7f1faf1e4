//! Asking a model for the summary.

use std::time::Duration;

use forge_harness::compact::SummariserCall;
use forge_models::{Model, Usd};
use forge_wire::Format;
use forge_wire::response::{Reader, Report};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};

use crate::calls::Flight;
use crate::upstream::{Target, Upstream};

const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RESPONSE_BYTES: usize = 4 << 20;
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Summariser {
    pub model: Model,
    pub upstream: Upstream,
    pub key: Option<String>,
    pub flight: Flight,
}

impl Summariser {
    /// The notes or why there are none, and what was booked if the provider took the call and the model has a price.
    pub(super) async fn ask(mut self, call: SummariserCall) -> (Result<String, String>, Option<Usd>) {
        let late = |_| Err(format!("the summariser did not answer in {} seconds", TIMEOUT.as_secs()));
        let body = tokio::time::timeout(TIMEOUT, self.send(&call)).await.unwrap_or_else(late);
        let report = body.as_ref().map_or_else(|_| Report::default(), |body| Reader::read(call.format, body));
        if let Some(commit) = self.flight.settle(Some(200), &report, body.is_err())
            && let Err(error) = commit.await
        {
            tracing::warn!("the summariser's call is not yet recorded: {error}");
        }
        let notes =
            body.and_then(|body| call.notes(&body).ok_or_else(|| "the summariser's answer held no text".to_owned()));
        (notes, self.flight.call.charge.as_ref().and_then(|charge| charge.cost))
    }

    async fn send(&mut self, call: &SummariserCall) -> Result<Vec<u8>, String> {
        let path = if call.format == Format::Anthropic { "/v1/messages" } else { "/v1/chat/completions" };
        let target =
            Target::new(self.upstream.clone(), Method::POST, path).ok_or("the summariser's URL cannot take a path")?;
        let (headers, flight) = (self.headers(call.format)?, &mut self.flight);
        (flight.call.endpoint.dialect, flight.call.model) = (call.format, self.model.id.clone());
        let reserved = flight.reserve(self.model.clone(), call.forecast, None).await;
        reserved.map_err(|refusal| format!("the summariser's call was refused: {refusal}"))?;
        flight.depart();
        let (status, cause) = match target.send(headers, call.body.clone().into()).await {
            Ok(response) if response.status().is_success() => {
                let body = Limited::new(response.into_body(), MAX_RESPONSE_BYTES).collect().await;
                let broken =
                    |_| format!("the summariser's answer broke off, or passed {} MiB", MAX_RESPONSE_BYTES >> 20);
                return body.map(|body| body.to_bytes().into()).map_err(broken);
            }
            Ok(response) => (Some(response.status().as_u16()), refused(response.status())),
            Err(unanswered) => (None, format!("the call to the summariser failed: {}", unanswered.message)),
        };
        flight.fail(status, &[]);
        Err(cause)
    }

    fn headers(&self, format: Format) -> Result<HeaderMap, &'static str> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let (name, scheme) = if format == Format::Anthropic { ("x-api-key", "") } else { ("authorization", "Bearer ") };
        if format == Format::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
        }
        if let Some(value) = self.key.as_ref().map(|key| HeaderValue::try_from(format!("{scheme}{key}"))) {
            let mut value = value.map_err(|_| "the summariser's key holds a control character")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

/// The provider's own words are left out, since some quote the key.
fn refused(status: StatusCode) -> String {
    let hint = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "check its key, FORGE_SUMMARISER_KEY",
        status if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => "check its model and URL",
        _ => "try again later",
    };
    format!("the summariser answered {status}; {hint}")
}
