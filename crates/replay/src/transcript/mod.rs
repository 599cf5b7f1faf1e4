//! Reads agents' transcripts as a stream of model calls.
//!
//! Each line is told by its own content, so a file may hold several sessions, of any of the agents.
//!
//! Each [`Call`] belongs to a [`Thread`], and a [`Reading`] says how one file went.

mod bookmark;
mod claude;
mod codex;
mod json;
mod lines;
mod opencode;
mod pi;
mod recording;
mod said;
mod tree;

use std::{io, ops::ControlFlow, sync::Arc};

use forge_context::Login;
use forge_models::{Effort, Extras, Usage};
use forge_wire::Format;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::error::Category;

use self::{
    json::Line,
    lines::{Lines, Next},
};
pub use bookmark::{Bookmark, Quota, Recorded};
pub use claude::{Total, distinctive};
pub use codex::Limits;
pub use said::{Mark, Said};
pub use tree::{Item, Speaker};
pub(crate) use tree::{NodeId, Tree};

/// Characters kept of a conversation's first prompt.
const TITLE_CHARS: usize = 80;

/// Which conversation a call belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// Tells it from the others in its file.
    pub number: usize,
    /// `claude-code`, `codex`, `opencode`, `pi`, or the name that a recording gives.
    pub agent: String,
    pub session: String,
    /// The session that started it, for a sub-agent that has an id of its own.
    pub parent: Option<String>,
    /// Claude Code's id for a sub-agent, which has its parent's session.
    pub subagent_id: Option<String>,
    /// The folder that the agent worked in.
    pub folder: String,
    /// The start of the user's first prompt.
    #[serde(skip)]
    pub title: String,
    pub subagent: bool,
    /// Where the transcript says so.
    pub login: Login,
}

/// Whether a file is the place where a call was first recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    #[default]
    Own,
    /// It repeats another record, perhaps in part, and stands in for it only if that one is nowhere.
    Echo,
    /// It came with the history that the session started from, and lacks its own time.
    Inherited,
}

/// What a transcript says about a call's size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Measure {
    Reported(Usage),
    /// A recording has no usage, only the size of the system prompt and tools that it leaves out.
    Unreported {
        preamble: u64,
    },
}

/// One call to a model.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    pub thread: Arc<Thread>,
    /// The same for every copy of this reply, in any file.
    pub identity: u64,
    /// That comes from an id which no other reply has.
    pub is_distinctive: bool,
    pub record: Record,
    pub at: Timestamp,
    pub model: String,
    pub effort: Option<Effort>,
    pub format: Format,
    pub measure: Measure,
    #[serde(skip)]
    pub extras: Extras,
    /// Whether a subscription covered it, if the transcript shows that.
    pub on_plan: Option<bool>,
    /// It was made beside the conversation, as for a summary, so it is billed and not played.
    pub aside: bool,
    /// The last node of the request.
    pub request: Option<NodeId>,
    pub reply: Option<NodeId>,
}

impl Call {
    /// One that is the thread's own, with no surcharge and no place in the tree.
    fn new(thread: &Arc<Thread>, identity: u64, at: Timestamp, model: String, usage: Usage) -> Self {
        Self {
            thread: thread.clone(),
            identity,
            is_distinctive: false,
            record: Record::Own,
            at,
            model,
            effort: None,
            format: Format::Anthropic,
            measure: Measure::Reported(usage),
            extras: Extras::default(),
            on_plan: None,
            aside: false,
            request: None,
            reply: None,
        }
    }
}

/// Stands for a call on every machine and in every version, since it is stored.
pub fn identity(parts: impl Serialize) -> u64 {
    let hash = blake3::hash(&serde_json::to_vec(&parts).unwrap_or_default());
    hash.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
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

impl Reading {
    fn damaged(&mut self, line: u64, cause: &str) {
        self.damaged_lines += 1;
        self.first_damage.get_or_insert_with(|| format!("line {line}: {cause}"));
    }
}

/// Says what is wrong without quoting the line, which may be huge or private.
fn cause(error: &serde_json::Error) -> &'static str {
    match error.classify() {
        Category::Eof => "it is cut short",
        Category::Data => "a field is missing, of another type or in another letter case",
        Category::Syntax | Category::Io => "it is not one JSON object, ended by LF or CRLF",
    }
}

/// What the readers of one file share.
#[derive(Default, Serialize, Deserialize)]
struct File {
    /// More lines may come, so a call is told as soon as it shows, and again when more is known of it.
    grows: bool,
    tree: Tree,
    /// Calls whose replies are complete.
    #[serde(skip)]
    ready: Vec<Call>,
    threads: usize,
    /// The latest time seen, for a line that has none.
    clock: Timestamp,
}

