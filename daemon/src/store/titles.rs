//! The first words of turns and sessions.
//!
//! They are the user's own words, and sled does not erase what it deletes. So each project's [`Titles`] are lines in
//! a plain file beside the store, which `purge` removes. A line that is lost or damaged costs only that title.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use super::{Keys, Store};

/// Of a project's file, and of its predecessor: some 10,000 titles each.
const FILE_BYTES: u64 = 1 << 20;

/// By the name that the ledger has for a unit or a session.
pub struct Titles(PathBuf);

impl Titles {
    pub fn of(store: &Store, keys: &Keys) -> Self {
        Self(folder(store).join(keys.project()))
    }

    pub fn add(&self, name: &str, title: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let [earlier, current] = self.files();
        let mut file = File::options().append(true).create(true).mode(0o600).open(&current)?;
        file.write_all(format!("\n{}", serde_json::to_string(&(name, title))?).as_bytes())?;
        if file.metadata()?.len() > FILE_BYTES { fs::rename(current, earlier) } else { Ok(()) }
    }

    /// Each name with the first title that it was given. It blocks.
    pub fn all(&self) -> HashMap<String, String> {
        let bytes = self.files().map(|path| fs::read(path).unwrap_or_default()).concat();
        bytes.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<(_, _)>(line).ok()).collect()
    }

    /// Deletes those of the project with this key, or of all.
    pub fn purge(store: &Store, project: Option<&str>) -> io::Result<()> {
        match fs::remove_dir_all(folder(store).join(project.unwrap_or_default())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn files(&self) -> [PathBuf; 2] {
        ["earlier.jsonl", "current.jsonl"].map(|name| self.0.join(name))
    }
}

fn folder(store: &Store) -> PathBuf {
    store.shared.dir.with_file_name("titles")
}
