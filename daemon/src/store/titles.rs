//! The first words of turns and sessions.
//!
//! They are the user's own words, and sled does not erase what it deletes. So each project's [`Titles`] are lines in
//! a plain file beside the store, which `purge` removes. Each line has its own age, and one that is lost or damaged
//! costs only that title.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Keys, Store};
use crate::clock;

/// Of a project's file, and of its predecessor: some 10,000 titles each.
const FILE_BYTES: u64 = 1 << 20;

/// Held while any file changes.
static WRITING: Mutex<()> = Mutex::new(());

/// A name, its title, and when it was given. A line without the time is as old as its file.
#[derive(Serialize, Deserialize)]
struct Line(String, String, #[serde(default)] Option<Timestamp>);

/// By the name that the ledger has for a unit or a session.
pub struct Titles(PathBuf);

impl Titles {
    pub fn of(store: &Store, keys: &Keys) -> Self {
        Self(folder(store).join(keys.project()))
    }

    pub fn add(&self, name: &str, title: &str) -> io::Result<()> {
        let (_writing, line) = (WRITING.lock(), Line(name.into(), title.into(), Some(clock::now())));
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let [earlier, current] = self.files();
        let mut file = File::options().append(true).create(true).mode(0o600).open(&current)?;
        file.write_all(&line.written()?)?;
        if file.metadata()?.len() > FILE_BYTES { fs::rename(current, earlier) } else { Ok(()) }
    }

    /// Each name with the first title that it was given. It blocks.
    pub fn all(&self) -> HashMap<String, String> {
        let bytes = self.files().map(|path| fs::read(path).unwrap_or_default()).concat();
        lines(&bytes).rev().map(|Line(name, title, _)| (name, title)).collect()
    }

    /// Deletes those of all projects that are past this age.
    pub fn sweep(store: &Store, max_age: Duration) -> io::Result<()> {
        let (_writing, now) = (WRITING.lock(), clock::now());
        let projects = fs::read_dir(folder(store)).into_iter().flatten().flatten();
        for path in projects.flat_map(|project| Self(project.path()).files()).filter(|path| path.exists()) {
            let (bytes, written) = (fs::read(&path)?, fs::metadata(&path)?.modified()?.try_into().unwrap_or(now));
            let dated = lines(&bytes).map(|Line(name, title, at)| Line(name, title, at.or(Some(written))));
            let young = dated.filter(|line| line.2.is_some_and(|at| now.duration_since(at).unsigned_abs() <= max_age));
            let kept = young.map(|line| line.written()).collect::<io::Result<Vec<_>>>()?.concat();
            if kept != bytes {
                let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
                draft.write_all(&kept)?;
                draft.persist(&path)?;
            }
        }
        Ok(())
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

impl Line {
    fn written(&self) -> io::Result<Vec<u8>> {
        Ok(format!("\n{}", serde_json::to_string(self)?).into_bytes())
    }
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = Line> {
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

fn folder(store: &Store) -> PathBuf {
    store.shared.dir.with_file_name("titles")
}
