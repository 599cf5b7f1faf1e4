//! How two versions of a text differ, in the terms that explain a cache miss.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Cause;
use super::CauseKind::{self, Id, Timestamp, Whitespace};
use crate::text::pattern;

/// How much text is quoted on each side of a change.
const QUOTE_BYTES: usize = 30;

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    let month = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?";
    let day = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?";
    let time = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?";
    let date = format!(
        r"\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d{{4}}|\d{{4}}(?u:年)\d\d?(?u:月)\d\d?(?u:日)|{day}(?:{month} +\d\d?(?:,? \d{{4}})?|\d\d? {month} \d{{4}})\b"
    );
    let unix = r"1[6-9]\d{8}(?:\d{3}|\.\d+)?\b";
    pattern(&format!(r"(?-u)\b(?:\d{{8}}T\d{{6}}Z?|(?:{date})(?:[T ]{time})?|{time}|{unix})"))
});
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let labelled = r#"(?:[a-z]*[ _-]?id|nonce|session|request|trace|cch)"?(?:[:=#] ?| )"?[\w-]*\d[\w-]*"#;
    let opaque = r"[a-f]*\d[0-9a-f]{6,}|[a-z]+[_-][a-z]*\d[a-z0-9]{5,}";
    pattern(&format!(r"(?i-u)\b(?:{uuid}|{labelled}|{opaque})\b"))
});

fn cause(kind: CauseKind, rest: String) -> Cause {
    let what = match kind {
        Timestamp => "a timestamp",
        Id => "an id",
        Whitespace => "whitespace",
        _ => "an edit",
    };
    Cause::new(kind, format!("{what} in {rest}"))
}

/// Each way in which two unequal texts at `place` differ, with an example. Other wording is of the kind `edited`.
pub(super) fn differences(before: &str, after: &str, place: &str, edited: CauseKind) -> Vec<Cause> {
    let (mut found, mut old, mut new) = (Vec::new(), before.to_owned(), after.to_owned());
    for (kind, pattern) in [(Timestamp, &*TIMESTAMP), (Id, &*ID)] {
        let Some(is) = only_in(pattern, &new, &old) else { continue };
        let example =
            only_in(pattern, &old, &new).map_or(format!("{is:?} is new"), |was| format!("{was:?} became {is:?}"));
        found.push((kind, example));
        (old, new) = (pattern.replace_all(&old, "*").into_owned(), pattern.replace_all(&new, "*").into_owned());
    }
    let visible = |text| str::chars(text).filter(|c| !c.is_whitespace());
    if old != new {
        found.push((if visible(&old).eq(visible(&new)) { Whitespace } else { edited }, first_change(&old, &new)));
    } else if found.is_empty() {
        found.push((edited, first_change(before, after)));
    }
    found.into_iter().map(|(kind, example)| cause(kind, format!("{place}: {example}"))).collect()
}

/// What in a system prompt is likely to differ on the next request: a date or time, and a UUID.
pub(super) fn volatile(text: &str) -> impl Iterator<Item = Cause> {
    let timestamps = TIMESTAMP.find_iter(text).map(|found| found.as_str());
    let stamp = timestamps.filter(|stamp| stamp.len() >= "01/2/2026".len()).max_by_key(|stamp| stamp.len());
    let id = ID.find_iter(text).map(|found| found.as_str()).find(|id| id.matches('-').count() >= 4);
    let risk = |kind, text| cause(kind, format!("the system prompt, {text:?}, breaks the cache if it changes"));
    [stamp.map(|stamp| risk(Timestamp, stamp)), id.map(|id| risk(Id, id))].into_iter().flatten()
}

fn only_in<'t>(pattern: &Regex, text: &'t str, other: &str) -> Option<&'t str> {
    let known: HashSet<&str> = pattern.find_iter(other).map(|found| found.as_str()).collect();
    pattern.find_iter(text).map(|found| found.as_str()).find(|found| !known.contains(found))
}

fn first_change(before: &str, after: &str) -> String {
    let shared = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let (from, to) = (shared.saturating_sub(QUOTE_BYTES), shared + QUOTE_BYTES);
    let around = |text: &str| text[text.floor_char_boundary(from)..text.floor_char_boundary(to)].to_owned();
    format!("{:?} became {:?}", around(before), around(after))
}

#[cfg(test)]
mod tests {
    use super::{CauseKind::EditedMessage as Wording, *};

    fn kinds(before: &str, after: &str) -> Vec<CauseKind> {
        let frame = |text| format!("You are an agent, built 2024-01-05.\n{text}\nBe brief.");
        differences(&frame(before), &frame(after), "it", Wording).into_iter().map(|cause| cause.kind).collect()
    }

    #[test]
    fn a_time_is_known_however_it_is_written() {
        for (before, after) in [
            ("Now: 2026-03-01T10:00:00Z", "Now: 2026-03-01T10:00:07Z"),
            ("Today is Monday, March 2, 2026.", "Today is Tuesday, March 3, 2026."),
            ("Thu Dec 31 22:19:41 UTC 2026", "Thu Dec 31 22:19:58 UTC 2026"),
            ("It is 9:59 am", "It is 10:01 am"),
            ("t=1798755581.25", "t=1798755599.5"),
            ("今天是2026年3月2日", "今天是2026年3月3日"),
        ] {
            assert_eq!(kinds(before, after), [Timestamp], "{before}");
        }
    }

    #[test]
    fn an_id_is_known_however_it_is_written() {
        for (before, after) in [
            ("run 3f2b8c1e-0a4d-4e6f-9b7a-1c2d3e4f5a6b", "run 9e8d7c6b-5a4f-4e3d-8c2b-1a0f9e8d7c6b"),
            ("Request ID: 41", "Request ID: 42"),
            ("req_01Habc9x", "req_01Hzzk2y"),
        ] {
            assert_eq!(kinds(before, after), [Id], "{before}");
        }
    }

    #[test]
    fn whitespace_is_told_from_wording_and_a_timestamp_hides_neither() {
        assert_eq!(kinds("a b", "a  b\r"), [Whitespace]);
        assert_eq!(kinds("use 2 spaces", "use 4 spaces"), [Wording]);
        assert_eq!(kinds("10:00 use tabs", "10:05 use spaces"), [Timestamp, Wording]);
    }
}
