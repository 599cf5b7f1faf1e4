//! A request's way to the provider: parse, decide, reserve, persist, splice.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use forge_context::{CLEARING_BETA, Conversation, Plan, Technique, decide, estimate_unread};
use forge_models::{Extras, Model, Tokens, Usage};
use forge_wire::{Format, Kind, Request, Splice, quote};
use futures_util::FutureExt;

use super::call::CallStatus;
use super::lives::since_epoch;
use super::{Flight, Lane};
use crate::conversations::Filed;
use crate::error::Error;

/// A larger request is scanned off the async threads.
const QUICK_REQUEST_BYTES: usize = 2 << 20;
const MAX_MODEL_BYTES: usize = 256;
/// Where each API limits its output.
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// Prices the reservation for an unreadable request in which no model can be found.
const ASSUMED_MODEL: &str = "claude-sonnet-4-6";
/// The edits on which no later request depends.
const OPTIONAL_EDITS: [Technique; 4] =
    [Technique::Breakpoints, Technique::Lifetime, Technique::CacheKey, Technique::Usage];

/// How a request differs from the client's own.
#[derive(Default)]
pub struct Outbound {
    /// `None` if it goes as it came.
    pub body: Option<Vec<u8>>,
    pub beta: Option<&'static str>,
    /// Forge asked for the stream's usage, and the client did not.
    pub asks_for_usage: bool,
}

pub fn parse(body: &[u8], format: Option<Format>) -> Result<Request<'_>, forge_wire::Error> {
    let parse = || Request::parse(body, format);
    if body.len() <= QUICK_REQUEST_BYTES { parse() } else { tokio::task::block_in_place(parse) }
}

impl Flight {
    /// It fails only if the budget refuses the call. A request that Forge cannot read goes as it came.
    pub async fn prepare(&mut self, body: &Bytes) -> Result<Outbound, Error> {
        let read = async {
            let request = parse(body, Some(self.call.endpoint.dialect)).map_err(|error| error.to_string())?;
            Ok(self.prepare_parsed(&request, body).await)
        };
        // A fault in Forge must not cost the user a request that would have worked without it.
        match AssertUnwindSafe(read).catch_unwind().await.unwrap_or_else(|_| Err("Forge failed on it".to_owned())) {
            Ok(outcome) => outcome,
            Err(cause) => self.prepare_unread(body, &cause).await,
        }
    }

    /// Unless the path names the model, the response will tell it.
    pub async fn prepare_unread(&mut self, body: &[u8], cause: &str) -> Result<Outbound, Error> {
        let catalog = &self.project.settings().catalog;
        let forecast = Usage { input: estimate_unread(body), ..Usage::default() };
        let known = self.call.hints.model.clone();
        self.attempt = None;
        self.reserve(catalog.model(known.as_deref().or(named_model(body)).unwrap_or(ASSUMED_MODEL)), forecast, None)
            .await?;
        self.attempt.iter_mut().for_each(|attempt| attempt.model = catalog.model(known.as_deref().unwrap_or_default()));
        self.call.reasons.push(format!("Forwarded untouched, because {cause}."));
        self.record(CallStatus::Pending);
        Ok(Outbound::default())
    }

    /// `request` is `body`, parsed.
    pub(super) async fn prepare_parsed(&mut self, request: &Request<'_>, body: &Bytes) -> Result<Outbound, Error> {
        for new_edits in [true, false] {
            if let Some(outbound) = self.edit(request, body, new_edits).await? {
                return Ok(outbound);
            }
        }
        self.prepare_unread(body, "Forge's edits overlap").await
    }

    /// `None` if the edits overlap, which is a fault. Without `new_edits`, only the masks of earlier calls are made.
    async fn edit(&mut self, request: &Request<'_>, body: &Bytes, new_edits: bool) -> Result<Option<Outbound>, Error> {
        let (calls, project, session) = (self.calls.clone(), self.project.clone(), self.session.clone());
        let (conversations, policy) = (&calls.conversations, project.settings().preferences.context.clone());
        let (model, asked) = self.identify(request).await;
        let conversation = conversations.analyze(request, body).await;
        let mut resumed =
            conversations.resume(&project, &session.name, self.call.space(), request, &conversation, &model);
        resumed.agent_session = session.agent_id.as_deref();

        let known_as = resumed.prior().map(|state| state.conversation_id());
        self.call.reasons.clear();
        let course = self.rejoin(request, &model, known_as.as_deref());
        let (held, refused) = self.left_out(known_as.as_deref(), new_edits);
        let facts =
            forge_context::CallContext { course, hold_masks: held, refused: &refused, ..self.facts(&policy, &model) };
        let plan = decide(&conversation, resumed.prior(), &facts);

        self.reserve_for(request, &plan).await?;

        if self.call.hints.compaction && self.call.lane == Lane::Gateway && policy.compact_by_price {
            conversations.take_in(&self.agent(), body.clone(), request.format()).await;
        }
        let (plan, filed) = resumed.persist(plan, facts).await;
        self.note(&plan, &model);
        self.call.reasons.extend((!new_edits).then(|| "Forge's new edits overlapped, so it left them out.".into()));

        let outbound = self.splice((request, &conversation), (plan, filed), asked.as_deref(), &refused);
        if outbound.is_some() {
            self.record(CallStatus::Pending);
            calls.journal.hold(&self.call.id, body.clone());
        }
        Ok(outbound)
    }

