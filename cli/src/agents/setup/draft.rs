//! The user's files as they would be, in memory, with the list of what changes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::edit::{Edit, Made};
use super::files::{self, PRIVATE};

#[derive(Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub what: String,
}

#[derive(Default)]
pub struct Draft {
    /// By real path, since one file may be linked under two names. The mode is for a new file.
    written: BTreeMap<PathBuf, (Vec<u8>, u32)>,
    removed: Vec<PathBuf>,
    pub changes: Vec<Change>,
    /// What is left alone, and why.
    pub notes: Vec<String>,
}

impl Draft {
    pub fn read(&self, file: &Path) -> Result<Vec<u8>> {
        self.written.get(&real(file)).map_or_else(|| files::read(file), |(content, _)| Ok(content.clone()))
    }

    pub fn text(&self, file: &Path) -> String {
        String::from_utf8_lossy(&self.read(file).unwrap_or_default()).into_owned()
    }

    /// Lists a change, unless it is the same as the last.
    pub fn list(&mut self, path: &Path, what: impl Into<String>) {
        let what = what.into();
        if self.changes.last().is_none_or(|last| last.path != path || last.what != what) {
            self.changes.push(Change { path: path.to_owned(), what });
        }
    }

    pub fn write(&mut self, file: &Path, content: impl Into<Vec<u8>>, mode: u32) {
        self.written.insert(real(file), (content.into(), mode));
    }

    /// A file or a whole folder, if it is there.
    pub fn remove(&mut self, path: &Path, what: &str) {
        if path.exists() && !self.removed.iter().any(|removed| path.starts_with(removed)) {
            self.removed.push(path.to_owned());
            self.list(path, format!("remove {what}"));
        }
    }

    /// Gives nothing if the file has the edit already.
    pub fn make(&mut self, file: &Path, edit: &Edit) -> Result<Option<Made>> {
        let mut content = self.read(file)?;
        Ok(edit.make(&mut content)?.inspect(|_| self.write(file, content, PRIVATE)))
    }

    /// Says whether the file is rid of the edit. If not, a note says why.
    pub fn undo(&mut self, file: &Path, edit: &Edit, made: &Made) -> bool {
        let undone = self.read(file).and_then(|before| {
            let mut content = before.clone();
            edit.undo(made, &mut content)?;
            if content != before {
                self.write(file, content, PRIVATE);
                self.list(file, format!("remove {}", edit.describe()));
            }
            Ok(())
        });
        let note = |why: &_| format!("{} is left alone, since {why}. Mend that, and run this again.", file.display());
        self.notes.extend(undone.as_ref().err().map(note).filter(|note| !self.notes.contains(note)));
        undone.is_ok()
    }

    pub fn written(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.keys()
    }

    pub fn commit(&self) -> Result<()> {
        for (path, (content, mode)) in &self.written {
            files::write(path, content, *mode).with_context(|| cannot_change(path))?;
        }
        for path in &self.removed {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.with_context(|| cannot_change(path))?;
        }
        Ok(())
    }
}

pub fn cannot_change(path: &Path) -> String {
    format!("cannot change {}; mend that and run this again, or run `forgectl setup --undo`", path.display())
}

fn real(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}
