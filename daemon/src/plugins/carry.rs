//! Requests that a plugin hands over as they leave its agent. They take the gateway's steps, and the agent sends them.

use std::collections::HashMap;
use std::mem;

use bytes::Bytes;
use forge_wire::response::Reader;
use forge_wire::{Format, Route};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Response};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::Visit;
use super::metering::LONGEST_WAIT;
use crate::calls::{Call, Flight, Hints, Lane, Outbound};
use crate::error::Error;
use crate::recent::Recent;
use crate::upstream::{Endpoint, QuotaReport, Upstream};

/// How many conversations, and how large in all, can send only what is new. Any other sends its next request whole.
const BASES: usize = 32;
const BASES_BYTES: usize = 8 << 20;
/// The provider leaves no stub to say so.
const CLEARED: &str = "[Forge: older tool results are now cleared from the context. `forgectl recall PATH`, or a command \
    in place of PATH, prints one again without running the tool.]";

pub struct Carried {
    calls: Mutex<HashMap<String, Stage>>,
    /// By a call's id, its request as the agent wrote it and as it was sent.
    bases: Mutex<Recent<String, Base>>,
}

type Base = (Bytes, Bytes);

enum Stage {
    /// With the request, and the one that was sent before it.
    Preparing(JoinHandle<(Flight, Result<Outbound, Error>)>, Base),
    Awaited,
    Sent(Box<Flight>),
    /// An edit was rejected, and the request is to come again.
    Again(Box<Flight>),
}

#[derive(Debug, PartialEq)]
pub struct Patch {
    pub keep_front: usize,
    pub text: String,
    pub keep_back: usize,
}

pub struct Outgoing {
    pub upstream: Upstream,
    pub path: String,
    pub base: Option<String>,
    pub body: Patch,
    pub compaction: bool,
    pub local: bool,
}

pub enum Order {
    Send { edit: Option<Patch>, beta: Option<&'static str>, notes: &'static str },
    Refuse(String),
    Wait,
    Resend,
    Nothing,
}

impl Default for Carried {
    fn default() -> Self {
        Self { calls: Mutex::default(), bases: Mutex::new(Recent::new(BASES, BASES_BYTES)) }
    }
}

impl Visit {
    /// Begins to prepare a request. `Err` is the order if that cannot be.
    pub fn take_request(&self, id: &str, request: Outgoing) -> Result<(), Order> {
        let carried = &self.forge.plugins.carried;
        let route = Route::of(&request.path).filter(|_| self.has_levers()).ok_or(Order::Nothing)?;
        let base = request.base.map_or(Some(Base::default()), |base| carried.bases.lock().pop(&base));
        let (asked, sent) = base.ok_or(Order::Resend)?;
        let body = request.body.onto(&asked).ok_or(Order::Resend)?;

        let again = carried.calls.lock().remove(id);
        let mut flight = if let Some(Stage::Again(flight)) = again {
            *flight
        } else {
            let hints = Hints {
                compaction: request.compaction,
                local: request.local,
                model: route.model.map(Into::into),
                ..Hints::default()
            };
            let mut flight = self.begin(Lane::Plugin, hints);
            let regional = request.upstream.is_regional(&request.path);
            flight.call.endpoint = Endpoint { upstream: Some(request.upstream), dialect: route.format, regional };
            flight
        };
        let base = (body.clone(), sent);
        let preparing = tokio::spawn(async move {
            let outbound = flight.prepare(&body).await;
            (flight, outbound)
        });
        carried.calls.lock().insert(id.to_owned(), Stage::Preparing(preparing, base));
        let (own, id) = (id.to_owned(), id.to_owned());
        self.watch(
            move |plugins| plugins.carried.calls.lock().contains_key(&own),
            move |plugins| drop(plugins.carried.calls.lock().remove(&id)),
        );
        Ok(())
    }

