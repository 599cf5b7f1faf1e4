//! Codex's rollouts: a list of Responses items, with usage in separate lines that may be empty or repeated.

pub(super) mod payload;

use std::{mem, sync::Arc};

use forge_context::Login;
use forge_models::{Effort, Extras, LOCAL_PREFIX};
use forge_wire::{Format, response};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Result, Value, value::RawValue};

pub use self::payload::Limits;
use self::payload::{Counts, Info, Payload};
use super::{
    Call, File, Item, NodeId, Record, Speaker, Thread, entitle, identity,
    json::{self, Count, Line},
};

/// A fork or a sub-agent starts with a copy of its parent's lines, header included. They are written in one go, so the
/// first gap of this length ends them.
const COPYING: SignedDuration = SignedDuration::from_secs(1);

/// The latest reply, until its usage arrives: before its tools' results or after them, by version.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Open {
    node: NodeId,
    request: Option<NodeId>,
    at: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    pub thread: Option<Arc<Thread>>,
    /// The time of the latest line, for as long as the lines may be a parent's.
    copying: Option<Timestamp>,
    /// It is known to start from another's history.
    inherits: bool,
    pub model: String,
    /// It uses one of Codex's providers for models on the user's own machine.
    #[serde(default)]
    is_local: bool,
    effort: Option<Effort>,
    /// As JSON.
    tier: Option<String>,
    /// Those of the latest reply.
    searches: u64,
    /// With the time of their line.
    pub limits: Option<(Timestamp, Limits)>,
    /// A call's record comes before the limits that say whether a plan covered it.
    unsure: Option<Call>,
    tip: Option<NodeId>,
    open: Option<Open>,
    total: Counts<u64>,
    /// Of the calls that had a record of their own since the last `token_count`, which may repeat one.
    recorded: Vec<Counts<Count>>,
    /// Of the call that the last `token_count` gave, until another reply begins.
    counted: Option<Counts<Count>>,
    /// The history before the latest user message, and before each prompt: where a rollback returns to.
    before_message: Option<NodeId>,
    #[serde(skip)]
    before_prompts: Vec<Option<NodeId>>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: &Line) -> Result<()> {
        self.copying = self.copying.filter(|at| file.clock.duration_since(*at) < COPYING).map(|at| at.max(file.clock));
        let known = ["session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record"];
        if !known.contains(&line.kind()) {
            return Ok(());
        }
        let payload: Payload = json::parse(line.payload)?;
        match (line.kind(), &*payload.kind) {
            ("session_meta", _) => self.begin(file, &payload)?,
            ("turn_context", _) => self.set(&payload)?,
            ("token_usage_record", _) => self.record(file, &payload)?,
            ("response_item", "web_search_call") => {
                self.searches += extras(&format!(r#""output":[{}]"#, line.payload.map_or("", RawValue::get))).searches;
            }
            ("response_item", _) => self.add(file, payload.items()?),
            ("compacted", _) => {
                let items = match &payload.replacement_history {
                    Some(history) => history.iter().map(Payload::items).collect::<Result<Vec<_>>>()?.concat(),
                    None => vec![Item::Text(Speaker::User, json::text(payload.message)?)],
                };
                (self.tip, self.open) = (Some(file.tree.add(None, items)), None);
            }
            (_, "thread_settings_applied") => {
                self.tier = None;
                self.set(&payload.thread_settings.unwrap_or_default())?;
            }
            (_, "token_count") => {
                self.limit(file, json::parse(payload.rate_limits).ok());
                self.count(file, json::parse::<Option<Info>>(payload.info)?.unwrap_or_default());
            }
            (_, "user_message") => self.before_prompts.push(self.before_message),
            (_, "thread_rolled_back") => {
                let kept = self.before_prompts.len().saturating_sub(payload.num_turns.unwrap_or(0));
                self.tip = self.before_prompts.drain(kept..).next().unwrap_or(self.tip);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, file: &mut File, meta: &Payload) -> Result<()> {
        let session = json::text(meta.id)?;
        if self.thread.as_ref().is_some_and(|thread| thread.session == session) {
            return Ok(());
        }
        if self.copying.is_some() {
            self.inherits = true;
            return Ok(());
        }
        let subagent = meta.source.is_some_and(|source| source.get().contains("\"subagent\""));
        let source: Value = json::parse(meta.source).unwrap_or_default();
        let spawner = source["subagent"]["thread_spawn"]["parent_thread_id"].as_str().map(str::to_owned);
        let root = Some(json::text(meta.session_id)?).filter(|root| !root.is_empty() && *root != session);
        let thread = Thread {
            subagent,
            parent: root.or(spawner).filter(|_| subagent),
            ..file.thread("codex", session, json::text(meta.cwd)?)
        };
        let inherits = meta.forked_from_id.is_some();
        let copying = (subagent || inherits).then_some(file.clock);
        let is_local = matches!(&*json::text(meta.model_provider)?, "ollama" | "lmstudio" | "oss");
        *self = Self { thread: Some(Arc::new(thread)), copying, inherits, is_local, ..Self::default() };
        Ok(())
    }

    fn limit(&mut self, file: &mut File, limits: Option<Limits>) {
        let has_plan = limits.as_ref().is_some_and(|limits| limits.plan_type.is_some());
        if has_plan && self.thread(file).login != Login::Subscription {
            Arc::make_mut(self.thread(file)).login = Login::Subscription;
        }
        // A parent's lines tell of an earlier time than they bear.
        if !self.is_copying() && (limits.is_some() || self.limits.is_none()) {
            self.limits = Some((file.clock, limits.unwrap_or_default()));
        }
        let on_plan = self.on_plan();
        file.ready
            .extend(self.unsure.take().filter(|call| call.on_plan != on_plan).map(|call| Call { on_plan, ..call }));
    }

    fn on_plan(&self) -> Option<bool> {
        self.limits.as_ref().map(|(_, limits)| limits.has_plan() && !limits.is_overage())
    }

    fn is_copying(&self) -> bool {
        self.inherits && self.copying.is_some()
    }

    fn model_named(&self, payload: &Payload) -> Result<String> {
        Ok(format!("{}{}", if self.is_local { LOCAL_PREFIX } else { "" }, json::text(payload.model)?))
    }

    fn set(&mut self, settings: &Payload) -> Result<()> {
        if settings.model.is_some() {
            self.model = self.model_named(settings)?;
        }
        self.effort = json::effort(settings.effort.or(settings.reasoning_effort));
        self.tier = settings.service_tier.map(RawValue::get).map(str::to_owned).or(self.tier.take());
        Ok(())
    }

    /// The thread, which a file that lost its header still has.
    fn thread(&mut self, file: &mut File) -> &mut Arc<Thread> {
        self.thread.get_or_insert_with(|| Arc::new(file.thread("codex", String::new(), String::new())))
    }

    fn add(&mut self, file: &mut File, items: Vec<Item>) {
        let Some(is_reply) = items.first().map(Item::is_reply) else { return };
        if let Some(open) = self.open.filter(|open| is_reply && Some(open.node) == self.tip) {
            return file.tree.extend(open.node, items);
        }
        entitle(self.thread(file), &items);
        if matches!(items[0], Item::Text(Speaker::User, _)) {
            self.before_message = self.tip;
        }
        let node = file.tree.add(self.tip, items);
        if is_reply {
            (self.open, self.counted) = (Some(Open { node, request: self.tip, at: file.clock }), None);
        }
        self.tip = Some(node);
    }

    /// Newer versions write one for every response, and a compaction has nothing else.
    fn record(&mut self, file: &mut File, record: &Payload) -> Result<()> {
        let counts = json::parse::<Option<Counts<Count>>>(record.usage)?.unwrap_or_default();
        if json::text(record.thread_id)? == self.thread(file).session {
            self.copying = None;
        }
        if counts != Counts::default() && self.counted.take() != Some(counts) {
            let model = record.model.map_or_else(|| Ok(self.model.clone()), |_| self.model_named(record))?;
            let call = Call { aside: self.open.is_none(), model, ..self.call(file, counts) };
            self.unsure = file.grows.then(|| call.clone());
            file.ready.push(call);
            self.recorded.push(counts);
        }
        Ok(())
    }

    fn count(&mut self, file: &mut File, info: Info) {
        // The event is sent again whenever the rate limits change.
        if info.total_token_usage == Some(self.total) {
            return;
        }
        let before = self.total;
        self.total = info.total_token_usage.unwrap_or(before);
        let counts = info.last_token_usage.unwrap_or_else(|| self.total.since(before));
        if counts == Counts::default() || (info.total_token_usage.is_none() && self.open.is_none()) {
            return;
        }
        if !mem::take(&mut self.recorded).contains(&counts) {
            let call = self.call(file, counts);
            file.ready.push(call);
            self.counted = Some(counts);
        }
    }

    /// Ends the open reply.
    fn call(&mut self, file: &mut File, counts: Counts<Count>) -> Call {
        let (open, thread) = (self.open.take(), self.thread(file).clone());
        let at = open.map_or(file.clock, |open| open.at);
        let identity = identity((&thread.session, at.as_millisecond(), counts, self.total));
        let tier = self.tier.as_deref().unwrap_or("null");
        Call {
            record: if self.is_copying() { Record::Inherited } else { Record::Own },
            effort: self.effort,
            format: Format::Responses,
            extras: Extras { searches: mem::take(&mut self.searches), ..extras(&format!(r#""service_tier":{tier}"#)) },
            on_plan: self.on_plan(),
            request: open.map_or(self.tip, |open| open.request),
            reply: open.map(|open| open.node),
            ..Call::new(&thread, identity, at, self.model.clone(), counts.usage())
        }
    }
}

/// What the gateway would have read from a response with this member.
fn extras(member: &str) -> Extras {
    response::Reader::read(Format::Responses, format!("{{{member}}}").as_bytes()).extras
}
