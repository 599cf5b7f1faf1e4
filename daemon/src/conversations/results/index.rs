//! Which call each stored result came from: a line of JSON for each, oldest first, beside the results.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use forge_context::{Original, Reference};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::LineLog;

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

pub(super) fn log(folder: &Path) -> LineLog {
    LineLog { path: folder.join(FILE), rotation: None }
}

/// Drops the lines of results that are gone and the paths and commands from before `oldest`, and returns the bytes that
/// this freed. A line without a time is as old as the file.
pub(super) fn retain(folder: &Path, stored: &HashSet<Reference>, oldest: Timestamp) -> io::Result<u64> {
    log(folder).rewrite(|origins: &mut Vec<Origin>, written| {
        let mut calls = HashMap::<Reference, usize>::new();
        origins.iter().for_each(|origin| *calls.entry(origin.reference).or_default() += 1);
        origins.retain_mut(|origin| {
            if *origin.at.get_or_insert(written) < oldest {
                origin.subject.clear();
            }
            let newer = calls.entry(origin.reference).and_modify(|left| *left -= 1).or_default();
            *newer < CALLS_PER_RESULT && stored.contains(&origin.reference)
        });
    })
}

/// The lines that may have any of these values. The others are not parsed.
pub(super) fn having(folder: &Path, values: &[&str]) -> io::Result<Vec<Origin>> {
    let values = values.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    log(folder).read(|line| values.iter().any(|value| value == "\"\"" || line.contains(value)))
}
