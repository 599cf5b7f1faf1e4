//! Shortening a new result, for `trim_fresh_results`.

use std::sync::LazyLock;

use regex::Regex;

use super::{head, pattern, tail};

const GAP: &str = "\n…[truncated]\n";

/// Colour codes, progress lines that were drawn over, runs of blank lines, and shell tools' own bookkeeping.
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let source = concat!(
        r"\x1b\[[0-9;?]*[A-Za-z]|(?m:^(?:[^\r\n]*\r)+([^\r\n]))|(\n\n)\n+",
        r"|(?m:^(?:Chunk ID|Wall time|Original token count|npm (?:notice|warn deprecated))[: ][^\n]*\n)",
    );
    pattern(source)
});

/// Whether a short result has more boilerplate than the note on its trimming would add.
pub(crate) fn has_boilerplate(text: &str, more_than: usize) -> bool {
    BOILERPLATE.find_iter(text).map(|found| found.len()).sum::<usize>() > more_than
}

/// The start and end of `text` without its boilerplate, then `note`, in `chars` characters if the note fits.
pub(crate) fn trim(text: &str, chars: usize, note: &str) -> String {
    let clean = BOILERPLATE.replace_all(text, "$1$2");
    let clean = clean.trim_end();
    let room = chars.saturating_sub(note.chars().count() + 1);
    if clean.chars().count() <= room {
        return format!("{clean}\n{note}");
    }
    let room = room.saturating_sub(GAP.chars().count());
    format!("{}{GAP}{}\n{note}", head(clean, room - room / 3), tail(clean, room / 3))
}
