//! A request's way to the provider: decide, reserve, persist, splice.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forge_api::v1;
use forge_context::{CLEARING_BETA, Call, Conversation, Technique, decide};
use forge_models::Tokens;
use forge_wire::{Format, Request, Splice, quote};

use super::exchange::{Decided, Exchange};
use super::persist::{Persisting, find_prior};
use super::rejections::{Edit, Edits};
use super::{Job, Lane, subagent};
use crate::{Error, Forge, budgets};

/// A larger request is scanned off the async threads.
const QUICK_REQUEST_BYTES: usize = 2 << 20;
pub(super) const MAX_MODEL_BYTES: usize = 256;
/// Where each API limits its output.
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// A request that is ready to be sent.
pub struct Prepared {
    /// `None` if it goes as it came.
    pub body: Option<Vec<u8>>,
    pub beta: Option<&'static str>,
    /// Forge asked for the stream's usage, and the client did not.
    pub asks_for_usage: bool,
    pub exchange: Exchange,
}

pub fn parse(body: &[u8], format: Option<Format>) -> Result<Request<'_>, forge_wire::Error> {
    let parse = || Request::parse(body, format);
    if body.len() <= QUICK_REQUEST_BYTES { parse() } else { tokio::task::block_in_place(parse) }
}

/// Much new text is tokenized on another thread, which scans the body again since it cannot borrow the request.
async fn analyze(forge: &Arc<Forge>, request: &Request<'_>, body: &Bytes) -> Conversation {
    if let Some(conversation) = forge.contexts.analyzer.read_if_quick(request) {
        return conversation;
    }
    let (shared, body, format) = (Arc::clone(forge), body.clone(), request.format());
    let read = move || shared.contexts.analyzer.read(&Request::parse(&body, Some(format)).expect("it has parsed once"));
    forge.contexts.slowly(read).await
}

/// `request` is `body`, parsed. It fails only if the budget refuses the call.
pub async fn prepare(forge: &Arc<Forge>, job: &Job, request: &Request<'_>, body: &Bytes) -> Result<Prepared, Error> {
    let (contexts, store, settings) = (&forge.contexts, &*forge.store, job.project.settings());
    let mut job = job.clone();
    if job.subagent.is_some() && settings.preferences.routing.enabled {
        job.origin.unit = Some(subagent::unit());
    }
    let id = request.model().filter(|id| id.len() <= MAX_MODEL_BYTES);
    let asked = settings.catalog.model(id.as_deref().or(job.model.as_deref()).unwrap_or_default());
    let routed = contexts.subagents.model(&job, &settings, request, &asked, &contexts.rejections).await;
    let model = routed.clone().unwrap_or_else(|| asked.clone());

    let conversation = analyze(forge, request, body).await;
    let prior = find_prior(forge, &job, &conversation, &model);
    let policy = super::settings(&settings.preferences);
    let mut rejected = contexts.rejections.at(store, &job.upstream, &model.id);
    if let Some(id) = prior.as_ref().map(|prior| prior.snapshot().state.conversation_id()) {
        rejected.extend(contexts.rejections.in_conversation(store, &job.upstream, &model.id, &id));
    }
    rejected.extend(job.suspects.iter().map(|suspect| suspect.edit));
    // A history may fit its window only with its masks, so they go only if this very request was rejected for them.
    let held = |edit: Edit| matches!(edit, Edit::Policy(Technique::Masks | Technique::Clearing)) && !job.suspects(edit);
    let refused: Vec<_> = rejected.iter().filter(|edit| !held(**edit)).filter_map(|edit| edit.technique()).collect();
    let call = Call {
        habits: contexts.habits(store),
        can_store: store.failure().is_none(),
        observe: job.lane == Lane::Observed,
        compaction: job.compaction,
        recall_tool: job.recall_tool,
        refused: &refused,
        hold_masks: rejected.iter().copied().any(held),
        uncached: job.uncached,
        ..Call::new(&policy, &model, Duration::try_from(job.time.as_duration()).unwrap_or_default())
    };
    let plan = decide(&conversation, prior.as_ref().map(|prior| &prior.snapshot().state), &call);

    let limit = OUTPUT_LIMITS.iter().find_map(|key| request.root().get(key)?.raw().parse().ok()).map(Tokens);
    let expected = contexts.expectations.cost(job.project.key(), &model, plan.forecast.usage, limit);
    let mut exchange = Exchange::open(forge, &job, request.format(), model.clone(), plan.forecast.usage, expected)?;

    let persisting = Persisting { forge, job: &job, request, conversation: &conversation, prior: prior.as_ref() };
    let (plan, filed) = persisting.run(plan, call).await;

    let mut splice = Splice::new(request);
    plan.apply(&conversation, &mut splice);
    let mut own_changes = Vec::new();
    if let Some(routed) = &routed {
        splice.set(request.root(), "model", &quote(&routed.id));
        own_changes.push(change("model", format!("this sub-agent runs on {} in place of {}", routed.id, asked.id)));
    }
    let asks_for_usage = job.lane == Lane::Gateway && !rejected.contains(&Edit::Usage) && ask_for_usage(&mut splice);
    if asks_for_usage && plan.state.calls() == 1 {
        own_changes.push(change("usage", "asked for the stream's usage, which the client is not shown".into()));
    }
    let (edited, beta) = (splice.finish(), plan.clearing.is_some().then_some(CLEARING_BETA));
    let edits = if edited.is_some() { Edits::of(&plan, asks_for_usage, routed.is_some()) } else { Edits::default() };
    let session = Some(job.origin.session.as_str()).filter(|session| !session.is_empty());
    let seen = budgets::watch::request(forge, &job.project, session, request.format(), body.clone(), job.time);
    exchange.decide(Decided { plan, filed, edits, seen }, own_changes);
    Ok(Prepared { body: edited, beta, asks_for_usage, exchange })
}

fn change(kind: &str, detail: String) -> v1::Change {
    v1::Change { kind: kind.into(), detail, reference: None }
}

/// A Chat Completions stream reports its usage only on request.
fn ask_for_usage(splice: &mut Splice<'_>) -> bool {
    let request = splice.request();
    if request.format() != Format::Chat || !request.streams() {
        return false;
    }
    match request.root().get("stream_options").filter(|options| options.is_object()) {
        Some(options) if options.flag("include_usage") => return false,
        Some(options) => splice.set(options, "include_usage", "true"),
        None => splice.set(request.root(), "stream_options", r#"{"include_usage":true}"#),
    }
    true
}
