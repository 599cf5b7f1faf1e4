//! The user's files as they would be, in memory, with the [`Plan`] of what changes.

use std::collections::BTreeMap;
use std::fs;

use serde::Serialize;

use super::edit::{Edit, Made};
use super::record::{self, Record, real};
use super::{FOLDER, launchers};
use crate::agents::{Invocation, plugins};
use crate::prelude::*;

/// Tells a file of Forge's in an agent's folder from one of the user's.
pub const MARK: &str = "Written by `forgectl setup`, which replaces it, and removes it with `--undo`.";
pub const PLUGIN: &str = "the plugin";

#[derive(Clone, Default)]
pub struct Choices {
    pub routing: bool,
    /// With what the daemon told of Codex's compaction, if it was asked.
    pub codex: Option<AttendRequest>,
}

pub struct Need {
    pub file: PathBuf,
    pub purpose: &'static str,
    pub content: Content,
}

#[derive(PartialEq)]
pub enum Content {
    Edit(Edit),
    /// The file is Forge's own.
    Whole(String),
}

impl Need {
    pub fn edit(file: &Path, purpose: &'static str, edit: Edit) -> Self {
        Self { file: file.to_owned(), purpose, content: Content::Edit(edit) }
    }

    pub fn file(file: PathBuf, purpose: &'static str, text: String) -> Self {
        Self { file, purpose, content: Content::Whole(text) }
    }

    /// The plugin of opencode or pi, in the folder that it loads them from.
    pub fn script(agent: &str, folder: &Path) -> Vec<Self> {
        let file = |(name, source)| Self::file(folder.join(name), PLUGIN, format!("// {MARK}\n{source}"));
        plugins::script(agent).into_iter().map(file).collect()
    }
}

/// The purpose of a need that was not met, with the reason if `setup` cannot meet it.
pub type Lack = (&'static str, Option<String>);

#[derive(Default, Serialize)]
pub struct Plan {
    pub agents: Vec<&'static str>,
    pub changes: Vec<Change>,
    /// What is left alone, and why.
    pub notes: Vec<String>,
    pub applied: bool,
}

#[derive(PartialEq, Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub what: String,
}

#[derive(Default)]
pub struct Draft {
    pub user: Invocation,
    /// Forge's own.
    pub folder: PathBuf,
    pub choices: Choices,
    pub record: Record,
    pub plan: Plan,
    /// By real path.
    written: BTreeMap<PathBuf, Vec<u8>>,
    removed: Vec<PathBuf>,
}

impl Draft {
    /// Every draft is rid of the launchers.
    pub fn new(user: Invocation, choices: Choices) -> Self {
        let folder = user.home().join(FOLDER);
        let mut draft = Self { record: Record::load(&folder), user, folder, choices, ..Self::default() };
        launchers::take_away(&mut draft);
        draft
    }

