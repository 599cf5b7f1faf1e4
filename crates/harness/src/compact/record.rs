//! A span of replies as plain text: in full to be recalled, and abridged for a summariser model.

use forge_context::inspect::Part;
use forge_context::inspect::Survey;
use forge_context::text::{clip, findings};
use forge_context::{Original, Reference};
use forge_wire::{Kind, Role};

use super::job::Job;

/// The most that a summariser is shown of one call or result, and the least of anything.
const ENTRY_BYTES: (usize, usize) = (2_000, 100);

/// Everything before the part `end`. A long result is named by its own reference.
pub(super) fn full<'a>(job: &Job<'a>, end: usize) -> String {
    let request = job.survey.request;
    let text = |part: &Part<'a>| match &part.facts.output {
        Some(output) if stored_apart(job, part) => {
            format!("[{} characters; recall {}]", output.chars, output.reference)
        }
        _ if part.block.kind == Kind::ToolResult && request.attachments(part.block) > 0 => {
            format!("{}\n[images and other attachments are in the stored history]", part.text)
        }
        _ => part.text.to_string(),
    };
    span(job, end).map(|part| entry(job, part, &text(part))).collect()
}

pub(super) fn stored_apart(job: &Job<'_>, part: &Part<'_>) -> bool {
    part.facts.output.as_ref().is_some_and(|it| it.replaceable && it.chars > job.settings.tool_result_max_chars)
}

/// The same span within `room` bytes. Calls and results give way first, then the oldest replies.
pub(super) fn abridged<'a>(job: &Job<'a>, end: usize, room: usize) -> String {
    let parts: Vec<_> = span(job, end).filter(|part| part.block.kind != Kind::Thinking).collect();
    let each = (room / parts.len().max(1)).clamp(ENTRY_BYTES.1, ENTRY_BYTES.0);
    let entries = parts.iter().map(|part| match part.block.kind {
        Kind::ToolResult if part.text.len() > each && !job.is_protected(part) => {
            entry(job, part, &findings(&part.text, each, job.debugging))
        }
        Kind::ToolCall | Kind::Other | Kind::Document => entry(job, part, &clip(&part.text, each)),
        _ => entry(job, part, &part.text),
    });
    let text: String = entries.collect();
    text[text.ceil_char_boundary(text.len().saturating_sub(room))..].to_owned()
}

fn span<'j, 'a>(job: &'j Job<'a>, end: usize) -> impl Iterator<Item = &'j Part<'a>> {
    job.survey.parts[..end].iter().filter(|part| part.block.role != Role::System && !part.text.is_empty())
}

fn entry<'a>(job: &Job<'a>, part: &Part<'a>, text: &str) -> String {
    let speaker = match (part.block.kind, part.block.role) {
        (Kind::ToolCall, _) => format!("call of {}", part.facts.tool),
        (Kind::ToolResult, _) => format!("result of {}", job.survey.call(part).facts.tool),
        (Kind::Thinking, _) => "assistant, thinking".to_owned(),
        (_, Role::User) => "user".to_owned(),
        _ => "assistant".to_owned(),
    };
    format!("--- turn {}, {speaker}\n{text}\n", job.turn(part))
}

/// Something other than a tool's result.
pub(super) fn original(subject: &str, text: &str) -> Original {
    let (tool, subject) = ("compact".to_owned(), subject.to_owned());
    Original { reference: Reference::of(text), text: text.to_owned(), tool, call_id: String::new(), subject }
}

pub(super) fn original_result<'a>(survey: &Survey<'a>, part: &Part<'a>) -> Original {
    let call = &survey.call(part).facts;
    let (tool, call_id, subject) = (call.tool.to_string(), call.call_id.to_string(), call.subject.to_string());
    Original { reference: Reference::of(&part.text), text: part.text.to_string(), tool, call_id, subject }
}
