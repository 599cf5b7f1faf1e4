//! The message that stands for a span of turns.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use forge_wire::{Kind, Role};
use regex::Regex;

use super::extract::sentences;
use super::job::Job;
use super::plan::Edits;
use super::progress::Progress;
use super::shorten::way_back;
use forge_context::inspect::Part;
use forge_context::text::{Reference, clip, one_line, pattern, quoted};

const OPENING: &str = "[Summary of the conversation up to turn ";
/// What follows this heading is out of date by the next compaction, and what precedes it is not.
const STATE_HEADING: &str = "\n## State at turn ";
/// The assistant's own words may take this share of the span, within these bounds.
const NARRATIVE_SHARE: usize = 20;
const NARRATIVE_BYTES: (usize, usize) = (1_500, 16_000);
const REPLY_BYTES: (usize, usize) = (160, 1_500);
const DECISION_CHARS: usize = 300;
const SENTENCE_BYTES: usize = 20;
const TOOL_CHARS: usize = 64;
const FILES_READ: usize = 30;
/// A shorter message is cheaper to repeat than to refer to.
const REPEAT_BYTES: usize = 200;

static DECISION: LazyLock<Regex> = LazyLock::new(|| {
    let cues = concat!(
        r"(?i)(?-u:\b)(?:decid|decision|chose|opted|root cause|instead of|rather than|go(?:ing)? with|switch(?:ed|ing) to",
        r"|(?:fix|problem|issue|bug|cause) (?:is|was)|will use|ll use|won.t|must not|deliberately|intentionally|turns out)",
        "|决定|原因是|改用|选择"
    );
    pattern(cues)
});
/// The last turn that an earlier summary covers, and its lasting part.
pub(super) fn earlier(part: &Part<'_>) -> Option<(u32, String)> {
    let rest = part.text.strip_prefix(OPENING).filter(|_| part.block.turn == 0 && part.block.role == Role::User)?;
    let (turn, rest) = rest.split_once("]\n")?;
    let (_preface, rest) = rest.split_once("\n\n")?;
    Some((turn.parse().ok()?, rest[..rest.rfind(STATE_HEADING)?].to_owned()))
}

/// How many bytes of the model's words the summary of `span` has room for.
pub(super) fn narrative_room(span: &[Part<'_>]) -> usize {
    (span.iter().map(|part| part.text.len()).sum::<usize>() / NARRATIVE_SHARE)
        .clamp(NARRATIVE_BYTES.0, NARRATIVE_BYTES.1)
}

pub(super) struct Summary<'a> {
    pub job: &'a Job<'a>,
    /// The summary stands for the parts before this index.
    pub end: usize,
    pub documents: &'a Edits,
    /// The reference of the span's full record.
    pub record: Reference,
    /// A summariser model's account, which replaces the extracted decisions.
    pub notes: Option<&'a str>,
}

