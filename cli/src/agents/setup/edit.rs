//! One addition to a user's file: made only where nothing of theirs stands, and taken back without a trace.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// A last line of a shell's start-up file.
    Line(String),
    /// A key of Forge's preferences, as a line of their frontmatter.
    Preference(String),
    /// A value in a JSON file.
    Setting { path: Vec<String>, value: Value },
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
        Self::Setting { path: path.iter().map(|key| (*key).to_owned()).collect(), value: value.into() }
    }

    /// Gives nothing if the file has the edit already. An error says why it cannot have it.
    pub fn make(&self, file: &mut Vec<u8>) -> Result<Option<Made>> {
        let (splice, kept) = match self {
            Self::Line(line) | Self::Preference(line) if position(file, line).is_some() => return Ok(None),
            Self::Line(line) => {
                ensure!(!file.contains(&0), "it is not saved as UTF-8");
                let gap = if file.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
                (Splice::insert(file.len(), format!("{gap}{line}\n")), 0)
            }
            Self::Preference(line) => (preference(text(file)?, line)?, 0),
            Self::Setting { path, value } => match json::get(text(file)?, path)? {
                Some(set) if set == *value => return Ok(None),
                Some(_) => bail!("you have set `{}` yourself", path.join(".")),
                None => json::add(text(file)?, path, value)?,
            },
        };
        file.splice(splice.at..splice.at + splice.old.len(), splice.new.bytes());
        Ok(Some(Made { splice, kept }))
    }

    /// What the user has changed since stays, also in the edit itself.
    pub fn undo(&self, made: &Made, file: &mut Vec<u8>) -> Result<()> {
        let Splice { old, new, .. } = &made.splice;
        match self {
            Self::Line(line) | Self::Preference(line) => {
                if !new.is_empty() && file.ends_with(new.as_bytes()) {
                    file.truncate(file.len() - new.len());
                } else if let Some(at) = position(file, line) {
                    let length = file[at..].split_inclusive(|byte| *byte == b'\n').next().map_or(0, <[u8]>::len);
                    file.drain(at..at + length);
                }
            }
            Self::Setting { path, value } => {
                let text = text(file)?;
                // An entry that the user has added to still needs its type.
                let entry =
                    path.split_last().filter(|(key, _)| *key == "type").map(|(_, entry)| json::get(text, entry));
                let is_needed = entry.transpose()?.flatten().is_some_and(|entry| entry != json!({"type": value}));
                if json::get(text, path)?.as_ref() == Some(value) && !is_needed {
                    let exact = text.replacen(new, old, 1);
                    let is_gone = json::get(&exact, path).is_ok_and(|left| left.is_none());
                    // If not, the file has been formatted anew.
                    *file = if is_gone { exact } else { json::remove(text, path, made.kept)? }.into();
                }
            }
        }
        Ok(())
    }

    /// As the user would type it.
    pub fn describe(&self) -> String {
        match self {
            Self::Line(line) | Self::Preference(line) => line.clone(),
            Self::Setting { path, value } => format!("{}: {value}", path.join(".")),
        }
    }
}

fn text(file: &[u8]) -> Result<&str> {
    str::from_utf8(file)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| anyhow::anyhow!("it is not saved as UTF-8"))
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
mod tests {
    use super::*;

    const SETTINGS: [&str; 14] = [
        "",
        "\u{feff}",
        "// nothing yet",
        "{}",
        "{ /* none */ }\n",
        "{ // none\n}\n",
        r#"{"x":1}"#,
        r#"{ "x": 1, "a": {} }"#,
        "\u{feff}{\r\n\t// why\r\n\t\"x\": 1, // so\r\n}\r\n",
        "{ // mine\n    \"x\": 1\n}",
        "{ /* a\n b */ \"x\": 1\n}",
        "{\n  \"a\": null,\n  \"x\": 1\n}",
        "{\"a\": {\"b\":\"\"}, \"x\": 1}",
        "{\"a\": {\"y\": 2}, \"x\": 1, \"a\": {\n  \"z\": 3}}",
    ];

    #[test]
    fn a_setting_goes_in_once_and_out_without_a_trace() {
        let edits = [Edit::setting(&["a", "b"], "it's \"ours\""), Edit::setting(&["c"], 2)];
        for before in SETTINGS {
            let mut file = before.as_bytes().to_vec();
            let made = edits.each_ref().map(|edit| edit.make(&mut file).unwrap().unwrap());
            assert!(edits.iter().all(|edit| edit.make(&mut file).unwrap().is_none()), "{before:?}");
            assert_eq!(json::get(text(&file).unwrap(), &["x"]).unwrap(), json::get(before, &["x"]).unwrap());
            edits.iter().zip(&made).rev().for_each(|(edit, made)| edit.undo(made, &mut file).unwrap());
            assert_eq!(text(&file).unwrap(), before);
        }
    }

    #[test]
    fn undo_keeps_what_changed_since() {
        let undone = |edit: &Edit, before: &str, change: &dyn Fn(String) -> String| {
            let mut file = before.as_bytes().to_vec();
            let made = edit.make(&mut file).unwrap().unwrap();
            let mut file = change(String::from_utf8(file).unwrap()).into_bytes();
            edit.undo(&made, &mut file).unwrap();
            String::from_utf8(file).unwrap()
        };
        let (line, setting) = (Edit::Line("ours".into()), Edit::setting(&["a", "b"], 7));
        assert_eq!(undone(&line, "first", &|text| text), "first");
        assert_eq!(undone(&line, "first", &|text| text + "last\n"), "first\nlast\n");
        assert_eq!(undone(&setting, r#"{"x":1}"#, &|text| text.replace('1', "2")), r#"{"x":2}"#);
        assert_eq!(undone(&setting, r#"{"x":1}"#, &|text| text.replace('7', "8")), r#"{"a": {"b":8}, "x":1}"#);
        let pretty = |text: String| format!("{:#}", text.parse::<Value>().unwrap());
        assert_eq!(undone(&setting, r#"{"x":1}"#, &pretty), "{\n  \"x\": 1\n}");
        assert_eq!(undone(&setting, r#"{"a":{}}"#, &pretty).replace([' ', '\n'], ""), r#"{"a":{}}"#);
    }

    #[test]
    fn a_file_that_cannot_take_an_edit_is_told_why() {
        let (setting, key) = (Edit::setting(&["a", "b"], 7), Edit::Preference("key: 1".into()));
        for (edit, file, why) in [
            (&setting, "{\n\"x\": 1\n\"y\": 2}", "is not valid JSON"),
            (&setting, "[]", "not a JSON object"),
            (&setting, r#"{"a": 1}"#, "`a` is not a JSON object"),
            (&setting, r#"{"a": {"b": 8}}"#, "yourself"),
            (&setting, "{\0}\0", "UTF-8"),
            (&key, "---\nkey: 2\n---\n", "yourself"),
            (&key, "---\n{other: 2}\n---\n", "layout"),
        ] {
            let error = edit.make(&mut file.into()).unwrap_err().to_string();
            assert!(error.contains(why), "{file:?}: {error}");
        }
    }
}
