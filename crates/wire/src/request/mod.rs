//! One borrowed view of a request in any format.

mod block;
pub(crate) mod read;

use std::borrow::Cow;

pub use block::{Block, Breakpoint, Kind, Message, Role, Ttl};
use forge_models::{Effort, Service};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::{Document, Error, Format, Json};

/// The members that ask for caching. They are no part of what the model reads.
pub(crate) const CACHE_KEYS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];

/// A request body, scanned once. Text is decoded only when asked for.
#[derive(Debug)]
pub struct Request<'a> {
    format: Format,
    document: Document<'a>,
    blocks: Vec<Block>,
    messages: Vec<Message>,
    marks_like_anthropic: bool,
}

impl<'a> Request<'a> {
    /// Reads `body` as `format`, or as the format that it looks like.
    pub fn parse(body: &'a [u8], format: Option<Format>) -> Result<Self, Error> {
        let document = Document::parse(body)?;
        let root = document.root();
        let format = format.unwrap_or_else(|| Format::detect(root));
        let history = (format.dialect().history)(root);
        if history.is_none() && !hides_history(root) {
            return Err(Error::NoHistory);
        }
        let read::Reader { blocks, messages, .. } = read::Reader::read(format.dialect(), root, history);
        let marks_like_anthropic = (format.dialect().marks_like_anthropic)(root);
        Ok(Self { format, document, blocks, messages, marks_like_anthropic })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The whole body, which every span indexes.
    pub fn body(&self) -> &'a str {
        self.document.text()
    }

