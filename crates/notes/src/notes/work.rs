//! Where the work stands: the approved plan, the to-do list, tasks in the background, and commands that still fail.

use std::collections::HashSet;
use std::sync::LazyLock;

use forge_context::Reference;
use forge_context::text::{clip, findings, keeps_list, quoted, to_do, touched};
use forge_context::text::{head, looks_like_error, pattern};
use regex::Regex;

use super::scan::{commands, script};
use super::{NOTES_BYTES, section};
use crate::history::{Entry, Kind, ToolCall};
use crate::{Reader, inline};

/// What Codex sends when the user takes its plan.
const CODEX_APPROVAL: &str = "Implement the plan.";
const PLAN_BYTES: usize = 1_800;
const LIST_BYTES: usize = 700;
const TASKS_BYTES: usize = 700;
const ERRORS_BYTES: usize = 700;
const LINE_CHARS: usize = 120;
const ERROR_CHARS: usize = 200;
/// A list that so many prompts have left as it was has been abandoned, and its work is probably done.
const STALE_PROMPTS: usize = 3;
const REPORTS: usize = 3;
/// Tasks are looked for among this many of the latest entries, and failures among the latest results. Older ones have been left behind.
const TASK_ENTRIES: usize = 1_000;
const ERROR_RESULTS: usize = 20;
/// A task's notice says this near its start how it went.
const NOTICE_CHARS: usize = 900;

static STARTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"\A(?:Command [^\n]*?background[^\n]*?ID: |Workflow launched in background\. Task ID: |Monitor started \(task "#,
        r#"|Async agent launched[^\n]*\nagentId: |\{"agent_id": ?")([\w-]+)"#,
    ))
});
static ENDED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:<status>|")(completed|failed|killed|stopped|errored|shutdown)|Successfully (stopped)"#)
});

