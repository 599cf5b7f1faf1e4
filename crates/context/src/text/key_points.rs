//! The few facts of a result that its stub keeps.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    evidence::{bare_line, compound_names},
    one_line,
};

const LINE_CHARS: usize = 90;
const NAME_BYTES: usize = 60;
/// A long result is searched this far from each end.
const SEARCHED_BYTES: usize = 32 * 1024;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)^[ \t]*(?:(?:[^ \n]+[:)] )?(?:error|ERROR|Error|fatal|FATAL|panic)(?:\[[A-Z0-9]+\]| TS[0-9]+)?:",
        r"|[A-Za-z.]+(?:Error|Exception): |(?:--- )?FAIL|ERROR |thread '.*panicked|Exit code:? [1-9]).*",
    ))
});
static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[0-9]+ (?:passed|failed|passing|failing|skipped|errors?|warnings?|tests?|files? changed|matches)(?-u:\b)")
});
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u:\b)(?:fn|func(?: \([^)\n]*\))?|function|def|class|struct|enum|trait|interface|type) ",
        r"[A-Za-z_][A-Za-z0-9_]{3,}(?:[(<:]| [{=(]| struct| interface| extends)",
    ))
});
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[A-Za-z0-9_./-]*/[A-Za-z0-9_.-]+\.[a-z]{1,5}(?::|$)"));

/// Errors, figures, paths and names, most telling first, until they pass `chars` characters.
/// A text with none of these gives its first lines.
pub fn key_points(text: &str, chars: usize) -> String {
    let start = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(SEARCHED_BYTES).max(start.len()))..];
    let found = |pattern: &'static Regex| [start, end].into_iter().flat_map(|part| pattern.find_iter(part));

    let failures = found(&FAILURE).take(2).map(|line| one_line(line.as_str(), LINE_CHARS));
    let figures = found(&FIGURES).take(3).map(|figure| figure.as_str().to_owned());
    let paths = found(&PATH).take(3).map(|path| path.as_str().trim_end_matches(':'));
    let defined = found(&DEFINITION).filter_map(|definition| defined_name(definition.as_str()));
    let names = paths.chain(defined).chain(compound_names(start)).filter(|name| name.len() <= NAME_BYTES);
    let lines = start.lines().map(|line| one_line(bare_line(line), LINE_CHARS));

    let (mut points, mut length) = (Vec::<String>::new(), 0);
    for point in failures.chain(figures).chain(names.map(str::to_owned)).chain(lines) {
        if !point.is_empty() && !points.iter().any(|earlier| earlier.contains(&point)) {
            length += point.chars().count() + 2;
            points.push(point);
        }
        if length > chars + 2 {
            break;
        }
    }
    points.join(", ")
}

/// The name in `fn name(`, `func (r *T) name(` or `type name struct`.
fn defined_name(definition: &str) -> Option<&str> {
    let (_, rest) = definition.split_once(") ").or_else(|| definition.split_once(' '))?;
    rest.split([' ', '(', '<', ':']).next()
}