    pub fn root(&self) -> Json<'_> {
        self.document.root()
    }

    /// The `messages` or `input` value.
    pub fn history(&self) -> Option<Json<'_>> {
        (self.format.dialect().history)(self.root())
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        let model = self.root().get("model")?;
        model.get("id").unwrap_or(model).as_str()
    }

    /// The effort in force: that of the last message which changes it, else the request's own.
    pub fn effort(&self) -> Option<Effort> {
        (self.format.dialect().effort)(self.root())?.as_str()?.parse().ok()
    }

    /// The dearest speed at which it may be served. One that asks for a slower speed may still get the standard one.
    pub fn service(&self) -> Service {
        let mut asked =
            ["speed", "service_tier"].into_iter().filter_map(|key| Some(Service::named(&self.root().str(key)?)));
        asked.find(|service| matches!(service, Service::Fast | Service::Ultrafast)).unwrap_or_default()
    }

    pub fn streams(&self) -> bool {
        self.root().flag("stream")
    }

    /// Whether the provider holds the history, so that this request shows only its end.
    pub fn hides_history(&self) -> bool {
        hides_history(self.root())
    }

    /// Everything that the model reads, in cache order: tools, system prompt, messages.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// How many model replies the history holds.
    pub fn turns(&self) -> u32 {
        self.blocks.last().map_or(0, |block| block.turn)
    }

    pub fn json(&self, block: &Block) -> Json<'_> {
        self.document.at(block.node)
    }

    /// A block's text, a call's input or a result's content, as JSON.
    pub fn payload(&self, block: &Block) -> Option<Json<'_>> {
        block.payload.map(|id| self.document.at(id))
    }

    /// The tool's name: on definitions and calls, and on results in the formats that repeat it.
    pub fn name(&self, block: &Block) -> Option<Cow<'_, str>> {
        self.document.at(block.name?).as_str()
    }

    /// The id that pairs a call with its result.
    pub fn call_id(&self, block: &Block) -> Option<Cow<'_, str>> {
        self.document.at(block.call_id?).as_str()
    }

    /// What the model reads. A call gives its input as JSON text, and a result its text parts joined by line breaks.
    /// Tool definitions, documents and unknown blocks give their JSON; images and opaque thinking give nothing.
    pub fn text(&self, block: &Block) -> Cow<'_, str> {
        match (block.kind, self.payload(block)) {
            (Kind::ToolDefinition | Kind::Document | Kind::Other, _) => self.json(block).raw().into(),
            (_, None) => "".into(),
            (Kind::ToolResult, Some(content)) if content.is_array() => {
                let mut texts: Vec<_> = text_parts(content).filter_map(|(_, text)| text.as_str()).collect();
                if texts.len() == 1 { texts.remove(0) } else { texts.join("\n").into() }
            }
            (_, Some(payload)) => payload.text(),
        }
    }

    /// Whether [`Self::text`] gives a result's text with nothing lost, so that it can be stored and replaced.
    /// A lone surrogate escape, which JavaScript clients can send, has no exact form as text.
    pub fn is_exact(&self, block: &Block) -> bool {
        self.payload(block).is_some_and(|content| match content.is_array() {
            true => text_parts(content).all(|(_, text)| text.exact_str().is_some()),
            false => content.exact_str().is_some(),
        })
    }

    /// How many parts of a result are not text, such as images. Replacing its text keeps them.
    pub fn attachments(&self, block: &Block) -> usize {
        let content = self.payload(block).filter(|_| block.kind == Kind::ToolResult);
        content.map_or(0, |content| content.items().count() - text_parts(content).count())
    }

    /// A hash of what the model reads in a block. It ignores breakpoints, and whether a text is a string or one part.
    pub fn digest(&self, block: &Block) -> u128 {
        let mut digest = (block.kind as u128) << 8 | (block.role as u128) << 1 | u128::from(block.is_error);
        let mut add =
            |json: Json<'_>| digest = xxh3_128_with_seed(json.raw().as_bytes(), (digest ^ digest >> 64) as u64);
        [block.name, block.call_id].into_iter().flatten().for_each(|id| add(self.document.at(id)));
        // SF's `bashExecution` is its own call.
        self.json(block).get("command").filter(|_| block.kind == Kind::ToolResult).into_iter().for_each(&mut add);
        let mut add_part = |part: Json<'_>| match text_of(part) {
            Some(text) => add(text),
            None if part.is_object() => {
                let read = part.members().filter(|(key, _)| !CACHE_KEYS.iter().any(|name| key.equals(name)));
                read.for_each(|(_, value)| add(value));
            }
            None => add(part),
        };
        match (block.kind, self.payload(block)) {
            (Kind::ToolResult, Some(content)) if content.is_array() => content.items().for_each(add_part),
            (Kind::ToolResult, Some(content)) => add_part(content),
            (Kind::ToolResult, None) => {}
            (_, Some(payload)) => add(payload),
            (_, None) => add_part(self.json(block)),
        }
        digest
    }

    /// The client's breakpoints, in order. A top-level `cache_control` counts as one on the last block.
    pub fn breakpoints(&self) -> Vec<Breakpoint> {
        let ttl = |mark: Json<'_>| if mark.is("ttl", "1h") { Ttl::Long } else { Ttl::Short };
        let mut found = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            found.extend(self.marks(block).map(|(_, mark)| Breakpoint { block: index, ttl: ttl(mark) }));
        }
        let automatic = self.root().get(CACHE_KEYS[0]).zip(self.blocks.len().checked_sub(1));
        found.extend(automatic.map(|(mark, block)| Breakpoint { block, ttl: ttl(mark) }));
        found
    }

    /// Each breakpoint on a block or on a part of its content, with the object that holds it.
    pub(crate) fn marks(&self, block: &Block) -> impl Iterator<Item = (Json<'_>, Json<'_>)> {
        let parts = self.payload(block).filter(|_| block.kind == Kind::ToolResult).into_iter().flat_map(Json::items);
        let holders = parts.chain([self.json(block)]);
        holders.filter_map(|holder| Some((holder, CACHE_KEYS.iter().find_map(|key| holder.get(key))?)))
    }

    /// Whether it is cached only as far as `cache_control` asks: on Messages, and for Claude over Chat Completions.
    pub fn marks_like_anthropic(&self) -> bool {
        self.marks_like_anthropic
    }

    /// Whether a breakpoint can be added to a block.
    pub fn can_mark(&self, block: &Block) -> bool {
        (self.format.dialect().can_mark)(self, block)
    }

    pub(crate) fn has_text(&self, block: &Block) -> bool {
        self.payload(block).is_some_and(|text| text.is_string() && !text.equals(""))
    }
}

fn hides_history(root: Json<'_>) -> bool {
    root.get("previous_response_id").or(root.get("conversation")).is_some()
}

fn text_of(part: Json<'_>) -> Option<Json<'_>> {
    let kind = part.get("type")?;
    let is_text = ["text", "input_text", "output_text"].iter().any(|name| kind.equals(name));
    part.get("text").filter(|text| is_text && text.is_string())
}

/// The text parts of an array of content, each with its string.
pub(crate) fn text_parts(content: Json<'_>) -> impl Iterator<Item = (Json<'_>, Json<'_>)> {
    content.items().filter_map(|part| Some((part, text_of(part)?)))
}
