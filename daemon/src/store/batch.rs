//! Keys, and sets of writes.

use std::sync::Arc;

use serde::Serialize;

use super::Value;

const END_OF_PART: char = '\0';

/// A table's name and any number of parts. A key sorts before, and is the prefix of, all that extend it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(String);

impl Key {
    pub fn new(table: &str) -> Self {
        Self(String::new()).with(table)
    }

    #[must_use]
    pub fn with(mut self, part: impl AsRef<str>) -> Self {
        self.0.push_str(&part.as_ref().replace(END_OF_PART, "\u{fffd}"));
        self.0.push(END_OF_PART);
        self
    }

    pub fn last_part(&self) -> &str {
        self.0.split_terminator(END_OF_PART).next_back().unwrap_or_default()
    }

    pub(super) fn is_under(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Writes that land together.
#[derive(Default)]
pub struct Batch(Vec<(Key, Value)>);

impl Batch {
    pub fn put(&mut self, key: Key, value: &impl Serialize) -> &mut Self {
        let json = serde_json::to_vec(value).expect("stored types serialise to JSON");
        self.put_bytes(key, json.into())
    }

    /// For a value that is not JSON.
    pub fn put_bytes(&mut self, key: Key, bytes: Arc<[u8]>) -> &mut Self {
        self.0.push((key, Some(bytes)));
        self
    }

    pub fn delete(&mut self, key: Key) -> &mut Self {
        self.0.push((key, None));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_writes(self) -> Vec<(Key, Value)> {
        self.0
    }
}
