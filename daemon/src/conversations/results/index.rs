//! Which call each stored result came from: a line of JSON for each, oldest first, beside the results.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use forge_context::{Original, Reference};
use serde::{Deserialize, Serialize};

use super::unless_missing;

pub(super) const FILE: &str = "index.jsonl";
/// How many of the calls that gave one text are kept when the index is rewritten.
const CALLS_PER_RESULT: usize = 64;

/// A result's reference, and the call that gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Origin {
    pub reference: Reference,
    #[serde(default)]
    tool: String,
    #[serde(default)]
    call_id: String,
    /// The call's path or command.
    #[serde(default)]
    subject: String,
    /// The name of the session that made the call.
    #[serde(default)]
    pub session: String,
}

/// How a query names a call, the closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Id,
    Subject,
    /// One is the other's path below some folder.
    PathEnd,
    /// Whole words of a command.
    Words,
}

impl Origin {
    pub fn new(Original { reference, tool, call_id, subject, .. }: &Original, session: &str) -> Self {
        let [tool, call_id, subject, session] = [tool.as_str(), call_id, subject, session].map(str::to_owned);
        Self { reference: *reference, tool, call_id, subject, session }
    }

    pub fn with_text(self, text: String) -> Original {
        let Self { reference, tool, call_id, subject, .. } = self;
        Original { reference, text, call_id, tool, subject }
    }

    fn matches(&self, query: &str) -> Option<Match> {
        let subject = self.subject.as_str();
        let is_below = |long: &str, short: &str| {
            let short = short.trim_start_matches("./");
            !short.is_empty() && !long.contains(' ') && long.strip_suffix(short).is_some_and(|dir| dir.ends_with('/'))
        };
        let in_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let has_words = || {
            let mut found = subject.match_indices(query);
            found.any(|(at, _)| !subject[..at].ends_with(in_word) && !subject[at + query.len()..].starts_with(in_word))
        };
        // A long subject is stored cut short.
        let is_cut = || subject.strip_suffix('…').is_some_and(|start| !start.is_empty() && query.starts_with(start));
        match () {
            () if self.call_id == query => Some(Match::Id),
            () if subject == query || is_cut() => Some(Match::Subject),
            () if is_below(subject, query) || is_below(query, subject) => Some(Match::PathEnd),
            () => has_words().then_some(Match::Words),
        }
    }
}

/// Adds lines durably, and returns their size.
pub(super) fn append(folder: &Path, origins: impl Iterator<Item = Origin>) -> io::Result<u64> {
    let lines = lines(origins)?;
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join(FILE))?;
    file.write_all(&lines)?;
    file.sync_data()?;
    Ok(lines.len() as u64)
}

/// The results that a query may mean, the likeliest first.
pub(super) fn search(folder: &Path, query: &str) -> io::Result<Vec<Origin>> {
    if let Ok(reference) = query.parse::<Reference>()
        && folder.join(reference.to_string()).exists()
    {
        let known = read(folder, &reference.to_string())?.filter(|origin| origin.reference == reference);
        let (tool, call_id, subject, session) = Default::default();
        let mut found: Vec<_> =
            [Origin { reference, tool, call_id, subject, session }].into_iter().chain(known).collect();
        found.reverse();
        return Ok(found);
    }
    let query = query.split_whitespace().collect::<Vec<_>>().join(" ");
    let ranked = read(folder, "")?.enumerate().filter_map(|(age, origin)| Some((origin.matches(&query)?, age, origin)));
    let mut found: Vec<_> = ranked.filter(|_| !query.is_empty()).collect();
    found.sort_by_key(|&(closeness, age, _)| (closeness, Reverse(age)));
    Ok(found.into_iter().map(|(.., origin)| origin).collect())
}

pub(super) fn references(folder: &Path) -> io::Result<HashSet<Reference>> {
    Ok(read(folder, "")?.map(|origin| origin.reference).collect())
}

/// Drops the lines of results that are gone, and returns the bytes that this freed.
pub(super) fn retain(folder: &Path, stored: &HashSet<Reference>) -> io::Result<u64> {
    let path = folder.join(FILE);
    let Some(before) = unless_missing(fs::metadata(&path))? else { return Ok(0) };
    let all: Vec<_> = read(folder, "")?.filter(|origin| stored.contains(&origin.reference)).collect();
    let mut calls = HashMap::<Reference, usize>::new();
    let is_recent = |origin: &Origin| {
        let newer = calls.entry(origin.reference).or_default();
        *newer += 1;
        *newer <= CALLS_PER_RESULT
    };
    let newest_first: Vec<_> = all.into_iter().rev().filter(is_recent).collect();
    let lines = lines(newest_first.into_iter().rev())?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&lines)?;
    draft.as_file().sync_data()?;
    draft.persist(&path)?;
    Ok(before.len().saturating_sub(lines.len() as u64))
}

/// Each line starts with its line break, so that a torn one spoils no other.
fn lines(origins: impl Iterator<Item = Origin>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for origin in origins {
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, &origin)?;
    }
    Ok(lines)
}

fn read(folder: &Path, containing: &str) -> io::Result<impl Iterator<Item = Origin> + use<>> {
    let (file, containing) = (unless_missing(File::open(folder.join(FILE)))?, containing.to_owned());
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    let texts = lines.filter_map(|line| String::from_utf8(line).ok());
    Ok(texts.filter(move |line| line.contains(&containing)).filter_map(|line| serde_json::from_str(&line).ok()))
}
