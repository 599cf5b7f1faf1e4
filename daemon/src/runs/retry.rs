//! What follows a run that failed: a [`Retry`], or the reason why there is none.

use super::decide::consult;
use super::{Ask, Routed};
use crate::ledger::Run;
use crate::projects::Project;

/// What a shell ends with when it cannot run a command, or cannot find it.
const COULD_NOT_RUN: [u32; 2] = [126, 127];
/// How much of a failed check's output the next try is shown, from its end.
const OUTPUT_BYTES: usize = 4000;

/// A command that was run to see whether the work is right.
pub struct Check {
    pub command: String,
    pub status: u32,
    pub output: String,
}

pub struct Retry {
    pub routed: Routed,
    /// For the end of its prompt.
    pub note: String,
}

impl Check {
    pub(super) fn passed(&self) -> bool {
        self.status == 0
    }

    pub(super) fn could_not_run(&self) -> bool {
        COULD_NOT_RUN.contains(&self.status)
    }

    fn account(&self) -> String {
        let end = &self.output[self.output.ceil_char_boundary(self.output.len().saturating_sub(OUTPUT_BYTES))..];
        let quoted: String = format!("$ {}\n{end}", self.command).lines().map(|line| format!("    {line}\n")).collect();
        format!("The check ended with status {}. Its command, and the end of its output:\n\n{quoted}", self.status)
    }
}

/// `None` if the run passed, or its owner gave it up.
pub(super) fn after(project: &Project, run: &Run, check: Option<&Check>) -> Option<Result<Retry, String>> {
    if run.outcome.as_ref().filter(|outcome| !outcome.ok)?.abandoned {
        let status = check.filter(|check| check.could_not_run())?.status;
        return Some(Err(format!("the check could not run (status {status})")));
    }
    let account = check.map(Check::account).unwrap_or_default();
    Some(consult(project, &Ask::of(run), forge_routing::retry).map(|decision| Retry {
        routed: Routed { unit: run.unit.clone(), decision, prompt_tokens: run.prompt_tokens, warnings: Vec::new() },
        note: format!("\n\n## An earlier attempt failed\n\nIts changes are still in the files.\n{account}"),
    }))
}
