//! A conversation in no format: what the policy decides on.
//!
//! A [`Conversation`] has an [`Entry`] for each block and a [`ToolResult`] for each result.

mod analyzer;
mod block;
mod facts;
mod key;
mod options;
mod preamble;
mod unseen;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use analyzer::Analyzer;
pub use facts::{Facts, Input, Output, Piece, estimate_tokens};
use foldhash::{HashMap, HashSet};
use forge_models::Tokens;
use forge_wire::{Breakpoint, Format, Kind, Role};
pub use key::Key;
pub use preamble::{Preamble, PreamblePart, Source, cost_of_first};
pub use unseen::estimate_unread;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Mask,
    settings::DEFAULT_MAX_CHARS,
    text::{Reference, Stub, Term},
};

/// The blocks of one request in cache order. It grows by [`Self::push`] at a cost that depends on the new block alone.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub format: Format,
    /// The client's own, in order.
    pub breakpoints: Vec<Breakpoint>,
    /// The provider holds the history.
    pub hides_history: bool,
    pub has_cache_key: bool,
    /// It is cached only as far as `cache_control` asks, as a Messages request always is.
    pub(crate) marks_like_anthropic: bool,
    /// How long the client asks OpenAI to cache it.
    pub cache_lifetime: Option<Duration>,
    /// The client has turned caching off.
    pub declines_cache: bool,
    /// The size of the request.
    pub bytes: usize,
    /// The client asks the provider to clear results or to compact.
    pub manages_context: bool,
    entries: Vec<Entry>,
    results: Vec<ToolResult>,
    /// The block of each call.
    calls: Vec<usize>,
    head: usize,
    preamble: Preamble,
    call_by_id: HashMap<u64, usize>,
    result_by_reference: HashMap<Reference, usize>,
    /// The terms that masking leaves in sight: those of messages, calls, short results and stubs.
    in_sight: HashSet<Term>,
}

/// A block in its place.
#[derive(Clone, Debug)]
pub struct Entry {
    pub facts: Arc<Facts>,
    /// How many model replies have begun, up to and including this block.
    pub reply: u32,
    pub(crate) can_mark: bool,
    /// The provider looks back a number of these from a breakpoint. A run of calls or of results is one.
    pub(crate) position: u32,
    /// The hash of everything up to and including this block.
    pub(crate) prefix: u64,
    /// The same without tools, system prompt and thinking, which clients change when they resume.
    history: u64,
}

/// A result with its call. The policy numbers results from 0, in order.
#[derive(Clone, Debug)]
pub struct ToolResult {
    pub block: usize,
    pub reply: u32,
    /// The call's facts, or the result's own if it has no call.
    pub call: Arc<Facts>,
    /// The number of its call among all calls.
    pub(crate) call_number: Option<usize>,
    /// The latest earlier result with the same text.
    pub(crate) repeats: Option<usize>,
    /// The read that a "file unchanged" reply points back at.
    pub(crate) stands_for: Option<usize>,
    /// It shows a skill's file, which no later call has read or changed.
    pub(crate) holds_skill: bool,
    wording: Arc<Wording>,
    facts: Arc<Facts>,
}

/// What a result's stub says. Every later call sends it again, so it is written once.
#[derive(Debug)]
struct Wording {
    key_points: String,
    /// Naming the recall command, and the recall tool.
    masked: [OnceLock<String>; 2],
}

impl ToolResult {
    pub fn output(&self) -> &Output {
        self.facts.output.as_ref().expect("only facts with an output become results")
    }

    pub fn stub(&self, recall_tool: bool) -> Stub<'_> {
        let Output { reference, chars, .. } = *self.output();
        let key_points = &self.wording.key_points;
        Stub { reference, tool: &self.call.tool, subject: &self.call.subject, chars, key_points, recall_tool }
    }

    pub(crate) fn masked(&self, recall_tool: bool) -> &str {
        self.wording.masked[usize::from(recall_tool)].get_or_init(|| self.stub(recall_tool).masked())
    }
}

impl Conversation {
    pub fn new(format: Format) -> Self {
        Self { format, ..Self::default() }
    }

    /// Appends a block. Tool definitions and the system prompt come first.
    pub fn push(&mut self, facts: Arc<Facts>) {
        let can_mark = !matches!(facts.kind, Kind::Thinking | Kind::Other) && facts.tokens > Tokens::ZERO;
        self.push_block(facts, can_mark);
    }