impl Reader<'_> {
    pub(super) fn work(&self, notes: &mut String) {
        let plan_room = PLAN_BYTES.min((NOTES_BYTES - notes.len()) / 2);
        let heading = "The plan that the user approved, which may since have been carried out";
        section(notes, heading, &Vec::from_iter(self.plan(plan_room)), NOTES_BYTES);
        section(notes, "Open items of the to-do list, as last updated", &self.to_do(), LIST_BYTES);
        section(notes, "Sub-agents and background tasks, newest first", &self.tasks(), TASKS_BYTES);
        section(notes, "Commands that failed when last run", &self.failures(), ERRORS_BYTES);
    }

    /// The newest first.
    fn results(&self) -> impl DoubleEndedIterator<Item = (&Entry, &ToolCall)> {
        let results = self.history.standing().rev().filter(|(_, entry)| entry.kind.is_result());
        results.filter_map(|(_, entry)| Some((entry, entry.call.as_deref()?)))
    }

    fn plan(&self, room: usize) -> Option<String> {
        let (entries, approval) = (&self.history.entries, Reference::of(CODEX_APPROVAL));
        let (entry, plan) = self.history.standing().rev().find_map(|(number, entry)| match entry.call.as_deref() {
            Some(call) if entry.kind == Kind::Result && call.tool == "ExitPlanMode" => {
                // The result has it as the user edited it.
                let result = self.text(entry)?;
                match result.split_once("## Approved Plan").and_then(|(_, rest)| rest.split_once('\n')) {
                    Some((_, plan)) => Some((entry, plan.to_owned())),
                    None => Some((&entries[call.entry?], self.input(call)["plan"].as_str()?.to_owned())),
                }
            }
            None if entry.kind == Kind::Prompt && entry.reference == approval => {
                let reply = entries[..number].iter().rfind(|entry| entry.kind == Kind::Reply)?;
                Some((reply, self.text(reply)?.split_once("<proposed_plan>")?.1.replace("</proposed_plan>", "")))
            }
            _ => None,
        })?;
        Some(format!("<quote whole=\"{}\">\n{}\n</quote>", entry.reference, clip(&quoted(plan.trim()), room)))
    }

    fn to_do(&self) -> Vec<String> {
        let listing = |(entry, call): &(&Entry, &ToolCall)| entry.kind == Kind::Result && keeps_list(&call.tool);
        let since = self.history.entries.len().saturating_sub(TASK_ENTRIES);
        let calls: Vec<_> =
            self.results().rev().filter(|(_, call)| call.entry >= Some(since)).filter(listing).collect();
        let updated = calls.last().and_then(|(_, call)| call.entry).unwrap_or_default();
        if self.history.entries[updated..].iter().filter(|entry| entry.kind == Kind::Prompt).count() >= STALE_PROMPTS {
            return Vec::new();
        }
        let calls = calls.into_iter();
        let open =
            to_do(calls.map(|(entry, call)| (&*call.tool, self.input(call), self.text(entry).unwrap_or_default())));
        open.iter().map(|item| format!("- {}", inline(item, LINE_CHARS))).collect()
    }

    /// All that have not been seen to end, and the latest that have reported.
    fn tasks(&self) -> Vec<String> {
        let (mut notices, mut running, mut reported) = (Vec::new(), Vec::new(), Vec::new());
        let mut calls_since = 0;
        for (_, entry) in self.history.standing().rev().take(TASK_ENTRIES) {
            calls_since += usize::from(entry.kind == Kind::Call);
            let call = entry.call.as_deref().filter(|_| entry.kind == Kind::Result);
            let is_agents = call.is_some_and(|call| {
                call.tool.contains("Task") || call.tool.to_lowercase().contains("agent") || call.tool == "task"
            });
            let may_start = call.is_some_and(|call| !call.names_path && entry.bytes < 3 * NOTICE_CHARS);
            if !(is_agents || may_start || entry.kind == Kind::Aside) {
                continue;
            }
            let text = self.text(entry).unwrap_or_default();
            let text = head(&text, NOTICE_CHARS);
            let what = |call: &ToolCall| {
                let input = self.input(call);
                let told = ["description", "message"].iter().find_map(|key| input[key].as_str());
                let summary = text.split_once("\nSummary: ").and_then(|(_, rest)| rest.lines().next());
                inline(&format!("{} \"{}\"", call.tool, summary.or(told).unwrap_or(&call.subject)), LINE_CHARS)
            };
            match (call, STARTED.captures(text)) {
                (Some(call), Some(id)) => {
                    let id = &id[1];
                    match notices.iter().find(|(notice, ..): &&(String, String, _)| notice.contains(id)) {
                        None => running
                            .push(format!("- {} ({id}): begun {calls_since} calls ago, not seen to end", what(call))),
                        Some((_, how, reference)) if is_agents || call.tool == "Workflow" => {
                            reported.push(format!("- {} ({id}): {how}, see {reference}", what(call)));
                        }
                        Some(_) => {}
                    }
                }
                (Some(call), None) if matches!(&*call.tool, "Agent" | "Task" | "task") => {
                    reported.push(format!("- {}: reported, see {}", what(call), entry.reference));
                }
                _ => {
                    let how =
                        ENDED.captures(text).and_then(|found| Some(found.iter().skip(1).flatten().next()?.as_str()));
                    let about = call.map_or("", |call| &call.subject);
                    let ends = how.filter(|_| is_agents || call.is_none());
                    notices.extend(ends.map(|how| (format!("{text}{about}"), how.to_owned(), entry.reference)));
                }
            }
        }
        running.into_iter().chain(reported.into_iter().take(REPORTS)).collect()
    }

    /// A later run of any of a command's programs settles it, so that nothing mended is called broken.
    fn failures(&self) -> Vec<String> {
        let (mut run_since, mut edited_since, mut lines) = (HashSet::new(), false, Vec::new());
        for (entry, call) in self.results().take(ERROR_RESULTS).filter(|(entry, _)| entry.kind != Kind::Refusal) {
            let input = self.input(call);
            let run = script(&input).map(|script| commands(&script)).unwrap_or_default();
            let programs: Vec<_> =
                run.iter().map(|command| Vec::from_iter(command.split_whitespace().take(2)).join(" ")).collect();
            let is_latest = !programs.is_empty() && !programs.iter().any(|program| run_since.contains(program));
            run_since.extend(programs);
            if let Some(text) = self.text(entry).filter(|text| is_latest && failed(text)) {
                let (command, said) = (inline(&run.join("; "), LINE_CHARS), findings(&text, ERROR_CHARS, false));
                let since = if edited_since { ", files edited since" } else { "" };
                lines.push(format!("- `{command}` ({}{since}): {}", entry.reference, inline(&said, ERROR_CHARS)));
            }
            edited_since |= !touched(&call.tool, &input).edited.is_empty();
        }
        lines
    }
}

/// A script's status is that of its last command, which may be a search that found nothing. So its output must agree.
fn failed(output: &str) -> bool {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mi)^(?:exit code|process exited with code):? \d+$"));
    !output.starts_with("<tool_use_error>") && looks_like_error(&STATUS.replace_all(output, ""))
}
