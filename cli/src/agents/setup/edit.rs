//! One addition to a user's file: made only where nothing of theirs stands, and taken back without a trace.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{json, toml};

/// A setting whose value is a list of one adds that member to the user's list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// A line that a launcher needed in a shell's start-up file. It is only ever undone.
    Line(String),
    /// A key of Forge's preferences, as a line of their frontmatter.
    Preference(String),
    /// A value in a JSON file, which may take the place of the user's `over`.
    Setting { path: Vec<String>, value: Value, over: Option<Value> },
    /// A top-level key or a table in a TOML file.
    Toml { path: Vec<String>, value: Value },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Splice {
    #[serde(skip)]
    pub at: usize,
    pub old: String,
    pub new: String,
}

impl Splice {
    pub fn insert(at: usize, new: String) -> Self {
        Self { at, old: String::new(), new }
    }

    pub fn on(&self, text: &str) -> String {
        [&text[..self.at], &self.new, &text[self.at + self.old.len()..]].concat()
    }
}

/// How an edit was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Made {
    splice: Splice,
    /// How many keys of a setting's path were the user's.
    kept: usize,
}

impl Edit {
    pub fn setting(path: &[&str], value: impl Into<Value>) -> Self {
        Self::Setting { path: path.iter().map(|key| (*key).to_owned()).collect(), value: value.into(), over: None }
    }

    pub fn toml(path: &[&str], value: Value) -> Self {
        Self::Toml { path: path.iter().map(|key| (*key).to_owned()).collect(), value }
    }

    pub fn is_in(&self, file: &[u8]) -> bool {
        match self {
            Self::Line(line) | Self::Preference(line) => position(file, line).is_some(),
            Self::Setting { .. } | Self::Toml { .. } => self.place(file).is_ok_and(|place| place.is_some()),
        }
    }

    /// What the file has at a setting's path.
    fn get(&self, file: &[u8], path: &[String]) -> Result<Option<Value>> {
        if matches!(self, Self::Toml { .. }) { toml::get(text(file)?, path) } else { json::get(text(file)?, path) }
    }

    /// Whether the file holds a setting, and for a list's member, where. Keys that were added to it do not count.
    fn place(&self, file: &[u8]) -> Result<Option<Option<usize>>> {
        let (Self::Setting { path, value, .. } | Self::Toml { path, value }) = self else { return Ok(None) };
        Ok(self.get(file, path)?.and_then(|set| match (&set, value) {
            (Value::Array(list), Value::Array(_)) => list.iter().position(|member| *member == value[0]).map(Some),
            (Value::Object(_), Value::Object(ours)) => ours.iter().all(|(key, it)| set[key] == *it).then_some(None),
            _ => (set == *value).then_some(None),
        }))
    }

    /// Gives nothing if the file has the edit already. An error says why it cannot have it.
    pub fn make(&self, file: &mut Vec<u8>) -> Result<Option<Made>> {
        let claim = |path: &[String], value: &Value, over: &Option<Value>| {
            let set = self.get(file, path)?.filter(|set| Some(set) != over.as_ref());
            let is_free = set.is_none_or(|set| set.is_array() && value.is_array());
            ensure!(is_free, "you have set `{}` yourself", path.join("."));
            text(file)
        };
        let (splice, kept) = match self {
            _ if self.is_in(file) => return Ok(None),
            Self::Line(_) => bail!("Forge edits no shell file"),
            Self::Preference(line) => (preference(text(file)?, line)?, 0),
            Self::Setting { path, value, over } => json::add(claim(path, value, over)?, path, value)?,
            Self::Toml { path, value } => (toml::add(claim(path, value, &None)?, path, value)?, 0),
        };
        *file = splice.on(text(file)?).into();
        Ok(Some(Made { splice, kept }))
    }

    /// What the user has changed since stays. If the file has been formatted anew, so does that.
    pub fn undo(&self, made: &Made, file: &mut Vec<u8>) -> Result<()> {
        let Splice { old, new, .. } = &made.splice;
        let exactly = |text: &str, is_right: &dyn Fn(&str) -> bool| {
            let places = text.match_indices(new.as_str()).filter(|_| !new.is_empty());
            places.map(|(at, _)| [&text[..at], old, &text[at + new.len()..]].concat()).find(|text| is_right(text))
        };
        match self {
            Self::Line(line) | Self::Preference(line) => {
                if !new.is_empty() && file.ends_with(new.as_bytes()) {
                    file.truncate(file.len() - new.len());
                } else if let Some(at) = position(file, line) {
                    let length = file[at..].split_inclusive(|byte| *byte == b'\n').next().map_or(0, <[u8]>::len);
                    file.drain(at..at + length);
                }
            }
            Self::Setting { path, value, over } => {
                let (Some(member), text) = (self.place(file)?, text(file)?) else { return Ok(()) };
                // An entry that the user has added to still needs its type.
                if let Some((_, entry)) = path.split_last().filter(|(key, _)| *key == "type")
                    && json::get(text, entry)? != Some(json!({"type": value}))
                {
                    return Ok(());
                }
                *file = match (exactly(text, &|text| matches!(self.place(text.as_bytes()), Ok(None))), over) {
                    (Some(text), _) => text,
                    (None, None) => json::remove(text, path, member, made.kept)?,
                    (None, Some(own)) => json::add(text, path, own)?.0.on(text),
                }
                .into();
            }
            Self::Toml { path, .. } => {
                let (Some(member), text) = (self.place(file)?, text(file)?) else { return Ok(()) };
                let without = toml::remove(text, path, member)?;
                // A key that the user has put after Forge's table must not fall to the table before.
                let is_same = |text: &str| toml::parse(text).ok() == toml::parse(&without).ok();
                *file = exactly(text, &is_same).unwrap_or(without).into();
            }
        }
        Ok(())
    }

    /// As the user would type it.
    pub fn describe(&self) -> String {
        match self {
            Self::Line(line) | Self::Preference(line) => line.clone(),
            Self::Setting { path, value, .. } | Self::Toml { path, value } => format!("{}: {value}", path.join(".")),
        }
    }
}

fn text(file: &[u8]) -> Result<&str> {
    str::from_utf8(file).ok().filter(|text| !text.contains('\0')).context("it is not saved as UTF-8")
}

/// Where this whole line starts.
fn position(file: &[u8], line: &str) -> Option<usize> {
    let mut end = 0;
    file.split_inclusive(|byte| *byte == b'\n').find_map(|known| {
        end += known.len();
        (known.trim_ascii() == line.as_bytes()).then_some(end - known.len())
    })
}

/// Only where a line is sure to be read as one more key.
fn preference(text: &str, line: &str) -> Result<Splice> {
    let mut lines = text.split_inclusive('\n');
    let Some(fence) = lines.next() else { return Ok(Splice::insert(0, format!("---\n{line}\n---\n"))) };
    let key = line.split(':').next().unwrap_or(line);
    let mut keys = lines.filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')).peekable();
    let is_plain = keys.peek().is_some_and(|first| first.starts_with(char::is_alphabetic) || first.starts_with("---"));
    ensure!(fence.trim_start_matches('\u{feff}').trim_end() == "---" && is_plain, "it has a layout of your own");
    ensure!(!keys.any(|line| line.contains(key)), "you have set `{key}` yourself");
    Ok(Splice::insert(fence.len(), format!("{line}{}", &fence[fence.trim_end_matches(['\r', '\n']).len()..])))
}

#[cfg(test)]
mod tests;
