//! SF's own messages, which its harness hands to Forge before it turns them into a provider's.

use forge_models::Usage;

use super::{Dialect, Listener};
use crate::request::read::Reader;
use crate::response::Report;
use crate::{Json, Role};

#[derive(Debug)]
pub(super) struct Sf;

impl Dialect for Sf {
    fn read_head(&self, reader: &mut Reader, root: Json<'_>) {
        reader.tools(root.get("tools"));
        reader.content(Role::System, root.get("systemPrompt").or(root.get("system")));
    }

    fn read_message(&self, reader: &mut Reader, message: Json<'_>) {
        if message.is("role", "toolResult") {
            reader.result(message, "toolCallId", "content");
        } else if message.is("role", "bashExecution") {
            let block = reader.result(message, "id", "output");
            block.name = message.get("role").map(Json::id);
            block.is_error = message.get("exitCode").is_some_and(|code| code.raw() != "0");
        } else {
            reader.spoken(message);
        }
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(Self)
    }
}

impl Listener for Sf {
    fn event(&mut self, event: Json<'_>, report: &mut Report) {
        self.whole(event, report);
    }

    /// An assistant message, whose buckets are disjoint.
    fn whole(&mut self, message: Json<'_>, report: &mut Report) {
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
