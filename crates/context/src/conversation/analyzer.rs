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

/// A conversation, after the digest of each of its blocks and whether that can take a breakpoint.
type Read = (Vec<(u128, bool)>, Conversation);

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
        let begins = |(start, read): &Read| read.format == request.format() && blocks.starts_with(start);
        Some(self.recent.remove(self.recent.iter().rposition(begins)?)?.1)
    }

    fn keep(&mut self, read: Read) {
        self.recent.push_back(read);
        let held = |recent: &VecDeque<Read>| recent.iter().map(|(blocks, _)| blocks.len()).sum::<usize>();
        while held(&self.recent) > RECENT_BLOCKS || self.recent.len() > RECENT_CONVERSATIONS {
            self.recent.pop_front();
        }
    }
}

impl Analyzer {
    /// Block `n` of the conversation is block `n` of the request.
    pub fn read(&self, request: &Request<'_>) -> Conversation {
        self.read_within(request, usize::MAX).unwrap_or_default()
    }

    /// As [`Self::read`] if little of the request is new, so that it can run on an async thread.
    pub fn read_if_quick(&self, request: &Request<'_>) -> Option<Conversation> {
        self.read_within(request, QUICK_BYTES)
    }

    fn read_within(&self, request: &Request<'_>, new_bytes: usize) -> Option<Conversation> {
        // Hidden thinking has no text to tell its size by, so its length goes in the half that is not its identity.
        let length = |block: &Block| if block.kind == Kind::Thinking { block.span.len() as u128 } else { 0 };
        let identify = |block| (request.digest(block) ^ length(block) << 64, request.can_mark(block));
        let blocks: Vec<_> = request.blocks().iter().map(identify).collect();
        let mut cache = self.cache.lock();
        let mut conversation =
            cache.take_start(request, &blocks).unwrap_or_else(|| Conversation::new(request.format()));
        let rest = request.blocks().iter().zip(&blocks).skip(conversation.entries().len());
        let rest: Vec<_> =
            rest.map(|(block, &(digest, can_mark))| (block, digest, can_mark, cache.get(digest))).collect();
        drop(cache);
        if rest.iter().filter(|(.., known)| known.is_none()).map(|(block, ..)| block.span.len()).sum::<usize>()
            > new_bytes
        {
            return None;
        }
        for (block, digest, can_mark, known) in rest {
            let facts = known.unwrap_or_else(|| {
                let facts = Arc::new(block::facts(request, block, digest as u64));
                self.cache.lock().insert(digest, facts.clone());
                facts
            });
            conversation.push_block(facts, can_mark);
        }
        let read = (blocks, conversation.clone());
        self.cache.lock().keep(read);
        conversation.read_options(request);
        Some(conversation)
    }
}
