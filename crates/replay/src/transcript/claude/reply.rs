//! One reply, put together from its lines. [`Open`] says which lines are one call, and which call that is.

use std::sync::Arc;

use forge_models::{Tokens, Usage};
use forge_wire::{
    Format,
    response::{self, Report},
};
use serde::{Deserialize, Serialize};
use serde_json::{Result, value::RawValue};

use super::Place;
use crate::transcript::{
    Call, File, Item, Measure, NodeId, Record, Thread, identity,
    json::{self, Count, Line, Text},
};

/// How Anthropic's own ids start, and the least length of the random rest. Other endpoints may reuse an id.
const UNIQUE_IDS: [&str; 3] = ["msg_01", "msg_bdrk_01", "msg_vrtx_01"];
const RANDOM_CHARS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    id: Option<Text<'a>>,
    pub model: Option<Text<'a>>,
    pub content: Option<&'a RawValue>,
    usage: Option<Possible>,
    #[serde(skip)]
    report: Report,
}

/// Fails to parse where a count is damaged, which the reader of responses would pass over.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Possible {
    input_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    output_tokens: Count,
}

impl<'a> Message<'a> {
    /// A reply is recorded as the provider sent it, so it is read as the gateway reads one.
    pub fn read(raw: Option<&'a RawValue>) -> Result<Self> {
        let mut message: Self = json::parse(raw)?;
        if let Some(raw) = raw.filter(|_| message.usage.is_some()) {
            message.report = response::Reader::read(Format::Anthropic, raw.get().as_bytes());
        }
        Ok(message)
    }

    pub fn usage(&self) -> Usage {
        self.report.usage.unwrap_or_default()
    }
}

/// A reply that may have more lines to come. Results of parallel calls arrive between them, each with its own parent.
#[derive(Serialize, Deserialize)]
pub(super) struct Open {
    pub lane: usize,
    /// The reply's id and its request's, in one.
    name: Option<u64>,
    is_told: bool,
    unanswered: usize,
    /// What has come from the user's side since its last line.
    since: Since,
    usage: Usage,
    call: Call,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Since {
    Nothing,
    Results,
    Prompt,
}

fn is_unique(id: &str) -> bool {
    UNIQUE_IDS.iter().any(|start| id.strip_prefix(start).is_some_and(|rest| rest.len() >= RANDOM_CHARS))
}

/// The identity of the call whose reply has this id, if no other can have it.
pub fn distinctive(id: &str) -> Option<u64> {
    is_unique(id).then(|| identity(id))
}

fn name(line: &Line, message: &Message) -> Option<u64> {
    let id = message.id.as_deref().filter(|id| !id.is_empty())?;
    let request = line.request_ref.as_deref().or(line.request_id.as_deref());
    Some(identity((id, request.filter(|_| !is_unique(id)))))
}

impl Open {
    /// It has no line yet.
    pub fn new(file: &mut File, place: Place, thread: &Arc<Thread>, line: &Line, message: &Message) -> Self {
        let call = Call {
            is_distinctive: message.id.as_deref().is_some_and(is_unique),
            effort: json::effort(line.effort),
            request: place.tip,
            reply: Some(file.tree.add(place.tip, Vec::new())),
            ..Call::new(thread, 0, file.clock, String::new(), Usage::default())
        };
        Self {
            lane: place.lane,
            name: name(line, message),
            is_told: false,
            unanswered: 0,
            since: Since::Nothing,
            usage: Usage::default(),
            call,
        }
    }

    /// Under a reused id, a new request shows by the user's prompt before it or by its size.
    pub fn goes_on(&self, line: &Line, message: &Message) -> bool {
        let is_new_request = match self.since {
            Since::Nothing => false,
            Since::Results => ![Tokens::ZERO, message.usage().prompt()].contains(&self.usage.prompt()),
            Since::Prompt => true,
        };
        self.name.is_some() && self.name == name(line, message) && (self.call.is_distinctive || !is_new_request)
    }

    /// Gives the reply's node.
    pub fn add(
        &mut self,
        file: &mut File,
        line: &Line,
        message: Message,
        items: Vec<Item>,
        (record, on_plan): (Record, Option<bool>),
    ) -> Option<NodeId> {
        // Earlier lines carry the count of output so far.
        let usage = message.usage();
        if usage.output >= self.usage.output && usage != Usage::default() {
            (self.usage, self.call.extras) = (usage, message.report.extras);
            self.call.model = message.report.model.unwrap_or_default();
        }
        // Every copy keeps a line's time, and an echo has at least the last line. In a file that grows, the first
        // line may have been told already.
        if !file.grows || self.call.identity == 0 {
            let id = message.id.as_deref().or(line.uuid.as_deref()).unwrap_or_default();
            let timed = || identity((id, file.clock.as_millisecond(), self.usage.prompt().0));
            self.call.identity = distinctive(id).unwrap_or_else(timed);
        }
        (self.call.record, self.call.on_plan, self.is_told) = (record, on_plan.or(self.call.on_plan), false);
        self.unanswered += items.iter().filter(|item| matches!(item, Item::ToolCall { .. })).count();
        self.since = Since::Nothing;
        self.call.reply.inspect(|node| file.tree.extend(*node, items))
    }

    /// Notes a line from the user's side that follows `tip`, and says whether it belongs in the reply's node.
    pub fn answered(&mut self, tip: Option<NodeId>, items: &[Item]) -> bool {
        let belongs = self.call.reply == tip && self.unanswered > 0;
        let results = items.iter().filter(|item| matches!(item, Item::ToolResult { .. })).count();
        self.since = if results > 0 || self.since == Since::Results { Since::Results } else { Since::Prompt };
        self.unanswered -= if belongs { results.min(self.unanswered) } else { 0 };
        belongs
    }

    pub fn tell(&mut self, file: &mut File) {
        // The counts at the top add up the model's passes, and the last of them read the whole history.
        let last = self.call.extras.passes.last().filter(|_| !file.grows).map_or(self.usage, |pass| pass.usage);
        if self.usage != Usage::default() && !std::mem::replace(&mut self.is_told, true) {
            file.ready.push(Call { measure: Measure::Reported(last), ..self.call.clone() });
        }
    }
}
