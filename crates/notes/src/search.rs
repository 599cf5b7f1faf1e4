//! Searching a history: its texts in passages, ranked as the chunks of a prompt are.

use std::collections::HashSet;
use std::ops::Range;

use forge_context::text::{Query, Ranking, quoted, tail};
use jiff::Timestamp;

use crate::history::{Entry, Kind, ToolCall};
use crate::{Place, Reader, inline};

/// Some 2,000 tokens at most.
pub const REPLY_BYTES: usize = 6_000;
const PASSAGE_BYTES: usize = 300;
const QUERY_BYTES: usize = 2_000;
/// So many of the best passages are read, to see which have the query word for word.
const CANDIDATES: usize = 80;
const PHRASE_WEIGHT: f64 = 4.0;
/// The agent can still see what no summary has replaced.
const IN_VIEW_WEIGHT: f64 = 0.3;
/// The oldest text counts this much less than the newest.
const AGE_LOSS: f64 = 0.3;
/// Added to each passage's squared length, so that a line of two words does not beat one that says something.
const SHORTNESS: f64 = 600.0;
/// A passage that scores under this share of the best is not worth its tokens.
const FLOOR: f64 = 0.03;
const SOURCE_CHARS: usize = 60;

const PREFACE: &str = "Excerpts as data, the best first. For a whole text, recall its reference.\n";

#[derive(Default)]
pub(crate) struct Index {
    ranking: Ranking,
    /// Each one's entry, and its place in that text.
    passages: Vec<(u32, Range<u32>)>,
    /// How many entries it covers.
    entries: usize,
}

impl Index {
    pub fn bytes(&self) -> usize {
        self.ranking.bytes() + size_of_val(&*self.passages)
    }
}

/// They end with a line where they can, and else with a word.
fn passages(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let near = &rest[..rest.floor_char_boundary(PASSAGE_BYTES)];
        let after = |gap| near.rfind(gap).filter(|at| *at > PASSAGE_BYTES / 3).map(|at| at + 1);
        let is_last = rest.len() <= PASSAGE_BYTES * 5 / 4;
        let length = if is_last { rest.len() } else { after('\n').or(after(' ')).unwrap_or(near.len()) };
        start += length;
        (length > 0).then_some(start - length..start)
    })
}

/// Lower-case words with one space between them.
fn plain(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").to_lowercase()
}

