//! What the policy reads in a text, and the texts that it writes.

mod evidence;
mod findings;
mod handover;
mod key_points;
mod ranking;
mod reference;
mod signs;
mod stub;
mod terms;
mod to_do;
mod touched;
mod trim;

pub use evidence::{Term, evidence};
pub use findings::{best, clip, findings};
pub use handover::{PRIORITIES, quoted};
pub(crate) use key_points::KeyPoints;
pub use ranking::{Match, Query, Ranking, best_first};
pub use reference::{BadReference, Reference};
pub use signs::{
    asks_for_summary, holds_user_words, is_recall_command, is_recall_tool, looks_like_error, says_unchanged,
    scripted_command,
};
pub(crate) use signs::{is_billing_note, loads_skill};
pub use stub::{STUB_PREFIX, Stub};
pub use to_do::{keeps_list, to_do};
pub use touched::{Touched, touched, without_heredocs, writes};
pub(crate) use trim::{has_boilerplate, trim};

use std::borrow::Cow;

const CUT: &str = "…";

pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a constant")
}

/// At most `chars` characters of `text`, ending in an ellipsis if it was cut.
pub(crate) fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        None => text.into(),
        Some(_) => format!("{}{CUT}", head(text, chars.saturating_sub(1))).into(),
    }
}

/// The first `chars` characters.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(at, _)| &text[..at])
}

/// The last `chars` characters.
pub fn tail(text: &str, chars: usize) -> &str {
    text.char_indices().rev().nth(chars).map_or(text, |(at, last)| &text[at + last.len_utf8()..])
}

/// The start of `text` on one line, with single spaces and no control characters.
pub fn one_line(text: &str, chars: usize) -> String {
    let words = head(text.trim_start(), chars * 4).split(|c: char| c.is_whitespace() || c.is_control());
    shorten(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), chars).into_owned()
}

/// Whether `text` holds `words` in any case, and not as part of a longer word. Punctuation and `_` end a word.
pub fn mentions(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    text.match_indices(words).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + words.len()..].starts_with(char::is_alphanumeric)
    })
}
