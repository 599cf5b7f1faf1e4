//! Turns a request into a conversation, reading each distinct block only once.

use std::{borrow::Cow, mem, sync::Arc};

use foldhash::HashMap;
use forge_models::{Tokens, count_tokens};
use forge_wire::{Block, Kind, Request};
use parking_lot::Mutex;

use super::{
    Conversation, Facts, Piece, estimate_tokens,
    facts::SUBJECT_CHARS,
    unseen::{self, IMAGE_TOKENS},
};
use crate::text;

/// The cache holds two generations of this size.
const GENERATION_BYTES: usize = 16 << 20;
/// How much of one request's new text, newest first, goes through the tokenizer. The rest is estimated.
const COUNTED_BYTES: usize = 128 << 10;
/// Of a longer block this much is counted, and the count is scaled.
const SAMPLE_BYTES: usize = 8 << 10;
/// New text that can be read in about a millisecond.
const QUICK_BYTES: usize = 32 << 10;

/// A bounded cache of [`Facts`], to share between all calls.
#[derive(Debug, Default)]
pub struct Analyzer {
    cache: Mutex<Cache>,
}

#[derive(Debug, Default)]
struct Cache {
    young: HashMap<u128, Arc<Facts>>,
    old: HashMap<u128, Arc<Facts>>,
    young_bytes: usize,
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
}

impl Analyzer {
    /// Block `n` of the conversation is block `n` of the request. The first call loads the tokenizer.
    pub fn read(&self, request: &Request<'_>) -> Conversation {
        self.complete(request, self.look_up(request))
    }

    /// As [`Self::read`] if little of the request is new, so that it can run on an async thread.
    pub fn read_if_quick(&self, request: &Request<'_>) -> Option<Conversation> {
        let known = self.look_up(request);
        let new = request.blocks().iter().zip(&known).filter(|(_, (_, facts))| facts.is_none());
        let quick = new.map(|(block, _)| block.span.len()).sum::<usize>() <= QUICK_BYTES;
        let tokenizer_loaded = self.cache.lock().young_bytes > 0;
        (quick && tokenizer_loaded).then(|| self.complete(request, known))
    }

    fn look_up(&self, request: &Request<'_>) -> Vec<(u128, Option<Arc<Facts>>)> {
        // Hidden thinking has no text to tell its size by, so its length goes in the half that is not its identity.
        let length = |block: &Block| if block.kind == Kind::Thinking { block.span.len() as u128 } else { 0 };
        let digests: Vec<_> =
            request.blocks().iter().map(|block| request.digest(block) ^ length(block) << 64).collect();
        let mut cache = self.cache.lock();
        digests.into_iter().map(|digest| (digest, cache.get(digest))).collect()
    }

    fn complete(&self, request: &Request<'_>, mut known: Vec<(u128, Option<Arc<Facts>>)>) -> Conversation {
        let mut allowance = COUNTED_BYTES;
        for (block, (digest, slot)) in request.blocks().iter().zip(&mut known).rev().filter(|(_, (_, f))| f.is_none()) {
            let ignored = block.message.is_none() && text::is_billing_note(&request.text(block));
            let identity = if ignored { 0 } else { *digest as u64 };
            let facts = Arc::new(Facts { digest: identity, ..facts(request, block, &mut allowance) });
            self.cache.lock().insert(*digest, facts.clone());
            *slot = Some(facts);
        }
        let mut conversation = Conversation::new(request.format());
        for (block, facts) in request.blocks().iter().zip(known.into_iter().filter_map(|(_, facts)| facts)) {
            conversation.push_block(facts, request.can_mark(block));
        }
        conversation.read_options(request);
        conversation
    }
}

fn facts(request: &Request<'_>, block: &Block, allowance: &mut usize) -> Facts {
    let text = if block.kind == Kind::ToolDefinition { definition(request, block) } else { request.text(block) };
    let (name, call_id) = (request.name(block).unwrap_or_default(), request.call_id(block).unwrap_or_default());
    let piece =
        Piece { name: &name, call_id: &call_id, is_error: block.is_error, ..Piece::new(block.kind, block.role, &text) };
    let mut facts = Facts::new(&piece, |text| match block.kind {
        Kind::Image => IMAGE_TOKENS,
        Kind::Thinking => count(text, allowance).max(unseen::thinking(request.json(block))),
        Kind::Document | Kind::Other => {
            unseen::encoded(request.json(block), estimate_tokens).unwrap_or_else(|| count(text, allowance))
        }
        _ => count(text, allowance),
    });
    if let Some(output) = &mut facts.output {
        let (exact, attachments) = (request.is_exact(block), request.attachments(block));
        output.replaceable &= exact;
        output.recallable_whole = attachments == 0 && (exact || request.payload(block).is_none());
        facts.tokens += IMAGE_TOKENS.times(attachments as f64);
        facts.subject = text::one_line(&request.json(block).str("command").unwrap_or_default(), SUBJECT_CHARS).into();
    }
    facts
}

/// A tool's description and schema, without the wrapping that differs between formats.
fn definition<'r>(request: &'r Request<'_>, block: &Block) -> Cow<'r, str> {
    let tool = request.json(block);
    let tool = tool.get("function").unwrap_or(tool);
    let schema = tool.get("input_schema").or(tool.get("parameters"));
    match schema.and_then(|schema| serde_json::from_str::<serde_json::Value>(schema.raw()).ok()) {
        Some(schema) => format!("{}\n{schema}", tool.str("description").unwrap_or_default()).into(),
        None => tool.raw().into(),
    }
}

fn count(text: &str, allowance: &mut usize) -> Tokens {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    match allowance.checked_sub(sample.len()) {
        Some(left) if !sample.is_empty() => {
            *allowance = left;
            count_tokens(sample).times(text.len() as f64 / sample.len() as f64)
        }
        _ => estimate_tokens(text.len()),
    }
}
