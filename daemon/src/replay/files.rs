//! Finding the files to replay.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use crate::error::Error;

pub struct Source {
    pub path: PathBuf,
    pub bytes: u64,
    /// If it turns out to be no transcript, that is worth a word. Agents keep other `.json` files beside theirs.
    pub expected: bool,
}

pub struct Problem {
    pub file: String,
    pub message: String,
}

pub fn problem(path: &Path, message: impl ToString) -> Problem {
    Problem { file: path.display().to_string(), message: message.to_string() }
}

/// The name's ending before that of any compression, in lower case.
pub fn ending(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().trim().to_ascii_lowercase();
    name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.').map(|(_, ending)| ending.to_owned())
}

/// Each file that `paths` name or hold, once, with what could not be listed.
///
/// They are in the order of their names. pi starts those with the time, so a session comes before its forks.
/// Claude Code's sub-agents, which can start with a copy of their parent, come last.
pub fn find(paths: &[PathBuf], stop: &CancellationToken) -> Result<(Vec<Source>, Vec<Problem>), Error> {
    let (mut sources, mut problems, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for root in paths {
        let kind =
            root.metadata().map_err(|error| Error::NotFound(format!("cannot read {}: {error}", root.display())))?;
        if !kind.is_file() && !kind.is_dir() {
            return Err(Error::Invalid(format!("{} is no file or folder; save it to a file first", root.display())));
        }
        for entry in WalkDir::new(root).follow_links(true).into_iter().take_while(|_| !stop.is_cancelled()) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    problems.extend(error.io_error().map(|cause| problem(error.path().unwrap_or(root), cause)));
                    continue;
                }
            };
            let expected = match ending(entry.path()).as_deref() {
                _ if !entry.file_type().is_file() => continue,
                _ if entry.depth() == 0 => true,
                Some("jsonl") => true,
                Some("json") => false,
                Some("db") if entry.file_name().to_string_lossy().starts_with("opencode") => false,
                _ => continue,
            };
            if seen.insert(entry.path().canonicalize().unwrap_or_else(|_| entry.path().to_owned())) {
                let bytes = entry.metadata().map_or(0, |metadata| metadata.len());
                sources.push(Source { path: entry.into_path(), bytes, expected });
            }
        }
    }
    sources.sort_by_cached_key(|source| {
        let name = source.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        (name.starts_with("agent-"), name, source.path.clone())
    });
    Ok((sources, problems))
}
