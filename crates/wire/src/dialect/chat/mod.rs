//! OpenAI Chat Completions, which most other providers speak too.

mod filter;

pub use filter::UsageChunkFilter;

use super::{Dialect, Listener, Route, USUAL, openai};
use crate::response::Report;
use crate::{Format, Json, Kind};

/// A piece of reasoning may come in both of these, and in `reasoning_details` too.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) const DIALECT: Dialect = Dialect {
    route: |path| path.ends_with("/chat/completions").then_some(Route::to(Format::Chat)),
    read_head: |reader, root| ["tools", "functions"].into_iter().for_each(|key| reader.tools(root.get(key))),
    read_message: |reader, message| {
        if message.is("role", "tool") || message.is("role", "function") {
            reader.result(message, "tool_call_id", "content");
        } else {
            reader.spoken(message);
            calls(message).for_each(|(call, details)| reader.call(call, "id", details));
        }
    },
    effort: |root| root.get("reasoning_effort").or(root.at("reasoning.effort")),
    marks_like_anthropic: |root| root.str("model").is_some_and(|model| model.contains("claude")),
    can_mark: |request, block| match block.kind {
        Kind::Text if request.marks_like_anthropic() => request.has_text(block),
        _ => openai::can_mark(request, block),
    },
    ..USUAL
};

/// Each tool call of a message, with the object that holds its name and input.
fn calls(message: Json<'_>) -> impl Iterator<Item = (Json<'_>, Json<'_>)> {
    let calls = message.each("tool_calls").chain(message.get("function_call"));
    calls.map(|call| (call, call.get("function").or(call.get("custom")).unwrap_or(call)))
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// Until then, a chunk's usage is a running count.
    has_stopped: bool,
}

impl Listener for Reply {
    fn event(&mut self, chunk: Json<'_>, report: &mut Report) {
        let choices = || chunk.each("choices");
        // Groq and Kimi have places of their own for it.
        let usages = [chunk.get("usage"), chunk.at("x_groq.usage"), choices().find_map(|choice| choice.get("usage"))];
        let counts = usages.into_iter().any(|usage| openai::note(chunk, usage, report));
        self.has_stopped |= choices().any(|choice| choice.str("finish_reason").is_some_and(|why| !why.is_empty()));
        report.usage_is_final |= counts && (self.has_stopped || choices().next().is_none());
        for said in choices().filter_map(|choice| choice.get("delta").or(choice.get("message"))) {
            let output = &mut report.output;
            match REASONING.iter().find(|key| said.get(key).is_some_and(|text| !text.equals(""))) {
                Some(key) => output.add(said, &[key]),
                None => said.each("reasoning_details").for_each(|part| output.add(part, &["text", "summary"])),
            }
            output.add(said, &["content", "refusal"]);
            calls(said).for_each(|(_, details)| output.add(details, &["arguments", "input"]));
            report.calls_tool |= calls(said).next().is_some();
        }
    }

    fn whole(&mut self, response: Json<'_>, report: &mut Report) {
        self.has_stopped = true;
        self.event(response, report);
    }

    fn finish(&mut self, report: &mut Report) {
        report.usage_is_final |= report.ended && report.usage.is_some();
    }
}
