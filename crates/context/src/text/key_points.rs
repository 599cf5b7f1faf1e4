//! The few facts of a result that its stub keeps. [`KeyPoints`] are its errors, figures, paths and names, most telling
//! first. A text with none of these gives its first lines.

use std::{cmp::Reverse, sync::LazyLock};

use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::{
    evidence::{Term, bare_line, compound_names, term},
    one_line, pattern,
};

const LINE_CHARS: usize = 90;
const NAME_BYTES: usize = 60;
const MAX_NAMES: usize = 64;
/// A definition counts as this many more mentions.
const DEFINITION_WEIGHT: usize = 2;
/// Points shorter than this are too few to tell one result from another.
const FEW_BYTES: usize = 30;
const FEW_NAMES: usize = 2;
/// A long result is searched this far from each end.
const SEARCHED_BYTES: usize = 32 * 1024;

/// What agents put around a tool's own output.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s:<system-reminder>.*?</system-reminder>)|<total_tokens>[^<]*</total_tokens>|<path>[^<]*</path>|</?content>",
        r"|<type>file</type>|\A(?:(?:Script completed|Wall time|Chunk ID|Original token count|Output:",
        r"|Process exited with code 0|Exit code: 0|Command: )[^\n]*\n+)+",
    ))
});
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)^[ \t]*(?:(?:[^ \n]+[:)] )?(?:error|ERROR|Error|fatal|FATAL|panic)(?:\[[A-Z0-9]+\]| TS[0-9]+)?:",
        r"|[A-Za-z.]+(?:Error|Exception): |(?:--- )?FAIL|ERROR |thread '.*panicked|(?:Exit|Process exited with) code:? [1-9]).*",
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

/// What a result's stub can choose from.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyPoints {
    /// Errors, figures and paths; or the first lines of a text that has hardly any names.
    lead: Box<str>,
    /// Defined and compound names, most telling first, with a space between them.
    names: Box<str>,
    terms: Box<[Term]>,
}

impl KeyPoints {
    /// Keeps enough of `text` to fill `chars` characters.
    pub fn read(text: &str, chars: usize) -> Self {
        let text = &*WRAPPING.replace_all(text, "");
        let start = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(SEARCHED_BYTES).max(start.len()))..];
        let found = |pattern: &'static Regex| [start, end].into_iter().flat_map(|part| pattern.find_iter(part));

        let defined = found(&DEFINITION).filter_map(|definition| defined_name(definition.as_str()));
        let mut weights: HashMap<&str, (usize, usize)> = HashMap::default();
        let weighted = defined.map(|name| (name, DEFINITION_WEIGHT)).chain(compound_names(start).map(|name| (name, 1)));
        for (order, (name, weight)) in weighted.filter(|(name, _)| name.len() <= NAME_BYTES).enumerate() {
            weights.entry(name).or_insert((0, order)).0 += weight;
        }
        let mut ranked: Vec<_> = weights.into_iter().collect();
        // The most mentions for the room that they take come first.
        ranked
            .sort_unstable_by_key(|(name, (weight, order))| (Reverse(weight * NAME_BYTES.pow(2) / name.len()), *order));
        let names: Vec<_> = ranked.into_iter().take(MAX_NAMES).map(|(name, _)| name).collect();
        let terms: Vec<_> = names.iter().map(|name| term(name)).collect();

        let failures = found(&FAILURE).take(2).map(|line| one_line(line.as_str(), LINE_CHARS));
        let figures = found(&FIGURES).take(3).map(|figure| figure.as_str().to_owned());
        let paths = found(&PATH).take(1).map(|path| path.as_str().trim_end_matches(':').to_owned());
        let lines =
            start.lines().take_while(|_| names.len() < FEW_NAMES).map(|line| one_line(bare_line(line), LINE_CHARS));
        let mut lead = String::new();
        for point in failures.chain(figures).chain(paths).chain(lines) {
            if !lead.contains(&point) && !add(&mut lead, &point, chars) {
                break;
            }
        }
        Self { lead: lead.into(), names: names.join(" ").into(), terms: terms.into() }
    }

    /// The points, until they pass `chars` characters. Names that are `in_sight` already come last, and only if there
    /// is little else to say; the names that are chosen are added to it.
    pub fn choose(&self, chars: usize, in_sight: &mut HashSet<Term>) -> String {
        let names = || self.names.split(' ').zip(&self.terms);
        let mut points = self.lead.to_string();
        for (name, term) in names() {
            if !in_sight.contains(term) {
                if !add(&mut points, name, chars) {
                    break;
                }
                in_sight.insert(*term);
            }
        }
        for (name, _) in names() {
            if points.len() >= FEW_BYTES || !points.contains(name) && !add(&mut points, name, chars) {
                break;
            }
        }
        points
    }

    pub fn bytes(&self) -> usize {
        self.lead.len() + self.names.len() + size_of_val(&*self.terms)
    }
}

/// Adds a point unless the list is full, and says whether it still fits `chars`.
fn add(points: &mut String, point: &str, chars: usize) -> bool {
    let fits = |points: &str| points.len() <= chars || points.chars().count() <= chars;
    if fits(points) {
        points.push_str(if points.is_empty() { "" } else { ", " });
        points.push_str(point);
    }
    fits(points)
}

/// The name in `fn name(`, `func (r *T) name(` or `type name struct`.
fn defined_name(definition: &str) -> Option<&str> {
    let (_, rest) = definition.split_once(") ").or_else(|| definition.split_once(' '))?;
    rest.split([' ', '(', '<', ':']).next()
}
