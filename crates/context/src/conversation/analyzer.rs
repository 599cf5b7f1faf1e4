//! Turns a request into a conversation, reading each distinct block only once.

use std::{collections::VecDeque, mem, sync::Arc};

use foldhash::HashMap;
use forge_wire::{Block, Kind, Request};
use parking_lot::Mutex;

use super::{Conversation, Facts, block};

/// The cache holds two generations of this size.
const GENERATION_BYTES: usize = 4 << 20;
/// New text that can be read in about a millisecond.
const QUICK_BYTES: usize = 64 << 10;
/// The latest conversations are kept to be carried on, up to this many with this many blocks in all.
const RECENT_CONVERSATIONS: usize = 32;
const RECENT_BLOCKS: usize = 20_000;

/// A bounded cache of [`Facts`] and of the latest conversations, to share between all calls.
#[derive(Debug, Default)]
pub struct Analyzer {
    cache: Mutex<Cache>,
}

#[derive(Debug, Default)]
struct Cache {
    young: HashMap<u128, Arc<Facts>>,
    old: HashMap<u128, Arc<Facts>>,
    young_bytes: usize,
    /// The newest last.
    recent: VecDeque<Read>,
}

/// A conversation, with the digest of each of its blocks and whether that can take a breakpoint.
#[derive(Debug)]
struct Read {
    blocks: Vec<(u128, bool)>,
    conversation: Conversation,
}

/// What is known of a request: a conversation that it extends, and the facts of each block after that.
struct Known {
    read: Read,
    rest: Vec<Option<Arc<Facts>>>,
}

impl Cache {
    fn get(&mut self, digest: u128) -> Option<Arc<Facts>> {
        if let Some(facts) = self.young.get(&digest) {
            return Some(facts.clone());
        }
        let facts = self.old.remove(&digest)?;
        self.insert(digest, facts.clone());
        Some(facts)
    }

    fn insert(&mut self, digest: u128, facts: Arc<Facts>) {
        if self.young_bytes > GENERATION_BYTES {
            self.old = mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += facts.bytes();
        self.young.insert(digest, facts);
    }

    /// Takes out the conversation that `blocks` begin with.
    fn take_start(&mut self, request: &Request<'_>, blocks: &[(u128, bool)]) -> Option<Conversation> {
        let begins = |read: &Read| read.conversation.format == request.format() && blocks.starts_with(&read.blocks);
        let at = self.recent.iter().rposition(begins)?;
        self.recent.remove(at).map(|read| read.conversation)
    }

    fn keep(&mut self, read: Read) {
        self.recent.push_back(read);
        let mut blocks: usize = self.recent.iter().map(|read| read.blocks.len()).sum();
        while blocks > RECENT_BLOCKS || self.recent.len() > RECENT_CONVERSATIONS {
            blocks -= self.recent.pop_front().map_or(0, |read| read.blocks.len());
        }
    }
}

impl Analyzer {
    /// Block `n` of the conversation is block `n` of the request.
    pub fn read(&self, request: &Request<'_>) -> Conversation {
        self.complete(request, self.look_up(request))
    }

    /// As [`Self::read`] if little of the request is new, so that it can run on an async thread.
    pub fn read_if_quick(&self, request: &Request<'_>) -> Option<Conversation> {
        let known = self.look_up(request);
        let new = request.blocks().iter().rev().zip(known.rest.iter().rev()).filter(|(_, facts)| facts.is_none());
        let quick = new.map(|(block, _)| block.span.len()).sum::<usize>() <= QUICK_BYTES;
        quick.then(|| self.complete(request, known))
    }

    fn look_up(&self, request: &Request<'_>) -> Known {
        // Hidden thinking has no text to tell its size by, so its length goes in the half that is not its identity.
        let length = |block: &Block| if block.kind == Kind::Thinking { block.span.len() as u128 } else { 0 };
        let identify = |block| (request.digest(block) ^ length(block) << 64, request.can_mark(block));
        let blocks: Vec<_> = request.blocks().iter().map(identify).collect();
        let mut cache = self.cache.lock();
        let conversation = cache.take_start(request, &blocks).unwrap_or_else(|| Conversation::new(request.format()));
        let rest = blocks[conversation.entries().len()..].iter().map(|(digest, _)| cache.get(*digest)).collect();
        Known { read: Read { blocks, conversation }, rest }
    }

    fn complete(&self, request: &Request<'_>, Known { mut read, mut rest }: Known) -> Conversation {
        let start = read.conversation.entries().len();
        for (number, slot) in rest.iter_mut().enumerate().filter(|(_, facts)| facts.is_none()) {
            let digest = read.blocks[start + number].0;
            let facts = slot.insert(Arc::new(block::facts(request, &request.blocks()[start + number], digest as u64)));
            self.cache.lock().insert(digest, facts.clone());
        }
        for (facts, (_, can_mark)) in rest.into_iter().flatten().zip(&read.blocks[start..]) {
            read.conversation.push_block(facts, *can_mark);
        }
        let mut conversation = read.conversation.clone();
        self.cache.lock().keep(read);
        conversation.read_options(request);
        conversation
    }
}
