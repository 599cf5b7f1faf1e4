//! Reads usage, applied edits and errors from a response as it passes.

use std::borrow::Cow;

use forge_models::{Tokens, Usage};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::events::{Events, MAX_PAYLOAD_BYTES};
use super::usage::{self, SideUsage};
use crate::Format;

/// How much generated text is kept to estimate an unreported output from.
const SAMPLE_BYTES: usize = 8 << 10;
/// How much of an error message is kept.
const ERROR_CHARS: usize = 1000;

/// What a response said about its call.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Report {
    /// The model that answered.
    pub model: Option<String>,
    /// The latest usage. Until `usage_is_final`, its output count is too low.
    pub usage: Option<Usage>,
    pub usage_is_final: bool,
    /// Billed beside `usage`.
    pub side_usage: Vec<SideUsage>,
    /// What the provider's own clearing of tool results did.
    pub cleared: Option<Cleared>,
    /// The message of an error body, or of an error event after a 200.
    pub error: Option<String>,
    pub output: Output,
    pub calls_tool: bool,
}

/// One `clear_tool_uses` edit, as the provider applied it.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Cleared {
    pub tool_uses: u64,
    pub tokens: Tokens,
}

/// The generated text that was seen, for when the provider does not count it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Output {
    pub bytes: u64,
    /// Its beginning.
    pub sample: String,
}

/// Reads one response, streamed or whole, in bounded memory. What it cannot understand, it skips.
#[derive(Debug)]
pub struct Reader {
    framing: Framing,
    tally: Tally,
}

#[derive(Debug)]
enum Framing {
    Unknown,
    Stream(Events),
    Whole(Vec<u8>),
    Oversized,
}

impl Reader {
    pub fn new(format: Format) -> Self {
        let tally = Tally { format, report: Report::default(), anthropic: None, ended: false };
        Self { framing: Framing::Unknown, tally }
    }

    /// Reads a response that is complete.
    pub fn read(format: Format, response: &[u8]) -> Report {
        let mut reader = Self::new(format);
        reader.feed(response);
        reader.finish()
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        match &mut self.framing {
            // The body decides, because some upstreams send streams with no content type.
            Framing::Unknown => {
                self.framing = match chunk.trim_ascii_start().first() {
                    None => return,
                    Some(b'{') => Framing::Whole(Vec::new()),
                    Some(_) => Framing::Stream(Events::default()),
                };
                self.feed(chunk.trim_ascii_start());
            }
            Framing::Stream(events) => events.feed(chunk, |data| self.tally.event(data)),
            Framing::Whole(body) if body.len() + chunk.len() > MAX_PAYLOAD_BYTES => self.framing = Framing::Oversized,
            Framing::Whole(body) => body.extend_from_slice(chunk),
            Framing::Oversized => {}
        }
    }

    /// Whether a stream has sent its last event. A client may hang up from here on without aborting anything.
    pub fn has_ended(&self) -> bool {
        self.tally.ended
    }

    pub fn finish(self) -> Report {
        let Self { framing, mut tally } = self;
        match framing {
            Framing::Stream(mut events) => events.finish(|data| tally.event(data)),
            Framing::Whole(body) => tally.whole(&body),
            Framing::Unknown | Framing::Oversized => {}
        }
        if let Some(anthropic) = tally.anthropic {
            tally.report.usage = Some(anthropic.usage());
            tally.report.side_usage = anthropic.side_usage();
        }
        tally.report
    }
}

/// The members that matter, of any API's event or whole response. Each is read on its own, so that one of an
/// unexpected shape spoils no other.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: Option<Cow<'a, str>>,
    model: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    context_management: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    choices: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
}

/// Every place where generated text arrives, in any API.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Generated<'a> {
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    delta: Option<Box<Generated<'a>>>,
    message: Option<Box<Generated<'a>>>,
    function: Option<Box<Generated<'a>>>,
    tool_calls: Option<Vec<Generated<'a>>>,
}

#[derive(Deserialize)]
struct ContextManagement {
    applied_edits: Vec<AppliedEdit>,
}

#[derive(Deserialize)]
struct AppliedEdit {
    cleared_tool_uses: Option<u64>,
    cleared_input_tokens: Option<u64>,
}

