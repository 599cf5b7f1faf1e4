//! The one model of the provider's prompt cache, for the policy, `inspect` and replay.
//!
//! A [`Cache`] holds the prefixes that are believed stored, and a [`Split`] says how one prompt is billed.

use std::time::Duration;

use forge_models::{Model, Vendor};
use forge_wire::{Breakpoint, Format, Ttl};
use serde::{Deserialize, Serialize};

use crate::Conversation;

/// How many positions Anthropic looks back from a breakpoint.
const LOOKBACK: u32 = 20;
/// OpenAI's lifetime on models that match at breakpoints, in seconds.
const OPENAI_LIFETIME: u64 = 1800;
const OPENAI_LONG_LIFETIME: u64 = 12 * 3600;
/// Where no lifetime is promised, the cache is taken to be cold only after this many seconds.
const UNKNOWN_LIFETIME: u64 = 3600;
/// Besides those at the latest request's breakpoints, this many entries are remembered.
const SPARE_ENTRIES: usize = 2;

/// The short and the long lifetime that a model's provider offers, in seconds.
pub(crate) fn lifetimes(model: &Model) -> [u64; 2] {
    match model.vendor {
        Vendor::Anthropic => [Ttl::Short, Ttl::Long].map(|ttl| ttl.duration().as_secs()),
        Vendor::OpenAi if model.cache_breakpoints => [OPENAI_LIFETIME, OPENAI_LONG_LIFETIME],
        _ => [UNKNOWN_LIFETIME; 2],
    }
}

/// How a provider matches a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// Only what a breakpoint stored.
    Breakpoints,
    /// Any prefix of a prompt of the last so many seconds.
    Prefix { lifetime: u64 },
}

impl Matching {
    pub fn of(conversation: &Conversation, model: &Model) -> Self {
        let asked = conversation.breakpoints.last().map(|mark| mark.ttl).unwrap_or_default();
        let prefix = |usual| Self::Prefix { lifetime: conversation.cache_lifetime.map_or(usual, |own| own.as_secs()) };
        let marked = conversation.format == Format::Anthropic || conversation.marks_like_anthropic;
        match model.vendor {
            _ if marked && !conversation.breakpoints.is_empty() => Self::Breakpoints,
            Vendor::Anthropic if marked => Self::Breakpoints,
            Vendor::Anthropic => prefix(asked.duration().as_secs()),
            _ => prefix(lifetimes(model)[0]),
        }
    }

    /// How long the whole of a prompt with these breakpoints stays cached without a hit.
    pub fn lifetime(self, breakpoints: &[Breakpoint]) -> Duration {
        match self {
            Self::Breakpoints => breakpoints.last().map(|mark| mark.ttl).unwrap_or_default().duration(),
            Self::Prefix { lifetime } => Duration::from_secs(lifetime),
        }
    }

    /// The rate at which a provider that matches any prefix bills its writes.
    pub(crate) fn ttl(self) -> Ttl {
        if self == (Self::Prefix { lifetime: OPENAI_LONG_LIFETIME }) { Ttl::Long } else { Ttl::Short }
    }

    /// Where the provider stores a prompt with these breakpoints.
    pub(crate) fn stored_at(self, conversation: &Conversation, breakpoints: &[Breakpoint]) -> Vec<Breakpoint> {
        let blocks = conversation.entries().len();
        match self {
            Self::Breakpoints => breakpoints.to_vec(),
            // The end of the last reply stands for every shorter prefix, in case the client replaces what follows it.
            Self::Prefix { .. } => [blocks - conversation.tail().len(), blocks]
                .into_iter()
                .filter_map(|blocks| Some(Breakpoint { block: blocks.checked_sub(1)?, ttl: self.ttl() }))
                .collect(),
        }
    }
}

/// A stored prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    #[serde(rename = "n")]
    blocks: usize,
    /// The hash of those blocks as the client sent them.
    #[serde(rename = "h")]
    prefix: u64,
    /// When it was last written or read, in Unix seconds.
    #[serde(rename = "at")]
    used: u64,
    #[serde(rename = "ttl")]
    lifetime: u64,
}

/// How one prompt is billed. Each field is a number of blocks from the start, and none is below the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Split {
    pub read: usize,
    pub written_long: usize,
    pub written: usize,
}

impl Split {
    /// The same, had at least this many blocks been read.
    pub fn reading(self, blocks: usize) -> Self {
        let [read, written_long, written] = [self.read, self.written_long, self.written].map(|end| end.max(blocks));
        Self { read, written_long, written }
    }
}

