//! The note that takes a result's place.

use super::{Reference, head, shorten};

/// How every stub starts.
pub const STUB_PREFIX: &str = "[result masked —";
const POINTS: &str = ". Key points: ";
const TRUNCATED: &str = "…[truncated]";
const MAX_CHARS: usize = 300;
/// A stub takes at most this share of the result's characters.
const MAX_SHARE: f64 = 0.4;
/// The frame of a stub with room for a tool's name.
const MIN_CHARS: usize = 130;
/// What every stub says.
const FRAME_CHARS: usize = 122;
const CALL_CHARS: usize = 48;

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
    pub const KEY_POINT_CHARS: usize = MAX_CHARS - FRAME_CHARS;

    /// The most characters that the stub of a result of `chars` takes, or none if it is too short to have one.
    pub fn room(chars: usize) -> Option<usize> {
        Some(((chars as f64 * MAX_SHARE) as usize).min(MAX_CHARS)).filter(|room| *room >= MIN_CHARS)
    }

    /// About how many characters of key points the stub of a call's result has room for.
    pub(crate) fn key_point_room(chars: usize, tool: &str, subject: &str) -> usize {
        let call = (tool.len() + 1 + subject.len()).min(CALL_CHARS);
        Self::room(chars).unwrap_or(0).saturating_sub(FRAME_CHARS + call)
    }

    /// Stands for an old result.
    pub fn masked(&self) -> String {
        self.write(|room| {
            let room = room.saturating_sub(length(POINTS) + length(TRUNCATED));
            let kept = head(self.key_points, room);
            let cut = kept.len() < self.key_points.len();
            let points = kept.rsplit_once(", ").filter(|_| cut).map_or(kept, |(whole, _)| whole);
            if points.is_empty() { String::new() } else { format!("{POINTS}{points}{TRUNCATED}") }
        })
    }

    /// Stands for an exact repeat of the result of the call `copy`.
    pub fn pointer(&self, copy: &str) -> String {
        self.write(|room| {
            let wordings =
                [format!(". Identical to the result of call {copy} above"), ". Repeats a result above".to_owned()];
            wordings
                .into_iter()
                .skip(usize::from(copy.is_empty()))
                .find(|wording| length(wording) <= room)
                .unwrap_or_default()
        })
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

    /// `body` is given the characters that are left for it.
    fn write(&self, body: impl FnOnce(usize) -> String) -> String {
        let start = format!("{STUB_PREFIX} not the output, do not copy it. ");
        let end = format!(". {}]", self.way_back());
        let room = Self::room(self.chars).unwrap_or(MIN_CHARS).saturating_sub(length(&start) + length(&end));
        let call = self.call(room.min(CALL_CHARS));
        format!("{start}{call}{}{end}", body(room - length(&call)))
    }

    /// The tool and its subject. A long path keeps its end, and a command its start and the names of its files.
    fn call(&self, chars: usize) -> String {
        let room = chars.saturating_sub(self.tool.chars().count() + 2);
        let subject = match super::tail(self.subject, room) {
            end if end.len() == self.subject.len() => self.subject.to_owned(),
            end if self.subject.starts_with(['/', '~']) || !self.subject.contains(' ') => format!("…{end}"),
            _ => self.subject.split(' ').map(file_name).collect::<Vec<_>>().join(" "),
        };
        shorten(format!("{} {subject}", self.tool).trim(), chars).into_owned()
    }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// The last part of a word that is a path of several folders.
fn file_name(word: &str) -> String {
    match word.rsplit_once('/') {
        Some((folders, name)) if folders.contains('/') && !name.is_empty() => format!("…/{name}"),
        _ => word.to_owned(),
    }
}
