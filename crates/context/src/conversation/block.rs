//! The facts of one block of a request.

use std::borrow::Cow;

use forge_models::approximate_tokens;
use forge_wire::{Block, Kind, Request};

use super::unseen::{self, IMAGE_TOKENS};
use super::{Facts, Piece, facts::SUBJECT_CHARS, preamble};
use crate::text;

pub(super) fn facts(request: &Request<'_>, block: &Block, digest: u64) -> Facts {
    let text = if block.kind == Kind::ToolDefinition { definition(request, block) } else { request.text(block) };
    let (name, call_id) = (request.name(block).unwrap_or_default(), request.call_id(block).unwrap_or_default());
    let piece = Piece::new(block.kind, block.role, &text);
    let piece = Piece { name: &name, call_id: &call_id, is_error: block.is_error, ..piece };
    let mut facts = Facts::new(&piece, |text| match block.kind {
        Kind::Image => IMAGE_TOKENS,
        Kind::Thinking => approximate_tokens(text).max(unseen::thinking(request.json(block))),
        Kind::Document | Kind::Other => unseen::encoded(text.as_bytes()).unwrap_or_else(|| approximate_tokens(text)),
        _ => approximate_tokens(text),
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
