//! Codex's rollouts: a list of Responses items, with usage in separate events that may be empty or repeated.

use std::sync::Arc;

use forge_models::{Tokens, Usage};
use forge_wire::Format;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Item, Measure, NodeId, Speaker, Thread, entitle,
    json::{self, Count, Line, Word},
};

/// A fork starts with a copy of its parent's lines, header included, all written within this time.
const COPYING: SignedDuration = SignedDuration::from_secs(2);

/// Fields are left raw because events reuse their names for other shapes.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: Word,
    id: Option<&'a RawValue>,
    cwd: Option<&'a RawValue>,
    source: Option<&'a RawValue>,
    forked_from_id: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
    role: Option<Word>,
    content: Option<&'a RawValue>,
    summary: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    call_id: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    action: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    info: Option<&'a RawValue>,
    num_turns: Option<usize>,
    message: Option<&'a RawValue>,
    replacement_history: Option<Vec<Payload<'a>>>,
}

impl Payload<'_> {
    fn items(&self) -> Result<Vec<Item>> {
        let call = |name, input| Ok(Item::ToolCall { id: json::text(self.call_id)?, name, input });
        let item = match &*self.kind {
            "message" => {
                let speaker = match self.role.as_deref() {
                    Some("assistant") => Speaker::Assistant,
                    Some("user") => Speaker::User,
                    _ => Speaker::System,
                };
                return json::items(self.content, speaker);
            }
            "reasoning" => Ok(Item::Thinking(json::text(self.summary)?)),
            "function_call" => call(json::text(self.name)?, json::text(self.arguments)?),
            "custom_tool_call" => {
                call(json::text(self.name)?, format!("{{\"input\":{}}}", self.input.map_or("null", RawValue::get)))
            }
            "local_shell_call" => call("shell".to_owned(), self.action.map_or("{}", RawValue::get).to_owned()),
            "function_call_output" | "custom_tool_call_output" => {
                Ok(Item::ToolResult { id: json::text(self.call_id)?, text: json::text(self.output)?, is_error: false })
            }
            _ => return Ok(Vec::new()),
        };
        item.map(|item| vec![item])
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    total_token_usage: Option<Counts<u64>>,
    last_token_usage: Option<Counts<Count>>,
}

/// Cached and written tokens are part of the input, and reasoning is part of the output.
#[derive(Clone, Copy, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Counts<T: Default> {
    input_tokens: T,
    cached_input_tokens: T,
    #[serde(alias = "cache_write_tokens")]
    cache_write_input_tokens: T,
    output_tokens: T,
}

impl Counts<u64> {
    fn since(self, before: Self) -> Counts<Count> {
        let grown = |now: u64, then: u64| Count(now.saturating_sub(then).min(Count::MOST));
        Counts {
            input_tokens: grown(self.input_tokens, before.input_tokens),
            cached_input_tokens: grown(self.cached_input_tokens, before.cached_input_tokens),
            cache_write_input_tokens: grown(self.cache_write_input_tokens, before.cache_write_input_tokens),
            output_tokens: grown(self.output_tokens, before.output_tokens),
        }
    }
}

impl Counts<Count> {
    fn usage(self) -> Usage {
        let (read, written) = (self.cached_input_tokens.0, self.cache_write_input_tokens.0);
        Usage {
            input: Tokens(self.input_tokens.0.saturating_sub(read + written)),
            cache_read: Tokens(read),
            cache_write_short: Tokens(written),
            cache_write_long: Tokens(0),
            output: Tokens(self.output_tokens.0),
        }
    }
}

/// The latest reply, until its usage arrives: before its tools' results or after them, by version.
#[derive(Clone, Copy)]
struct Open {
    node: NodeId,
    request: Option<NodeId>,
    at: Timestamp,
}

#[derive(Default)]
pub(super) struct Reader {
    thread: Option<Arc<Thread>>,
    forked_at: Option<Timestamp>,
    model: String,
    tip: Option<NodeId>,
    open: Option<Open>,
    total: Counts<u64>,
    /// The history before the latest user message, and before each prompt: where a rollback returns to.
    before_message: Option<NodeId>,
    before_prompts: Vec<Option<NodeId>>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: &Line) -> Result<()> {
        if !matches!(line.kind(), "session_meta" | "turn_context" | "response_item" | "event_msg" | "compacted") {
            return Ok(());
        }
        let payload: Payload = json::parse(line.payload)?;
        match (line.kind(), &*payload.kind) {
            ("session_meta", _) => self.begin(file, &payload)?,
            ("turn_context", _) if payload.model.is_some() => self.model = json::text(payload.model)?,
            ("response_item", _) => self.add(file, payload.items()?),
            ("compacted", _) => {
                let items = match &payload.replacement_history {
                    Some(history) => history.iter().map(Payload::items).collect::<Result<Vec<_>>>()?.concat(),
                    None => vec![Item::Text(Speaker::User, json::text(payload.message)?)],
                };
                (self.tip, self.open) = (Some(file.tree.add(None, items)), None);
            }
            (_, "token_count") => self.count(file, json::parse::<Option<Info>>(payload.info)?.unwrap_or_default()),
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
        let resumed = self.thread.as_ref().is_some_and(|thread| thread.session == session);
        if resumed || self.forked_at.is_some_and(|at| file.clock.duration_since(at).abs() < COPYING) {
            return Ok(());
        }
        let subagent = meta.source.is_some_and(|source| source.get().contains("\"subagent\""));
        let thread = Thread { subagent, ..file.thread("codex", session, json::text(meta.cwd)?) };
        let forked_at = (subagent || meta.forked_from_id.is_some()).then_some(file.clock);
        *self = Self { thread: Some(Arc::new(thread)), forked_at, ..Self::default() };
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
            self.open = Some(Open { node, request: self.tip, at: file.clock });
        }
        self.tip = Some(node);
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
        let open = self.open.take();
        // A fork's copy has new times and no reply ids, so a reply is known by its counts and its words.
        let words = file.tree.items(open.map(|open| open.node));
        let identity = crate::fingerprint((self.total, counts, words));
        let call = Call {
            thread: self.thread(file).clone(),
            identity,
            at: open.map_or(file.clock, |open| open.at),
            model: self.model.clone(),
            format: Format::Responses,
            measure: Measure::Reported(counts.usage()),
            request: open.map_or(self.tip, |open| open.request),
            reply: open.map(|open| open.node),
        };
        file.ready.push(call);
    }
}