    /// What has become of the request.
    pub async fn prepared(&self, id: &str) -> Order {
        let carried = &self.forge.plugins.carried;
        let stage = carried.calls.lock().get_mut(id).map(|stage| mem::replace(stage, Stage::Awaited));
        let Some(Stage::Preparing(mut preparing, (asked, before))) = stage else { return Order::Resend };
        let (flight, Outbound { body, beta, .. }) = match tokio::time::timeout(LONGEST_WAIT, &mut preparing).await {
            Ok(Ok((flight, Ok(outbound)))) => (flight, outbound),
            Ok(failed) => {
                carried.calls.lock().remove(id);
                let Ok((_, Err(why))) = failed else { return Order::Nothing };
                return Order::Refuse(why.to_string());
            }
            Err(_) => {
                carried.calls.lock().insert(id.to_owned(), Stage::Preparing(preparing, (asked, before)));
                return Order::Wait;
            }
        };
        let edit = body.as_ref().map(|body| Patch::between(&before, body));
        let is_news = || !String::from_utf8_lossy(&asked).contains(CLEARED);
        let notes = if beta.is_some() && flight.call.has_new_masks && is_news() { CLEARED } else { "" };
        let (bytes, base) = (asked.len(), (asked.clone(), body.map_or(asked, Bytes::from)));
        carried.bases.lock().put(id.to_owned(), base, bytes);
        carried.calls.lock().insert(id.to_owned(), Stage::Sent(Box::new(flight)));
        Order::Send { edit, beta, notes }
    }

    /// Books the call. One that this daemon never saw is left to its transcript.
    pub fn take_response(&self, id: &str, response: Option<Response<String>>) -> Order {
        let calls = &self.forge.plugins.carried.calls;
        let Some(Stage::Sent(mut flight)) = calls.lock().remove(id) else { return Order::Nothing };
        let Some(response) = response else {
            flight.fail(None, &[]);
            return Order::Nothing;
        };
        let (status, body) = (response.status().as_u16(), response.body().as_bytes());
        flight.answered(QuotaReport::read(&kind_of_login(&flight.call), &[], &response).as_ref());
        if response.status().is_success() {
            let report = Reader::read(flight.call.endpoint.dialect, body);
            drop(flight.settle(Some(status), &report, !report.usage_is_final));
        } else if let Some(suspect) = flight.fail(Some(status), body) {
            flight.retry(suspect);
            calls.lock().insert(id.to_owned(), Stage::Again(flight));
            return Order::Resend;
        }
        Order::Nothing
    }

    /// Keeps what is about to be compacted, and gives the notes for what follows.
    pub async fn take_history(&self, history: String) -> String {
        if !self.has_levers() {
            return String::new();
        }
        self.forge.conversations.take_in(&self.agent, history.into(), Format::Anthropic).await;
        self.forge.conversations.notes(&self.agent).await
    }
}

/// The headers by which a quota's reader knows such a login, without the login.
fn kind_of_login(call: &Call) -> HeaderMap {
    let is_claudes = call.origin.subscription && call.endpoint.dialect == Format::Anthropic;
    is_claudes.then(|| (AUTHORIZATION, HeaderValue::from_static("Bearer sk-ant-oat"))).into_iter().collect()
}

impl Patch {
    /// `None` if it keeps more than there is.
    fn onto(&self, old: &[u8]) -> Option<Bytes> {
        let (front, rest) = old.split_at_checked(self.keep_front)?;
        Some([front, self.text.as_bytes(), &rest[rest.len().checked_sub(self.keep_back)?..]].concat().into())
    }

    /// `new` is text.
    fn between(old: &[u8], new: &[u8]) -> Self {
        const STEP: usize = 256;
        let text = String::from_utf8_lossy(new);
        let same = old.chunks_exact(STEP).zip(new.chunks_exact(STEP)).take_while(|(old, new)| old == new);
        let front = text.floor_char_boundary(same.count() * STEP);
        let backs = old[front..].rchunks_exact(STEP).zip(new[front..].rchunks_exact(STEP));
        let end = text.ceil_char_boundary(new.len() - backs.take_while(|(old, new)| old == new).count() * STEP);
        Self { keep_front: front, text: text[front..end].to_owned(), keep_back: new.len() - end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_little_more_than_what_is_new_and_cuts_no_character() {
        let long = "测试 é".repeat(500);
        let texts =
            [String::new(), long.clone(), format!("{long}新{long}"), format!("{long}{long}"), format!("a{long}")];
        for (old, new) in texts.iter().flat_map(|old| texts.iter().map(move |new| (old, new))) {
            let patch = Patch::between(old.as_bytes(), new.as_bytes());
            assert_eq!(patch.onto(old.as_bytes()).unwrap(), new.as_bytes());
            assert!(patch.text.len() <= new.len().saturating_sub(old.len()) + 520);
        }
        assert_eq!(Patch { keep_front: 2, text: String::new(), keep_back: 2 }.onto(b"abc"), None);
    }
}
