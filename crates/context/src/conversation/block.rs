//! The facts of one block of a request.

use std::borrow::Cow;

use forge_models::{Tokens, count_tokens};
use forge_wire::{Block, Kind, Request};

use super::{
    Facts, Piece, estimate_tokens,
    facts::SUBJECT_CHARS,
    preamble,
    unseen::{self, IMAGE_TOKENS},
};
use crate::text;

/// How much of one request's new text goes through the tokenizer. The rest is estimated.
const COUNTED_BYTES: usize = 128 << 10;
/// The tokenizer is most of the time that a new block takes, so a long one is sized by a few samples.
const SAMPLES: usize = 3;
const SAMPLE_BYTES: usize = 256;

/// Reads the new blocks of one request.
pub(super) struct Reader<'r> {
    request: &'r Request<'r>,
    allowance: usize,
}

impl<'r> Reader<'r> {
    pub fn new(request: &'r Request<'r>) -> Self {
        Self { request, allowance: COUNTED_BYTES }
    }

    pub fn facts(&mut self, block: &Block, digest: u64) -> Facts {
        let request = self.request;
        let text = if block.kind == Kind::ToolDefinition { definition(request, block) } else { request.text(block) };
        let (name, call_id) = (request.name(block).unwrap_or_default(), request.call_id(block).unwrap_or_default());
        let piece = Piece::new(block.kind, block.role, &text);
        let piece = Piece { name: &name, call_id: &call_id, is_error: block.is_error, ..piece };
        let mut facts = Facts::new(&piece, |text| match block.kind {
            Kind::Image => IMAGE_TOKENS,
            Kind::Thinking => self.count(text).max(unseen::thinking(request.json(block))),
            Kind::Document | Kind::Other => {
                unseen::encoded(request.json(block), estimate_tokens).unwrap_or_else(|| self.count(text))
            }
            _ => self.count(text),
        });
        facts.digest = if block.message.is_none() && text::is_billing_note(&text) { 0 } else { digest };
        facts.sources = match block.kind {
            Kind::ToolDefinition => preamble::tools(&name, request.json(block)),
            Kind::Text if block.turn == 0 => preamble::instruction_files(&text),
            _ => Box::default(),
        };
        if let Some(output) = &mut facts.output {
            let (exact, attachments) = (request.is_exact(block), request.attachments(block));
            output.replaceable &= exact;
            output.recallable_whole = attachments == 0 && (exact || request.payload(block).is_none());
            facts.tokens += IMAGE_TOKENS.times(attachments as f64);
            let command = request.json(block).str("command").unwrap_or_default();
            facts.subject = text::one_line(&command, SUBJECT_CHARS).into();
        }
        facts
    }

    fn count(&mut self, text: &str) -> Tokens {
        let sampled = text.len().min(SAMPLES * SAMPLE_BYTES);
        let Some(left) = self.allowance.checked_sub(sampled) else { return estimate_tokens(text.len()) };
        self.allowance = left;
        if sampled == text.len() {
            return count_tokens(text);
        }
        let sample = |number: usize| {
            let start = (2 * number + 1) * text.len() / (2 * SAMPLES) - SAMPLE_BYTES / 2;
            &text[text.floor_char_boundary(start)..text.floor_char_boundary(start + SAMPLE_BYTES)]
        };
        // Each sample cuts a token in two.
        let counted = (0..SAMPLES).map(|number| count_tokens(sample(number)) - Tokens(1));
        counted.sum::<Tokens>().times(text.len() as f64 / sampled as f64)
    }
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
