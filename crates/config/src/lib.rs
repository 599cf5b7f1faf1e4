//! Preferences: each file is read into a [`Layer`], and [`resolve`] merges the layers into [`Preferences`].
//!
//! [`set_for_user`] and [`set_in_project`] change one setting in a file, and [`init`] writes a project's first file.

mod body;
mod budget;
mod choices;
mod collect;
mod declare;
mod edit;
mod keep;
mod keys;
mod parse;
mod reference;
mod resolve;
mod settings;
mod value;
mod yaml;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::budget::{Budget, EACH_PROJECT, LIMIT, Limit, Setter};
pub use self::choices::*;
pub use self::edit::{Change, EditError, set_for_user, set_in_project};
pub use self::reference::reference;
pub use self::resolve::{Entry, Resolved, Source, resolve};
pub use self::settings::*;
pub use self::value::is_model_id;
pub use forge_models::choice;
use forge_sf::{FileError, SfDir, names_in, read_text};

pub const FILE: &str = "PREFERENCES.md";
pub const MAX_PREFERENCES_BYTES: u64 = 1 << 20;
/// What [`init`] writes.
pub const TEMPLATE: &str = include_str!("template.md");

/// The settings that one file gives. The default is that of no file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layer {
    /// The file's path, as messages show it.
    pub file: String,
    /// Checked values, by dotted key.
    settings: BTreeMap<String, serde_json::Value>,
    /// What the file holds that was not applied.
    pub warnings: Vec<String>,
}

/// What is wrong with one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

impl Problem {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PreferencesError {
    #[error("{}, {problem}", readable.file)]
    Invalid { problem: Problem, readable: Box<Layer>, has_ceiling: bool },
    #[error(transparent)]
    File(#[from] FileError),
}

impl PreferencesError {
    /// The settings that could be read despite the error, the ceiling above all. They stand in when no good
    /// version of the file is known.
    pub fn readable(&self) -> Layer {
        match self {
            Self::Invalid { readable, .. } => Layer { warnings: Vec::new(), ..Layer::clone(readable) },
            Self::File(_) => Layer::default(),
        }
    }

    /// Whether the file was meant to stop work at a ceiling, even one whose amount cannot be read.
    pub fn asks_for_a_ceiling(&self) -> bool {
        let Self::Invalid { readable, has_ceiling, .. } = self else { return false };
        *has_ceiling && resolve(readable, &Layer::default()).preferences.budget.enforcement.refuses()
    }
}

/// Whether a file of this name holds preferences.
pub fn is_file_name(name: &str) -> bool {
    name.eq_ignore_ascii_case(FILE)
}

/// The project's layer, or `None` if it has no file.
pub fn read_project(sf: &SfDir) -> Result<Option<Layer>, PreferencesError> {
    let sf = sf.with_file(FILE);
    read(sf.path(), sf.list("")?, |name| sf.read_at_most(name, MAX_PREFERENCES_BYTES))
}

/// The user's layer, from the file in `folder`. Being their own, it may be a link to anywhere.
pub fn read_user(folder: &Path) -> Result<Option<Layer>, PreferencesError> {
    let names = match names_in(folder) {
        Ok(names) => names,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(source) => return Err(FileError::Io { path: folder.to_owned(), source }.into()),
    };
    read(folder, names, |name| read_text(&folder.join(name), MAX_PREFERENCES_BYTES))
}

/// `names` are sorted, which puts [`FILE`] before its other spellings.
fn read(
    folder: &Path,
    names: Vec<String>,
    text_of: impl Fn(&str) -> Result<Option<String>, FileError>,
) -> Result<Option<Layer>, PreferencesError> {
    let mut names = names.into_iter().filter(|name| is_file_name(name));
    let Some(name) = names.next() else { return Ok(None) };
    let path = folder.join(&name);
    let Some(text) = text_of(&name)? else {
        // A broken link must not pass for a file with no ceiling.
        let source = io::Error::new(io::ErrorKind::NotFound, "it is a link to a file that is missing");
        return if path.is_symlink() { Err(FileError::Io { path, source }.into()) } else { Ok(None) };
    };
    let file = path.display().to_string().replace(char::is_control, "\u{fffd}");
    let mut layer = Layer::parse(&file, &text)?;
    layer
        .warnings
        .extend(names.map(|other| format!("{file} is in force, so {other} beside it was not read. Merge the two")));
    Ok(Some(layer))
}

/// Writes commented preferences with routing on, unless the project has a file already. Returns the file, and whether
/// it is new.
pub fn init(sf: &SfDir) -> Result<(PathBuf, bool), FileError> {
    let sf = sf.with_file(FILE);
    match sf.list("")?.into_iter().find(|name| is_file_name(name)) {
        Some(name) => Ok((sf.path().join(name), false)),
        None => Ok((sf.path().join(FILE), sf.create(FILE, TEMPLATE)?)),
    }
}
