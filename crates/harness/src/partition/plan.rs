//! Whether splitting pays, and the prompt of each group.

use std::collections::BTreeSet;

use forge_models::Tokens;
use forge_sf::Milestone;
use itertools::Itertools;

use super::groups::independent;
use super::work::{Subtask, Work};
use crate::build::part::{Part, Role};
use crate::{Builder, Error, Layer, Prompt};

/// Work is split only if it would fill more of the window than this, and falls into this many groups.
const WINDOW_SHARE: f64 = 0.6;
const MIN_GROUPS: usize = 3;
/// Beyond this many, neighbouring groups share a sub-agent.
const MAX_GROUPS: usize = 50;
/// An estimate of an agent's own system prompt and tools.
pub const DEFAULT_STARTUP_TOKENS: Tokens = Tokens(10_000);
/// Estimates of what a subtask adds besides its text and files (reasoning, searches, test output), and of one edit.
const WORKING_TOKENS: Tokens = Tokens(6_000);
const EDIT_TOKENS: Tokens = Tokens(1_500);
/// No agent reads more of one file.
const MAX_FILE_TOKENS: Tokens = Tokens(100_000);
const BYTES_PER_TOKEN: u64 = 4;

/// Its sizes are in the model's own tokens.
#[derive(Clone, Debug)]
pub struct Plan {
    pub split: bool,
    /// Why not, or why.
    pub reasons: Vec<String>,
    pub groups: Vec<Group>,
    /// The context of one agent that does everything.
    pub estimate: Tokens,
    pub window: Tokens,
    pub threshold: Tokens,
    /// What one agent needs before it starts: its preamble and the shared part of the prompt.
    pub startup: Tokens,
    /// How much smaller the largest context becomes.
    pub saving: Tokens,
    /// The start-up of the coordinator and of each sub-agent, and the files that several groups read.
    pub overhead: Tokens,
}

#[derive(Clone, Debug)]
pub struct Group {
    /// Its subtasks' ids, joined by `+`.
    pub id: String,
    pub subtasks: Vec<Subtask>,
    /// What it adds to a context.
    pub tokens: Tokens,
}

impl Builder<'_> {
    /// Plans the unfinished work, or all of it again if none is left. `preamble` is what any agent starts with.
    pub fn partition(&self, work: &Work, preamble: Tokens) -> Result<Plan, Error> {
        let open: Vec<_> = work.subtasks.iter().filter(|subtask| !work.finished.contains(&subtask.id)).collect();
        let (all, finished) = (work.subtasks.len(), work.subtasks.len() - open.len());
        let subtasks = if open.is_empty() { work.subtasks.iter().collect() } else { open };
        let group = |members: Vec<&Subtask>| Group {
            id: members.iter().map(|subtask| &subtask.id).join("+"),
            tokens: self.estimate(&members),
            subtasks: members.into_iter().cloned().collect(),
        };
        let sets = independent(&subtasks);
        let groups = sets.chunks(sets.len().div_ceil(MAX_GROUPS).max(1)).map(|sets| group(sets.concat())).collect_vec();
        let shared = self.build_for_parts(work.slice.as_ref(), Vec::new())?.tokens.times(self.settings.token_ratio);
        let (startup, together, window) = (preamble + shared, self.estimate(&subtasks), self.settings.window);
        let (estimate, threshold, count) = (startup + together, window.times(WINDOW_SHARE), groups.len());
        let saving = together - groups.iter().map(|group| group.tokens).max().unwrap_or_default();
        let overhead =
            startup.times(count as f64 + 1.0) + (groups.iter().map(|it| it.tokens).sum::<Tokens>() - together);

        let holds = [estimate > threshold, count >= MIN_GROUPS, saving > overhead];
        let [size, _, gain] = holds.map(|holds| if holds { "exceeds" } else { "does not exceed" });
        let (share, apart) = (WINDOW_SHARE * 100.0, "with no shared output file or dependency");
        let conditions = [
            format!("the estimate of {estimate} tokens {size} {share:.0}% of the {window}-token window"),
            format!("independent groups, {apart}: {count}; a split needs {MIN_GROUPS}"),
            format!("the saving of {saving} tokens {gain} the {overhead} that starting the agents takes"),
        ];
        let split = !holds.contains(&false);
        let mut reasons = conditions.into_iter().zip(holds).filter(|it| it.1 == split).map(|it| it.0).collect_vec();
        if finished == all {
            reasons.push("every task is finished, so this is the plan for doing them all again".to_owned());
        } else if finished > 0 {
            reasons.push(format!("finished tasks are left out: {finished} of {all}"));
        }
        Ok(Plan { split, reasons, groups, estimate, window, threshold, startup, saving, overhead })
    }

    /// The prompt of the sub-agent that gets `group`. Groups share everything before their subtasks.
    pub fn group_prompt(&self, work: &Work, group: &Group) -> Result<Prompt, Error> {
        let milestone = work.slice.as_ref().map(|slice| Milestone::of(self.sf, slice)).transpose()?;
        let part = |Subtask { id, text, writes, reads, depends, .. }: &Subtask| {
            let task = work.slice.as_ref().and_then(|slice| slice.child(id).ok());
            let lists =
                [("After", depends), ("Reads", reads), ("Changes", writes)].into_iter().filter(|it| !it.1.is_empty());
            let details = match milestone.as_ref().zip(task) {
                Some((it, task)) => format!("Write your report to {}\n", self.sf.shown(&it.artifact(&task, "SUMMARY"))),
                None => lists.map(|(label, items)| format!("{label}: {}\n", items.join(", "))).collect(),
            };
            let text = format!("{}\n\n{details}", text.trim_end());
            Part { tag: Some("subtask"), ..self.part(id, Layer::Unit, Role::Fixed, text) }
        };
        self.build_for_parts(work.slice.as_ref(), group.subtasks.iter().map(part).collect())
    }

    /// What these subtasks add to one context, in which each file is read once.
    fn estimate(&self, subtasks: &[&Subtask]) -> Tokens {
        let unsized_ones = subtasks.iter().filter(|subtask| subtask.tokens.is_none());
        let paths: BTreeSet<_> =
            unsized_ones.clone().flat_map(|subtask| subtask.reads.iter().chain(&subtask.writes)).collect();
        let files = paths.into_iter().filter_map(|path| self.source_bytes(path.trim()));
        let files = files.map(|bytes| Tokens(bytes / BYTES_PER_TOKEN).min(MAX_FILE_TOKENS));
        let edits = |subtask: &Subtask| EDIT_TOKENS.times(subtask.writes.len() as f64);
        let doing = unsized_ones.map(|it| self.cache.text(it.text.clone()).tokens() + WORKING_TOKENS + edits(it));
        let given: Tokens = subtasks.iter().filter_map(|subtask| subtask.tokens).sum();
        given + files.chain(doing).sum::<Tokens>().times(self.settings.token_ratio)
    }

    /// The size of one of the project's own files, by its path from the project's root.
    fn source_bytes(&self, path: &str) -> Option<u64> {
        let root = self.sf.project_root().canonicalize().ok()?;
        let file = root.join(path).canonicalize().ok().filter(|file| file.starts_with(&root))?;
        file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }
}