/// The prefixes of one conversation that the provider is believed to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Cache(Vec<Stored>);

impl Cache {
    /// Forgets what has expired, and what the client no longer sends. Entries live for at least `min_lifetime`.
    pub fn age(&mut self, conversation: &Conversation, now: u64, min_lifetime: u64) {
        self.0.retain(|entry| now.saturating_sub(entry.used) <= entry.lifetime.max(min_lifetime));
        self.0.retain(|entry| conversation.starts_with(entry.blocks, entry.prefix));
    }

    /// Forgets what an edit to `block` makes useless.
    pub fn edit(&mut self, conversation: &Conversation, matching: Matching, block: usize) {
        if matching != Matching::Breakpoints && block > 0 {
            for entry in self.0.iter_mut().filter(|entry| entry.blocks > block) {
                (entry.blocks, entry.prefix) = (block, conversation.entries()[block - 1].prefix);
            }
        }
        self.0.retain(|entry| entry.blocks <= block);
    }

    /// The lifetime of the last prompt.
    pub fn lifetime(&self) -> u64 {
        self.0.iter().max_by_key(|entry| (entry.used, entry.blocks)).map_or(0, |entry| entry.lifetime)
    }

    /// The prompt that was sent at `sent` has been sent again at `renewed`.
    pub fn renew(&mut self, (sent, renewed): (u64, u64)) {
        let its = self.0.iter_mut().filter(|entry| (sent..renewed).contains(&entry.used));
        its.for_each(|entry| entry.used = renewed);
    }

    /// How many blocks are held.
    pub fn reach(&self) -> usize {
        self.0.iter().map(|entry| entry.blocks).max().unwrap_or(0)
    }

    /// How many blocks could still be read after an edit to `block`.
    pub fn reach_before(&self, matching: Matching, block: usize) -> usize {
        match matching {
            Matching::Breakpoints => self.0.iter().map(|entry| entry.blocks).filter(|n| *n <= block).max().unwrap_or(0),
            Matching::Prefix { .. } => self.reach().min(block),
        }
    }

    /// The last block of the longest entry, if none of `marks` would find that entry.
    pub fn out_of_sight(&self, conversation: &Conversation, marks: &[Breakpoint]) -> Option<usize> {
        self.reach().checked_sub(1).filter(|last| !finds(conversation, marks, *last))
    }

    /// Sends a prompt. `marks` are its breakpoints that are long enough to be cached, in order.
    pub fn send(&mut self, conversation: &Conversation, matching: Matching, marks: &[Breakpoint], now: u64) -> Split {
        let entries = conversation.entries();
        let found = |entry: &&Stored| matching != Matching::Breakpoints || finds(conversation, marks, entry.blocks - 1);
        let hit = self.0.iter().filter(found).max_by_key(|entry| entry.blocks).copied();
        let read = hit.map_or(0, |hit| hit.blocks);
        if let Some(hit) = hit {
            self.store(Stored { used: now, ..hit });
        }
        for mark in marks {
            let lifetime = match matching {
                Matching::Breakpoints => mark.ttl.duration().as_secs().min(hit.map_or(u64::MAX, |hit| hit.lifetime)),
                Matching::Prefix { lifetime } => lifetime,
            };
            self.store(Stored { blocks: mark.block + 1, prefix: entries[mark.block].prefix, used: now, lifetime });
        }
        self.0.drain(..self.0.len().saturating_sub(marks.len() + SPARE_ENTRIES));
        let end = |ttl| marks.iter().filter(|mark| mark.ttl >= ttl).map(|mark| mark.block + 1).fold(read, usize::max);
        Split { read, written_long: end(Ttl::Long), written: end(Ttl::Short) }
    }

    fn store(&mut self, mut entry: Stored) {
        if let Some(at) = self.0.iter().position(|earlier| earlier.blocks == entry.blocks) {
            entry.lifetime = entry.lifetime.max(self.0.remove(at).lifetime);
        }
        self.0.push(entry);
    }
}

/// Whether one of `marks` looks back as far as `block`.
fn finds(conversation: &Conversation, marks: &[Breakpoint], block: usize) -> bool {
    let position = |block: usize| conversation.entries()[block].position;
    marks.iter().any(|mark| mark.block >= block && position(mark.block) - position(block) < LOOKBACK)
}