    fn push_block(&mut self, facts: Arc<Facts>, can_mark: bool) {
        let (block, last) = (self.entries.len(), self.entries.last());
        let in_head = self.head == block && facts.role == Role::System;
        let opens_reply = facts.role == Role::Assistant && last.is_none_or(|last| last.facts.role != Role::Assistant);
        let in_run =
            matches!(facts.kind, Kind::ToolCall | Kind::ToolResult) && last.is_some_and(|l| l.facts.kind == facts.kind);
        let (reply, position, prefix, history) =
            last.map_or((0, 0, 0, 0), |l| (l.reply, l.position, l.prefix, l.history));
        let chain = |seed| xxh3_64_with_seed(&facts.digest.to_le_bytes(), seed);
        let entry = Entry {
            reply: reply + u32::from(opens_reply),
            can_mark,
            position: position + u32::from(!in_run),
            prefix: chain(prefix),
            history: if in_head || facts.kind == Kind::Thinking { history } else { chain(history) },
            facts,
        };
        self.head += usize::from(in_head);
        preamble::follow(&mut self.preamble, &entry.facts, entry.reply == 0);
        if entry.facts.output.as_ref().is_none_or(|output| output.chars <= DEFAULT_MAX_CHARS) {
            self.in_sight.extend(&entry.facts.terms);
        }
        if entry.facts.kind == Kind::ToolCall {
            self.call_by_id.insert(xxh3_64(entry.facts.call_id.as_bytes()), self.calls.len());
            self.calls.push(block);
        } else if let Some(output) = &entry.facts.output {
            let call_number = self.call_by_id.remove(&xxh3_64(entry.facts.call_id.as_bytes()));
            let call = call_number.map_or(&entry.facts, |number| &self.entries[self.calls[number]].facts).clone();
            let stands_for = if output.says_unchanged { self.earlier_read(&call) } else { None };
            let holds_skill = call.loads_skill;
            if holds_skill
                && let Some(earlier) =
                    self.results.iter_mut().rfind(|read| read.holds_skill && read.call.subject == call.subject)
            {
                earlier.holds_skill = false;
            }
            let repeats = self.result_by_reference.insert(output.reference, self.results.len());
            let key_points = output
                .key_points
                .choose(Stub::key_point_room(output.chars, &call.tool, &call.subject), &mut self.in_sight);
            let facts = entry.facts.clone();
            self.results.push(ToolResult {
                block,
                reply: entry.reply,
                call,
                call_number,
                repeats,
                stands_for,
                holds_skill,
                wording: Arc::new(Wording { key_points, masked: Default::default() }),
                facts,
            });
        }
        self.entries.push(entry);
    }

    /// The latest real result of the same call, else of the same tool on the same path.
    fn earlier_read(&self, call: &Facts) -> Option<usize> {
        let latest = |same: &dyn Fn(&Facts) -> bool| {
            self.results
                .iter()
                .rposition(|read| same(&read.call) && !read.output().says_unchanged && !read.output().is_error)
        };
        latest(&|other| other.signature == call.signature)
            .or_else(|| latest(&|other| call.path.is_some() && other.path == call.path && other.tool == call.tool))
    }

    /// Goes back to the first `blocks` blocks, to follow another branch. Of the options, only the format stays.
    pub fn truncate(&mut self, blocks: usize) {
        if blocks < self.entries.len() {
            let Self { format, entries, .. } = std::mem::take(self);
            self.format = format;
            entries.into_iter().take(blocks).for_each(|entry| self.push_block(entry.facts, entry.can_mark));
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn results(&self) -> &[ToolResult] {
        &self.results
    }

    /// The result whose text a mask of result `number` shows or hides: for a "file unchanged" reply, the earlier read.
    pub(crate) fn shown_by(&self, number: usize, mask: Mask) -> &ToolResult {
        let read = self.results[number].stands_for.filter(|_| !matches!(mask, Mask::Whole | Mask::Cleared));
        &self.results[read.unwrap_or(number)]
    }

    /// How many blocks the tool definitions and the system prompt take.
    pub fn head(&self) -> usize {
        self.head
    }

    pub fn preamble(&self) -> &Preamble {
        &self.preamble
    }

    /// How many model replies the history holds.
    pub fn replies(&self) -> u32 {
        self.entries.last().map_or(0, |last| last.reply)
    }

    /// Forge's count of all of it.
    pub fn tokens(&self) -> Tokens {
        self.entries.iter().map(|entry| entry.facts.tokens).sum()
    }

    /// The block of each call, in order.
    pub(crate) fn calls(&self) -> &[usize] {
        &self.calls
    }

    /// The blocks after the last reply.
    pub(crate) fn tail(&self) -> &[Entry] {
        let replied = self.entries.iter().rposition(|entry| entry.facts.role == Role::Assistant);
        &self.entries[replied.map_or(self.head, |block| block + 1)..]
    }

    /// Whether the first `blocks` blocks are those that hashed to `prefix`.
    pub(crate) fn starts_with(&self, blocks: usize, prefix: u64) -> bool {
        blocks.checked_sub(1).and_then(|last| self.entries.get(last)).is_some_and(|entry| entry.prefix == prefix)
    }
}
