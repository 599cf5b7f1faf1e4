//! Bringing a huge document down to a size that is worth parsing.
//!
//! Parsing Markdown takes up to 60 times its size in memory, and no prompt holds more than a fraction of such a file.
//! So this reads by line, and keeps what the later steps could choose: the start of each section, from the top, and
//! the stretches that hold the rarest words of the query.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind, PatternID};
use forge_context::text::{Query, best_first};
use itertools::Itertools;

/// A document of up to this size is never abridged.
pub(crate) const PARSED_BYTES: usize = 1 << 20;
const STRETCH_BYTES: usize = 1024;
/// A heading starts a new stretch unless the last is shorter than this.
const MIN_STRETCH_BYTES: usize = 128;

/// Whole lines, never part of a code block.
struct Stretch {
    range: Range<usize>,
    opens_section: bool,
}

/// The text, abridged with no query if it is huge.
pub(crate) fn parsable(text: String) -> String {
    abridge(&text, &Query::default(), PARSED_BYTES).unwrap_or(text)
}

/// At most `bytes` of the text, in its order, and a line that says so. `None` if it has no more than that.
pub(crate) fn abridge(text: &str, query: &Query, bytes: usize) -> Option<String> {
    let stretches = (text.len() > bytes).then(|| stretches(text))?;
    let (mut kept, mut room) = (vec![false; stretches.len()], bytes);
    for index in most_relevant(text, &stretches, query) {
        if room >= bytes / 2 + stretches[index].range.len() {
            (kept[index], room) = (true, room - stretches[index].range.len());
        }
    }
    // A section may take half of what is left, so that a long one leaves room for those after it.
    let mut share = room / 2;
    for (stretch, kept) in stretches.iter().zip(&mut kept) {
        share = if stretch.opens_section { room / 2 } else { share };
        match share.checked_sub(stretch.range.len()) {
            _ if *kept => {}
            Some(rest) => (*kept, share, room) = (true, rest, room - stretch.range.len()),
            None => share = 0,
        }
    }
    let kept = stretches.into_iter().zip(kept).filter(|(_, kept)| *kept);
    let abridged: String = kept.map(|(stretch, _)| &text[stretch.range]).collect();
    Some(format!("{}\n\n[Abridged: the whole file has {} KiB]\n", abridged.trim_end(), text.len() >> 10))
}

fn stretches(text: &str) -> Vec<Stretch> {
    let (mut stretches, mut fence) = (vec![Stretch { range: 0..0, opens_section: true }], None);
    let mut start = 0;
    while start < text.len() {
        let rest = &text[start..];
        let line = rest[..rest.floor_char_boundary(STRETCH_BYTES)].split_inclusive('\n').next().unwrap_or(rest);
        let (range, opens_section) = (start..start + line.len(), line.starts_with('#'));
        start = range.end;
        let most = if opens_section { MIN_STRETCH_BYTES } else { STRETCH_BYTES };
        match stretches.last_mut().filter(|last| fence.is_some() || last.range.len() < most) {
            Some(last) => {
                last.range.end = range.end;
                last.opens_section |= opens_section && fence.is_none();
            }
            None => stretches.push(Stretch { range, opens_section }),
        }
        let mark = line.trim_start().get(..3).filter(|mark| matches!(*mark, "```" | "~~~"));
        if mark.is_some() && (fence.is_none() || fence == mark) {
            fence = fence.xor(mark);
        }
    }
    stretches
}

/// The stretches that hold any of the query's terms, the best first.
fn most_relevant(text: &str, stretches: &[Stretch], query: &Query) -> Vec<usize> {
    let (terms, weights): (Vec<_>, Vec<&f64>) = query.terms().iter().unzip();
    let finder =
        AhoCorasick::builder().ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest).build(terms);
    let Some(finder) = finder.ok().filter(|_| !weights.is_empty()) else { return Vec::new() };
    let terms_in = |it: &Stretch| finder.find_iter(&text[it.range.clone()]).map(|term| term.pattern()).sorted().dedup();
    let found: Vec<Box<[_]>> = stretches.iter().map(|stretch| terms_in(stretch).collect()).collect();
    let mut holders = vec![0.0f64; weights.len()];
    found.iter().flatten().for_each(|term| holders[*term] += 1.0);
    let worth = |term: &PatternID| weights[*term] * (stretches.len() as f64 / holders[*term]).ln().powi(2);
    best_first(&found.iter().map(|terms| terms.iter().map(worth).sum()).collect_vec(), 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_start_the_later_sections_and_what_the_query_names() {
        let items = "- a queue\n".repeat(20_000);
        let text = format!("# Notes\n\n{items}- Retries back off.\n{items}## Last\n\n```\n# code\n```\n");
        let abridged = abridge(&text, &Query::default().with("retries in the queue", 1.0), 20_000).unwrap();
        assert!(abridged.len() < 20_100 && abridged.starts_with("# Notes\n\n- a queue\n"));
        assert!(abridged.contains("\n- Retries back off.\n"));
        assert!(abridged.ends_with("\n## Last\n\n```\n# code\n```\n\n[Abridged: the whole file has 390 KiB]\n"));
    }

    #[test]
    fn one_endless_line_keeps_its_start() {
        let abridged = abridge(&"重构".repeat(50_000), &Query::default(), 20_000).unwrap();
        assert!((8_000..20_000).contains(&abridged.len()), "{}", abridged.len());
    }
}
