//! Reading one file into a [`Layer`]: finding its settings, wherever they are written.

use regex::regex;

use crate::body::{self, Found, What};
use crate::budget::CEILING;
use crate::collect::{Collector, Place};
use crate::keys::{is_known, squash};
use crate::yaml;
use crate::{Layer, MAX_PREFERENCES_BYTES, PreferencesError, Problem};
use forge_sf::markdown::{opens_frontmatter, split_frontmatter};

impl Layer {
    /// Reads `text`, which has LF line ends. Messages call it `file`.
    pub fn parse(file: &str, text: &str) -> Result<Self, PreferencesError> {
        let text = text.replace('\u{a0}', " ").replace(['\u{feff}', '\u{200b}'], "");
        let mut collector = Collector::new(file);
        if text.len() as u64 > MAX_PREFERENCES_BYTES {
            collector.fail(Problem::new(1, "the file is over the limit of 1 MiB. Shorten it"));
            return collector.finish();
        }
        if let Some(at) = text.find('\0') {
            collector.fail(Problem::new(line_at(&text, at), "this holds a NUL byte. Save the file as UTF-8 text"));
        }

        let (frontmatter, body) = split_frontmatter(&text);
        let opening_line = line_at(&text, text.len() - text.trim_start().len());
        match frontmatter {
            Some(frontmatter) => read_frontmatter(frontmatter, opening_line + 1, &mut collector),
            None if opens_frontmatter(&text) => {
                let message = "the frontmatter that opens here is never closed. End it with a line of ---";
                collector.fail(Problem::new(opening_line, message));
            }
            None => {}
        }
        read_body(body, line_at(&text, text.len() - body.len()), frontmatter.is_some(), &mut collector);
        warn_of_a_lost_ceiling(&text, &mut collector);
        collector.finish()
    }
}

fn read_frontmatter(text: &str, first_line: usize, collector: &mut Collector) {
    let documents = yaml::parse(text, first_line).and_then(|documents| {
        let other = documents.iter().find(|it| it.entries().is_empty() && !it.is_unset()).map(|it| it.line);
        let advice = "write each setting as `key: value`, with a space after the colon";
        other.map_or(Ok(documents), |line| Err(Problem::new(line, advice)))
    });
    match documents {
        Ok(documents) => documents.iter().for_each(|document| collector.add_all(Place::Frontmatter, &[], document)),
        Err(problem) => fail_and_salvage(problem, text, first_line, collector),
    }
}

fn read_body(body: &str, first_line: usize, has_frontmatter: bool, collector: &mut Collector) {
    for Found { labels, line, what } in body::scan(body, first_line) {
        let is_example = has_frontmatter && labels.iter().any(|label| label.to_lowercase().contains("example"));
        let place = if is_example { Place::Example } else { Place::Body };
        match what {
            What::Pair { name, value } => collector.add(place, &labels, name, line, &value),
            What::Block(block) => match yaml::parse(block, line + 1) {
                Ok(documents) => documents.iter().for_each(|document| collector.add_all(place, &labels, document)),
                Err(problem) if !is_example && names_a_key(block) => {
                    fail_and_salvage(problem, block, line + 1, collector)
                }
                Err(_) => {}
            },
        }
    }
}

/// Whether a block that is not YAML was meant to hold settings.
fn names_a_key(block: &str) -> bool {
    block
        .lines()
        .filter_map(|line| line.split_once(':'))
        .any(|(name, _)| !squash(name).is_empty() && is_known(&[name.trim()]))
}

/// Reads YAML that does not parse line by line, for when no earlier version of the file is known.
fn fail_and_salvage(problem: Problem, text: &str, first_line: usize, collector: &mut Collector) {
    collector.fail(problem);
    for Found { labels, line, what } in body::scan(text, first_line) {
        if let What::Pair { name, value } = what {
            collector.add(Place::Body, &labels, name, line, &value);
        }
    }
}

/// The last net: a figure follows the words "budget ceiling" somewhere, yet the file sets none.
fn warn_of_a_lost_ceiling(text: &str, collector: &mut Collector) {
    let mention = regex!(r"(?im)^(?<before>.*?)budget[ _.-]*ceiling(?<after>[^\n#0-9]{0,40}(\n[\s$*>-]{0,8})?)[0-9]");
    if collector.has_spoken_of_the_ceiling() {
        return;
    }
    let is_commented_out = |found: &regex::Captures<'_>| {
        found["before"].contains("<!--") || (found["before"].contains('#') && !found["after"].contains('\n'))
    };
    // `## Budget ceiling: 5` is a heading with a figure, where `# budget_ceiling: 5` is a comment.
    let is_heading = |found: &regex::Captures<'_>| found["before"].starts_with("##") && !found[0].contains(CEILING);
    if let Some(found) = mention.captures_iter(text).find(|found| is_heading(found) || !is_commented_out(found)) {
        let message =
            format!("this looks like a ceiling, but it was not applied. Write `{CEILING}: 5` in the frontmatter");
        collector.warn(line_at(text, found.get_match().start()), message);
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].bytes().filter(|byte| *byte == b'\n').count() + 1
}
