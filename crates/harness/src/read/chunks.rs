//! A document as small pieces under its headings, and a choice of pieces that fits a size.

use std::collections::HashSet;
use std::ops::Range;

use forge_sf::Outline;
use forge_sf::markdown::events;
use itertools::Itertools;
use pulldown_cmark::{Event, Tag};

/// A longer paragraph or list item is split into lines, and then sentences.
const MAX_CHUNK_BYTES: usize = 1000;

/// A paragraph, top-level list item, table row or code block.
pub(crate) struct Chunk {
    pub range: Range<usize>,
    /// The heading directly above.
    pub section: Option<usize>,
    /// For a row, its table's head.
    head: Option<Range<usize>>,
}

/// The chunks, table heads and headings cover the whole text. Those that are kept never take more than the room given.
pub(crate) struct Chunked<'a> {
    pub outline: Outline<'a>,
    pub chunks: Vec<Chunk>,
    pub kept: Vec<bool>,
    /// The headings and table heads without which the kept chunks make no sense.
    frames: HashSet<Range<usize>>,
    pub room: usize,
}

impl<'a> Chunked<'a> {
    pub fn parse(text: &'a str, room: usize) -> Self {
        let outline = Outline::parse(text);
        let frontmatter = Chunk { range: 0..outline.body_start, section: None, head: None };
        let mut chunks = Vec::from_iter(outline.frontmatter.map(|_| frontmatter));
        let first_heading = outline.sections.first().map_or(text.len(), |section| section.range.start);
        split(text, outline.body_start..first_heading, None, &mut chunks);
        for (index, section) in outline.sections.iter().enumerate() {
            let before = chunks.len();
            split(text, section.body_start..section.own_end, Some(index), &mut chunks);
            if chunks.len() == before && section.own_end == section.range.end {
                chunks.push(Chunk { range: section.body_start..section.own_end, section: Some(index), head: None });
            }
        }
        Self { outline, kept: vec![false; chunks.len()], chunks, frames: HashSet::new(), room }
    }

    /// Keeps all of these chunks if they fit, else none.
    pub fn take(&mut self, indices: Range<usize>) -> bool {
        let (Outline { text, sections, .. }, mut frames, mut cost) = (&self.outline, HashSet::new(), 0);
        // A piece that stops in mid-line needs a line end after it.
        let size = |range: Range<usize>| range.len() + usize::from(!text[..range.end].ends_with('\n'));
        for chunk in indices.clone().filter(|index| !self.kept[*index]).map(|index| &self.chunks[index]) {
            let above = std::iter::successors(chunk.section, |index| sections[*index].parent);
            let frame = above.map(|at| sections[at].range.start..sections[at].body_start).chain(chunk.head.clone());
            let new = frame.filter(|range| !self.frames.contains(range) && frames.insert(range.clone()));
            cost += new.chain([chunk.range.clone()]).map(size).sum::<usize>();
            if cost > self.room {
                return false;
            }
        }
        self.room -= cost;
        self.frames.extend(frames);
        self.kept[indices].fill(true);
        true
    }

    /// The kept text in its original order.
    pub fn render(&self) -> String {
        let kept = self.chunks.iter().zip(&self.kept).filter(|(_, kept)| **kept).map(|(chunk, _)| &chunk.range);
        let (mut text, mut end) = (String::new(), 0);
        for range in kept.chain(&self.frames).sorted_by_key(|range| (range.start, range.end)) {
            if range.start != end && !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&self.outline.text[range.clone()]);
            end = range.end;
        }
        text
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Prose,
    Code,
    Head,
    Row,
}

fn split(text: &str, within: Range<usize>, section: Option<usize>, chunks: &mut Vec<Chunk>) {
    let source = &text[within.clone()];
    let mut starts: Vec<(usize, Block)> = Vec::new();
    let mut fence_end = 0;
    for (event, range, depth) in events(source) {
        let block = match (&event, depth) {
            (Event::Start(Tag::Table(_)), 0) => Some(Block::Head),
            (Event::Start(Tag::TableRow), 1) => Some(Block::Row),
            (Event::Start(Tag::List(_)), 0) => None,
            (Event::Start(Tag::CodeBlock(_)), _) => Some(Block::Code),
            (Event::Start(_), 0) | (Event::Start(Tag::Item), 1) => Some(Block::Prose),
            (Event::Start(_) | Event::Text(_), _) if range.start >= fence_end => {
                starts.last().filter(|(_, block)| *block == Block::Code).map(|_| Block::Prose)
            }
            _ => None,
        };
        if let Some(block) = block {
            let line_start = source[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
            starts.pop_if(|(start, _)| *start == line_start);
            starts.push((if starts.is_empty() { 0 } else { line_start }, block));
            fence_end = if block == Block::Code { range.end } else { fence_end };
        }
    }
    if starts.is_empty() && !source.trim().is_empty() {
        starts.push((0, Block::Prose));
    }
    let mut head = None;
    for (index, (start, block)) in starts.iter().enumerate() {
        let next = starts.get(index + 1);
        let range = within.start + start..next.map_or(within.end, |(next, _)| within.start + next);
        match block {
            Block::Head if next.is_some_and(|(_, block)| *block == Block::Row) => head = Some(range),
            Block::Row => chunks.push(Chunk { range, section, head: head.clone() }),
            Block::Code | Block::Head => chunks.push(Chunk { range, section, head: None }),
            Block::Prose => chunks.extend(pieces(text, range).map(|range| Chunk { range, section, head: None })),
        }
    }
}

/// Splits prose at the last line end, sentence end or space that keeps each piece small.
fn pieces(text: &str, mut rest: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let source = &text[rest.clone()];
        let window = &source[..source.floor_char_boundary(MAX_CHUNK_BYTES)];
        let after = |mark: &str| window.rfind(mark).filter(|at| *at > MAX_CHUNK_BYTES / 8).map(|at| at + mark.len());
        let length = if window.len() == source.len() {
            source.len()
        } else {
            ["\n", ". ", "。", " "].into_iter().find_map(after).unwrap_or(window.len())
        };
        let piece = rest.start..rest.start + length;
        rest.start = piece.end;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
