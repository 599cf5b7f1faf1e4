//! JSON that stays in its source text, so that every value has a byte span and nothing is rewritten by reading it.
//!
//! A [`Document`] is the scanned text, and a [`Json`] is one value in it.

mod paths;
mod scan;

use std::{borrow::Cow, fmt, iter, ops::Range};

use serde::{Deserializer, de::Visitor};

use crate::{Error, MAX_REQUEST_BYTES};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Scanned JSON text.
#[derive(Debug)]
pub struct Document<'a> {
    text: &'a str,
    nodes: Vec<scan::Node>,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_REQUEST_BYTES {
            return Err(Error::TooLarge);
        }
        let text = simdutf8::compat::from_utf8(bytes).map_err(|error| Error::NotUtf8(error.valid_up_to()))?;
        Self::scan(text)
    }

    /// The same for a text of any size below 4 GiB.
    pub fn scan(text: &'a str) -> Result<Self, Error> {
        let from = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len_utf8() } else { 0 };
        Ok(Self { text, nodes: scan::scan(text, from)? })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn root(&self) -> Json<'_> {
        self.at(NodeId(0))
    }

    pub(crate) fn at(&self, id: NodeId) -> Json<'_> {
        Json { document: self, index: id.0 }
    }
}

/// Names a value of a [`Document`] without borrowing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeId(u32);

/// One value of a [`Document`]. Asking it for what it is not gives nothing, never an error.
#[derive(Clone, Copy)]
pub struct Json<'d> {
    document: &'d Document<'d>,
    index: u32,
}

impl<'d> Json<'d> {
    pub(crate) fn id(self) -> NodeId {
        NodeId(self.index)
    }

    fn node(self) -> scan::Node {
        self.document.nodes[self.index as usize]
    }

    fn first_byte(self) -> u8 {
        self.document.text.as_bytes()[self.node().start as usize]
    }

    pub fn span(self) -> Range<usize> {
        let node = self.node();
        node.start as usize..node.end as usize
    }

    /// The value as it was written.
    pub fn raw(self) -> &'d str {
        &self.document.text[self.span()]
    }

    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    fn children(self, wanted: bool) -> impl Iterator<Item = Self> {
        let (mut index, end) = (self.index + 1, if wanted { self.node().next } else { 0 });
        iter::from_fn(move || {
            let child = (index < end).then_some(Self { index, ..self })?;
            index = child.node().next;
            Some(child)
        })
    }

    /// An array's items.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(self.is_array())
    }

    /// An object's keys and values.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(self.is_object());
        iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// Whether this is the string `text`, written without escapes.
    pub fn equals(self, text: &str) -> bool {
        let Range { start, end } = self.span();
        end - start == text.len() + 2
            && self.is_string()
            && &self.document.text.as_bytes()[start + 1..end - 1] == text.as_bytes()
    }

    /// An object's member, unless it is null.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name.equals(key)).map(|(_, value)| value).filter(|v| v.first_byte() != b'n')
    }

    /// Whether the member `key` is the string `text`.
    pub fn is(self, key: &str, text: &str) -> bool {
        self.get(key).is_some_and(|value| value.equals(text))
    }

    /// Whether the member `key` is `true`.
    pub fn flag(self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.first_byte() == b't')
    }

    /// The member `key`, if it is a string.
    pub fn str(self, key: &str) -> Option<Cow<'d, str>> {
        self.get(key)?.as_str()
    }

    /// The decoded string. A lone surrogate escape becomes replacement characters.
    pub fn as_str(self) -> Option<Cow<'d, str>> {
        self.exact_str().or_else(|| {
            let bytes = serde_json::Deserializer::from_str(self.raw()).deserialize_bytes(Lossy);
            bytes.ok().filter(|_| self.is_string()).map(Cow::Owned)
        })
    }

    /// The decoded string, if decoding it loses nothing.
    pub fn exact_str(self) -> Option<Cow<'d, str>> {
        let inner = self.raw().strip_prefix('"')?.strip_suffix('"')?;
        match memchr::memchr(b'\\', inner.as_bytes()) {
            None => Some(Cow::Borrowed(inner)),
            Some(_) => serde_json::from_str(self.raw()).ok().map(Cow::Owned),
        }
    }

    /// The decoded string, or any other value as it was written.
    pub fn text(self) -> Cow<'d, str> {
        self.as_str().unwrap_or(self.raw().into())
    }

    /// An array's items, or an object's values.
    pub fn values(self) -> impl Iterator<Item = Self> {
        self.items().chain(self.members().map(|(_, value)| value))
    }

    /// Every value at or below this one that is no array or object, in order.
    pub fn leaves(self) -> Vec<Self> {
        if self.is_array() || self.is_object() { self.values().flat_map(Self::leaves).collect() } else { vec![self] }
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
