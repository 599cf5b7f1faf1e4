//! The gateway's keep-alives: the last request again, with no output, admitted and booked like any call.
//!
//! That request has the user's key, so it is held in memory alone, and only while one is due.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use forge_context::{Event, Login, Purpose, Technique};
use forge_models::{Tokens, Usage};
use forge_wire::response::{Reader, Report};
use forge_wire::{Format, Request, Splice};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;

use super::Launch;
use crate::calls::{Call, Calls, Flight, Hints, Lane, parse};
use crate::clock;
use crate::sessions::Session;
use crate::store::{Batch, Key};
use crate::upstream::{Suspect, Target};

const PATIENCE: Duration = Duration::from_secs(60);
const REASON: &str = "A keep-alive: the agent is likely to be back, and a read costs less than a rebuild.";
const ANSWER_BYTES: usize = 1 << 20;
/// Over all agents. The oldest go first.
pub(super) const HELD_BYTES: usize = 16 << 20;
pub(super) const HELD_REQUESTS: usize = 256;

/// A request as it was sent.
pub struct Resend {
    session: Arc<Session>,
    /// `None` if the agent was not started by Forge.
    pub(super) launch: Option<Weak<Launch>>,
    /// The record that each keep-alive starts from.
    call: Call,
    target: Target,
    headers: HeaderMap,
    body: Bytes,
}

impl Resend {
    /// The same request, asking for no output.
    fn silenced(&self) -> Option<Vec<u8>> {
        let request = parse(&self.body, Some(Format::Anthropic)).ok()?;
        let mut splice = Splice::new(&request);
        splice.set(request.root(), "max_tokens", "0");
        if request.streams() {
            splice.set(request.root(), "stream", "false");
        }
        splice.finish().ok()?
    }
}

/// Whether the provider takes this request with `max_tokens: 0`.
pub fn can_be_repeated(request: &Request<'_>) -> bool {
    let root = request.root();
    let is = |key, kind| root.get(key).is_some_and(|value| value.is("type", kind));
    let needs_output = is("thinking", "enabled")
        || is("tool_choice", "any")
        || is("tool_choice", "tool")
        || root.get("output_config").and_then(|config| config.get("format")).is_some()
        || root.get("compaction").is_some();
    request.format() == Format::Anthropic && !needs_output && !request.hides_history()
}

fn timer(key: &Key) -> String {
    format!("keep alive {key:?}")
}

impl Calls {
    pub(super) fn hold(self: &Arc<Self>, key: Key, resend: Resend, due: Duration) {
        if resend.launch.as_ref().is_some_and(|launch| launch.strong_count() == 0) {
            return;
        }
        let (timeline, bytes) = (resend.session.timeline(), resend.body.len());
        // The timer of one that is pushed out finds nothing to send.
        self.lives.held.lock().put(key.clone(), resend, bytes);
        let (calls, due) = (Arc::clone(self), Timestamp::UNIX_EPOCH.saturating_add(due).unwrap_or_default());
        self.scheduler.set(timer(&key), timeline, due, move |now| calls.wake(key, now));
    }

    pub(super) fn release(&self, key: &Key) {
        if self.lives.held.lock().pop(key).is_some() {
            self.scheduler.cancel(&timer(key));
        }
    }

    /// Their agents are gone.
    pub(super) fn release_all(&self, is_gone: impl Fn(&Resend) -> bool) {
        let gone = |(key, resend): (&Key, &Resend)| is_gone(resend).then(|| (key.clone(), resend.session.clone()));
        let (all, mut batch): (Vec<_>, _) =
            (self.lives.held.lock().iter().filter_map(gone).collect(), Batch::default());
        for (key, session) in all {
            let now = session.stated_time().unwrap_or_else(clock::now);
            self.drive(&session.project, &key, now, Event::Ended, &mut batch, |_| ());
        }
        drop(self.store.commit(batch));
    }

    /// Nothing that came through a lasting URL so far is sent again.
    pub fn forget_callers(&self) {
        self.release_all(|resend| resend.launch.is_none());
    }

