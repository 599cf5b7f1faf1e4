//! Reads agents' transcripts as a stream of model calls.
//!
//! Each line is told by its own content, so a file may hold several sessions, of any of the agents.
//!
//! Each call is [`Recorded`] in a [`Thread`], and a [`Bookmark`] holds what the lines so far mean for those to come.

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

use std::sync::Arc;

pub(crate) use bookmark::Found;
pub use bookmark::{Bookmark, Reading};
pub use claude::{Total, distinctive};
pub use codex::{Limits, Quota};
use forge_context::Login;
use forge_models::{Effort, Extras, Tokens, Usage};
use forge_wire::{Format, Role};
use jiff::Timestamp;
pub(crate) use json::Field;
pub use said::{Mark, Said};
use serde::{Deserialize, Serialize};
pub use tree::Item;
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

/// One call to a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recorded {
    pub thread: Arc<Thread>,
    /// The same for every copy of this reply, in any file and on any machine.
    pub identity: u64,
    /// That comes from an id which no other reply has.
    pub is_distinctive: bool,
    pub record: Record,
    pub at: Timestamp,
    pub model: String,
    pub effort: Option<Effort>,
    pub format: Format,
    pub usage: Usage,
    /// A recording has no usage, only the size of the system prompt and tools that it leaves out.
    pub left_out: Option<Tokens>,
    #[serde(skip)]
    pub extras: Extras,
    /// Whether a subscription covered it, if the transcript shows that.
    pub on_plan: Option<bool>,
    /// It was made beside the conversation, as for a summary, so it is billed and not played.
    pub aside: bool,
    /// The reply asks for a tool.
    pub calls_tool: bool,
    /// The last node of the request.
    pub request: Option<NodeId>,
    pub reply: Option<NodeId>,
}

/// Stands for a call on every machine and in every version, since it is stored.
pub fn identity(parts: impl Serialize) -> u64 {
    let hash = blake3::hash(&serde_json::to_vec(&parts).unwrap_or_default());
    hash.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// What the readers of one file share.
#[derive(Default, Serialize, Deserialize)]
struct File {
    /// More lines may come, so a call is told as soon as it shows, and again when more is known of it.
    grows: bool,
    tree: Tree,
    /// Calls whose replies are complete.
    #[serde(skip)]
    ready: Vec<Recorded>,
    threads: usize,
    /// The latest time seen, for a line that has none.
    clock: Timestamp,
}

impl File {
    fn thread(&mut self, agent: &str, session: String, folder: String) -> Thread {
        self.threads += 1;
        Thread { number: self.threads, agent: agent.to_owned(), session, folder, ..Thread::default() }
    }

    /// One made now that is the thread's own, with no surcharge and no place in the tree.
    fn call(&self, thread: &Arc<Thread>, identity: u64, model: String, usage: Usage) -> Recorded {
        Recorded { thread: thread.clone(), identity, at: self.clock, model, usage, ..Recorded::default() }
    }
}

/// Names a thread after the first thing that its user typed. Agents put their own notes in tags and under headings.
fn entitle(thread: &mut Arc<Thread>, items: &[Item]) {
    if !thread.title.is_empty() {
        return;
    }
    let typed = items.iter().find_map(|item| match item {
        Item::Text(Role::User, text) => {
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