fn read<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

#[derive(Debug)]
struct Tally {
    format: Format,
    report: Report,
    anthropic: Option<usage::Anthropic>,
    ended: bool,
}

impl Tally {
    fn event(&mut self, data: &[u8]) {
        self.report.calls_tool |= String::from_utf8_lossy(data).contains(r#""stop_reason": "tool_use""#);
        self.ended |= data == b"[DONE]";
        let Ok(event) = serde_json::from_slice::<Payload>(data) else { return };
        let kind = event.kind.as_deref().unwrap_or_default();
        self.ended |= matches!(kind, "message_stop" | "response.completed" | "response.incomplete" | "response.failed");
        self.note(&event, true);
        if let Some(inner) = read::<Payload>(event.response.or(event.message)) {
            self.note(&inner, self.ended);
        }
        if kind == "error" && self.report.error.is_none() {
            self.report.error = event.message.map(message_of);
        }
        match read::<Generated>(event.delta) {
            Some(delta) => self.report.output.add_all(&delta),
            // A Responses delta is a string, and only some are text.
            None if !kind.contains("audio") => self.report.output.add(event.delta),
            None => {}
        }
        self.add_each(event.choices);
    }

    fn whole(&mut self, body: &[u8]) {
        let Ok(response) = serde_json::from_slice::<Payload>(body) else { return };
        self.note(&response, true);
        if !self.report.usage_is_final {
            self.add_each(response.choices.or(response.content).or(response.output));
        }
    }

    fn add_each(&mut self, list: Option<&RawValue>) {
        for item in read::<Vec<Generated>>(list).unwrap_or_default() {
            self.report.output.add_all(&item);
        }
    }

    fn note(&mut self, payload: &Payload, usage_is_final: bool) {
        if let Some(model) = read::<String>(payload.model).filter(|model| !model.is_empty()) {
            self.report.model = Some(model);
        }
        if let Some(error) = payload.error {
            self.report.error = Some(message_of(read::<Payload>(Some(error)).and_then(|e| e.message).unwrap_or(error)));
        }
        if self.note_usage(payload.usage).is_some() {
            self.report.usage_is_final |= usage_is_final;
        }
        for edit in read::<ContextManagement>(payload.context_management).into_iter().flat_map(|c| c.applied_edits) {
            if let Some(tool_uses) = edit.cleared_tool_uses {
                self.report.cleared =
                    Some(Cleared { tool_uses, tokens: Tokens(edit.cleared_input_tokens.unwrap_or(0)) });
            }
        }
    }

    fn note_usage(&mut self, raw: Option<&RawValue>) -> Option<()> {
        match self.format {
            Format::Anthropic => {
                let later = read(raw)?;
                self.anthropic.get_or_insert_default().overwrite(later);
            }
            Format::Chat | Format::Responses => self.report.usage = Some(read::<usage::OpenAi>(raw)?.usage()?),
            Format::Sf => self.report.usage = Some(read::<usage::Sf>(raw)?.usage()),
        }
        Some(())
    }
}

fn message_of(raw: &RawValue) -> String {
    read::<Cow<str>>(Some(raw)).unwrap_or(Cow::Borrowed(raw.get())).chars().take(ERROR_CHARS).collect()
}

impl Output {
    fn add_all(&mut self, part: &Generated) {
        let Generated { text, thinking, partial_json, content, reasoning_content, arguments, input, .. } = *part;
        for raw in [text, thinking, partial_json, content, reasoning_content, arguments, input] {
            self.add(raw);
        }
        let nested = [&part.delta, &part.message, &part.function].into_iter().flatten().map(Box::as_ref);
        for inner in nested.chain(part.tool_calls.iter().flatten()) {
            self.add_all(inner);
        }
    }

    fn add(&mut self, raw: Option<&RawValue>) {
        let Some(json) = raw else { return };
        let text = read::<Cow<str>>(raw).unwrap_or(Cow::Borrowed(json.get()));
        self.bytes += text.len() as u64;
        let room = SAMPLE_BYTES.saturating_sub(self.sample.len());
        self.sample.push_str(&text[..text.floor_char_boundary(room)]);
    }
}
