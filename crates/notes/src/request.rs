//! A request's history as the lines of a transcript, for an agent whose own cannot be read.

use std::collections::HashSet;

use forge_context::Reference;
use forge_context::text::asks_for_summary;
use forge_wire::{Kind, Request, Role};
use serde_json::{Value, json};

/// A shorter text, such as "yes", is the same message only after the same one.
const DISTINCT_BYTES: usize = 40;

/// The lines for what is not among `earlier` lines, in Claude Code's form. `delegated` says that the prompts come from
/// another agent.
pub fn transcribe(request: &Request<'_>, earlier: &mut dyn Iterator<Item = Vec<u8>>, delegated: bool) -> Vec<u8> {
    let digest = |line: Vec<u8>| str::from_utf8(line.strip_prefix(br#"{"id":""#)?.get(..16)?).ok()?.parse().ok();
    let mut known: HashSet<Reference> = earlier.filter_map(digest).collect();
    let (mut lines, mut before) = (Vec::new(), Reference::of(""));
    for block in request.blocks().iter().filter(|block| block.message.is_some()) {
        let (text, id) = (request.text(block), request.call_id(block));
        let part = match block.kind {
            Kind::Text if block.turn == request.turns() && block.role != Role::Assistant && asks_for_summary(&text) => {
                continue;
            }
            Kind::Text => json!({"type": "text", "text": text}),
            Kind::ToolCall => {
                let input = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(&*text));
                json!({"type": "tool_use", "id": id, "name": request.name(block), "input": input})
            }
            Kind::ToolResult => {
                json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": block.is_error})
            }
            _ => continue,
        };
        let after = (text.len() < DISTINCT_BYTES && id.is_none()).then_some(before);
        before = Reference::of(&format!("{after:?}{part}"));
        if known.insert(before) {
            let kind = if block.role == Role::Assistant { "assistant" } else { "user" };
            // Claude Code passes on words typed in mid-turn in a system message, among its own.
            let meta = block.role == Role::System && !crate::authors::is_mid_turn(&text);
            let flags = format!(r#""type":"{kind}","isMeta":{meta},"isSidechain":{delegated}"#);
            lines.extend(format!("{{\"id\":\"{before}\",{flags},\"message\":{{\"content\":[{part}]}}}}\n").bytes());
        }
    }
    if !lines.is_empty() {
        lines.extend(b"{\"type\":\"system\",\"subtype\":\"compact_boundary\"}\n");
    }
    lines
}
