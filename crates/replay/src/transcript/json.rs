//! The JSON that the agents write, read where it lies in the line.

use std::borrow::Cow;

use forge_models::{Effort, Tokens};
use forge_wire::{Document, Error, Json, Role};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::tree::Item;

/// A count that no call could reach is damage, and would overflow the totals.
pub(super) const MOST_TOKENS: u64 = 100_000_000;

/// What is wrong with a line. It is never quoted, since it may be huge or private.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Damage {
    #[error("it is over 64 MiB")]
    TooLong,
    #[error("it is cut short")]
    CutShort,
    #[error("it is not one JSON object, ended by LF or CRLF")]
    Syntax,
    #[error("a field is missing, of another type or in another letter case")]
    Field,
}

pub(crate) type Result<T> = std::result::Result<T, Damage>;

/// Reads one line, however it is spaced and whatever its bytes.
pub(super) fn read<T>(line: &[u8], work: impl FnOnce(Field<'_>) -> Result<T>) -> Result<T> {
    // The lossy reading is several times slower on valid text than the check alone.
    let text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    // Joining files leaves their byte-order marks at the start of a line.
    let text = text.trim_start_matches('\u{feff}').trim();
    match Document::scan(text) {
        Ok(document) => work(Field(Some(document.root())).object()?),
        Err(Error::Syntax { at, expected }) if at == text.len() || expected == "a closing quote" => {
            Err(Damage::CutShort)
        }
        Err(_) => Err(Damage::Syntax),
    }
}

/// A value that may be missing. A missing one, like a null, reads as empty.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a>(Option<Json<'a>>);

impl<'a> Field<'a> {
    /// `path` is keys that are joined by dots.
    pub fn at(self, path: &str) -> Self {
        Self(self.0.and_then(|json| json.at(path)))
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// Whether it has this member, be it null.
    pub fn has(self, key: &str) -> bool {
        self.0.is_some_and(|json| json.members().any(|(name, _)| name.equals(key)))
    }

    pub fn is_null(self, key: &str) -> bool {
        self.has(key) && !self.at(key).exists()
    }

    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    pub fn is_true(self) -> bool {
        self.raw() == Some("true")
    }

    pub fn raw(self) -> Option<&'a str> {
        self.0.map(Json::raw)
    }

    pub fn str(self) -> Option<Cow<'a, str>> {
        self.0?.as_str()
    }

    pub fn string(self) -> String {
        self.str().unwrap_or_default().into_owned()
    }

    /// A name from a fixed set, trimmed and in lower case.
    pub fn word(self) -> String {
        self.str().unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// The items of a list, or the values of an object.
    pub fn each(self) -> impl Iterator<Item = Self> {
        self.0.into_iter().flat_map(Json::values).map(|json| Self(Some(json)))
    }

    pub fn object(self) -> Result<Self> {
        self.0.is_some_and(Json::is_object).then_some(self).ok_or(Damage::Field)
    }

    pub fn list(self) -> Result<impl Iterator<Item = Self>> {
        self.0.is_none_or(Json::is_array).then(|| self.each()).ok_or(Damage::Field)
    }

    /// An object in which these members are strings, if it has them.
    pub fn with_strings(self, keys: &[&str]) -> Result<Self> {
        keys.iter().all(|key| self.at(key).0.is_none_or(Json::is_string)).then(|| self.object()).ok_or(Damage::Field)?
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_str(self.raw().unwrap_or("null")).map_err(|_| Damage::Field)
    }

    /// One call's token counts, from an object if there is one.
    pub fn counts<const N: usize>(self, paths: [&str; N]) -> Result<[Tokens; N]> {
        let counts = self.sums(paths)?;
        counts.iter().all(|count| count.0 <= MOST_TOKENS).then_some(counts).ok_or(Damage::Field)
    }

    /// The same for any number of calls.
    pub fn sums<const N: usize>(self, paths: [&str; N]) -> Result<[Tokens; N]> {
        let mut sums = [Tokens::ZERO; N];
        for (sum, path) in sums.iter_mut().zip(paths).filter(|_| self.exists()) {
            *sum = self.object()?.at(path).parse::<Option<Tokens>>()?.unwrap_or_default();
        }
        Ok(sums)
    }

    /// In RFC 3339, or in Unix milliseconds.
    pub fn time(self) -> Option<Timestamp> {
        match self.str() {
            Some(text) => text.trim().parse().ok(),
            None => Timestamp::from_millisecond(self.raw()?.parse().ok()?).ok(),
        }
    }

    /// A level of effort, under any agent's name for it.
    pub fn effort(self) -> Option<Effort> {
        match &*self.word() {
            "off" => Some(Effort::None),
            level => level.parse().ok(),
        }
    }

    /// Content is a string or a list of parts. Anything else holds nothing that is read.
    pub fn items(self, speaker: Role) -> Result<Vec<Item>> {
        let mut items = Vec::from_iter(self.str().map(|text| Item::Text(speaker, text.into_owned())));
        for part in self.list().into_iter().flatten() {
            let part = part.with_strings(&["type", "text", "thinking", "id", "name", "tool_use_id"])?;
            items.push(match &*part.at("type").word() {
                "tool_use" | "toolcall" => {
                    Item::call(part.at("id"), part.at("name"), part.at("input").or(part.at("arguments")))
                }
                "tool_result" => {
                    Item::result(part.at("tool_use_id"), part.at("content"), part.at("is_error").is_true())?
                }
                "thinking" => Item::Thinking(part.at("thinking").string()),
                _ if part.at("text").exists() => Item::Text(speaker, part.at("text").string()),
                _ => continue,
            });
        }
        Ok(items)
    }

    /// The text of all parts of some content, a line apart.
    pub fn text(self) -> Result<String> {
        let mut texts = Vec::from_iter(self.str());
        for part in self.list().into_iter().flatten() {
            texts.extend(part.with_strings(&["text"])?.at("text").str());
        }
        Ok(texts.into_iter().map(Cow::into_owned).reduce(|all, text| all + "\n" + &text).unwrap_or_default())
    }
}

impl Item {
    pub(super) fn call(id: Field<'_>, name: Field<'_>, input: Field<'_>) -> Self {
        Self::ToolCall { id: id.string(), name: name.string(), input: input.raw().unwrap_or("{}").to_owned() }
    }

    pub(super) fn result(id: Field<'_>, content: Field<'_>, is_error: bool) -> Result<Self> {
        Ok(Self::ToolResult { id: id.string(), text: content.text()?, is_error })
    }
}