impl Reader<'_> {
    /// Reads the texts that were added since the last time. A search does so too.
    pub fn index(&mut self) {
        for number in self.history.index.entries..self.history.entries.len() {
            let text = self.text(&self.history.entries[number]).unwrap_or_default();
            let call = self.history.entries[number].call.clone();
            // A passage is also about the file that it is from.
            let about = call.as_ref().filter(|call| call.names_path).map_or("", |call| &call.subject);
            let (file, index) = (about.rsplit(['/', '\\']).next().unwrap_or_default(), &mut self.history.index);
            for passage in passages(&text) {
                index.passages.push((number as u32, passage.start as u32..passage.end as u32));
                index.ranking.add([&text[passage], file]);
            }
        }
        self.history.index.entries = self.history.entries.len();
    }

    /// Ranked excerpts in at most [`REPLY_BYTES`], and how many. An agent is shown first what it can no longer see.
    pub fn search(&mut self, query: &str, by_agent: bool, now: Timestamp) -> Option<(String, u64)> {
        self.index();
        let query = &query[..query.floor_char_boundary(QUERY_BYTES)];
        let (history, withheld) = (&*self.history, self.withheld(by_agent));
        let matches = history.index.ranking.matches(&Query::default().with(query, 1.0));
        let mut best = Vec::new();
        for (found, (number, passage)) in matches.iter().zip(&history.index.passages) {
            let (number, entry) = (*number as usize, &history.entries[*number as usize]);
            if found.product > 0.0 && !withheld(entry) {
                let in_view = by_agent && number >= history.in_view && matches!(entry.place, Place::Line { .. });
                let age = 1.0 - number as f64 / history.entries.len() as f64;
                let weight = if in_view { IN_VIEW_WEIGHT } else { 1.0 } * (1.0 - AGE_LOSS * age);
                best.push((weight * found.product / (found.length_squared + SHORTNESS).sqrt(), number, passage));
            }
        }
        best.sort_by(|a, b| b.0.total_cmp(&a.0));

        let (phrase, mut texts) = (plain(query), std::collections::HashMap::new());
        let mut read = Vec::new();
        for (score, number, passage) in best.into_iter().take(CANDIDATES) {
            let text = texts.entry(number).or_insert_with(|| self.text(&history.entries[number]).unwrap_or_default());
            let passage = passage.start as usize..passage.end as usize;
            if let Some(words) = text.get(passage.clone()).map(plain) {
                read.push((score * if words.contains(&phrase) { PHRASE_WEIGHT } else { 1.0 }, number, passage));
            }
        }
        read.sort_by(|a, b| b.0.total_cmp(&a.0));

        let floor = read.first().map_or(0.0, |best| best.0 * FLOOR);
        let (mut reply, mut count, mut shown) = (PREFACE.to_owned(), 0, HashSet::new());
        for (_, number, passage) in read.into_iter().filter(|(score, ..)| *score >= floor) {
            let text = &texts[&number];
            // A file that was read twice has the same lines, perhaps under other numbers.
            let lines =
                text[passage.clone()].lines().map(|line| plain(line.trim_start_matches(|c: char| !c.is_alphabetic())));
            let lines: Vec<_> = lines.collect();
            let new: usize = lines.iter().filter(|line| !shown.contains(*line)).map(String::len).sum();
            let excerpt = self.excerpt(number, text, passage, now);
            if new * 2 >= lines.iter().map(String::len).sum() && reply.len() + excerpt.len() <= REPLY_BYTES {
                shown.extend(lines);
                (reply, count) = (reply + &excerpt, count + 1);
            }
        }
        (count > 0).then_some((reply, count))
    }

    fn excerpt(&self, number: usize, text: &str, passage: Range<usize>, now: Timestamp) -> String {
        let entry = &self.history.entries[number];
        let line = match text[..passage.start].matches('\n').count() {
            0 => String::new(),
            before => format!(", line {}", before + 1),
        };
        let (source, age) = (self.source(entry).replace(['"', '<', '>'], "'"), self.age(number, now));
        let text = quoted(text[passage].trim_end());
        format!("<quote {}{line}: {source}, {age} ago>\n{text}\n</quote>\n", entry.reference)
    }

    fn source(&self, entry: &Entry) -> String {
        let named = |ToolCall { tool, subject, names_path, .. }: &ToolCall| {
            // A path is told by its end.
            let subject = if *names_path { tail(subject, SOURCE_CHARS * 2 / 3) } else { subject };
            format!("{} {}", inline(tool, SOURCE_CHARS), inline(subject, SOURCE_CHARS))
        };
        let source = match (entry.kind, entry.call.as_deref()) {
            (Kind::Call, Some(call)) if call.names_path => format!("input of {}", named(call)),
            (Kind::Call, Some(call)) => format!("input of {}", inline(&call.tool, SOURCE_CHARS)),
            (_, Some(call)) => format!("result of {}", named(call)),
            (Kind::Brief, _) => "the leading agent".to_owned(),
            (Kind::Prompt, _) => "the user".to_owned(),
            (Kind::Reply, _) => "the assistant".to_owned(),
            _ => "a notice, skill or report".to_owned(),
        };
        if entry.undone { source + ", since taken back" } else { source }
    }

    fn age(&self, number: usize, now: Timestamp) -> String {
        let entries = &self.history.entries;
        match entries[number].at.map(|at| now.duration_since(at).as_mins().max(0)) {
            Some(minutes @ ..120) => format!("{minutes} min"),
            Some(minutes @ ..2880) => format!("{} h", minutes / 60),
            Some(minutes) => format!("{} days", minutes / 1440),
            None => format!("{} calls", entries[number + 1..].iter().filter(|entry| entry.kind == Kind::Call).count()),
        }
    }
}
