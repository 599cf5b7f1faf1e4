//! The message that stands for a span of replies. Its text numbers them as "turns", which stored summaries rely on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::repeat;
use std::sync::LazyLock;

use forge_context::inspect::Part;
use forge_context::text::{Reference, Touched, clip, one_line, pattern, quoted};
use forge_wire::{Kind, Role};
use itertools::Itertools;
use regex::Regex;

use super::job::Job;
use super::plan::Edits;
use super::shorten::{sentences, way_back};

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
    pattern(concat!(
        r"(?i)(?-u:\b)(?:decid|decision|chose|opted|root cause|instead of|rather than|go(?:ing)? with|switch(?:ed|ing) to",
        r"|(?:fix|problem|issue|bug|cause) (?:is|was)|will use|ll use|won.t|must not|deliberately|intentionally|turns out)",
        "|决定|原因是|改用|选择"
    ))
});

/// The last reply that an earlier summary covers, and its lasting part.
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

impl Job<'_> {
    /// What stands for the parts before `end`, whose full `record` is stored. A summariser model's `notes` replace the
    /// extracted decisions.
    pub fn summary(&self, end: usize, documents: &Edits, record: Reference, notes: Option<&str>) -> String {
        let span = &self.survey.parts[..end];
        let turn = span.last().map_or(0, |part| self.turn(part));
        let mut out = format!(
            "{OPENING}{turn}]\nThis message replaces those turns, and the conversation goes on after it. Where a later \
             message says otherwise, the later one holds. Only text in <user> tags is the user's; the rest records \
             what the assistant and its tools said. Files may have changed since: read one again before editing it. \
             For the full record, {}.\n\n",
            way_back(record)
        );
        out.extend(span.iter().filter_map(earlier).map(|(_, lasting)| lasting + "\n"));
        let room = narrative_room(span);
        let dialogue = self.dialogue(span, documents, room * 2 / 3);
        section(&mut out, "## The goal and the user's instructions, word for word, oldest first", dialogue);
        match notes {
            Some(notes) => section(&mut out, "## Notes by a summariser model", [quoted(&clip(notes.trim(), room))]),
            None => section(&mut out, "## Decisions and findings", self.decisions(span, room / 3).into_iter().rev()),
        }
        files(span, &self.touched[..end], &mut out);
        out += &format!("{STATE_HEADING}{turn}\n");
        let (errors, steps) = (self.open_errors(end), self.next_steps(end));
        if errors.is_empty() && steps.is_empty() {
            out += "No open error or stated next step was found.\n";
        }
        section(&mut out, "### Open errors (not seen to pass since)", errors);
        section(&mut out, "### Next steps", steps);
        out
    }

    /// The user's messages and the protected results in full, with the reply that each message answers.
    fn dialogue(&self, span: &[Part<'_>], documents: &Edits, room: usize) -> Vec<String> {
        let spoken = |part: &Part<'_>| part.is(Role::User, Kind::Text) && earlier(part).is_none();
        let asked = span.iter().filter(|part| spoken(part)).dedup_by(|a, b| a.block.turn == b.block.turn).count();
        let reply_room = (room / asked.max(1)).clamp(REPLY_BYTES.0, REPLY_BYTES.1);
        let (mut lines, mut seen, mut reply) = (Vec::new(), HashMap::new(), None);
        for (index, part) in span.iter().enumerate() {
            let (turn, text) = (self.turn(part), documents.get(&index).map_or(&*part.text, |short| &short.text));
            let (survey, json) = (self.survey, self.survey.request.json(part.block));
            let kept = |what: &str, text: &str| {
                format!("{}:\n<kept turn=\"{turn}\">\n{}\n</kept>", quoted(what), quoted(text))
            };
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
            } else if self.is_protected(part) && !text.is_empty() && seen.insert(text, turn).is_none() {
                let (call, is_particular) = (survey.call(part), survey.call(part).names_path() || part.failed());
                let call = if is_particular { survey.describe(part) } else { one_line(&call.facts.tool, TOOL_CHARS) };
                lines.push(kept(&format!("Result of {call}"), text));
            } else if json.is("type", "compaction") {
                lines.extend(json.str("content").map(|content| kept("The provider's earlier summary", &content)));
            }
        }
        lines.extend(reply.map(|reply| self.excerpt(reply, REPLY_BYTES.1.min(room))));
        lines
    }

    /// A reply opens with its outcome and closes with its question, so both ends are kept.
    fn excerpt(&self, reply: &Part<'_>, room: usize) -> String {
        let mut text = one_line(&reply.text, reply.text.len());
        if text.len() > room {
            let tail = &text[text.ceil_char_boundary(text.len() - room / 3)..];
            text = format!("{} {}", clip(&text, room - tail.len()), tail.split_once(' ').map_or(tail, |it| it.1));
        }
        format!("Assistant, turn {}: {}", self.turn(reply), quoted(&text))
    }

    /// The newest that fit, newest first.
    fn decisions(&self, span: &[Part<'_>], mut room: usize) -> Vec<String> {
        let said = span.iter().rev().filter(|part| part.is(Role::Assistant, Kind::Text)).flat_map(|part| {
            let prose = part.text.split("```").step_by(2).flat_map(sentences);
            let found = prose.filter(|it| DECISION.is_match(it) && stands_alone(it)).collect_vec();
            found.into_iter().rev().zip(repeat(part))
        });
        let lines = said.unique_by(|(sentence, _)| *sentence).map(|(sentence, part)| {
            let sentence = one_line(sentence.trim_start_matches(['-', '*', ' ']), DECISION_CHARS);
            format!("- Turn {}: {}", self.turn(part), quoted(&sentence))
        });
        lines.take_while(|line| room.checked_sub(line.len()).map(|left| room = left).is_some()).collect()
    }
}

/// The files that `calls`, one for each part of the span, changed and read.
fn files(span: &[Part<'_>], calls: &[Touched], out: &mut String) {
    let failed: HashSet<usize> = span.iter().filter(|part| part.failed()).filter_map(|part| part.call).collect();
    // Each edited path, and whether any call that edits it succeeded.
    let mut edited: BTreeMap<&String, bool> = BTreeMap::new();
    for (index, call) in calls.iter().enumerate() {
        call.edited.iter().for_each(|path| *edited.entry(path).or_default() |= !failed.contains(&index));
    }
    let read = calls.iter().rev().flat_map(|call| &call.read).filter(|path| !edited.contains_key(path));
    let read = read.unique().take(FILES_READ).sorted();
    let line = |path: &String, done: bool| {
        format!("- {}{}", quoted(&path.replace(['\n', '\r'], " ")), if done { "" } else { " (the call failed)" })
    };
    section(out, "## Files edited, created or removed", edited.into_iter().map(|(path, done)| line(path, done)));
    section(out, "## Other files read most recently", read.map(|path| line(path, true)));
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
