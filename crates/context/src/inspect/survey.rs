//! A request read in full: every block with its text, its size and its call.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use forge_models::{Model, count_tokens};
use forge_wire::{Block, Kind, Request, Role};
use serde_json::Value;

use super::documents;
use crate::conversation::{Analyzer, Conversation, Facts, Preamble};
use crate::text::one_line;

/// What a provider puts around each block.
const FRAMING_TOKENS: u64 = 4;
/// An error in this many replies means that the agent is debugging.
pub const DEBUGGING_TURNS: u32 = 3;
const CALL_CHARS: usize = 160;

#[derive(Debug)]
pub struct Survey<'r> {
    pub request: &'r Request<'r>,
    pub model: &'r Model,
    pub(crate) conversation: Conversation,
    /// One for each block.
    pub parts: Vec<Part<'r>>,
}

#[derive(Debug)]
pub struct Part<'r> {
    pub block: &'r Block,
    pub facts: Arc<Facts>,
    pub text: Cow<'r, str>,
    /// As the model counts them.
    pub tokens: u64,
    /// It is one of the tools and system blocks that open the request.
    pub leads: bool,
    /// For a result, the index of its call.
    pub call: Option<usize>,
}

impl Part<'_> {
    pub fn names_path(&self) -> bool {
        self.facts.path.is_some()
    }

    pub fn failed(&self) -> bool {
        self.facts.output.as_ref().is_some_and(|output| output.is_error)
    }

    pub fn is(&self, role: Role, kind: Kind) -> bool {
        self.block.role == role && self.block.kind == kind
    }
}

impl<'r> Survey<'r> {
    /// Puts all of the text through the tokenizer.
    pub fn counted(request: &'r Request<'r>, model: &'r Model) -> Self {
        let mut survey = Self::new(request, model, &Analyzer::default().read(request));
        for part in survey.parts.iter_mut().filter(|part| !matches!(part.block.kind, Kind::Thinking | Kind::Other)) {
            if !part.text.is_empty() && request.attachments(part.block) == 0 {
                part.tokens = FRAMING_TOKENS + count_tokens(&part.text).times(model.token_ratio).0;
            }
        }
        survey
    }

    /// Takes the sizes that masking goes by, from the `conversation` that was read from `request`.
    pub fn new(request: &'r Request<'r>, model: &'r Model, conversation: &Conversation) -> Self {
        let (mut parts, mut calls, mut leads) = (Vec::new(), HashMap::new(), true);
        for (block, entry) in request.blocks().iter().zip(conversation.entries()) {
            leads &= block.role == Role::System;
            if block.kind == Kind::ToolCall {
                calls.insert(&*entry.facts.call_id, parts.len());
            }
            let answers = block.kind == Kind::ToolResult && !entry.facts.call_id.is_empty();
            let call = calls.get(&*entry.facts.call_id).copied().filter(|_| answers);
            let text = text(request, block);
            let tokens = entry.facts.tokens.times(model.token_ratio).0;
            parts.push(Part { block, facts: entry.facts.clone(), text, tokens, leads, call });
        }
        Self { request, model, conversation: conversation.clone(), parts }
    }

    /// The model's tokens in a block that holds `text`.
    pub fn count(&self, text: &str) -> u64 {
        FRAMING_TOKENS + count_tokens(text).times(self.model.token_ratio).0
    }

    pub fn preamble(&self) -> &Preamble {
        self.conversation.preamble()
    }

    pub fn tokens(&self) -> u64 {
        self.parts.iter().map(|part| part.tokens).sum()
    }

    /// The parts of the last `turns` replies.
    pub fn recent(&self, turns: u32) -> &[Part<'r>] {
        let last = self.request.turns();
        &self.parts[self.parts.partition_point(|part| part.block.turn + turns <= last)..]
    }

    pub fn debugging(&self) -> bool {
        self.recent(DEBUGGING_TURNS).iter().any(Part::failed)
    }

    /// The call that a result answers. Any other part, and a command that the user ran, stands for itself.
    pub fn call<'s>(&'s self, part: &'s Part<'r>) -> &'s Part<'r> {
        part.call.map_or(part, |call| &self.parts[call])
    }

    /// The input of a call, or of a result's call. Input that is not JSON is a string.
    pub fn input(&self, part: &Part<'r>) -> Value {
        match self.call(part) {
            call if call.block.kind != Kind::ToolCall => Value::from(&*call.facts.subject),
            call => serde_json::from_str(&call.text).unwrap_or_else(|_| Value::from(&*call.text)),
        }
    }

    /// A call's tool and its path or command, on one line.
    pub fn describe(&self, part: &Part<'r>) -> String {
        let call = &self.call(part).facts;
        one_line(&format!("{} {}", call.tool, call.subject), CALL_CHARS)
    }
}

/// What the model reads in a block, the same however its JSON was laid out or escaped.
fn text<'r>(request: &'r Request<'r>, block: &Block) -> Cow<'r, str> {
    match block.kind {
        Kind::Document => {
            let strings = documents::strings(request.json(block));
            strings.iter().filter_map(|string| string.as_str()).collect::<Vec<_>>().join("\n").into()
        }
        Kind::ToolCall | Kind::ToolDefinition => {
            let written = request.text(block);
            serde_json::from_str::<Value>(&written).map_or(written, |json| json.to_string().into())
        }
        _ => request.text(block),
    }
}
