//! The part of a stored result that a recall asks for.

use std::fmt::Write;

use regex::RegexBuilder;

/// The most memory that a compiled pattern may take.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// Lines, counted from 1 and inclusive, and a pattern to look for in them.
#[derive(Debug, Default)]
pub struct Selection<'a> {
    pub first: Option<u64>,
    pub last: Option<u64>,
    pub pattern: Option<&'a str>,
    /// Lines to show around each match.
    pub context: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub total_lines: u64,
    pub matches: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadSelection {
    #[error("lines are counted from 1, and a range ends at or after its start")]
    Backwards,
    #[error("the result has {total} lines, so it has no line {first}")]
    PastTheEnd { first: u64, total: u64 },
    #[error("the pattern is not a regular expression; put a backslash before punctuation to match it as text\n{0}")]
    Pattern(#[from] regex::Error),
}

impl Selection<'_> {
    /// A range is exact, line ends included. Matches are numbered as `grep -n` numbers them.
    pub fn of(&self, text: &str) -> Result<Excerpt, BadSelection> {
        let total_lines = text.split_inclusive('\n').count() as u64;
        let (first, last) = (self.first.unwrap_or(1), self.last.unwrap_or(u64::MAX));
        if first == 0 || last < first {
            return Err(BadSelection::Backwards);
        }
        if first > total_lines.max(1) {
            return Err(BadSelection::PastTheEnd { first, total: total_lines });
        }
        let lines = || (1..=last).zip(text.split_inclusive('\n')).skip_while(|&(number, _)| number < first);
        let Some(pattern) = self.pattern else {
            return Ok(Excerpt { text: lines().map(|(_, line)| line).collect(), total_lines, matches: None });
        };
        let pattern = RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build()?;
        let bare_lines = || lines().map(|(number, line)| (number, line.trim_end_matches(['\r', '\n'])));
        let matches: Vec<u64> = bare_lines().filter(|(_, line)| pattern.is_match(line)).map(|(at, _)| at).collect();
        let (context, mut shown, mut previous) = (self.context as u64, String::new(), None);
        for (number, line) in bare_lines() {
            let nearest = matches.get(matches.partition_point(|&found| found + context < number));
            if nearest.is_some_and(|&found| found <= number + context) {
                if context > 0 && previous.replace(number).is_some_and(|previous| previous + 1 < number) {
                    shown.push_str("--\n");
                }
                let separator = if matches.binary_search(&number).is_ok() { ':' } else { '-' };
                let _ = writeln!(shown, "{number}{separator}{line}");
            }
        }
        Ok(Excerpt { text: shown, total_lines, matches: Some(matches.len() as u64) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "one\r\ntwo\nthree\nfour\nfive\nsix";

    fn text(selection: Selection) -> String {
        selection.of(TEXT).unwrap().text
    }

    #[test]
    fn ranges_are_exact_and_may_run_past_the_end() {
        assert_eq!(text(Selection::default()), TEXT);
        assert_eq!(text(Selection { last: Some(2), ..Selection::default() }), "one\r\ntwo\n");
        assert_eq!(text(Selection { first: Some(5), last: Some(99), ..Selection::default() }), "five\nsix");
    }

    #[test]
    fn matches_are_numbered_with_their_context() {
        let around = Selection { pattern: Some("^(one|five)$"), context: 1, ..Selection::default() };
        assert_eq!(text(around), "1:one\n2-two\n--\n4-four\n5:five\n6-six\n");
        assert_eq!(text(Selection { first: Some(3), pattern: Some("o"), ..Selection::default() }), "4:four\n");
    }

    #[test]
    fn impossible_selections_are_errors() {
        let error = |selection: Selection| selection.of(TEXT).unwrap_err().to_string();
        assert!(error(Selection { first: Some(7), ..Selection::default() }).contains("has 6 lines"));
        assert!(error(Selection { first: Some(3), last: Some(2), ..Selection::default() }).contains("range"));
        assert!(error(Selection { pattern: Some("f("), ..Selection::default() }).contains("backslash"));
    }
}
