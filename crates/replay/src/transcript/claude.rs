//! Claude Code's transcripts: a tree by `parentUuid`, with each block of a reply on a line of its own.

use std::{collections::HashSet, sync::Arc};

use forge_models::{Tokens, Usage};
use forge_wire::Format;
use serde::Deserialize;
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Item, Measure, NodeId, Speaker, Thread, entitle,
    json::{self, Count, Line, Text, owned},
    tree::Names,
};

/// The model named on replies that Claude Code makes up itself, such as errors.
const SYNTHETIC: &str = "<synthetic>";
/// Stands for a result that Claude Code cleared on its own.
const CLEARED: &str = "[cleared by the agent]";
/// Threads of one file that may be waiting for the rest of a reply.
const OPEN_REPLIES: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    content: Option<&'a RawValue>,
    usage: Option<Reported>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    input_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    cache_creation: Option<Lifetimes>,
    output_tokens: Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lifetimes {
    ephemeral_1h_input_tokens: Count,
}

impl Reported {
    fn usage(self) -> Usage {
        let written = self.cache_creation_input_tokens.0;
        let long = self.cache_creation.unwrap_or_default().ephemeral_1h_input_tokens.0.min(written);
        Usage {
            input: Tokens(self.input_tokens.0),
            cache_read: Tokens(self.cache_read_input_tokens.0),
            cache_write_short: Tokens(written - long),
            cache_write_long: Tokens(long),
            output: Tokens(self.output_tokens.0),
        }
    }
}

/// Where a line left its conversation.
#[derive(Clone, Copy)]
struct Place {
    lane: usize,
    tip: Option<NodeId>,
}

/// The main conversation, or a sub-agent's.
struct Lane {
    thread: Arc<Thread>,
    tip: Option<NodeId>,
}

/// A reply that may have more lines to come. Results of parallel calls arrive between them, each with its own parent.
struct Open {
    lane: usize,
    id: String,
    node: NodeId,
    unanswered: usize,
    usage: Usage,
    call: Call,
}

