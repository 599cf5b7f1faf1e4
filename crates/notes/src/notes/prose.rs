//! Reading prose: its sentences, and the question that a terse prompt answers.

use std::sync::LazyLock;

use forge_context::text::{pattern, tail};
use regex::Regex;

use crate::inline;

const SENTENCE_BYTES: usize = 500;
/// A longer line of prose was wrapped, unless the next one begins anew.
const WRAPPED_BYTES: usize = 60;
/// A shorter prompt may make no sense without the question before it, and a question without the sentence before it.
const TERSE_BYTES: usize = 120;
const TERSE_QUESTION_BYTES: usize = 50;
pub(super) const QUESTION_CHARS: usize = 280;
const OPTION_CHARS: usize = 120;

static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[.?!]\s+|[。！？\n]\s*"));
/// A line that offers a choice by a letter or a number.
static OPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ #*(-]*(?:(?:Option|Approach) )?([A-Fa-f1-9])[.):*—-].*"));

/// The last question in `reply` if `prompt` seems to answer it, with the options that it picks.
pub(super) fn asked(prompt: &str, reply: &str) -> Option<String> {
    let is_question = |text: &str| text.trim_end_matches(['*', ' ', '\n']).ends_with(['?', '？']);
    if prompt.len() > TERSE_BYTES || prompt.starts_with('/') || is_question(prompt) {
        return None;
    }
    let said: Vec<_> = sentences(reply).collect();
    let last = said.iter().rposition(|(_, sentence)| is_question(sentence))?;
    let (start, question) = said[last];
    let lead = said[..last].last().filter(|(_, lead)| question.len() < TERSE_QUESTION_BYTES && !lead.contains('\n'));
    let mut asked =
        inline(tail(&reply[lead.map_or(start, |lead| lead.0)..start + question.len()], QUESTION_CHARS), QUESTION_CHARS);
    let words: Vec<_> = prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    // In a sentence, "a" is no choice.
    for label in words.iter().filter(|word| word.len() == 1 && (**word != "a" || words.len() <= 2)) {
        let option = OPTION.captures_iter(reply).filter(|option| option[1].eq_ignore_ascii_case(label)).last();
        asked.extend(option.map(|option| format!(" [{}]", inline(&option[0], OPTION_CHARS))));
    }
    Some(asked)
}

/// They add up to the text, and each comes with its place in it.
pub(super) fn sentences(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let near = &rest[..rest.floor_char_boundary(SENTENCE_BYTES)];
        let at_space = || near.rfind(' ').filter(|_| near.len() < rest.len()).map_or(near.len(), |space| space + 1);
        let is_wrap = |end: &regex::Match<'_>| {
            end.as_str().starts_with('\n')
                && end.start() >= WRAPPED_BYTES
                && !near[end.end()..].starts_with(|c: char| c.is_uppercase() || "-*#[".contains(c))
                && is_prose(&near[..end.start()])
        };
        let length = SENTENCE_END.find_iter(near).find(|end| !is_wrap(end)).map_or_else(at_space, |end| end.end());
        start += length;
        (length > 0).then(|| (start - length, &rest[..length]))
    })
}

/// As against a line of a log or of code.
pub(super) fn is_prose(sentence: &str) -> bool {
    let plain = sentence.chars().filter(|c| c.is_alphabetic() || c.is_whitespace()).count();
    let is_log = ["ERROR", "WARN", "INFO", "DEBUG", "error:", "warning:"].iter().any(|level| sentence.contains(level));
    plain * 5 >= sentence.chars().count() * 4 && !is_log
}
