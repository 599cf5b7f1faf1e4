//! A transcript's items as the policy's blocks, sized to agree with the recorded usage.

use forge_context::{Conversation, Facts, Piece, estimate_tokens};
use forge_models::Tokens;
use forge_wire::{Breakpoint, Kind, Role, Ttl};

use crate::transcript::Item;

/// How far above its estimate a result may be sized. Growth beyond that is put down to text that no transcript holds.
const MOST_STRETCH: f64 = 1.25;

pub(super) fn facts(item: &Item, token_ratio: f64) -> Facts {
    let piece = match item {
        Item::Text(role, text) => Piece::new(Kind::Text, *role, text),
        Item::Thinking(text) => Piece::new(Kind::Thinking, Role::Assistant, text),
        Item::ToolCall { id, name, input } => Piece::call(id, name, input),
        Item::ToolResult { id, text, is_error } => Piece::result(id, text, *is_error),
    };
    Facts::new(&piece, |text| estimate_tokens(text.len()).times(token_ratio))
}

/// Stands for the tool definitions and the system prompt, which no transcript holds.
pub(super) fn head(tokens: Tokens) -> [Facts; 2] {
    let tools = Facts::new(&Piece::new(Kind::ToolDefinition, Role::System, "tools"), |_| Tokens::ZERO);
    let mut system = Facts::new(&Piece::new(Kind::Text, Role::System, "system"), |_| Tokens::ZERO);
    system.tokens = tokens.max(Tokens(1));
    [tools, system]
}

/// Where agents put their breakpoints: two ahead of the messages, and one at the end.
pub(super) fn breakpoints(conversation: &Conversation, ttl: Ttl) -> Vec<Breakpoint> {
    let last = conversation.entries().len() - 1;
    [0, 1].into_iter().chain((last > 1).then_some(last)).map(|block| Breakpoint { block, ttl }).collect()
}

pub(super) fn total<'a>(blocks: impl IntoIterator<Item = &'a Facts>) -> Tokens {
    blocks.into_iter().map(|facts| facts.tokens).sum()
}

/// Sizes the first blocks of a history, and returns what is left of `prompt` for the head.
pub(super) fn fit_opening(blocks: &mut [Facts], prompt: Tokens) -> Tokens {
    let factor = (prompt.as_f64() / total(&*blocks).as_f64().max(1.0)).min(1.0);
    blocks.iter_mut().for_each(|facts| scale(facts, factor));
    prompt - total(&*blocks)
}

/// Sizes the blocks by which a prompt grew. Results get only what the last reply, with its hidden reasoning, leaves.
pub(super) fn fit_growth(blocks: &mut [Facts], growth: Tokens, last_output: Tokens) {
    let (mut results, mut words): (Vec<_>, Vec<_>) = blocks.iter_mut().partition(|facts| facts.output.is_some());
    let sum = |blocks: &[&mut Facts]| total(blocks.iter().map(|facts| &**facts));
    let room = growth - sum(&words).max(last_output);
    let factor = (room.as_f64() / sum(&results).as_f64().max(1.0)).min(MOST_STRETCH);
    results.iter_mut().for_each(|facts| scale(facts, factor));
    let factor = (growth - sum(&results)).as_f64() / sum(&words).as_f64().max(1.0);
    words.iter_mut().for_each(|facts| scale(facts, factor));
}

fn scale(facts: &mut Facts, factor: f64) {
    facts.tokens = facts.tokens.times(factor).max(Tokens(1));
    if let Some(output) = &mut facts.output {
        output.text_tokens = output.text_tokens.times(factor).min(facts.tokens);
    }
}
