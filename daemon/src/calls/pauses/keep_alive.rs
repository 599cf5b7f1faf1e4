//! One keep-alive: the last request again, with no output, admitted and booked like any call.

use std::time::Duration;

use bytes::Bytes;
use forge_context::{Pause, Technique};
use forge_models::{Model, Tokens, Usd, Vendor};
use forge_wire::response::{Reader, Report};
use forge_wire::{Format, Request, Splice};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Limited};

use super::since_epoch;
use crate::calls::{Flight, parse};
use crate::ledger::Origin;
use crate::store::Batch;
use crate::upstream::{Suspect, Target};

const PATIENCE: Duration = Duration::from_secs(60);
const ANSWER_BYTES: usize = 1 << 20;

/// A request as it was sent.
#[derive(Clone)]
pub struct Resend {
    target: Target,
    headers: HeaderMap,
    body: Bytes,
    pub origin: Origin,
}

impl Resend {
    pub fn len(&self) -> usize {
        self.body.len()
    }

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
pub fn can_be_kept_alive(request: &Request<'_>, model: &Model) -> bool {
    let root = request.root();
    let is = |key, kind| root.get(key).is_some_and(|value| value.is("type", kind));
    let needs_output = is("thinking", "enabled")
        || is("tool_choice", "any")
        || is("tool_choice", "tool")
        || root.get("output_config").and_then(|config| config.get("format")).is_some()
        || root.get("compaction").is_some();
    let is_claude = request.format() == Format::Anthropic && model.vendor == Vendor::Anthropic && model.price.is_some();
    is_claude && !needs_output && !request.hides_history()
}

impl Flight {
    /// Holds the request that is about to be sent, if a keep-alive may have to repeat it.
    pub fn hold_for_keep_alive(&mut self, target: &Target, headers: &HeaderMap, body: &Bytes) {
        if self.rejoined.keeps_alive() {
            let (target, origin) = (target.clone(), self.call.origin.clone());
            self.rejoined.resend = Some(Resend { target, headers: headers.clone(), body: body.clone(), origin });
        }
    }

    /// Returns what it saved, which is a loss, or none if it was not answered.
    pub(super) async fn keep_alive(mut self, resend: Resend, pause: &mut Pause, model: &Model) -> Option<Usd> {
        let body = resend.silenced()?;
        self.call.model.clone_from(&model.id);
        self.call.conversation = Some(pause.state().conversation_id());
        self.call
            .reasons
            .push("A keep-alive: the agent is likely to be back, and a read costs less than a rebuild.".into());
        self.reserve(model.clone(), pause.usage(), Some(Tokens::ZERO)).await.ok()?;
        let now = since_epoch(self.call.hints.time.unwrap_or_else(|| self.calls.clock.now()));
        if !pause.is_warm(now) {
            return None;
        }
        let (status, report) = tokio::time::timeout(PATIENCE, self.resend(resend, body)).await.ok()??;
        let Some(usage) = report.usage.filter(|_| status == 200) else {
            // Being busy or out of credit says nothing of keep-alives.
            if status == 200 || matches!(status, 400 | 404 | 422) {
                self.give_up_keep_alives("refused a keep-alive");
            }
            return if status == 200 {
                self.settle(Some(status), &report, false).and(None)
            } else {
                self.fail(Some(status), &[]).and(None)
            };
        };
        let settled = pause.kept_alive(now, model, &usage);
        if !settled.notices.is_empty() {
            self.give_up_keep_alives("did not treat a keep-alive as a read of its cache");
        }
        drop(self.settle(Some(status), &report, false));
        settled.saved
    }

    async fn resend(&mut self, Resend { target, mut headers, .. }: Resend, body: Vec<u8>) -> Option<(u16, Report)> {
        headers.remove(http::header::CONTENT_ENCODING);
        if let Some(time) = self.call.hints.time {
            headers.insert("x-forge-time", HeaderValue::from(time.as_second()));
        }
        self.counted = Some(self.session.begin_call(self.call.endpoint.login));
        self.depart();
        let (head, body) = match target.send(headers, body.into()).await {
            Ok(response) => response.into_parts(),
            Err(unanswered) if unanswered.was_sent => return None,
            Err(_) => return self.fail(None, &[]).and(None),
        };
        let body = Limited::new(body, ANSWER_BYTES).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
        Some((head.status.as_u16(), Reader::read(Format::Anthropic, &body)))
    }

    /// For this conversation, or if it has happened in another, for the model at this upstream.
    fn give_up_keep_alives(&mut self, why: &str) {
        let (call, mut batch) = (&mut self.call, Batch::default());
        let (place, conversation) = (call.place(), call.conversation.as_deref().unwrap_or_default());
        let suspect = Suspect { edit: Technique::KeepAlive, named: false };
        let everywhere = self.calls.rejections.add(&mut batch, [&place, &call.model, conversation], suspect);
        drop(self.calls.store.commit(batch));
        let scope = if everywhere { format!("for {} there", call.model) } else { "in this conversation".to_owned() };
        let notice = format!("{place} {why}, so Forge sends no more {scope}.");
        self.project.events.notice(&notice);
        call.reasons.push(notice);
    }
}
