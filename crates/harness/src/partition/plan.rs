//! Whether splitting pays, and the prompt of each group.

use std::collections::BTreeSet;

use forge_models::Tokens;
use forge_sf::Milestone;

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

#[derive(Clone, Debug)]
pub struct Plan {
    pub split: bool,
    /// Why not, or why.
    pub reasons: Vec<String>,
    pub arithmetic: Arithmetic,
    pub groups: Vec<Group>,
}

/// In the model's own tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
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
        let subtasks = if open.is_empty() { work.subtasks.iter().collect() } else { open };
        let group = |members: Vec<&Subtask>| Group {
            id: members.iter().map(|subtask| subtask.id.as_str()).collect::<Vec<_>>().join("+"),
            tokens: self.estimate(&members),
            subtasks: members.into_iter().cloned().collect(),
        };
        let sets = independent(&subtasks);
        let groups: Vec<_> =
            sets.chunks(sets.len().div_ceil(MAX_GROUPS).max(1)).map(|sets| group(sets.concat())).collect();
        let shared = self.build_for_parts(work.slice.as_ref(), Vec::new())?.tokens.times(self.settings.token_ratio);
        let (startup, together, window) = (preamble + shared, self.estimate(&subtasks), self.settings.window);
        let apart = groups.iter().map(|group| group.tokens);
        let arithmetic = Arithmetic {
            estimate: startup + together,
            window,
            threshold: window.times(WINDOW_SHARE),
            startup,
            saving: together - apart.clone().max().unwrap_or_default(),
            overhead: startup.times(groups.len() as f64 + 1.0) + (apart.sum::<Tokens>() - together),
        };
        let conditions = conditions(&arithmetic, groups.len());
        let split = conditions.iter().all(|(holds, _)| *holds);
        let mut reasons: Vec<_> =
            conditions.into_iter().filter(|(holds, _)| *holds == split).map(|(_, reason)| reason).collect();
        if subtasks.len() < work.subtasks.len() {
            reasons.push(format!(
                "finished tasks are left out: {} of {}",
                work.subtasks.len() - subtasks.len(),
                work.subtasks.len()
            ));
        } else if subtasks.iter().all(|subtask| work.finished.contains(&subtask.id)) {
            reasons.push("every task is finished, so this is the plan for doing them all again".to_owned());
        }
        Ok(Plan { split, reasons, arithmetic, groups })
    }

    /// The prompt of the sub-agent that gets `group`. Groups share everything before their subtasks.
    pub fn group_prompt(&self, work: &Work, group: &Group) -> Result<Prompt, Error> {
        let milestone = work.slice.as_ref().map(|slice| Milestone::of(self.files, slice)).transpose()?;
        let part = |subtask: &Subtask| {
            let source = work.sources.get(&subtask.id);
            let summary = work
                .slice
                .as_ref()
                .and_then(|slice| slice.child(&subtask.id).ok())
                .zip(milestone.as_ref())
                .map(|(task, milestone)| self.files.shown(&milestone.artifact(&task, "SUMMARY")));
            let lists = [("After", &subtask.depends), ("Reads", &subtask.reads), ("Changes", &subtask.writes)];
            let lists = lists.iter().filter(|(_, items)| source.is_none() && !items.is_empty());
            let lines = lists.map(|(label, items)| format!("{label}: {}\n", items.join(", ")));
            let details: String = lines.chain(summary.map(|path| format!("Write your report to {path}\n"))).collect();
            let text = self.cache.text(format!("{}\n\n{details}", subtask.text.trim_end()));
            Part::new(&subtask.id, Layer::Unit, Role::Fixed, text).tagged("subtask")
        };
        self.build_for_parts(work.slice.as_ref(), group.subtasks.iter().map(part).collect())
    }

    /// What these subtasks add to one context, in which each file is read once.
    fn estimate(&self, subtasks: &[&Subtask]) -> Tokens {
        let unsized_ones = subtasks.iter().filter(|subtask| subtask.tokens.is_none());
        let paths: BTreeSet<_> =
            unsized_ones.clone().flat_map(|subtask| subtask.reads.iter().chain(&subtask.writes)).collect();
        let files = paths.into_iter().filter_map(|path| self.files.source_bytes(path.trim()));
        let files = files.map(|bytes| Tokens(bytes / BYTES_PER_TOKEN).min(MAX_FILE_TOKENS));
        let doing = unsized_ones.map(|subtask| {
            self.cache.text(subtask.text.clone()).tokens()
                + WORKING_TOKENS
                + EDIT_TOKENS.times(subtask.writes.len() as f64)
        });
        let given: Tokens = subtasks.iter().filter_map(|subtask| subtask.tokens).sum();
        given + files.chain(doing).sum::<Tokens>().times(self.settings.token_ratio)
    }
}

/// Whether each condition for a split holds, and the same in words.
fn conditions(arithmetic: &Arithmetic, groups: usize) -> [(bool, String); 3] {
    let Arithmetic { estimate, window, threshold, saving, overhead, .. } = *arithmetic;
    let (is_large, is_divisible, pays) = (estimate > threshold, groups >= MIN_GROUPS, saving > overhead);
    let exceeds = |holds| if holds { "exceeds" } else { "does not exceed" };
    let percent = WINDOW_SHARE * 100.0;
    [
        (
            is_large,
            format!(
                "the estimate of {estimate} tokens {} {percent:.0}% of the {window}-token window",
                exceeds(is_large)
            ),
        ),
        (
            is_divisible,
            format!(
                "independent groups, with no shared output file or dependency: {groups}; a split needs {MIN_GROUPS}"
            ),
        ),
        (
            pays,
            format!("the saving of {saving} tokens {} the {overhead} that starting the agents takes", exceeds(pays)),
        ),
    ]
}