    async fn wake(self: Arc<Self>, key: Key, now: Timestamp) {
        let Some(resend) = self.lives.held.lock().pop(&key) else { return };
        let (session, mut batch) = (Arc::clone(&resend.session), Batch::default());
        let (actions, life) = self.drive(&session.project, &key, now, Event::Woken, &mut batch, |_| ());
        drop(self.store.commit(batch));
        if actions.keep_warm {
            let mut call = resend.call.clone();
            call.hints.time = session.stated_time().map(|_| now);
            self.begin(Arc::clone(&session.project), session, call).keep_alive(resend, life.usage()).await;
        }
    }
}

impl Flight {
    /// Holds the request that is about to be sent, if a keep-alive may have to repeat it.
    pub fn hold_for_keep_alive(&mut self, target: &Target, headers: &HeaderMap, body: &Bytes) {
        let may = self.call.hints.abilities.is_some_and(|can| can.keeps_warm && can.login == Login::Key);
        self.resend = (may && self.purpose == Purpose::Work).then(|| {
            let Call { endpoint, origin, hints, model, conversation, .. } = self.call.clone();
            let (hints, reasons) = (Hints { keep_alive: true, prompt: None, ..hints }, vec![REASON.into()]);
            Resend {
                session: Arc::clone(&self.session),
                launch: self.calls.launch_of(&self.session).as_ref().map(Arc::downgrade),
                call: Call {
                    lane: Lane::Own,
                    endpoint,
                    origin,
                    hints,
                    model,
                    conversation,
                    reasons,
                    ..Call::default()
                },
                target: target.clone(),
                headers: headers.clone(),
                body: body.clone(),
            }
        });
    }

    /// Settling it sets the timer for the next.
    async fn keep_alive(mut self, resend: Resend, expected: Usage) -> Option<()> {
        let (body, model) = (resend.silenced()?, self.project.settings().catalog.model(&self.call.model));
        self.continues = true;
        self.reserve(model, expected, Some(Tokens::ZERO)).await.ok()?;
        let (status, report) = tokio::time::timeout(PATIENCE, self.resend(&resend, body)).await.ok()??;
        let is_billed = status == 200 && report.usage.is_some();
        self.resend = is_billed.then_some(resend);
        // Being busy or out of credit says nothing of keep-alives.
        if !is_billed && matches!(status, 200 | 400 | 404 | 422) {
            self.give_up_keep_alives();
        }
        if status != 200 {
            return self.fail(Some(status), &[]).and(None);
        }
        drop(self.settle(Some(status), &report, false));
        (!self.actions.notices.is_empty()).then(|| self.give_up_keep_alives())
    }

    async fn resend(&mut self, resend: &Resend, body: Vec<u8>) -> Option<(u16, Report)> {
        let mut headers = resend.headers.clone();
        headers.remove(http::header::CONTENT_ENCODING);
        if let Some(time) = self.call.hints.time {
            headers.insert("x-forge-time", HeaderValue::from(time.as_second()));
        }
        self.counted = Some(self.session.begin_call(self.call.origin.subscription));
        self.depart();
        let (head, body) = match resend.target.send(headers, body.into()).await {
            Ok(response) => response.into_parts(),
            Err(unanswered) if unanswered.was_sent => return None,
            Err(_) => return self.fail(None, &[]).and(None),
        };
        let body = Limited::new(body, ANSWER_BYTES).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
        Some((head.status.as_u16(), Reader::read(Format::Anthropic, &body)))
    }

    /// For this conversation, or if it has happened in another, for the model at this upstream.
    fn give_up_keep_alives(&mut self) {
        let (call, mut batch) = (&mut self.call, Batch::default());
        let suspect = Suspect { edit: Technique::KeepAlive, named: false };
        let (place, scope) = (call.place(), self.calls.reject(&mut batch, call, &call.model, suspect));
        drop(self.calls.store.commit(batch));
        let notice =
            format!("{place} did not take a keep-alive as a read of its cache, so Forge sends no more {scope}.");
        self.project.events.notice(&notice);
        call.reasons.push(notice);
    }
}
