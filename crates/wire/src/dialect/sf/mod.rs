//! SF's own messages, which its harness hands to Forge before it turns them into a provider's.

use forge_models::Usage;

use super::{Dialect, Listener, USUAL};
use crate::response::Report;
use crate::{Json, Role};

pub(super) const DIALECT: Dialect = Dialect {
    read_head: |reader, root| {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("systemPrompt").or(root.get("system")));
    },
    read_message: |reader, message| {
        if message.is("role", "toolResult") {
            reader.result(message, "toolCallId", "content");
        } else if message.is("role", "bashExecution") {
            let block = reader.result(message, "id", "output");
            block.name = message.get("role").map(Json::id);
            block.is_error = message.get("exitCode").is_some_and(|code| code.raw() != "0");
        } else {
            reader.spoken(message);
        }
    },
    listener: || Box::new(Reply),
    ..USUAL
};

#[derive(Debug)]
struct Reply;

impl Listener for Reply {
    /// An assistant message, whose buckets are disjoint.
    fn event(&mut self, message: Json<'_>, report: &mut Report) {
        report.note_model(message.get("model"));
        report.calls_tool |= message.is("stopReason", "toolUse");
        let counts = ["usage.input", "usage.output", "usage.cacheRead", "usage.cacheWrite"];
        if let [Some(input), Some(output), read, written] = counts.map(|path| message.tokens(&[path])) {
            let (cache_read, cache_write_short) = (read.unwrap_or_default(), written.unwrap_or_default());
            report.usage = Some(Usage { input, cache_read, cache_write_short, output, ..Usage::default() });
            report.usage_is_final = true;
        } else {
            message.each("content").for_each(|part| report.output.add(part, &["text", "thinking", "arguments"]));
        }
    }
}