impl File {
    fn thread(&mut self, agent: &str, session: String, folder: String) -> Thread {
        self.threads += 1;
        Thread { number: self.threads, agent: agent.to_owned(), session, folder, ..Thread::default() }
    }
}

/// Names a thread after the first thing that its user typed. Agents put their own notes in tags and under headings.
fn entitle(thread: &mut Arc<Thread>, items: &[Item]) {
    if !thread.title.is_empty() {
        return;
    }
    let typed = items.iter().find_map(|item| match item {
        Item::Text(Speaker::User, text) => {
            let command = text.split_once("<command-args>").and_then(|(_, rest)| rest.split_once("</command-args>"));
            let text = command.map_or(text.as_str(), |(arguments, _)| arguments).trim();
            (!text.is_empty() && !text.starts_with('<') && !text.starts_with("# AGENTS.md")).then_some(text)
        }
        _ => None,
    });
    if let Some(text) = typed {
        let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
        Arc::make_mut(thread).title = words.skip(1).take(TITLE_CHARS).collect();
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Readers {
    claude: claude::Reader,
    codex: codex::Reader,
    opencode: opencode::Reader,
    pi: pi::Reader,
}

impl Readers {
    /// Whether the line was one of an agent's. Agents add kinds of line all the time, so others are no damage.
    fn take(&mut self, file: &mut File, text: &str) -> serde_json::Result<bool> {
        let line: Line = serde_json::from_str(text)?;
        file.clock = line.time().unwrap_or(file.clock);
        match line.kind() {
            "" if line.calls.is_some() => recording::read(file, text)?,
            "" if line.info.is_some() && line.messages.is_some() => self.opencode.take(file, &line)?,
            "" => return Err(serde::de::Error::missing_field("type")),
            _ if line.payload.is_some() && line.uuid.is_none() => self.codex.take(file, &line)?,
            "user" | "assistant" => self.claude.take(file, line)?,
            "session" | "message" | "compaction" | "branch_summary" | "thinking_level_change" | "model_change"
                if line.uuid.is_none() =>
            {
                self.pi.take(file, line)?
            }
            _ if line.holds_history() => return Err(serde::de::Error::custom("a message in a line of no known type")),
            _ if line.uuid.is_some() => self.claude.take(file, line)?,
            _ if line.parent_id.is_some() => self.pi.take(file, line)?,
            kind => {
                self.claude.note(&line);
                return Ok(line.session_id.is_some() || matches!(kind, "summary" | "file-history-snapshot"));
            }
        }
        Ok(true)
    }
}

/// Hands each call in `input` to `visit`, with the tree that holds its messages, until `visit` breaks.
pub(crate) fn read(input: impl io::Read, visit: impl FnMut(&Tree, Call) -> ControlFlow<()>) -> Reading {
    read_on(&mut File::default(), &mut Readers::default(), input, visit, |_| {})
}

/// Also shows each line, after the calls that it completes.
pub(crate) fn scan(
    input: impl io::Read,
    see: impl FnMut(&str),
    mut visit: impl FnMut(Call) -> ControlFlow<()>,
) -> Reading {
    read_on(&mut File::default(), &mut Readers::default(), input, |_, call| visit(call), see)
}

fn read_on(
    file: &mut File,
    readers: &mut Readers,
    input: impl io::Read,
    mut visit: impl FnMut(&Tree, Call) -> ControlFlow<()>,
    mut see: impl FnMut(&str),
) -> Reading {
    let mut reading = Reading::default();
    let mut deliver = |file: &mut File| file.ready.drain(..).try_for_each(|call| visit(&file.tree, call));
    let outcome = Lines::new(input).and_then(|mut lines| {
        loop {
            let number = lines.count() + 1;
            let line = match lines.next()? {
                Next::End => return Ok(ControlFlow::Continue(())),
                Next::TooLong => {
                    reading.damaged(number, "it is over 64 MiB");
                    continue;
                }
                Next::Line(bytes) => json::lossy(bytes),
            };
            // Joining files leaves their byte-order marks at the start of a line.
            let text = line.trim_start_matches('\u{feff}').trim();
            if text.is_empty() || number == 1 && text.starts_with(opencode::EXPORT_NOTICE) {
                continue;
            }
            match readers.take(file, text) {
                Ok(known) => reading.known_lines += u64::from(known),
                Err(error) => reading.damaged(number, cause(&error)),
            }
            if deliver(file).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            see(text);
        }
    });
    if !matches!(outcome, Ok(ControlFlow::Break(()))) {
        readers.claude.finish(file);
        let _ = deliver(file);
    }
    Reading { error: outcome.err(), ..reading }
}
