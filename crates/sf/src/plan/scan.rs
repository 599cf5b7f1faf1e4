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

struct Item {
    start: usize,
    is_top_level: bool,
    is_numbered: bool,
}

pub struct Scan<'a> {
    outline: Outline<'a>,
    /// The bytes below each heading that names a part, or failing those each label. Those of one part never overlap.
    parts: Vec<(Part, Range<usize>)>,
    items: Vec<Item>,
    code_spans: Vec<Range<usize>>,
    pub code_blocks: usize,
    /// There is more than a title.
    pub has_content: bool,
    pub has_structure: bool,
}

impl<'a> Scan<'a> {
    pub fn of(body: &'a str) -> Self {
        let outline = Outline::of_body(body);
        let mut parts: Vec<(Part, Range<usize>)> = Vec::new();
        let mut ends = [0; 3];
        for section in &outline.sections {
            if let Some(part) = Part::named(&section.title).filter(|part| ends[*part as usize] <= section.range.start) {
                ends[part as usize] = section.range.end;
                parts.push((part, section.body_start..section.range.end));
            }
        }

        let (mut items, mut code_spans, mut code_blocks) = (Vec::new(), Vec::new(), 0);
        let mut lists = Vec::new();
        let (mut in_heading, mut has_content) = (false, false);
        for (event, range) in markdown::parser(body).into_offset_iter() {
            has_content |= !in_heading && matches!(event, Event::Text(_) | Event::Code(_));
            match event {
                Event::Start(Tag::Heading { .. }) => in_heading = true,
                Event::End(TagEnd::Heading(_)) => in_heading = false,
                Event::Start(Tag::List(first_number)) => {
                    let labelled = lists.is_empty().then(|| Part::labelling(&body[..range.start])).flatten();
                    parts.extend(labelled.filter(|part| ends[*part as usize] == 0).map(|part| (part, range)));
                    lists.push(first_number.is_some());
                }
                Event::End(TagEnd::List(_)) => drop(lists.pop()),
                Event::Start(Tag::Item) => {
                    items.push(Item {
                        start: range.start,
                        is_top_level: lists.len() == 1,
                        is_numbered: lists.last() == Some(&true),
                    });
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => code_blocks += 1,
                Event::Code(_) => code_spans.push(range),
                _ => {}
            }
        }
        let has_structure = !outline.sections.is_empty();
        Self { outline, parts, items, code_spans, code_blocks, has_content, has_structure }
    }

    fn ranges(&self, part: Part) -> Vec<Range<usize>> {
        self.parts.iter().filter(|(other, _)| *other == part).map(|(_, range)| range.clone()).collect()
    }

    /// Top-level items under `Steps`, or its subheadings if they are the steps. Else the numbered items.
    pub fn steps(&self) -> usize {
        let ranges = self.ranges(Part::Steps);
        let is_under_steps = |at: usize| {
            ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.contains(&at))
        };
        let top_level = || self.items.iter().filter(|item| item.is_top_level);
        let listed = top_level().filter(|item| is_under_steps(item.start)).count();
        let headed = self.outline.sections.iter().filter(|section| is_under_steps(section.range.start)).count();
        match listed.max(headed) {
            0 => self.items.iter().filter(|item| item.is_numbered).count(),
            steps => steps,
        }
    }

    /// The paths under `Expected Output` or `Files`, else those in code spans.
    pub fn files(&self) -> BTreeSet<String> {
        let text = self.outline.text;
        let lines = self.ranges(Part::Files).into_iter().flat_map(|range| text[range].lines());
        let listed: BTreeSet<_> = lines.flat_map(listed_paths).collect();
        if !listed.is_empty() {
            return listed;
        }
        self.code_spans.iter().flat_map(|span| paths::within(&text[span.clone()])).collect()
    }

    /// `Description`, else the text between the title and the first section.
    pub fn description(&self) -> &'a str {
        let text = self.outline.text;
        let is_title = |first: &&Section| {
            Part::named(&first.title).is_none() && (first.level == 1 || text[..first.range.start].trim().is_empty())
        };
        let range = self.ranges(Part::Description).into_iter().next().unwrap_or_else(|| {
            let first = self.outline.sections.first();
            match first.filter(is_title) {
                Some(title) => title.body_start..title.own_end,
                None => 0..first.map_or(text.len(), |section| section.range.start),
            }
        });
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
