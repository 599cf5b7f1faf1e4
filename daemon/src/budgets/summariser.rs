//! The one call that Forge makes to a model on its own account.

use std::time::Duration;

use forge_api::v1;
use forge_context::compact::SummariserCall;
use forge_models::{Model, Usage, Usd};
use forge_wire::Format;
use forge_wire::response::Reader;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::Error;
use crate::books::{Charge, Origin, Reservation};
use crate::gateway::upstream::{self, Upstream};
use crate::projects::Project;
use crate::store::Batch;

const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RESPONSE_BYTES: usize = 4 << 20;
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Summariser {
    pub model: Model,
    upstream: Upstream,
    key: Option<String>,
}

pub struct Answer {
    /// Or why there are none.
    pub notes: Result<String, String>,
    /// What was booked, if the provider took the call and the model has a price.
    pub cost: Option<Usd>,
}

impl Summariser {
    /// There is no default URL: a project can name the model, and must not be able to choose who gets the user's key.
    pub fn chosen(
        project: &Project,
        ask: &v1::CompactRequest,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Error> {
        let settings = project.settings();
        let context = &settings.preferences.context;
        let Some(id) = ask.summariser_model.as_ref().or(context.summariser_model.as_ref()).filter(|_| !ask.extractive)
        else {
            return Ok(None);
        };
        let Some(url) = ask.summariser_url.as_ref().or(context.summariser_url.as_ref()) else {
            warnings.push(format!(
                "the summariser {id} was not called: pass --summariser-url, or set context_management.summariser_url in your own preferences"
            ));
            return Ok(None);
        };
        let key = ask.summariser_key.as_deref().map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned);
        Ok(Some(Self { model: settings.catalog.model(id.trim()), upstream: url.parse().map_err(Error::invalid)?, key }))
    }

    /// Reserves, calls and books.
    pub async fn ask(&self, project: &Project, origin: Origin, call: SummariserCall) -> Answer {
        let expected = Charge {
            estimated: true,
            ..self.charge(Usage { input: call.input, output: call.output, ..Usage::default() })
        };
        let unspent = |cause| Answer { notes: Err(cause), cost: None };
        let mut reservation = match project.reserve(origin, expected.cost.unwrap_or_default()) {
            Ok(reservation) => reservation,
            Err(refusal) => return unspent(format!("the summariser's call was refused: {refusal}")),
        };
        let response = match self.send(&call).await {
            Ok(response) if response.status().is_success() => response,
            Ok(response) => return unspent(refused(response.status())),
            Err(cause) => return unspent(cause),
        };
        reservation.write_ahead(expected.clone());
        let body = read(response).await;
        let reported = body.as_ref().ok().and_then(|body| Reader::read(call.format, body).usage);
        let cost = book(reservation, reported.map_or(expected, |usage| self.charge(usage))).await;
        let notes =
            body.and_then(|body| call.notes(&body).ok_or_else(|| "the summariser's answer held no text".to_owned()));
        Answer { notes, cost }
    }

    fn charge(&self, usage: Usage) -> Charge {
        let cost = self.model.price.map(|price| price.cost(&usage));
        Charge { model: self.model.id.clone(), usage, cost, saved: Usd::ZERO, estimated: false }
    }

    async fn send(&self, call: &SummariserCall) -> Result<reqwest::Response, String> {
        let is_anthropic = call.format == Format::Anthropic;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if is_anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
        }
        if let Some(key) = &self.key {
            let (name, value) = if is_anthropic {
                ("x-api-key", key.clone())
            } else {
                (AUTHORIZATION.as_str(), format!("Bearer {key}"))
            };
            let mut value =
                HeaderValue::try_from(value).map_err(|_| "the summariser's key holds a control character")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let path = if is_anthropic { "/v1/messages" } else { "/v1/chat/completions" };
        let url = self.upstream.url_for(path).ok_or("the summariser's URL cannot take a path")?;
        let client = upstream::client(&self.upstream).await.map_err(unreachable)?;
        client.post(url).headers(headers).timeout(TIMEOUT).body(call.body.clone()).send().await.map_err(unreachable)
    }
}

async fn book(reservation: Reservation, charge: Charge) -> Option<Usd> {
    if let Err(error) = reservation.settle(&charge, Batch::default()).await {
        tracing::warn!("the summariser's call is not yet recorded: {error}");
    }
    charge.cost
}

async fn read(mut response: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > MAX_RESPONSE_BYTES {
            return Err(format!("the summariser's answer passed {} MiB", MAX_RESPONSE_BYTES >> 20));
        }
    }
    Ok(body)
}

fn unreachable(error: reqwest::Error) -> String {
    format!("the call to the summariser failed: {}", upstream::describe(error))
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