#[derive(Default)]
pub(super) struct Reader {
    places: Names<Place>,
    /// Lanes by session and sub-agent, for a line with no known parent.
    named: Names<usize>,
    lanes: Vec<Lane>,
    open: Vec<Open>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: Line) -> Result<()> {
        let speaker = match line.kind() {
            "assistant" => Some(Speaker::Assistant),
            "user" => Some(Speaker::User),
            _ => None,
        };
        let message = if speaker.is_some() { json::parse(line.message)? } else { Message::default() };
        let items = json::items(message.content, speaker.unwrap_or(Speaker::User))?;
        let mut place = self.parent(file, &line);
        match speaker {
            Some(Speaker::Assistant) if message.model.as_deref() == Some(SYNTHETIC) => {}
            Some(Speaker::Assistant) => place.tip = Some(self.reply(file, place, &line, message, items)),
            Some(_) => {
                if line.is_meta != Some(true) && line.is_compact_summary != Some(true) {
                    entitle(&mut self.lanes[place.lane].thread, &items);
                }
                place.tip = Some(self.answer(file, place, items));
            }
            None if line.subtype.as_deref() == Some("compact_boundary") => place.tip = None,
            None => {
                if let Some(cleared) = &line.microcompact_metadata {
                    place.tip = clear(file, place.tip, &cleared.compacted_tool_ids);
                }
            }
        }
        if let Some(uuid) = &line.uuid {
            self.places.insert(uuid, place);
        }
        if speaker.is_some() || line.subtype.is_some() {
            self.lanes[place.lane].tip = place.tip;
        }
        Ok(())
    }

    /// Where the line attaches. One whose parent was damaged, or that names none at all, follows the line before it.
    fn parent(&mut self, file: &mut File, line: &Line) -> Place {
        let subagent = line.is_sidechain == Some(true);
        let parent = line.parent_uuid.as_ref().and_then(Option::as_deref).or(line.logical_parent_uuid.as_deref());
        let known = parent.and_then(|uuid| self.places.get(uuid));
        if let Some(place) = known.filter(|place| self.lanes[place.lane].thread.subagent == subagent) {
            return place;
        }
        let session = line.session_id.as_deref().unwrap_or_default();
        let agent = line.agent_id.as_deref().or(line.uuid.as_deref()).filter(|_| subagent).unwrap_or_default();
        let name = format!("{session}/{agent}");
        let lane = self.named.get(&name).unwrap_or_else(|| {
            if !subagent {
                self.finish(file);
            }
            let folder = line.cwd.as_deref().unwrap_or_default().to_owned();
            let thread = Thread { subagent, ..file.thread("claude-code", session.to_owned(), folder) };
            self.lanes.push(Lane { thread: Arc::new(thread), tip: None });
            self.named.insert(&name, self.lanes.len() - 1);
            self.lanes.len() - 1
        });
        let is_root = matches!(line.parent_uuid, Some(None));
        Place { lane, tip: self.lanes[lane].tip.filter(|_| !is_root) }
    }

    fn reply(&mut self, file: &mut File, place: Place, line: &Line, message: Message, items: Vec<Item>) -> NodeId {
        let id = message.id.as_deref().or(line.uuid.as_deref()).unwrap_or_default();
        let usage = message.usage.unwrap_or_default().usage();
        let calls = items.iter().filter(|item| matches!(item, Item::ToolCall { .. })).count();
        let current = self.open.iter().position(|open| open.lane == place.lane);
        if let Some(open) = current.map(|at| &mut self.open[at]).filter(|open| !id.is_empty() && open.id == id) {
            // Earlier lines carry the count of output so far.
            if usage.output >= open.usage.output && usage != Usage::default() {
                open.usage = usage;
            }
            open.unanswered += calls;
            file.tree.extend(open.node, items);
            return open.node;
        }
        if let Some(at) = current.or((self.open.len() >= OPEN_REPLIES).then_some(0)) {
            self.open.remove(at).close(file);
        }
        let node = file.tree.add(place.tip, items);
        let call = Call {
            thread: self.lanes[place.lane].thread.clone(),
            identity: crate::fingerprint((id, id.is_empty().then_some((file.clock, node)))),
            at: file.clock,
            model: owned(message.model),
            format: Format::Anthropic,
            measure: Measure::Reported(usage),
            request: place.tip,
            reply: Some(node),
        };
        self.open.push(Open { lane: place.lane, id: id.to_owned(), node, unanswered: calls, usage, call });
        node
    }

    fn answer(&mut self, file: &mut File, place: Place, items: Vec<Item>) -> NodeId {
        match self.open.iter_mut().find(|open| Some(open.node) == place.tip && open.unanswered > 0) {
            Some(open) => {
                let results = items.iter().filter(|item| matches!(item, Item::ToolResult { .. })).count();
                open.unanswered = open.unanswered.saturating_sub(results);
                file.tree.extend(open.node, items);
                open.node
            }
            None => file.tree.add(place.tip, items),
        }
    }

    pub fn finish(&mut self, file: &mut File) {
        self.open.drain(..).for_each(|open| open.close(file));
    }
}

impl Open {
    fn close(self, file: &mut File) {
        if self.usage != Usage::default() {
            file.ready.push(Call { measure: Measure::Reported(self.usage), ..self.call });
        }
    }
}

/// The history up to `tip`, without the results that Claude Code cleared from it.
fn clear(file: &mut File, tip: Option<NodeId>, ids: &[Text]) -> Option<NodeId> {
    let ids: HashSet<&str> = ids.iter().map(|id| &**id).collect();
    let gone = |item: &Item| matches!(item, Item::ToolResult { id, .. } if ids.contains(id.as_str()));
    let oldest = file.tree.ancestry(tip).filter(|(_, node)| node.items.iter().any(gone)).last();
    let Some((first, parent)) = oldest.map(|(id, node)| (id, node.parent)) else { return tip };
    file.tree.graft((first, tip), parent, |item| match item {
        Item::ToolResult { id, is_error, .. } if gone(item) => {
            Item::ToolResult { id: id.clone(), text: CLEARED.to_owned(), is_error: *is_error }
        }
        other => other.clone(),
    })
}
