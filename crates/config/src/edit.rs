//! Changing one setting in a preferences file, and nothing else in it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use forge_sf::{FileError, SfDir, decode};
use regex::Regex;
use serde_json::Value;

use crate::{FILE, Layer, PreferencesError, read_project, read_user};

/// A top-level key, and its value as the parser holds it. Null removes it.
pub type Change = (&'static str, Value);

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{0}. Nothing was changed, so fix that first")]
    Unreadable(#[from] PreferencesError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} is written in a way that Forge cannot change safely, so set `{key}` there by hand", path.display())]
    Unsafe { path: PathBuf, key: &'static str },
}

/// Returns the file's path.
pub fn set_in_project(sf: &SfDir, changes: &[Change]) -> Result<PathBuf, EditError> {
    let sf = sf.with_file(FILE);
    let path = read_project(&sf)?.map_or_else(|| sf.path().join(FILE), |layer| layer.file.into());
    if let Some(text) = edited(&path, changes)? {
        sf.write(&path.file_name().unwrap_or_default().to_string_lossy(), &text)?;
    }
    Ok(path)
}

/// Returns the file's path. If it is a link, it stays one.
pub fn set_for_user(folder: &Path, changes: &[Change]) -> Result<PathBuf, EditError> {
    let path = read_user(folder)?.map_or_else(|| folder.join(FILE), |layer| layer.file.into());
    let replace = |text: String| {
        fs::create_dir_all(folder)?;
        let target = path.canonicalize().unwrap_or_else(|_| path.clone());
        let mut file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(folder))?;
        file.write_all(text.as_bytes())?;
        if let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_data()?;
        file.persist(target).map(drop).map_err(io::Error::from)
    };
    edited(&path, changes)?.map_or(Ok(()), replace).map_err(|source| FileError::Io { path: path.clone(), source })?;
    Ok(path)
}

/// `None` if the file says so already.
fn edited(path: &Path, changes: &[Change]) -> Result<Option<String>, EditError> {
    let refuse = |key| EditError::Unsafe { path: path.to_owned(), key };
    let old = match fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        Err(_) => return Err(refuse(changes.first().map_or("", |(key, _)| key))),
    };
    let new = changes.iter().try_fold(old.clone(), |text, (key, value)| with(&text, key, value).ok_or(refuse(key)))?;
    Ok((new != old).then_some(new))
}

/// Tries each line that may hold the key, and then a new line. The parser judges which has the wanted effect.
fn with(text: &str, key: &str, value: &Value) -> Option<String> {
    let read = |text: &str| Layer::parse("", &decode(text.as_bytes())).ok();
    let Layer { settings: mut wanted, warnings, .. } = read(text)?;
    match value {
        Value::Null => wanted.remove(key),
        value => wanted.insert(key.to_owned(), value.clone()),
    };
    let written = match value {
        Value::String(word) => word.clone(),
        value => value.to_string().trim_end_matches(".0").to_owned(),
    };
    let name = key.replace('_', "[ _.-]?");
    let line =
        format!(r#"(?im)^(?<key>[ \t>*`"'-]*{name}[ \t*`"']*:\**)[^#\r\n]*?(?<rest>([ \t]+#[^\r\n]*)?\r?(\n|\z))"#);
    let line = Regex::new(&line).ok()?;
    let replaced = line.captures_iter(text).map(|found| {
        let new =
            if value.is_null() { String::new() } else { format!("{} {written}{}", &found["key"], &found["rest"]) };
        [&text[..found.get_match().start()], &new, &text[found.get_match().end()..]].concat()
    });
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let frontmatter = regex::regex!(r"(?ms)\A\u{feff}?\s*---[ \t]*\r?\n.*?^(?<close>)---");
    let (at, new) = match frontmatter.captures(text).and_then(|found| found.name("close")) {
        Some(close) => (close.start(), format!("{key}: {written}{end}")),
        None => {
            (text.len() - text.trim_start_matches('\u{feff}').len(), format!("---{end}{key}: {written}{end}---{end}"))
        }
    };
    let added = [&text[..at], &new, &text[at..]].concat();
    // With no ceiling left, other limits in the file are pointed out.
    let is_right = |new: Layer| new.settings == wanted && (value.is_null() || new.warnings.len() <= warnings.len());
    iter::once(text.to_owned()).chain(replaced).chain([added]).find(|text| read(text).is_some_and(is_right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_changes_however_the_file_is_written() {
        for (before, after) in [
            ("", "---\nbudget_ceiling: 20\n---\n"),
            ("---\nbudget_ceiling: $5  # a week\n---\nNotes", "---\nbudget_ceiling: 20  # a week\n---\nNotes"),
            (
                "\u{feff}---\r\n# budget_ceiling: 5\r\n---\r\n",
                "\u{feff}---\r\n# budget_ceiling: 5\r\nbudget_ceiling: 20\r\n---\r\n",
            ),
            ("# Mine\n\n- Budget ceiling: 5", "# Mine\n\n- Budget ceiling: 20"),
            ("```yaml\nbudget_ceiling: 5\n```\n", "```yaml\nbudget_ceiling: 20\n```\n"),
            (
                "---\nparallel:\n  budget_ceiling: 5\n---\n",
                "---\nparallel:\n  budget_ceiling: 5\nbudget_ceiling: 20\n---\n",
            ),
        ] {
            assert_eq!(with(before, "budget_ceiling", &20.0.into()).as_deref(), Some(after));
        }
    }

    #[test]
    fn null_removes_the_line() {
        let text = "---\nbudget_ceiling: 5\nversion: 1\n---\n";
        assert_eq!(with(text, "budget_ceiling", &Value::Null).as_deref(), Some("---\nversion: 1\n---\n"));
    }

    #[test]
    fn a_file_that_no_edit_suits_is_left_alone() {
        for text in ["---\n{budget_ceiling: 5, version: 1}\n---\n", "---\rbudget_ceiling: 5\r---\r"] {
            assert_eq!(with(text, "budget_ceiling", &20.0.into()), None);
        }
    }
}
