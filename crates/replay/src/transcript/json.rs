//! The JSON that the agents write, borrowed from the line.
//!
//! Their field names do not clash, so one [`Line`] reads all of them in a single pass.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use forge_models::{Effort, Tokens, Usage};
use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IgnoredAny, Visitor},
};
use serde_json::value::RawValue;

use super::tree::{Item, Speaker};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    #[serde(rename = "type")]
    pub kind: Option<Word>,
    pub timestamp: Option<&'a RawValue>,
    pub message: Option<&'a RawValue>,
    pub cwd: Option<Text<'a>>,
    // Claude Code
    pub uuid: Option<Text<'a>>,
    #[serde(deserialize_with = "present")]
    pub parent_uuid: Option<Option<Text<'a>>>,
    pub logical_parent_uuid: Option<Text<'a>>,
    pub session_id: Option<Text<'a>>,
    pub agent_id: Option<Text<'a>>,
    pub subtype: Option<Word>,
    pub is_sidechain: Option<bool>,
    pub is_meta: Option<bool>,
    pub is_compact_summary: Option<bool>,
    pub microcompact_metadata: Option<Microcompact<'a>>,
    pub request_id: Option<Text<'a>>,
    pub request_ref: Option<Text<'a>>,
    pub forked_from: Option<IgnoredAny>,
    pub effort: Option<&'a RawValue>,
    pub credential: Option<&'a RawValue>,
    pub model_usage: Option<&'a RawValue>,
    pub start_time: Option<&'a RawValue>,
    pub data: Option<&'a RawValue>,
    // Codex
    pub payload: Option<&'a RawValue>,
    // pi
    pub id: Option<Text<'a>>,
    #[serde(deserialize_with = "present")]
    pub parent_id: Option<Option<Text<'a>>>,
    pub first_kept_entry_id: Option<Text<'a>>,
    pub summary: Option<&'a RawValue>,
    pub content: Option<&'a RawValue>,
    pub usage: Option<&'a RawValue>,
    pub model_id: Option<Text<'a>>,
    pub thinking_level: Option<&'a RawValue>,
    // opencode
    pub info: Option<&'a RawValue>,
    pub messages: Option<&'a RawValue>,
    // A recording
    pub calls: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Microcompact<'a> {
    pub compacted_tool_ids: Vec<Text<'a>>,
}

impl Line<'_> {
    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or_default()
    }

    /// Whether it has a message that is part of a history or was billed. Others are an agent's notes on its requests.
    pub fn holds_history(&self) -> bool {
        let message = self.message.map(RawValue::get).filter(|message| message.starts_with('{'));
        let is_note = self.kind().starts_with("api-request") || (self.session_id.is_some() && self.uuid.is_none());
        message.is_some_and(|message| !is_note || message.contains("\"usage\":"))
    }

    pub fn time(&self) -> Option<Timestamp> {
        match serde_json::from_str::<&str>(self.timestamp?.get()) {
            Ok(text) => text.trim().parse().ok(),
            Err(_) => Timestamp::from_millisecond(self.timestamp?.get().parse().ok()?).ok(),
        }
    }
}

/// Tells a null from a missing key.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// Parses a part of a line that was left raw. A missing part reads as null.
pub(super) fn parse<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(raw.map_or("null", RawValue::get))
}

/// A level of effort, under any agent's name for it.
pub(super) fn effort(raw: Option<&RawValue>) -> Option<Effort> {
    match &*parse::<Word>(raw).ok()? {
        "off" => Some(Effort::None),
        level => level.parse().ok(),
    }
}

/// A string that may hold half a surrogate pair, as JavaScript writes after cutting an emoji.
#[derive(Default)]
pub(super) struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Bytes<'a>(PhantomData<&'a ()>);
        impl<'de: 'a, 'a> Visitor<'de> for Bytes<'a> {
            type Value = Text<'a>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'a>, E> {
                Ok(Text(lossy(bytes)))
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'a>, E> {
                Ok(Text(lossy(bytes).into_owned().into()))
            }
        }
        input.deserialize_bytes(Bytes(PhantomData))
    }
}

/// `String::from_utf8_lossy`, which is several times slower on valid text than the check alone.
pub(super) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A name from a fixed set, trimmed and in lower case.
#[derive(Default)]
pub(super) struct Word(String);

impl Deref for Word {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Text::deserialize(input).map(|text| Self(text.trim().to_ascii_lowercase()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    #[serde(rename = "type")]
    kind: Word,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    #[serde(alias = "arguments")]
    input: Option<&'a RawValue>,
    tool_use_id: Option<Text<'a>>,
    content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

/// Content is a string or a list of parts. Anything else holds nothing that replay reads.
fn parts(content: Option<&RawValue>) -> serde_json::Result<Vec<Part<'_>>> {
    match content.and_then(|raw| raw.get().bytes().next()) {
        Some(b'"') => Ok(vec![Part { text: parse(content)?, ..Part::default() }]),
        Some(b'[') => parse(content),
        _ => Ok(Vec::new()),
    }
}

/// The text of all parts of `content`, a line apart.
pub(super) fn text(content: Option<&RawValue>) -> serde_json::Result<String> {
    let mut texts = parts(content)?.into_iter().filter_map(|part| part.text);
    let first = owned(texts.next());
    Ok(texts.fold(first, |all, text| all + "\n" + &text))
}

pub(super) fn items(content: Option<&RawValue>, speaker: Speaker) -> serde_json::Result<Vec<Item>> {
    let item = |part: Part| {
        Ok(match &*part.kind {
            "tool_use" | "toolcall" => Some(Item::ToolCall {
                id: owned(part.id),
                name: owned(part.name),
                input: part.input.map_or("{}", RawValue::get).to_owned(),
            }),
            "tool_result" => Some(Item::ToolResult {
                id: owned(part.tool_use_id),
                text: text(part.content)?,
                is_error: part.is_error == Some(true),
            }),
            "thinking" => Some(Item::Thinking(owned(part.thinking))),
            _ => part.text.map(|text| Item::Text(speaker, text.0.into_owned())),
        })
    };
    parts(content)?.into_iter().filter_map(|part| item(part).transpose()).collect()
}

pub(super) fn owned(text: Option<Text>) -> String {
    text.unwrap_or_default().0.into_owned()
}

/// A recorded token count. One that no call could reach is damage, and would overflow the totals.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(super) struct Count(pub u64);

impl Count {
    pub const MOST: u64 = 100_000_000;
}

/// Of counts that do not overlap, with cache writes of the short lifetime.
pub(super) fn usage(input: Count, read: Count, written: Count, output: Count) -> Usage {
    let [input, cache_read, cache_write_short, output] = [input, read, written, output].map(|count| Tokens(count.0));
    Usage { input, cache_read, cache_write_short, cache_write_long: Tokens::ZERO, output }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Option::<u64>::deserialize(input)?.unwrap_or(0) {
            count @ ..=Self::MOST => Ok(Self(count)),
            _ => Err(de::Error::custom("impossible token count")),
        }
    }
}
