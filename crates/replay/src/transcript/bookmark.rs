//! Reading on in a transcript that grows. A [`Bookmark`] gives each call as it was [`Recorded`].

use std::{io::Read, ops::ControlFlow, sync::Arc};

use forge_models::{Effort, Extras, Usage};
use forge_wire::Format;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Call, File, Limits, Measure, Readers, Reading, Record, Thread, read_on};

/// What the lines so far mean for those to come. It is small, and holds nothing that was said.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmark {
    file: File,
    readers: Readers,
}

/// A call of the transcript's own session.
#[derive(Clone, Debug)]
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
}

impl Bookmark {
    /// Takes the next whole lines. A call of which more becomes known comes again, with the same identity.
    pub fn read_on(&mut self, lines: impl Read, mut visit: impl FnMut(Recorded) -> ControlFlow<()>) -> Reading {
        self.file.grows = true;
        let reading = read_on(&mut self.file, &mut self.readers, lines, |_, call| {
            let Call { thread, identity, is_distinctive, at, model, effort, format, extras, on_plan, aside, .. } = call;
            let (Record::Own, Measure::Reported(usage)) = (call.record, call.measure) else {
                return ControlFlow::Continue(());
            };
            visit(Recorded {
                thread,
                identity,
                is_distinctive,
                at,
                model,
                effort,
                format,
                usage,
                extras,
                on_plan,
                aside,
            })
        });
        self.file.tree.forget();
        reading
    }

    /// The latest that Codex wrote, with their time.
    pub fn limits(&self) -> Option<&(Timestamp, Limits)> {
        self.readers.codex.limits.as_ref()
    }
}
