//! opencode's sessions, as `opencode export` prints them: the session's `info`, and `messages` with their parts.
//!
//! A session may come in several pieces, as it does from opencode's store. There, newer versions keep a message's parts
//! in its `content`, and its role apart from it.

use std::sync::Arc;

use forge_models::Usage;
use forge_wire::Format;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Item, NodeId, Record, Speaker, Thread, entitle, identity,
    json::{self, Count, Line, Text, Word, owned},
};

/// What `opencode export` says first, which a user may have saved with the rest.
pub(super) const EXPORT_NOTICE: &str = "Exporting session";

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Option<Word>,
    info: Info<'a>,
    parts: Vec<Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Session<'a> {
    id: Option<Text<'a>>,
    #[serde(rename = "parentID")]
    parent_id: Option<Text<'a>>,
    directory: Option<Text<'a>>,
    time: Time,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Info<'a> {
    time: Time,
    role: Word,
    #[serde(rename = "modelID")]
    model_id: Option<Text<'a>>,
    variant: Option<&'a RawValue>,
    model: Option<Model<'a>>,
    /// `true` on a reply that sums the history up, or that summary itself.
    summary: Option<&'a RawValue>,
    tokens: Option<Counts>,
    text: Option<Text<'a>>,
    content: Vec<Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Model<'a> {
    id: Option<Text<'a>>,
    variant: Option<&'a RawValue>,
}

/// In Unix milliseconds.
#[derive(Default, Deserialize)]
struct Time {
    created: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    #[serde(rename = "type")]
    kind: Word,
    text: Option<Text<'a>>,
    id: Option<Text<'a>>,
    #[serde(rename = "callID")]
    call_id: Option<Text<'a>>,
    tool: Option<Text<'a>>,
    name: Option<&'a RawValue>,
    state: Option<State<'a>>,
    tokens: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct State<'a> {
    status: Word,
    input: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Counts {
    total: Count,
    input: Count,
    output: Count,
    reasoning: Count,
    cache: Cache,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: Count,
    write: Count,
}

impl Counts {
    /// Older versions count reasoning in the output as well, which their total shows.
    fn usage(self) -> Usage {
        let usage = |output| json::usage(self.input, self.cache.read, self.cache.write, output);
        let is_in_output = self.total.0 > 0 && usage(self.output).total().0 == self.total.0;
        usage(if is_in_output { self.output } else { Count(self.output.0 + self.reasoning.0) })
    }
}

impl Part<'_> {
    fn items(self, speaker: Speaker) -> Result<Vec<Item>> {
        Ok(match (&*self.kind, self.state) {
            ("text", _) => vec![Item::Text(speaker, owned(self.text))],
            ("reasoning", _) => vec![Item::Thinking(owned(self.text))],
            ("tool", Some(state)) => {
                let (id, input) = (owned(self.call_id.or(self.id)), state.input.map_or("{}", RawValue::get).to_owned());
                let name = self.tool.map_or_else(|| json::text(self.name), |tool| Ok(tool.0.into_owned()))?;
                let text = json::text(state.output.or(state.content).or(state.error))?;
                let result = Item::ToolResult { id: id.clone(), text, is_error: &*state.status == "error" };
                vec![Item::ToolCall { id, name, input }, result]
            }
            _ => Vec::new(),
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    thread: Arc<Thread>,
    started: Option<i64>,
    tip: Option<NodeId>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: &Line) -> Result<()> {
        let (info, messages): (Session, Vec<Message>) = (json::parse(line.info)?, json::parse(line.messages)?);
        let session = owned(info.id);
        if self.thread.number == 0 || self.thread.session != session {
            let thread = file.thread("opencode", session, owned(info.directory));
            let parent = info.parent_id.map(|id| id.to_string());
            let thread = Arc::new(Thread { subagent: parent.is_some(), parent, ..thread });
            *self = Self { thread, started: info.time.created, tip: None };
        }
        messages.into_iter().try_for_each(|message| self.message(file, message))
    }

    fn message(&mut self, file: &mut File, Message { role, info, parts }: Message) -> Result<()> {
        let (role, created) = (role.unwrap_or(info.role), info.time.created);
        file.clock = created.and_then(|at| Timestamp::from_millisecond(at).ok()).unwrap_or(file.clock);
        let speaker = if &*role == "assistant" { Speaker::Assistant } else { Speaker::User };
        let sums_up = &*role == "compaction" || info.summary.is_some_and(|summary| summary.get() == "true");
        let (named, variant) = info.model.map_or((None, None), |model| (model.id, model.variant));
        let (model, effort) = (owned(info.model_id.or(named)), json::effort(info.variant.or(variant)));

        // Each step of a message is a call, and the message's own counts are only those of the last.
        let (mut steps, mut items) = (Vec::new(), json::items(info.summary, Speaker::User)?);
        items.extend(info.text.map(|text| Item::Text(speaker, text.0.into_owned())));
        for part in parts.into_iter().chain(info.content) {
            match part.tokens {
                Some(counts) => steps.push((std::mem::take(&mut items), counts)),
                None => items.extend(part.items(if sums_up { Speaker::User } else { speaker })?),
            }
        }
        let rest = info.tokens.filter(|_| steps.is_empty()).unwrap_or_default();
        steps.push((items, rest));

        self.tip = self.tip.filter(|_| !sums_up);
        for (step, (mut items, counts)) in steps.into_iter().enumerate() {
            let (request, usage) = (self.tip, counts.usage());
            if &*role == "user" {
                entitle(&mut self.thread, &items);
            }
            items.sort_by_key(|item| !item.is_reply());
            self.tip = Some(file.tree.add(request, items));
            if usage != Usage::default() {
                // A fork copies messages under new ids, with their old times.
                let identity = identity((created, step, &model, usage.prompt().0, usage.output.0));
                file.ready.push(Call {
                    record: if created < self.started { Record::Echo } else { Record::Own },
                    effort,
                    format: format_of(&model),
                    aside: sums_up,
                    request,
                    reply: self.tip,
                    ..Call::new(&self.thread, identity, file.clock, model.clone(), usage)
                });
            }
        }
        Ok(())
    }
}

/// opencode does not record the API that it used.
fn format_of(model: &str) -> Format {
    match model {
        _ if model.starts_with("claude") => Format::Anthropic,
        _ if model.starts_with("gpt-") => Format::Responses,
        _ => Format::Chat,
    }
}
