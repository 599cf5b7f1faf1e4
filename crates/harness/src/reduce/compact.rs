//! Decisions and requirements at one line each: every id with its choice or statement, and no rationale.

use std::collections::HashMap;

use forge_models::count_tokens;
use regex::regex;

use crate::read::clip;
use crate::read::register::{Entry, Register};

/// The most of the original that the compact form takes. The rest of the half is for the tag around it.
const TARGET_SHARE: f64 = 0.47;
/// A choice this long is clear without its question.
const SELF_EXPLANATORY_BYTES: usize = 60;
/// Lengths to which lines are cut, one after another, when the form must shrink further.
const CLIP_BYTES: [usize; 8] = [usize::MAX, 400, 300, 220, 160, 120, 90, 60];

/// How much a line says: the topic only where its statement is shorter than the first size, and each cut to the second.
type Detail = (usize, usize);

/// The compact form of a register, or `None` if it has no entries.
///
/// It is at most half the size, unless the file holds so little besides its statements that no form is.
pub fn compact(register: Register, text: &str) -> Option<String> {
    let (bytes, tokens) = (text.len() as f64 * TARGET_SHARE, count_tokens(text).times(TARGET_SHARE));
    let mut forms = forms(register, text);
    let fullest = forms.next()?;
    let is_half = |form: &String| form.len() as f64 <= bytes && count_tokens(form) <= tokens;
    if is_half(&fullest) { Some(fullest) } else { forms.find(is_half).or(Some(fullest)) }
}

/// Ever shorter forms, each of which names every id. There are none if the file has no entries.
pub(crate) fn forms(register: Register, text: &str) -> impl Iterator<Item = String> {
    let entries = register.entries(text);
    let successors = successors(&entries);
    let details = [(usize::MAX, usize::MAX)].into_iter().chain(CLIP_BYTES.map(|bytes| (SELF_EXPLANATORY_BYTES, bytes)));
    details.map_while(move |detail| {
        (!entries.is_empty()).then(|| match register {
            Register::Decisions => decisions(&entries, &successors, detail),
            Register::Requirements => requirements(&entries, detail),
        })
    })
}

/// For each id that some entry says it supersedes, that entry's id.
fn successors(entries: &[Entry]) -> HashMap<String, String> {
    let supersedes = regex!(r"(?i)(?:supersedes|replaces|reverses)\s+([A-Z]+-?[0-9]+)");
    let named = entries.iter().filter(|entry| !entry.id.is_empty());
    named
        .flat_map(|it| supersedes.captures_iter(&it.source).map(|old| (old[1].to_uppercase(), it.id.clone())))
        .collect()
}

fn decisions(entries: &[Entry], successors: &HashMap<String, String>, detail: Detail) -> String {
    let lines = entries.iter().map(|entry| {
        let is_void =
            ["superseded", "rejected", "reverted", "deprecated"].iter().any(|word| entry.status.starts_with(word));
        // A successor often replaces only part of a choice, so the choice stays unless the entry itself is marked.
        match successors.get(&entry.id).filter(|successor| **successor != entry.id) {
            _ if is_void => format!("- {} ({})\n", entry.id, entry.status),
            Some(successor) => line(entry, &format!(" (superseded by {successor})"), &wording(entry, detail)),
            None => line(entry, "", &wording(entry, detail)),
        }
    });
    lines.collect()
}

/// Groups by status. Only a requirement that is still to be met needs its description and its owner.
fn requirements(entries: &[Entry], detail: Detail) -> String {
    const SETTLED: [&str; 6] = ["validated", "deferred", "out of scope", "superseded", "rejected", "complete"];
    let mut groups = vec![String::new(); SETTLED.len() + 1];
    for entry in entries {
        let status = entry.status.replace(['-', '_'], " ");
        let settled = SETTLED.iter().position(|name| status.starts_with(name));
        let line = match (settled, &entry.owner) {
            (Some(_), _) if !entry.topic.is_empty() => line(entry, "", &clip(&entry.topic, detail.1)),
            (None, Some(owner)) => line(entry, &format!(" ({owner})"), &wording(entry, detail)),
            _ => line(entry, "", &wording(entry, detail)),
        };
        groups[settled.map_or(0, |index| index + 1)].push_str(&line);
    }
    let named = ["active"].into_iter().chain(SETTLED).zip(groups).filter(|(_, lines)| !lines.is_empty());
    named.map(|(status, lines)| format!("## {status}\n{lines}")).collect()
}

