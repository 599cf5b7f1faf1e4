//! One request to the dashboard: checked, then answered with a page or one of its three files.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use super::html;
use super::pages::{self, View};
use crate::error::{Error, blocking};
use crate::forge::Forge;
use crate::{clock, loopback};

/// How long the first page waits for projects to be opened. The rest appear in it as they come.
const OPENING: Duration = Duration::from_millis(100);
const MAX_FORM_BYTES: usize = 16 << 10;
/// A page in which nothing has happened is still rendered this often, for the times that it shows.
const FRESH_SECONDS: i64 = 5;
/// After rendering for open pages, the dashboard rests this many times as long, so that calls keep the locks and the cores.
const REST: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(1);
const KEPT_PAGES: usize = 64;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    // With `no-referrer`, a browser would send a form with no origin.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];
const PAGE: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

type Answer = Response<Full<Bytes>>;

/// The dashboard at one address.
#[derive(Default)]
pub struct Site {
    pub port: u16,
    pub token: String,
    /// Good for the token, once.
    pub ticket: parking_lot::Mutex<Option<String>>,
    /// The latest pages by their address, and when the next may be rendered. One is rendered at a time, for all who wait.
    pub rendered: Mutex<(HashMap<String, Page>, Option<Instant>)>,
    pub has_opened_projects: OnceCell<()>,
}

pub struct Page {
    begun: Instant,
    version: String,
    answer: Answer,
}

impl Site {
    pub async fn answer(&self, forge: &Arc<Forge>, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        if !loopback::is_local(&head.headers, self.port) {
            return reply(StatusCode::FORBIDDEN, TEXT, "Forge's dashboard serves only its own pages, at 127.0.0.1.\n");
        }
        let path = head.uri.path().trim_start_matches('/');
        let (token, file) = path.split_once('/').unwrap_or((path, ""));
        // Hashes are compared in constant time.
        let is = |secret: &str| blake3::hash(token.as_bytes()) == blake3::hash(secret.as_bytes());
        if self.ticket.lock().take_if(|ticket| is(ticket)).is_some() {
            return with("location", format!("/{}/", self.token), reply(StatusCode::SEE_OTHER, TEXT, ""));
        }
        // A project's ceiling and turns are known only once it has been opened.
        let open = async || drop(tokio::time::timeout(OPENING, tokio::spawn(forge.projects.clone().open_all())).await);
        let view = async || {
            self.has_opened_projects.get_or_init(open).await;
            View::of(&self.token, head.uri.query().unwrap_or_default())
        };
        let (known, unknown) = (head.headers.get(header::IF_NONE_MATCH), StatusCode::NOT_FOUND);
        match (&head.method, is(&self.token).then_some(file)) {
            (&Method::GET | &Method::HEAD, Some("")) => self.show(forge, view().await, known).await,
            (&Method::POST, Some("")) => self.act(forge, view().await, body).await,
            (&Method::GET, Some("style.css")) => reply(StatusCode::OK, "text/css; charset=utf-8", html::STYLE),
            (&Method::GET, Some("live.js")) => reply(StatusCode::OK, "text/javascript", include_str!("live.js")),
            (&Method::GET, Some("icon.svg")) => reply(StatusCode::OK, "image/svg+xml", include_str!("icon.svg")),
            _ => reply(unknown, TEXT, "This is not the address of Forge's dashboard. `forgectl ui` opens it.\n"),
        }
    }

    /// An open page asks several times a second, so it is rendered only when something may have changed.
    async fn show(&self, forge: &Arc<Forge>, view: View, known: Option<&HeaderValue>) -> Answer {
        let version = || {
            let period = clock::now().as_second() / FRESH_SECONDS;
            format!("\"{period}-{}-{}\"", forge.store.commits(), forge.calls.journal.changes())
        };
        let (asked, link) = (Instant::now(), view.link());
        if known.is_some_and(|known| known.as_bytes() == version().as_bytes()) {
            return reply(StatusCode::NOT_MODIFIED, TEXT, "");
        }
        let (pages, rested) = &mut *self.rendered.lock().await;
        // A change of preferences makes no new version, and a page that is opened must show it.
        let is_fresh = |page: &&Page| page.begun >= asked || (known.is_some() && page.version == version());
        if let Some(page) = pages.get(&link).filter(is_fresh) {
            return page.answer.clone();
        }
        tokio::time::sleep_until(rested.filter(|_| known.is_some()).unwrap_or(asked)).await;
        let (begun, version) = (Instant::now(), version());
        let answer = with("etag", version.clone(), render(forge, view, Ok(String::new())).await);
        let answer = with("server-timing", format!("render;dur={}", begun.elapsed().as_secs_f64() * 1e3), answer);
        *rested = Some(Instant::now() + (begun.elapsed() * REST).min(LONGEST_REST));
        if pages.len() >= KEPT_PAGES {
            pages.clear();
        }
        pages.insert(link, Page { begun, version, answer: answer.clone() });
        answer
    }

    async fn act(&self, forge: &Arc<Forge>, view: View, form: Incoming) -> Answer {
        let Ok(form) = Limited::new(form, MAX_FORM_BYTES).collect().await else {
            return reply(StatusCode::PAYLOAD_TOO_LARGE, TEXT, "This is too long for a rating.\n");
        };
        let said = pages::routing::act(forge, &form.to_bytes()).await;
        self.rendered.lock().await.0.clear();
        render(forge, view, said).await
    }
}

async fn render(forge: &Arc<Forge>, view: View, said: Result<String, Error>) -> Answer {
    let (forge, status) = (Arc::clone(forge), said.as_ref().map_or_else(status_of, |_| StatusCode::OK));
    let said = said.unwrap_or_else(|error| format!("Nothing was changed: {error}."));
    let page = blocking(move || {
        let shown = pages::content(&forge, &view);
        Ok(reply(shown.as_ref().map_or_else(status_of, |_| status), PAGE, view.page(shown, &said)))
    });
    page.await.unwrap_or_else(|error| reply(status_of(&error), TEXT, error.to_string()))
}

fn with(header: &'static str, value: String, mut answer: Answer) -> Answer {
    answer.headers_mut().extend(HeaderValue::try_from(value).map(|value| (HeaderName::from_static(header), value)));
    answer
}

fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Unmet(_) | Error::OverBudget(_) => StatusCode::CONFLICT,
        Error::Store(_) | Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
