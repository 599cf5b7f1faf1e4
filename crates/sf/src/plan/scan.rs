//! One pass over a plan's Markdown.

use std::collections::BTreeSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::paths;
use crate::markdown::{self, Outline, Section};

/// The parts of a plan that are measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Description,
    Steps,
    Files,
}

impl Part {
    /// `Steps`, `STEPS:` and `Steps (in order)` all name one part.
    fn named(title: &str) -> Option<Self> {
        let name = title.split(['(', '（', ':', '：']).next().unwrap_or_default().to_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["description"] | ["描述" | "说明"] => Some(Self::Description),
            ["steps"] | ["步骤"] => Some(Self::Steps),
            ["files"] | ["files", "likely", "touched"] | ["expected", "output" | "outputs"] | ["文件" | "预期输出"] => {
                Some(Self::Files)
            }
            _ => None,
        }
    }

    /// The part that a list is, when the line before it is only a label such as `**Steps:**`.
    fn labelling(before: &str) -> Option<Self> {
        let label = before.trim_end().lines().next_back().filter(|line| line.ends_with([':', '：', '*']))?;
        Self::named(label).filter(|part| *part != Self::Description)
    }
}

pub struct Scan<'a> {
    pub outline: Outline<'a>,
    /// For each part, the bytes below the headings that name it, or failing those the labels. They never overlap.
    parts: [Vec<Range<usize>>; 3],
    /// Where each item that is in no other starts.
    top_items: Vec<usize>,
    numbered_items: usize,
    code_spans: Vec<Range<usize>>,
    pub code_blocks: usize,
    /// There is more than a title.
    pub has_content: bool,
}

impl<'a> Scan<'a> {
    pub fn of(body: &'a str) -> Self {
        let outline = Outline::of_body(body);
        let mut parts = [Part::Description, Part::Steps, Part::Files].map(|part| {
            let sections = outline.outermost(|section| Part::named(&section.title) == Some(part));
            Vec::from_iter(sections.map(|(_, section)| section.body_start..section.range.end))
        });
        let is_headed = parts.each_ref().map(|ranges| !ranges.is_empty());
        let (mut top_items, mut numbered_items, mut code_spans, mut code_blocks) = (Vec::new(), 0, Vec::new(), 0);
        let (mut lists, mut heading_end, mut has_content) = (Vec::new(), 0, false);
        for (event, range, _) in markdown::events(body) {
            has_content |= range.start >= heading_end && matches!(event, Event::Text(_) | Event::Code(_));
            match event {
                Event::Start(Tag::Heading { .. }) => heading_end = range.end,
                Event::Start(Tag::List(first_number)) => {
                    let labelled = lists.is_empty().then(|| Part::labelling(&body[..range.start])).flatten();
                    if let Some(part) = labelled.filter(|part| !is_headed[*part as usize]) {
                        parts[part as usize].push(range);
                    }
                    lists.push(first_number.is_some());
                }
                Event::End(TagEnd::List(_)) => drop(lists.pop()),
                Event::Start(Tag::Item) => {
                    top_items.extend((lists.len() == 1).then_some(range.start));
                    numbered_items += usize::from(lists.last() == Some(&true));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => code_blocks += 1,
                Event::Code(_) => code_spans.push(range),
                _ => {}
            }
        }
        Self { outline, parts, top_items, numbered_items, code_spans, code_blocks, has_content }
    }

    /// Top-level items under `Steps`, or its subheadings if they are the steps. Else the numbered items.
    pub fn steps(&self) -> usize {
        let ranges = &self.parts[Part::Steps as usize];
        let is_under_steps = |at: usize| {
            ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.contains(&at))
        };
        let listed = self.top_items.iter().filter(|start| is_under_steps(**start)).count();
        let headed = self.outline.sections.iter().filter(|section| is_under_steps(section.range.start)).count();
        if listed + headed == 0 { self.numbered_items } else { listed.max(headed) }
    }

    /// The paths under `Expected Output` or `Files`, else those in code spans.
    pub fn files(&self) -> BTreeSet<String> {
        let text = self.outline.text;
        let lines = self.parts[Part::Files as usize].iter().flat_map(|range| text[range.clone()].lines());
        let listed: BTreeSet<_> = lines.flat_map(listed_paths).collect();
        if !listed.is_empty() {
            return listed;
        }
        self.code_spans.iter().flat_map(|span| paths::within(&text[span.clone()])).collect()
    }

    /// `Description`, else the text between the title and the first section.
    pub fn description(&self) -> &'a str {
        let text = self.outline.text;
        let is_title = |first: &Section| {
            Part::named(&first.title).is_none() && (first.level == 1 || text[..first.range.start].trim().is_empty())
        };
        let range = match (self.parts[Part::Description as usize].first(), self.outline.sections.first()) {
            (Some(range), _) => range.clone(),
            (None, Some(title)) if is_title(title) => title.body_start..title.own_end,
            (None, first) => 0..first.map_or(text.len(), |section| section.range.start),
        };
        text[range].trim()
    }
}

/// The paths that one line of a list of files names. What follows a dash is a remark, unless nothing came before it.
fn listed_paths(line: &str) -> Vec<String> {
    let line = line.trim().trim_start_matches(['-', '*', '+', '|']).replace("**", " ").replace('|', " ");
    let in_spans_or_words = |text: &str| text.split('`').flat_map(paths::within).collect::<Vec<_>>();
    let subject =
        [" — ", " – ", " - ", " -- "].iter().filter_map(|dash| line.find(dash)).min().map_or(&*line, |at| &line[..at]);
    Some(in_spans_or_words(subject)).filter(|paths| !paths.is_empty()).unwrap_or_else(|| in_spans_or_words(&line))
}
