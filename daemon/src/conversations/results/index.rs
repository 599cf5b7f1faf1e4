//! Which call each stored result came from: a line of JSON for each, oldest first, beside the results.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use forge_context::{Original, Reference};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::unless_missing;

pub(super) const FILE: &str = "index.jsonl";
/// How many of the calls that gave one text are kept when the index is rewritten.
const CALLS_PER_RESULT: usize = 64;

/// A result's reference, and the call that gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub reference: Reference,
    #[serde(default)]
    tool: String,
    #[serde(default)]
    pub call_id: String,
    /// The call's path or command.
    #[serde(default)]
    subject: String,
    /// The name of the session that made the call, and the agent's own id for it.
    #[serde(default)]
    pub session: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_session: Option<String>,
    #[serde(default)]
    pub at: Option<Timestamp>,
}

/// Forge's name for a session, and the agent's own id.
pub type Owner<'a> = (&'a str, Option<&'a str>);

impl Origin {
    pub(super) fn new(result: &Original, (session, id): Owner<'_>, at: Timestamp) -> Self {
        let Original { reference, tool, call_id, subject, .. } = result;
        let [tool, call_id, subject, session] = [tool.as_str(), call_id, subject, session].map(str::to_owned);
        Self { reference: *reference, tool, call_id, subject, session, agent_session: id.map(Into::into), at: Some(at) }
    }

    pub fn with_text(self, text: String) -> Original {
        let Self { reference, tool, call_id, subject, .. } = self;
        Original { reference, text, call_id, tool, subject }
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

/// Drops the lines of results that are gone and the paths and commands from before `oldest`, and returns the bytes that
/// this freed. A line without a time is dated `now`.
pub(super) fn retain(folder: &Path, stored: &HashSet<Reference>, [oldest, now]: [Timestamp; 2]) -> io::Result<u64> {
    let path = folder.join(FILE);
    let Some(before) = unless_missing(fs::metadata(&path))? else { return Ok(0) };
    let (mut all, mut changed): (Vec<_>, _) = (read(folder)?.collect(), false);
    all.retain_mut(|origin| {
        let (is_stored, is_old) = (stored.contains(&origin.reference), origin.at.is_some_and(|at| at < oldest));
        changed |= !is_stored || origin.at.replace(origin.at.unwrap_or(now)).is_none();
        changed |= is_old && !std::mem::take(&mut origin.subject).is_empty();
        is_stored
    });
    let count = all.len();
    let mut calls = HashMap::<Reference, usize>::new();
    let is_recent = |origin: &Origin| {
        let newer = calls.entry(origin.reference).or_default();
        *newer += 1;
        *newer <= CALLS_PER_RESULT
    };
    let newest_first: Vec<_> = all.into_iter().rev().filter(is_recent).collect();
    if !changed && newest_first.len() == count {
        return Ok(0);
    }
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

pub(super) fn read(folder: &Path) -> io::Result<impl Iterator<Item = Origin> + use<>> {
    having(folder, &[""])
}

/// The lines that may have any of these values. The others are not parsed.
pub(super) fn having(folder: &Path, values: &[&str]) -> io::Result<impl Iterator<Item = Origin> + use<>> {
    let values = values.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    let may_have = move |line: &String| values.iter().any(|value| value == "\"\"" || line.contains(value));
    let file = unless_missing(File::open(folder.join(FILE)))?;
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    let texts = lines.filter_map(|line| String::from_utf8(line).ok());
    Ok(texts.filter(may_have).filter_map(|line| serde_json::from_str(&line).ok()))
}