    /// Finds the call's model and its turn. If a sub-agent gets another model than it asked for, that one comes second.
    async fn identify(&mut self, request: &Request<'_>) -> (Model, Option<String>) {
        let (settings, id) = (self.project.settings(), request.model().filter(|id| id.len() <= MAX_MODEL_BYTES));
        let (catalog, id) = (&settings.catalog, id.as_deref().or(self.call.hints.model.as_deref()).unwrap_or_default());
        let asked = if self.call.hints.local { catalog.local_model(id) } else { catalog.model(id) };
        let routed = self.subagent_model(&settings, request, &asked).await;
        let model = routed.clone().unwrap_or_else(|| asked.clone());
        // Titles and summaries offer no tools.
        let has_tools = request.blocks().first().is_some_and(|block| block.kind == Kind::ToolDefinition);
        self.call.is_main = self.call.hints.subagent.is_none() && (has_tools || request.turns() > 0);
        self.call.model.clone_from(&model.id);
        self.join_turn(request, &asked, &model);
        (model, routed.map(|_| asked.id))
    }

    /// Whether to make no new masks, and the edits to go without.
    fn left_out(&self, known_as: Option<&str>, new_edits: bool) -> (bool, Vec<Technique>) {
        let call = &self.call;
        let mut rejected = self.calls.rejections.at(&call.place(), &call.model, known_as);
        rejected.extend(call.suspects.iter().map(|suspect| suspect.edit));
        rejected.extend(OPTIONAL_EDITS.iter().filter(|_| !new_edits));
        // A history may fit its window only with its masks, so they go only if this very request was rejected for them.
        let (held, refused): (Vec<_>, Vec<_>) = (rejected.into_iter())
            .partition(|edit| matches!(edit, Technique::Masks | Technique::Clearing) && !call.suspects(*edit));
        (!held.is_empty() || !new_edits, refused)
    }

    fn facts<'a>(&self, policy: &'a forge_context::Settings, model: &'a Model) -> forge_context::CallContext<'a> {
        let (call, readings) = (&self.call, &self.calls.keep_readings);
        forge_context::CallContext {
            abilities: call.hints.abilities.unwrap_or_default(),
            can_store: self.calls.store.failure().is_none(),
            observe: call.lane == Lane::Observed,
            compaction: call.hints.compaction,
            recall_tool: call.hints.recall_tool,
            uncached: call.hints.uncached,
            keep_readings: readings.value(&readings.key([call.place().as_str()])),
            ..forge_context::CallContext::new(policy, model, since_epoch(call.time))
        }
    }

    async fn reserve_for(&mut self, request: &Request<'_>, plan: &Plan) -> Result<(), Error> {
        let limit = OUTPUT_LIMITS.iter().find_map(|key| request.root().get(key)?.raw().parse().ok()).map(Tokens);
        let extras = Extras { service: request.service(), regional: self.call.endpoint.regional, ..Extras::default() };
        let model = self.project.settings().catalog.surcharged(&self.call.model, &extras, self.priced_at());
        self.reserve(model, plan.forecast.usage, limit).await
    }

    /// Replaces only the bytes that change. If the edits overlap, the plan is withdrawn.
    fn splice(
        &mut self,
        (request, conversation): (&Request<'_>, &Conversation),
        (mut plan, filed): (Plan, Filed),
        asked: Option<&str>,
        refused: &[Technique],
    ) -> Option<Outbound> {
        let (mut splice, call) = (Splice::new(request), &mut self.call);
        plan.apply(conversation, &mut splice);
        if let Some(asked) = asked {
            splice.set(request.root(), "model", &quote(&call.model));
            plan.techniques.push(Technique::Model);
            call.changed("model", format!("this sub-agent runs on {} in place of {asked}", call.model), None);
        }
        let asks_for_usage =
            call.lane == Lane::Gateway && !refused.contains(&Technique::Usage) && ask_for_usage(&mut splice);
        if asks_for_usage {
            plan.techniques.push(Technique::Usage);
            if plan.state.calls() == 1 {
                call.changed("usage", "asked for the stream's usage, which the client is not shown".into(), None);
            }
        }
        let body = match splice.finish() {
            Ok(edited) => edited,
            Err(fault) => {
                tracing::error!("call {} goes without its new edits: {fault}", call.id);
                drop(self.calls.store.write(|batch| self.calls.conversations.states.withdraw(batch, filed)));
                call.changes.clear();
                self.attempt = None;
                return None;
            }
        };
        let beta = plan.clearing.is_some().then_some(CLEARING_BETA);
        if body.is_none() {
            plan.techniques.clear();
        }
        let attempt = self.attempt.as_mut()?;
        (attempt.forecast, attempt.decided) = (plan.forecast.usage, Some((plan, filed)));
        Some(Outbound { body, beta, asks_for_usage })
    }

    /// Writes what was decided into the record.
    fn note(&mut self, plan: &Plan, model: &Model) {
        let call = &mut self.call;
        for change in &plan.changes {
            call.changed(change.kind, change.detail.clone(), change.reference);
        }
        call.conversation = Some(plan.state.conversation_id());
        call.masked_results = plan.masks.iter().filter(|mask| mask.hides()).count() as u64;
        (call.removed_tokens, call.has_new_masks) = (plan.removed_tokens, plan.must_persist);
        call.reasons.splice(..0, plan.reasons.iter().cloned());
        call.reasons
            .extend(call.suspects.iter().map(|suspect| format!("Retried without {}.", suspect.edit.describe())));
        call.saved = plan.forecast.saved(model);
    }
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

/// The first `"model": "…"` in a body that is not known to be JSON.
fn named_model(body: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b"\"model\"";
    let after = &body[body.windows(KEY.len()).position(|bytes| bytes == KEY)? + KEY.len()..];
    str::from_utf8(after[..after.len().min(MAX_MODEL_BYTES)].split(|byte| *byte == b'"').nth(1)?).ok()
}