fn wording(Entry { topic, statement, .. }: &Entry, (self_explanatory, bytes): Detail) -> String {
    if statement.is_empty() {
        clip(topic, bytes)
    } else if statement.len() >= self_explanatory || statement.starts_with(topic.trim_end_matches(['.', '…'])) {
        clip(statement, bytes)
    } else {
        format!("{} → {}", clip(topic, bytes), clip(statement, bytes))
    }
}

fn line(entry: &Entry, remark: &str, wording: &str) -> String {
    format!("- {}\n", format!("{}{remark} {wording}", entry.id).trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn why() -> String {
        "It was weighed against the alternatives at length, and nothing else came close. ".repeat(3)
    }

    #[test]
    fn decisions_keep_every_id_whether_table_prose_or_list() {
        let why = why();
        let text = format!(
            "# Decisions\n\n## D001 — Use m4\n\n- **Decision:** Compose pages with `m4 -P`.\n- **Rationale:** {why}\n\n\
             ## ADR-7: Queue\n\n### Context\n{why}\n### Decision\nOne queue per tenant.\n\n\
             ## D009 — Polling\n\n- Status: Superseded by D002\n- Decision: Poll every second.\n\n## Table\n\n\
             | # | Decision | Choice | Rationale |\n|---|---|---|---|\n| D001 | Build tool | Gradle | {why} |\n\
             | D002 | Result type | `Ok | Err` | {why} |\n\n| d003 | Build tool | Maven | Supersedes D004. {why} |\n\n\
             - **D004**: Never log keys\n\n**D005** — Use UTC\n**D006**: Pin versions\n\n##\u{a0}D007 Pasted\n"
        );
        insta::assert_snapshot!(compact(Register::Decisions, &text).unwrap(), @r"
        - D001 Use m4 → Compose pages with `m4 -P`.
        - ADR-7 Queue → One queue per tenant.
        - D009 (superseded by d002)
        - D001 Build tool → Gradle
        - D002 Result type → `Ok | Err`
        - D003 Build tool → Maven
        - D004 (superseded by D003) Never log keys
        - D005 Use UTC
        - D006 Pin versions
        - D007 Pasted
        ");
    }

    #[test]
    fn requirements_are_grouped_by_status_and_counted_once() {
        let why = why();
        let text = format!(
            "## Active\n\n### R001 — Export\n- Description: Writes CSV.\n- Why it matters: {why}\n- Primary owning slice: M001/S02\n\n\
             ## Validated\n\n### SYNC-04 — Untitled\n- Validation: Edits are marked.\n\n\
             ## Out of Scope\n\n### R002 — 手机应用\n- Description: {why}\n\n## Traceability\n\n\
             | ID | Status | Proof |\n|---|---|---|\n| R001 | active | none |\n| R003 | deferred | none |\n"
        );
        insta::assert_snapshot!(compact(Register::Requirements, &text).unwrap(), @r"
        ## active
        - R001 (M001/S02) Export → Writes CSV.
        ## validated
        - SYNC-04 Edits are marked.
        ## deferred
        - R003
        ## out of scope
        - R002 手机应用
        ");
    }

    #[test]
    fn long_choices_are_clipped_to_reach_half() {
        let rows: String = (1..=20).map(|number| format!("| D{number:03} | Topic | {} | Because |\n", why())).collect();
        let text = format!("| # | Decision | Choice | Rationale |\n|---|---|---|---|\n{rows}");
        let form = compact(Register::Decisions, &text).unwrap();
        assert!(form.len() * 2 <= text.len());
        assert!((1..=20).all(|number| form.contains(&format!("D{number:03} It was weighed"))));
    }
}
