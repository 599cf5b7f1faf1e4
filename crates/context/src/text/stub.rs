//! The note that takes a result's place.

use super::{Reference, head, shorten};

/// How every stub starts.
pub const STUB_PREFIX: &str = "[result masked —";
const TRUNCATED: &str = "…[truncated]";
const MAX_CHARS: usize = 300;
/// A stub takes at most this share of the result's characters.
const MAX_SHARE: f64 = 0.4;
/// The frame of a stub with room for a tool's name.
const MIN_CHARS: usize = 150;
const CALL_CHARS: usize = 64;

/// What a stub says.
#[derive(Clone, Copy, Debug)]
pub struct Stub<'a> {
    pub reference: Reference,
    pub tool: &'a str,
    /// The call's path or command.
    pub subject: &'a str,
    /// The length of the result.
    pub chars: usize,
    pub key_points: &'a str,
    /// Whether to send the agent to its recall tool, or to the command.
    pub recall_tool: bool,
}

impl Stub<'_> {
    /// The most characters of key points that a stub can show.
    pub const KEY_POINT_CHARS: usize = MAX_CHARS - MIN_CHARS + 20;

    /// The most characters that the stub of a result of `chars` takes, or none if it is too short to have one.
    pub fn room(chars: usize) -> Option<usize> {
        Some(((chars as f64 * MAX_SHARE) as usize).min(MAX_CHARS)).filter(|room| *room >= MIN_CHARS)
    }

    /// Stands for an old result.
    pub fn masked(&self) -> String {
        self.write("Key points: ", self.key_points)
    }

    /// Stands for an exact repeat of the result of the call `copy`.
    pub fn pointer(&self, copy: &str) -> String {
        self.write("Identical to the result of ", &format!("call {copy} above"))
    }

    /// Follows what is left of a trimmed result.
    pub(crate) fn trimmed(&self) -> String {
        format!("{STUB_PREFIX} trimmed from {} chars. {}]", self.chars, self.way_back())
    }

    fn way_back(&self) -> String {
        match self.recall_tool {
            true => format!("Full text: recall tool, ref {}", self.reference),
            false => format!("Full text: forgectl recall {}", self.reference),
        }
    }

    fn write(&self, label: &str, body: &str) -> String {
        let start = format!("{STUB_PREFIX} a note to save context, not the output; never copy it. ");
        let end = format!(". {}]", self.way_back());
        let length = |text: &str| text.chars().count();
        let room = Self::room(self.chars).unwrap_or(MIN_CHARS).saturating_sub(length(&start) + length(&end));
        let call = self.call(room.min(CALL_CHARS));
        let room = room.saturating_sub(length(&call) + length(label) + 2);
        if length(body) <= room && !body.is_empty() {
            format!("{start}{call}. {label}{body}{end}")
        } else if room > 2 * length(TRUNCATED) && !body.is_empty() {
            let kept = head(body, room - length(TRUNCATED));
            let whole_points = kept.rsplit_once(", ").map_or(kept, |(whole, _)| whole);
            format!("{start}{call}. {label}{whole_points}{TRUNCATED}{end}")
        } else {
            format!("{start}{call}{end}")
        }
    }

    /// The tool and its subject. A long path keeps its end, and a command its start.
    fn call(&self, chars: usize) -> String {
        let room = chars.saturating_sub(self.tool.chars().count() + 2);
        let subject = match super::tail(self.subject, room) {
            end if end.len() < self.subject.len() && !self.subject.contains(' ') => format!("…{end}"),
            _ => self.subject.to_owned(),
        };
        shorten(format!("{} {subject}", self.tool).trim(), chars).into_owned()
    }
}