    /// A file that may be replaced. A missing one is empty.
    pub fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let written = self.written.get(&real(file));
        if written.is_some() || !file.exists() && !file.is_symlink() {
            return Ok(written.cloned().unwrap_or_default());
        }
        ensure!(file.is_file(), "it is not a file");
        ensure!(!file.metadata()?.permissions().readonly(), "it is read-only");
        Ok(fs::read(file)?)
    }

    pub fn text(&self, file: &Path) -> String {
        String::from_utf8_lossy(&self.read(file).unwrap_or_default()).into_owned()
    }

    /// Lists a change, unless it is the same as the last.
    fn list(&mut self, path: &Path, what: String) {
        self.plan.changes.push(Change { path: path.to_owned(), what });
        self.plan.changes.dedup();
    }

    /// Meets what it can, and notes the rest.
    pub fn provide(&mut self, needs: &[Need]) -> Vec<Lack> {
        // What an earlier setup put into the same files, and this one would not. Other files are another profile's.
        for (file, edit, made) in self.record.edits.clone().iter().rev() {
            let here: Vec<_> = needs.iter().filter(|need| need.file == *file).map(|need| &need.content).collect();
            if !here.is_empty() && !here.contains(&&Content::Edit(edit.clone())) {
                self.undo(file, edit, made);
            }
        }
        let mut lacks = Vec::new();
        for need @ Need { file, purpose, content } in needs {
            let why = match self.meet(need) {
                Ok(false) => continue,
                met => met.err().map(|why| format!("{} is left alone, since {why}", file.display())),
            };
            self.plan.notes.extend(why.iter().map(|why| match content {
                Content::Edit(edit) => format!("{why}. For {purpose}, it would need {}", edit.describe()),
                Content::Whole(_) => why.clone(),
            }));
            lacks.push((*purpose, why));
        }
        lacks
    }

    /// Says whether it was missing.
    fn meet(&mut self, Need { file, purpose, content }: &Need) -> Result<bool> {
        match content {
            Content::Edit(edit) => {
                let mut bytes = self.read(file)?;
                let Some(made) = edit.make(&mut bytes)? else { return Ok(false) };
                self.written.insert(real(file), bytes);
                self.list(file, format!("for {purpose}: {}", edit.describe()));
                self.record.forget(file, edit);
                self.record.edits.push((file.clone(), edit.clone(), made));
            }
            Content::Whole(text) if fs::read(file).is_ok_and(|old| old == text.as_bytes()) => return Ok(false),
            Content::Whole(text) => {
                let is_inside = file.starts_with(&self.folder);
                ensure!(is_inside || self.read(file)?.is_empty() || is_ours(file), "it is not Forge's");
                self.written.insert(real(file), text.clone().into());
                // Once for a folder that is all Forge's.
                let is_all_ours =
                    |dir: &&Path| [FOLDER, "plugins/forge", "extensions/forge"].iter().any(|it| dir.ends_with(it));
                self.list(file.ancestors().find(is_all_ours).unwrap_or(file), format!("for {purpose}"));
            }
        }
        Ok(true)
    }

    /// If the file cannot be rid of the edit, a note says why.
    pub fn undo(&mut self, file: &Path, edit: &Edit, made: &Made) {
        let undone = self.read(file).and_then(|before| {
            let mut bytes = before.clone();
            edit.undo(made, &mut bytes)?;
            self.record.forget(file, edit);
            if bytes != before {
                self.written.insert(real(file), bytes);
                self.list(file, format!("remove {}", edit.describe()));
            }
            Ok(())
        });
        let note = |why| format!("{} is left alone, since {why}. Mend that, and run this again.", file.display());
        self.plan.notes.extend(undone.err().map(note).filter(|note| !self.plan.notes.contains(note)));
    }

    /// A file or a whole folder, if it is there.
    pub fn remove(&mut self, path: &Path, what: &str) {
        if path.exists() && !self.removed.iter().any(|removed| path.starts_with(removed)) {
            self.removed.push(path.to_owned());
            self.list(path, format!("remove {what}"));
        }
    }

    /// The record is saved first, so that a setup which stops halfway can be undone.
    pub fn commit(mut self) -> Result<Plan> {
        let cannot = |path: &Path| {
            format!("cannot change {}; mend that and run this again, or run `forgectl setup --undo`", path.display())
        };
        if !self.plan.agents.is_empty() {
            self.written.keys().chain([&self.folder]).for_each(|path| self.record.will_write(path));
            self.record.save(&self.folder).with_context(|| cannot(&self.folder))?;
        }
        for (path, content) in &self.written {
            record::write(path, content).with_context(|| cannot(path))?;
        }
        for path in &self.removed {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.with_context(|| cannot(path))?;
        }
        self.record.remove_created();
        Ok(Plan { applied: true, ..self.plan })
    }
}

pub fn is_ours(file: &Path) -> bool {
    file.is_file() && fs::read_to_string(file).is_ok_and(|text| text.lines().next().is_some_and(|l| l.ends_with(MARK)))
}
