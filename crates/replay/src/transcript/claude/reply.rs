//! One reply, put together from its lines. [`Open`] says which lines are one call, and which call that is.

use std::sync::Arc;

use forge_models::{Tokens, Usage};
use forge_wire::{
    Format,
    response::{self, Report},
};
use serde::{Deserialize, Serialize};

use super::Place;
use crate::transcript::{Field, File, Item, NodeId, Record, Recorded, Thread, identity, json::Result};

/// How Anthropic's own ids start, and the least length of the random rest. Other endpoints may reuse an id.
const UNIQUE_IDS: [&str; 3] = ["msg_01", "msg_bdrk_01", "msg_vrtx_01"];
const RANDOM_CHARS: usize = 20;
const COUNTS: [&str; 4] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];

/// What one line says of its reply.
pub(super) struct Message {
    /// Failing that, the line's.
    id: String,
    /// The reply's id and its request's, in one.
    name: Option<u64>,
    pub usage: Usage,
    report: Report,
}

impl Message {
    /// A reply is recorded as the provider sent it, so it is read as the gateway reads one.
    pub fn read(line: Field<'_>) -> Result<Self> {
        let message = line.at("message").with_strings(&["id", "model"])?;
        // The reader of responses would pass over a damaged count.
        message.at("usage").counts(COUNTS)?;
        let billed = message.raw().filter(|_| message.at("usage").exists());
        let report = billed.map(|raw| response::Reader::read(Format::Anthropic, raw.as_bytes())).unwrap_or_default();
        let request = line.at("requestRef").or(line.at("requestId")).str();
        let id = message.at("id").str().filter(|id| !id.is_empty());
        let name = id.map(|id| identity((&id, request.filter(|_| distinctive(&id).is_none()))));
        let id = message.at("id").or(line.at("uuid")).string();
        Ok(Self { id, name, usage: report.usage.unwrap_or_default(), report })
    }
}

/// A reply that may have more lines to come. Results of parallel calls arrive between them, each with its own parent.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Open {
    pub lane: usize,
    name: Option<u64>,
    is_told: bool,
    unanswered: usize,
    /// What has come from the user's side since its last line.
    since: Since,
    call: Recorded,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Since {
    #[default]
    Nothing,
    Results,
    Prompt,
}

/// The identity of the call whose reply has this id, if no other can have it.
pub fn distinctive(id: &str) -> Option<u64> {
    let mut rests = UNIQUE_IDS.iter().filter_map(|start| id.strip_prefix(start));
    rests.any(|rest| rest.len() >= RANDOM_CHARS).then(|| identity(id))
}

impl Open {
    /// It has no line yet.
    pub fn new(file: &mut File, place: Place, thread: &Arc<Thread>, line: Field<'_>, message: &Message) -> Self {
        let call = Recorded {
            is_distinctive: distinctive(&message.id).is_some(),
            effort: line.at("effort").effort(),
            request: place.tip,
            reply: Some(file.tree.add(place.tip, Vec::new())),
            ..file.call(thread, 0, String::new(), Usage::default())
        };
        Self { lane: place.lane, name: message.name, call, ..Self::default() }
    }

    /// Under a reused id, a new request shows by the user's prompt before it or by its size.
    pub fn goes_on(&self, message: &Message) -> bool {
        let is_new_request = match self.since {
            Since::Nothing => false,
            Since::Results => ![Tokens::ZERO, message.usage.prompt()].contains(&self.call.usage.prompt()),
            Since::Prompt => true,
        };
        self.name.is_some() && self.name == message.name && (self.call.is_distinctive || !is_new_request)
    }

    /// Gives the reply's node.
    pub fn add(
        &mut self,
        file: &mut File,
        Message { id, usage, report, .. }: Message,
        items: Vec<Item>,
        record: Record,
        on_plan: Option<bool>,
    ) -> Option<NodeId> {
        let call = &mut self.call;
        // Earlier lines carry the count of output so far.
        if usage.output >= call.usage.output && usage != Usage::default() {
            (call.usage, call.extras, call.model) = (usage, report.extras, report.model.unwrap_or_default());
        }
        // Every copy keeps a line's time, and an echo has at least the last line. In a file that grows, the first
        // line may have been told already.
        if !file.grows || call.identity == 0 {
            let timed = || identity((&id, file.clock.as_millisecond(), call.usage.prompt().0));
            call.identity = distinctive(&id).unwrap_or_else(timed);
        }
        (call.record, call.on_plan) = (record, on_plan.or(call.on_plan));
        (self.is_told, self.since) = (false, Since::Nothing);
        self.unanswered += items.iter().filter(|item| item.is_call()).count();
        call.reply.inspect(|node| file.tree.extend(*node, items))
    }

    /// Notes a line from the user's side that follows `tip`, and says whether it belongs in the reply's node.
    pub fn answered(&mut self, tip: Option<NodeId>, items: &[Item]) -> bool {
        let belongs = self.call.reply == tip && self.unanswered > 0;
        let results = items.iter().filter(|item| item.is_result()).count();
        self.since = if results > 0 || self.since == Since::Results { Since::Results } else { Since::Prompt };
        self.unanswered -= if belongs { results.min(self.unanswered) } else { 0 };
        belongs
    }

    pub fn tell(&mut self, file: &mut File) {
        // The counts at the top add up the model's passes, and the last of them read the whole history.
        let usage = self.call.extras.passes.last().filter(|_| !file.grows).map_or(self.call.usage, |pass| pass.usage);
        if self.call.usage != Usage::default() && !std::mem::replace(&mut self.is_told, true) {
            file.ready.push(Recorded { usage, ..self.call.clone() });
        }
    }
}
