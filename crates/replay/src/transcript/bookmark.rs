//! Reading a transcript, whole or as it grows. A [`Bookmark`] hands each line to its agent's reader.

use std::{io, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use super::{
    Field, File, Item, Quota, Record, Recorded, Total, Tree, claude, codex,
    json::{self, Damage, Result},
    lines::Lines,
    opencode, pi, recording,
};

/// The members that name a line and its place, whichever agent wrote it.
const NAMES: [&str; 9] = ["type", "subtype", "cwd", "uuid", "parentUuid", "sessionId", "agentId", "id", "parentId"];
const PI_KINDS: [&str; 6] =
    ["session", "message", "compaction", "branch_summary", "thinking_level_change", "model_change"];

/// What the lines so far mean for those to come. As it is stored it is small, and holds nothing that was said.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmark {
    file: File,
    claude: claude::Reader,
    codex: codex::Reader,
    opencode: opencode::Reader,
    pi: pi::Reader,
}

#[allow(clippy::large_enum_variant, reason = "it is handed over, and never kept")]
pub(crate) enum Found<'a> {
    /// With the tree that holds its messages.
    Call(&'a Tree, Recorded),
    /// It follows the calls that it completes.
    Line(Field<'a>),
}

/// How the reading of one file went.
#[derive(Debug, Default)]
pub struct Reading {
    /// Lines in a form that one of the agents writes.
    pub known_lines: u64,
    pub damaged_lines: u64,
    /// The number of the first of those, and what is wrong with it.
    pub first_damage: Option<String>,
    /// Why the file could not be read to its end.
    pub error: Option<io::Error>,
}

impl Bookmark {
    /// Takes the next whole lines, and gives the calls of the transcript's own session. One of which more becomes known
    /// comes again, with the same identity.
    pub fn read_on(&mut self, lines: impl io::Read, mut visit: impl FnMut(Recorded) -> ControlFlow<()>) -> Reading {
        self.file.grows = true;
        let reading = self.read(lines, |found| match found {
            Found::Call(_, call) if call.record == Record::Own && call.left_out.is_none() => visit(call),
            _ => ControlFlow::Continue(()),
        });
        self.file.tree.forget();
        reading
    }

    pub fn is_at_start(&self) -> bool {
        !self.file.grows
    }

    pub fn quota(&self) -> Option<Quota<'_>> {
        let (thread, (at, limits)) = self.codex.thread.as_deref().zip(self.codex.limits.as_ref())?;
        Some(Quota { thread, model: &self.codex.model, at: *at, limits })
    }

    /// The last that was among the lines just read.
    pub fn take_total(&mut self) -> Option<Total> {
        self.claude.total.take()
    }

    /// Hands `visit` all that is in `input`, until it breaks.
    pub(crate) fn read(
        &mut self,
        input: impl io::Read,
        mut visit: impl FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> Reading {
        let (mut reading, mut flow) = (Reading::default(), ControlFlow::Continue(()));
        let outcome = Lines::new(input).and_then(|mut lines| {
            while flow.is_continue()
                && let Some((number, bytes)) = lines.next()?
            {
                let is_notice = |bytes: &[u8]| number == 1 && bytes.starts_with(opencode::EXPORT_NOTICE);
                let text = bytes.map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii());
                if text.is_ok_and(|text| text.is_empty() || is_notice(text)) {
                    continue;
                }
                let take = |line: Field<'_>| {
                    let is_known = self.take(line);
                    flow = self.deliver(Some(line), &mut visit);
                    is_known
                };
                match text.and_then(|text| json::read(text, take)) {
                    Ok(is_known) => reading.known_lines += u64::from(is_known),
                    Err(damage) => {
                        reading.damaged_lines += 1;
                        reading.first_damage.get_or_insert_with(|| format!("line {number}: {damage}"));
                    }
                }
            }
            Ok(())
        });
        if flow.is_continue() {
            self.claude.finish(&mut self.file);
            let _ = self.deliver(None, &mut visit);
        }
        Reading { error: outcome.err(), ..reading }
    }

    fn deliver(
        &mut self,
        line: Option<Field<'_>>,
        visit: &mut impl FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let File { ready, tree, .. } = &mut self.file;
        for call in ready.drain(..) {
            let calls_tool = tree.items(call.reply).iter().any(Item::is_call);
            visit(Found::Call(tree, Recorded { calls_tool, ..call }))?;
        }
        line.map(Found::Line).into_iter().try_for_each(visit)
    }

    /// Whether the line was one of an agent's. Agents add kinds of line all the time, so others are no damage.
    fn take(&mut self, line: Field<'_>) -> Result<bool> {
        let (line, file) = (line.with_strings(&NAMES)?, &mut self.file);
        let (kind, has) = (line.at("type").word(), |key| line.at(key).exists());
        file.clock = line.at("timestamp").time().unwrap_or(file.clock);
        match &*kind {
            "" if has("calls") => recording::read(file, line)?,
            "" if has("info") && has("messages") => self.opencode.take(file, line)?,
            "" => return Err(Damage::Field),
            _ if has("payload") && !has("uuid") => self.codex.take(file, &kind, line.at("payload"))?,
            "user" | "assistant" => self.claude.take(file, line)?,
            _ if PI_KINDS.contains(&&*kind) && !has("uuid") => self.pi.take(file, &kind, line)?,
            _ if holds_history(&kind, line) => return Err(Damage::Field),
            _ if has("uuid") => self.claude.take(file, line)?,
            _ if line.has("parentId") => self.pi.take(file, &kind, line)?,
            _ => {
                self.claude.note(&kind, line);
                return Ok(has("sessionId") || matches!(&*kind, "summary" | "file-history-snapshot"));
            }
        }
        Ok(true)
    }
}

/// Whether it has a message that is part of a history or was billed. Others are an agent's notes on its requests.
fn holds_history(kind: &str, line: Field<'_>) -> bool {
    let is_note = kind.starts_with("api-request") || (line.at("sessionId").exists() && !line.at("uuid").exists());
    line.at("message").object().is_ok_and(|message| !is_note || message.has("usage"))
}
