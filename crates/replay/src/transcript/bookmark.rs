//! Reading on in a transcript that grows. A [`Bookmark`] gives each call as it was [`Recorded`].

use std::{io::Read, ops::ControlFlow, sync::Arc};

use forge_models::{Effort, Extras, Usage};
use forge_wire::Format;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Call, File, Item, Limits, Measure, Readers, Reading, Record, Thread, Total, Tree, read_on};

/// What the lines so far mean for those to come. It is small, and holds nothing that was said.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmark {
    file: File,
    readers: Readers,
}

/// A call of the transcript's own session.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub thread: Arc<Thread>,
    /// The same in every copy of the transcript, on any machine.
    pub identity: u64,
    /// That comes from an id which no other reply has.
    pub is_distinctive: bool,
    pub at: Timestamp,
    pub model: String,
    pub effort: Option<Effort>,
    pub format: Format,
    pub usage: Usage,
    pub extras: Extras,
    /// Whether a subscription covered it, if the transcript shows that.
    pub on_plan: Option<bool>,
    /// It was made beside the conversation, as for a summary.
    pub aside: bool,
    /// The reply asks for a tool.
    pub calls_tool: bool,
}

/// What Codex last wrote of its quota.
pub struct Quota<'a> {
    pub thread: &'a Thread,
    pub model: &'a str,
    pub at: Timestamp,
    pub limits: &'a Limits,
}

impl Bookmark {
    /// Takes the next whole lines. A call of which more becomes known comes again, with the same identity.
    pub fn read_on(&mut self, lines: impl Read, mut visit: impl FnMut(Recorded) -> ControlFlow<()>) -> Reading {
        self.file.grows = true;
        let each = |tree: &Tree, call: Call| {
            let (Record::Own, Measure::Reported(usage)) = (call.record, call.measure) else {
                return ControlFlow::Continue(());
            };
            visit(Recorded {
                calls_tool: tree.items(call.reply).iter().any(|item| matches!(item, Item::ToolCall { .. })),
                thread: call.thread,
                identity: call.identity,
                is_distinctive: call.is_distinctive,
                at: call.at,
                model: call.model,
                effort: call.effort,
                format: call.format,
                usage,
                extras: call.extras,
                on_plan: call.on_plan,
                aside: call.aside,
            })
        };
        let reading = read_on(&mut self.file, &mut self.readers, lines, each, |_| {});
        self.file.tree.forget();
        reading
    }

    pub fn is_at_start(&self) -> bool {
        !self.file.grows
    }

    pub fn quota(&self) -> Option<Quota<'_>> {
        let codex = &self.readers.codex;
        let (thread, (at, limits)) = codex.thread.as_deref().zip(codex.limits.as_ref())?;
        Some(Quota { thread, model: &codex.model, at: *at, limits })
    }

    /// The last that was among the lines just read.
    pub fn take_total(&mut self) -> Option<Total> {
        self.readers.claude.total.take()
    }
}
