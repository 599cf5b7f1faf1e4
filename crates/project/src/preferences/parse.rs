//! Reading one file into a [`Layer`]: finding its settings, wherever they are written.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::body::{self, Found, What};
use super::collect::{Collector, Place};
use super::keys::CEILING;
use super::yaml::{self, Content, Node};
use super::{Layer, MAX_PREFERENCES_BYTES, PreferencesError, Problem};
use crate::markdown::split_frontmatter;

impl Layer {
    /// Reads `text`, which has LF line ends. Messages call it `file`.
    pub fn parse(file: &str, text: &str) -> Result<Self, PreferencesError> {
        let text = text.replace('\u{a0}', " ").replace(['\u{feff}', '\u{200b}'], "");
        let mut collector = Collector::new(file);
        match read(&text, &mut collector) {
            Ok(()) => warn_of_a_lost_ceiling(&text, &mut collector),
            Err(problem) => {
                collector.fail(problem);
                rescue_ceiling(&text, &mut collector);
            }
        }
        collector.finish()
    }
}

fn read(text: &str, collector: &mut Collector) -> Result<(), Problem> {
    if text.len() as u64 > MAX_PREFERENCES_BYTES {
        return Err(Problem::new(1, "the file is over the limit of 1 MiB. Shorten it"));
    }
    if let Some(at) = text.find('\0') {
        return Err(Problem::new(line_at(text, at), "this is not text. Save the file as UTF-8"));
    }
    let (frontmatter, body) = split_frontmatter(text);
    let opening_line = line_at(text, text.len() - text.trim_start().len());
    match frontmatter {
        Some(frontmatter) => {
            for document in yaml::parse(frontmatter, opening_line + 1)? {
                if document.entries().is_empty() && !document.is_unset() {
                    return Err(Problem::new(
                        document.line,
                        "write each setting as `key: value`, with a space after the colon",
                    ));
                }
                collector.add_all(Place::Frontmatter, &[], &document);
            }
        }
        None if text.trim_start().lines().next().is_some_and(|line| line.trim() == "---") => {
            return Err(Problem::new(
                opening_line,
                "the frontmatter that opens here is never closed. End it with a line of ---",
            ));
        }
        None => {}
    }

    for Found { labels, line, what } in body::scan(body, line_at(text, text.len() - body.len())) {
        let is_example = labels.iter().any(|label| label.to_lowercase().contains("example"));
        let place = if is_example && frontmatter.is_some() { Place::Example } else { Place::Body };
        match what {
            What::Pair { name, value } => collector.add(place, &labels, name, line, &value),
            What::Block(block) => match yaml::parse(block, line + 1) {
                Ok(documents) => documents.iter().for_each(|document| collector.add_all(place, &labels, document)),
                Err(problem) if place == Place::Body && names_a_key(block) => return Err(problem),
                Err(_) => {}
            },
        }
    }
    Ok(())
}

/// Whether a block that is not YAML was meant to hold settings.
fn names_a_key(block: &str) -> bool {
    block.lines().filter_map(|line| line.split_once(':')).any(|(name, _)| Collector::knows(name))
}

/// Finds the ceiling in a file that does not parse, for when no earlier version of it is known.
fn rescue_ceiling(text: &str, collector: &mut Collector) {
    static BUDGET_LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)^(budget_(?:ceiling|period|enforcement))\s*:[ \t"']*([^\n#"']*)"#).unwrap()
    });
    for found in BUDGET_LINE.captures_iter(text) {
        let value = Rc::new(Node { line: 1, content: Content::Text(found[2].to_owned()) });
        collector.add(Place::Body, &[], &found[1], 1, &value);
    }
}

/// The last net: a figure follows the words "budget ceiling" somewhere, yet the file sets none.
fn warn_of_a_lost_ceiling(text: &str, collector: &mut Collector) {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im)^(?<before>.*?)budget[ _.-]*ceiling(?<after>[^\n#0-9]{0,40}(\n[\s$*>-]{0,8})?)[0-9]").unwrap()
    });
    if collector.has_spoken_of_the_ceiling() {
        return;
    }
    let is_commented_out = |found: &regex::Captures<'_>| {
        found["before"].contains("<!--") || (found["before"].contains('#') && !found["after"].contains('\n'))
    };
    // `## Budget ceiling: 5` is a heading with a figure, where `# budget_ceiling: 5` is a comment.
    let is_heading = |found: &regex::Captures<'_>| found["before"].starts_with("##") && !found[0].contains(CEILING);
    if let Some(found) = MENTION.captures_iter(text).find(|found| is_heading(found) || !is_commented_out(found)) {
        let message =
            format!("this looks like a ceiling, but it was not applied. Write `{CEILING}: 5` in the frontmatter");
        collector.warn(line_at(text, found.get_match().start()), message);
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].bytes().filter(|byte| *byte == b'\n').count() + 1
}
