//! Codex's rollouts: a list of Responses items, with usage in separate lines that may be empty or repeated.

mod limits;
mod payload;

use std::{mem, sync::Arc};

use forge_context::Login;
use forge_models::{Effort, Extras, LOCAL_PREFIX, Service};
use forge_wire::{Format, response};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::limits::{Limits, Quota};
use self::payload::Counts;
pub(super) use self::payload::{is_subagents, items};
use super::{Field, File, Item, NodeId, Record, Recorded, Role, Thread, entitle, identity, json::Result};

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
    is_local: bool,
    effort: Option<Effort>,
    tier: Option<String>,
    /// Those of the latest reply.
    searches: u64,
    /// With the time of their line.
    pub limits: Option<(Timestamp, Limits)>,
    /// A call's record comes before the limits that say whether a plan covered it.
    unsure: Option<Recorded>,
    tip: Option<NodeId>,
    open: Option<Open>,
    total: Counts,
    /// Of the calls that had a record of their own since the last `token_count`, which may repeat one.
    recorded: Vec<Counts>,
    /// Of the call that the last `token_count` gave, until another reply begins.
    counted: Option<Counts>,
    /// The history before the latest user message, and before each prompt: where a rollback returns to.
    before_message: Option<NodeId>,
    #[serde(skip)]
    before_prompts: Vec<Option<NodeId>>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, kind: &str, payload: Field<'_>) -> Result<()> {
        self.copying = self.copying.filter(|at| file.clock.duration_since(*at) < COPYING).map(|at| at.max(file.clock));
        let known = ["session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record"];
        if !known.contains(&kind) {
            return Ok(());
        }
        match (kind, &*payload.with_strings(&["type"])?.at("type").word()) {
            ("session_meta", _) => self.begin(file, payload),
            ("turn_context", _) => self.set(payload),
            ("token_usage_record", _) => self.record(file, payload)?,
            ("response_item", "web_search_call") => {
                // It is billed as the gateway would bill it.
                let response = format!(r#"{{"output":[{}]}}"#, payload.raw().unwrap_or_default());
                self.searches += response::Reader::read(Format::Responses, response.as_bytes()).extras.searches;
            }
            ("response_item", _) => self.add(file, items(payload)?),
            ("compacted", _) => {
                let history = payload.at("replacement_history");
                let items = match history.exists() {
                    true => history.list()?.map(items).collect::<Result<Vec<_>>>()?.concat(),
                    false => vec![Item::Text(Role::User, payload.at("message").text()?)],
                };
                (self.tip, self.open) = (Some(file.tree.add(None, items)), None);
            }
            (_, "thread_settings_applied") => {
                self.tier = None;
                self.set(payload.at("thread_settings"));
            }
            (_, "token_count") => {
                self.limit(file, payload.at("rate_limits").parse().ok());
                self.count(file, payload.at("info"))?;
            }
            (_, "user_message") => self.before_prompts.push(self.before_message),
            (_, "thread_rolled_back") => {
                let undone = payload.at("num_turns").parse::<Option<_>>()?.unwrap_or(0);
                let kept = self.before_prompts.len().saturating_sub(undone);
                self.tip = self.before_prompts.drain(kept..).next().unwrap_or(self.tip);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, file: &mut File, meta: Field<'_>) {
        let session = meta.at("id").string();
        if self.thread.as_ref().is_some_and(|thread| thread.session == session) {
            return;
        }
        if self.copying.is_some() {
            self.inherits = true;
            return;
        }
        let (subagent, inherits) = (is_subagents(meta), meta.at("forked_from_id").exists());
        let root = meta.at("session_id").str().filter(|root| !root.is_empty() && *root != session);
        let parent = root.or(meta.at("source.subagent.thread_spawn.parent_thread_id").str());
        let parent = parent.filter(|_| subagent).map(Into::into);
        let thread = Thread { subagent, parent, ..file.thread("codex", session, meta.at("cwd").string()) };
        let copying = (subagent || inherits).then_some(file.clock);
        let is_local = matches!(&*meta.at("model_provider").string(), "ollama" | "lmstudio" | "oss");
        *self = Self { thread: Some(Arc::new(thread)), copying, inherits, is_local, ..Self::default() };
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
        let mistold = self.unsure.take().filter(|call| call.on_plan != on_plan);
        file.ready.extend(mistold.map(|call| Recorded { on_plan, ..call }));
    }

    fn on_plan(&self) -> Option<bool> {
        self.limits.as_ref().map(|(_, limits)| limits.has_plan() && !limits.is_overage())
    }

    fn is_copying(&self) -> bool {
        self.inherits && self.copying.is_some()
    }

    /// The one that a payload names, or else the one in use.
    fn model_in(&self, payload: Field<'_>) -> String {
        let prefix = if self.is_local { LOCAL_PREFIX } else { "" };
        payload.at("model").str().map_or_else(|| self.model.clone(), |model| format!("{prefix}{model}"))
    }

    fn set(&mut self, settings: Field<'_>) {
        self.model = self.model_in(settings);
        self.effort = settings.at("effort").or(settings.at("reasoning_effort")).effort();
        self.tier = settings.at("service_tier").str().map(Into::into).or(self.tier.take());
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
        if matches!(items[0], Item::Text(Role::User, _)) {
            self.before_message = self.tip;
        }
        let node = file.tree.add(self.tip, items);
        if is_reply {
            (self.open, self.counted) = (Some(Open { node, request: self.tip, at: file.clock }), None);
        }
        self.tip = Some(node);
    }

    /// Newer versions write one for every response, and a compaction has nothing else.
    fn record(&mut self, file: &mut File, record: Field<'_>) -> Result<()> {
        let counts = Counts::read(record.at("usage"), false)?.unwrap_or_default();
        if record.at("thread_id").string() == self.thread(file).session {
            self.copying = None;
        }
        if counts != Counts::default() && self.counted.take() != Some(counts) {
            let call = Recorded { aside: self.open.is_none(), model: self.model_in(record), ..self.call(file, counts) };
            self.unsure = file.grows.then(|| call.clone());
            file.ready.push(call);
            self.recorded.push(counts);
        }
        Ok(())
    }

    fn count(&mut self, file: &mut File, info: Field<'_>) -> Result<()> {
        let (total, before) = (Counts::read(info.at("total_token_usage"), true)?, self.total);
        let last = Counts::read(info.at("last_token_usage"), false)?;
        self.total = total.unwrap_or(before);
        let counts = last.unwrap_or_else(|| self.total.since(before));
        // The event is sent again whenever the rate limits change.
        let is_new = total.map_or(self.open.is_some(), |total| total != before);
        if is_new && counts != Counts::default() && !mem::take(&mut self.recorded).contains(&counts) {
            let call = self.call(file, counts);
            file.ready.push(call);
            self.counted = Some(counts);
        }
        Ok(())
    }

    /// Ends the open reply.
    fn call(&mut self, file: &mut File, counts: Counts) -> Recorded {
        let (open, thread) = (self.open.take(), self.thread(file).clone());
        let at = open.map_or(file.clock, |open| open.at);
        let identity = identity((&thread.session, at.as_millisecond(), counts, self.total));
        let service = Service::named(self.tier.as_deref().unwrap_or_default());
        Recorded {
            at,
            record: if self.is_copying() { Record::Inherited } else { Record::Own },
            effort: self.effort,
            format: Format::Responses,
            extras: Extras { searches: mem::take(&mut self.searches), service, ..Extras::default() },
            on_plan: self.on_plan(),
            request: open.map_or(self.tip, |open| open.request),
            reply: open.map(|open| open.node),
            ..file.call(&thread, identity, self.model.clone(), counts.usage())
        }
    }
}
