//! The first words of turns and sessions.
//!
//! They are the user's own words, so each project's [`Titles`] are a log beside the store, which `purge` removes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Keys, LineLog, Store, files};
use crate::clock;

/// Of a project's file, and of its predecessor: some 10,000 titles each.
const FILE_BYTES: u64 = 1 << 20;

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
        files::create_folder(&self.0)?;
        log(&self.0).append(&[Line(name.into(), title.into(), Some(clock::now()))]).map(drop)
    }

    /// Each name with the first title that it was given. It blocks.
    pub fn all(&self) -> HashMap<String, String> {
        let lines = log(&self.0).read(|_| true).unwrap_or_default();
        lines.into_iter().rev().map(|Line(name, title, _)| (name, title)).collect()
    }

    /// Deletes those of all projects that are past this age.
    pub fn sweep(store: &Store, max_age: Duration) -> io::Result<()> {
        let is_young = |at: Timestamp| clock::now().duration_since(at).unsigned_abs() <= max_age;
        let expire = |lines: &mut Vec<Line>, written| lines.retain_mut(|line| is_young(*line.2.get_or_insert(written)));
        let mut projects = fs::read_dir(folder(store)).into_iter().flatten().flatten();
        projects.try_for_each(|project| log(&project.path()).rewrite(expire).map(drop))
    }

    /// Deletes those of the project with this key, or of all.
    pub fn purge(store: &Store, project: Option<&str>) -> io::Result<()> {
        files::unless_missing(fs::remove_dir_all(folder(store).join(project.unwrap_or_default()))).map(drop)
    }
}

fn log(project: &Path) -> LineLog {
    LineLog { path: project.join("current.jsonl"), rotation: Some((FILE_BYTES, project.join("earlier.jsonl"))) }
}

fn folder(store: &Store) -> PathBuf {
    store.shared.dir.with_file_name("titles")
}
