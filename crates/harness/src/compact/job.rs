//! What every stage of one compaction needs to know.

use std::collections::HashMap;

use forge_context::Settings;
use forge_context::inspect::{Part, Survey};
use forge_context::text::{Touched, touched};
use forge_wire::{Kind, Role};

use super::summary;

/// Providers' tokenizers differ from ours and from each other, so progress is measured in two ways.
#[derive(Clone, Copy, Default, derive_more::Add, derive_more::Sub)]
pub(super) struct Size {
    pub tokens: i64,
    pub bytes: i64,
}

/// What a token of an image or a PDF is taken to weigh.
const BYTES_PER_TOKEN: i64 = 3;
const FRAMING_BYTES: i64 = 16;
const LEEWAY: f64 = 0.045;

impl Size {
    pub fn of(part: &Part<'_>) -> Self {
        let (tokens, bytes) = (part.tokens as i64, part.text.len() as i64);
        Self { tokens, bytes: if bytes == 0 { tokens * BYTES_PER_TOKEN } else { bytes + FRAMING_BYTES } }
    }

    pub fn plus(self, more: impl Iterator<Item = Self>) -> Self {
        more.fold(self, |sum, size| sum + size)
    }
}

pub(super) struct Job<'a> {
    pub survey: &'a Survey<'a>,
    pub settings: &'a Settings,
    whole: Size,
    pub debugging: bool,
    /// For each part.
    pub touched: Vec<Touched>,
    /// The replies that an earlier summary already stands for.
    turns_before: u32,
}

impl<'a> Job<'a> {
    pub fn new(survey: &'a Survey<'a>, settings: &'a Settings) -> Self {
        let acts = |part: &Part<'_>| {
            part.block.kind == Kind::ToolCall || (part.block.kind == Kind::ToolResult && part.call.is_none())
        };
        let files = |part| if acts(part) { touched(&part.facts.tool, &survey.input(part)) } else { Touched::default() };
        Self {
            survey,
            settings,
            whole: Size::default().plus(survey.parts.iter().map(Size::of)),
            debugging: survey.debugging(),
            touched: survey.parts.iter().map(files).collect(),
            turns_before: survey.parts.iter().find_map(summary::earlier).map_or(0, |(turns, _)| turns),
        }
    }

    pub fn size(&self, text: &str) -> Size {
        Size { tokens: self.survey.count(text) as i64, bytes: text.len() as i64 + FRAMING_BYTES }
    }

    /// Its fraction of the request: the lesser of the two measures, and one between them that is never far above that.
    pub fn shares(&self, Size { tokens, bytes }: Size) -> (f64, f64) {
        let (tokens, bytes) =
            (tokens as f64 / self.whole.tokens.max(1) as f64, bytes as f64 / self.whole.bytes.max(1) as f64);
        (tokens.min(bytes), tokens.midpoint(bytes).min(tokens.min(bytes) + LEEWAY))
    }

    /// Counted from the start of the conversation, across compactions.
    pub fn turn(&self, part: &Part<'_>) -> u32 {
        self.turns_before.saturating_add(part.block.turn)
    }

    /// A result that holds the user's words, a plan or a skill. It is kept whole.
    pub fn is_protected(&self, part: &Part<'a>) -> bool {
        let output = part.facts.output.as_ref();
        output.is_some_and(|output| output.user_words || self.settings.keeps(&self.survey.call(part).facts.tool))
    }

    /// An image, a document or an unknown part of a user's message.
    pub fn is_attachment(&self, Part { block, .. }: &Part<'_>) -> bool {
        let inside = block.message.is_some_and(|index| self.survey.request.messages()[index].span != block.span);
        inside && block.role == Role::User && block.kind != Kind::Text
    }

    /// The parts at which the history can be cut: each opens a reply, and parts no call from its result.
    pub fn cuts(&self) -> Vec<usize> {
        let (parts, request) = (&self.survey.parts, self.survey.request);
        // For each part, the first one that it depends on. Tools that the provider runs are paired by their JSON.
        let (mut opened, mut needs) = (HashMap::new(), Vec::new());
        for (index, part) in parts.iter().enumerate() {
            let id = ["tool_use_id", "call_id", "id"].iter().find_map(|key| request.json(part.block).str(key));
            let first = id.map_or(index, |id| *opened.entry(id).or_insert(index));
            needs.push(if part.block.kind == Kind::Other { first } else { part.call.unwrap_or(index) });
        }
        let (mut cuts, mut earliest) = (Vec::new(), usize::MAX);
        for index in (1..parts.len()).rev() {
            earliest = earliest.min(needs[index]);
            let (before, block) = (parts[index - 1].block, parts[index].block);
            if earliest >= index && block.turn > before.turn.max(1) && block.message != before.message {
                cuts.push(index);
            }
        }
        cuts.reverse();
        cuts
    }
}