impl Summary<'_> {
    pub fn render(&self) -> String {
        let span = &self.job.survey.parts[..self.end];
        let turn = span.last().map_or(0, |part| self.job.turn(part));
        let mut out = format!(
            "{OPENING}{turn}]\nThis message replaces those turns, and the conversation goes on after it. Where a later \
             message says otherwise, the later one holds. Only text in <user> tags is the user's; the rest records \
             what the assistant and its tools said. Files may have changed since: read one again before editing it. \
             For the full record, {}.\n\n",
            way_back(self.record)
        );
        for part in span.iter().take_while(|part| part.block.turn == 0) {
            out.extend(earlier(part).map(|(_, lasting)| lasting + "\n"));
        }
        let room = narrative_room(span);
        self.dialogue(&mut out, room * 2 / 3);
        match self.notes {
            Some(notes) => section(&mut out, "## Notes by a summariser model", [quoted(&clip(notes.trim(), room))]),
            None => section(&mut out, "## Decisions and findings", self.decisions(room / 3)),
        }
        files(self.job, self.end, &mut out);
        let _ = writeln!(out, "{STATE_HEADING}{turn}");
        let progress = Progress { job: self.job, end: self.end };
        let (errors, steps) = (progress.open_errors(), progress.next_steps());
        if errors.is_empty() && steps.is_empty() {
            out += "No open error or stated next step was found.\n";
        }
        section(&mut out, "### Open errors (not seen to pass since)", errors);
        section(&mut out, "### Next steps", steps);
        out
    }

    /// The user's messages and the protected results in full, with the reply that each message answers.
    fn dialogue(&self, out: &mut String, room: usize) {
        let (job, survey) = (self.job, self.job.survey);
        let span = &survey.parts[..self.end];
        let spoken = |part: &Part<'_>| part.is(Role::User, Kind::Text) && earlier(part).is_none();
        let asked: BTreeSet<u32> = span.iter().filter(|part| spoken(part)).map(|part| part.block.turn).collect();
        let reply_room = (room / asked.len().max(1)).clamp(REPLY_BYTES.0, REPLY_BYTES.1);
        let (mut lines, mut seen, mut reply) = (Vec::new(), HashMap::new(), None);
        for (index, part) in span.iter().enumerate() {
            let (turn, text) = (job.turn(part), self.documents.get(&index).map_or(&*part.text, |short| &short.text));
            if part.is(Role::Assistant, Kind::Text) && !text.trim().is_empty() {
                reply = Some(part);
            } else if spoken(part) {
                lines.extend(reply.take().map(|reply| self.excerpt(reply, reply_room)));
                lines.push(match *seen.entry(text).or_insert(turn) {
                    first if first < turn && text.len() > REPEAT_BYTES => {
                        format!("The user repeats the message of turn {first}.")
                    }
                    _ => format!("<user turn=\"{turn}\">\n{text}\n</user>"),
                });
            } else if job.is_protected(part) && !text.is_empty() && seen.insert(text, turn).is_none() {
                let call = &survey.call(part).facts;
                let call = quoted(&if survey.call(part).names_path() || part.failed() {
                    survey.describe(part)
                } else {
                    one_line(&call.tool, TOOL_CHARS)
                });
                lines.push(format!("Result of {call}:\n<kept turn=\"{turn}\">\n{}\n</kept>", quoted(text)));
            } else if survey.request.json(part.block).is("type", "compaction")
                && let Some(content) = survey.request.json(part.block).str("content")
            {
                lines.push(format!(
                    "The provider's earlier summary:\n<kept turn=\"{turn}\">\n{}\n</kept>",
                    quoted(&content)
                ));
            }
        }
        lines.extend(reply.map(|reply| self.excerpt(reply, REPLY_BYTES.1.min(room))));
        section(out, "## The goal and the user's instructions, word for word, oldest first", lines);
    }

    /// A reply opens with its outcome and closes with its question, so both ends are kept.
    fn excerpt(&self, reply: &Part<'_>, room: usize) -> String {
        let text = one_line(&reply.text, reply.text.len());
        let text = if text.len() <= room {
            text
        } else {
            let tail = &text[text.ceil_char_boundary(text.len() - room / 3)..];
            format!("{} {}", clip(&text, room - tail.len()), tail.split_once(' ').map_or(tail, |(_, whole)| whole))
        };
        format!("Assistant, turn {}: {}", self.job.turn(reply), quoted(&text))
    }

    /// The newest that fit, oldest first.
    fn decisions(&self, mut room: usize) -> Vec<String> {
        let said = self.job.survey.parts[..self.end].iter().rev().filter(|part| part.is(Role::Assistant, Kind::Text));
        let (mut lines, mut seen) = (Vec::new(), HashSet::new());
        for part in said {
            let prose = part.text.split("```").step_by(2);
            let found: Vec<&str> = prose.flat_map(sentences).filter(|sentence| DECISION.is_match(sentence)).collect();
            for sentence in found.into_iter().rev().filter(|sentence| stands_alone(sentence) && seen.insert(*sentence))
            {
                let sentence = one_line(sentence.trim_start_matches(['-', '*', ' ']), DECISION_CHARS);
                let line = format!("- Turn {}: {}", self.job.turn(part), quoted(&sentence));
                let Some(left) = room.checked_sub(line.len()) else { return lines.into_iter().rev().collect() };
                room = left;
                lines.push(line);
            }
        }
        lines.into_iter().rev().collect()
    }
}

/// The files that the parts before `end` changed and read.
fn files(job: &Job<'_>, end: usize, out: &mut String) {
    let calls = &job.touched[..end];
    let results = &job.survey.parts[..end];
    let failed: HashSet<usize> = results.iter().filter(|part| part.failed()).filter_map(|part| part.call).collect();
    // Each edited path, and whether any call that edits it succeeded.
    let mut edited: BTreeMap<&String, bool> = BTreeMap::new();
    for (index, call) in calls.iter().enumerate() {
        call.edited.iter().for_each(|path| *edited.entry(path).or_default() |= !failed.contains(&index));
    }
    let mut read = BTreeSet::new();
    for path in calls.iter().rev().flat_map(|call| &call.read).filter(|path| !edited.contains_key(path)) {
        if read.len() < FILES_READ {
            read.insert(path);
        }
    }
    let line = |path: &String, done: bool| {
        format!("- {}{}", quoted(&path.replace(['\n', '\r'], " ")), if done { "" } else { " (the call failed)" })
    };
    section(out, "## Files edited, created or removed", edited.into_iter().map(|(path, done)| line(path, done)));
    section(out, "## Other files read most recently", read.into_iter().map(|path| line(path, true)));
}

/// A heading, a question or the lead-in to a list says nothing without its surroundings.
pub(super) fn stands_alone(sentence: &str) -> bool {
    !sentence.starts_with(['#', '|'])
        && !sentence.trim_end_matches('*').ends_with([':', '?'])
        && sentence.len() >= SENTENCE_BYTES
}

fn section(out: &mut String, heading: &str, lines: impl IntoIterator<Item = String>) {
    for (index, line) in lines.into_iter().enumerate() {
        if index == 0 {
            out.extend([if out.ends_with("\n\n") { "" } else { "\n" }, heading, "\n"]);
        }
        out.extend([&line, "\n"]);
    }
}
