//! Dropping whole sections from a document that is too large.

use std::ops::Range;

use crate::read::chunks::{Choice, Chunked};

#[derive(Debug, PartialEq, Eq)]
pub struct Truncated {
    pub text: String,
    /// The headings of the sections that are gone, and `rest of X` for one that was cut.
    pub dropped: Vec<String>,
}

/// Keeps whole sections, from the top, within `bytes`.
///
/// A section that does not fit gives way to its subsections. Text with no deeper heading is cut, between
/// paragraphs, items or rows, only if it could never fit or if half the room would otherwise go unused.
pub fn truncate(text: &str, bytes: usize) -> Truncated {
    let document = Chunked::parse(text);
    let sections = &document.outline.sections;
    let mut children = vec![Vec::new(); sections.len() + 1];
    for (index, parent) in document.parents.iter().enumerate() {
        children[parent.map_or(0, |parent| parent + 1)].push(index);
    }
    let mut cutter = Cutter { document: &document, children: &children, choice: Choice::new(&document, bytes), bytes };
    cutter.fill(None);
    let mut dropped = Vec::new();
    cutter.name_dropped(None, &mut dropped);
    Truncated { text: cutter.choice.render(), dropped }
}

struct Cutter<'a> {
    document: &'a Chunked<'a>,
    /// The top sections, then each section's subsections.
    children: &'a [Vec<usize>],
    choice: Choice<'a>,
    bytes: usize,
}

impl<'a> Cutter<'a> {
    fn subsections(&self, section: Option<usize>) -> &'a [usize] {
        &self.children[section.map_or(0, |section| section + 1)]
    }

    /// The chunks directly under a heading, or above the first.
    fn own(&self, section: Option<usize>) -> Range<usize> {
        let chunks = &self.document.chunks;
        chunks.partition_point(|chunk| chunk.section < section)
            ..chunks.partition_point(|chunk| chunk.section <= section)
    }

    fn whole(&self, section: usize) -> Range<usize> {
        let last =
            std::iter::successors(Some(section), |section| self.subsections(Some(*section)).last().copied()).last();
        self.own(Some(section)).start..self.own(last).end
    }

    fn fill(&mut self, section: Option<usize>) {
        let own = self.own(section);
        let is_worth_cutting = self.choice.room > self.bytes / if self.size(&own) > self.bytes { 8 } else { 2 };
        if !self.choice.take(own.clone()) && is_worth_cutting {
            // The subsections still get their turn.
            let spared = if self.subsections(section).is_empty() { 0 } else { self.choice.room / 4 };
            self.choice.room -= spared;
            let _ = own.into_iter().all(|chunk| self.choice.take(chunk..chunk + 1));
            self.choice.room += spared;
        }
        let subsections = self.subsections(section).iter().copied();
        let too_large: Vec<_> = subsections.filter(|subsection| !self.choice.take(self.whole(*subsection))).collect();
        for subsection in too_large {
            self.fill(Some(subsection));
        }
    }

    fn size(&self, chunks: &Range<usize>) -> usize {
        self.document.chunks[chunks.clone()].iter().map(|chunk| chunk.range.len()).sum()
    }

    fn name_dropped(&self, section: Option<usize>, names: &mut Vec<String>) {
        let title = |section: usize| self.document.outline.sections[section].title.clone();
        if self.choice.kept[self.own(section)].contains(&false) {
            names.push(format!("rest of {}", section.map_or_else(|| "the opening text".to_owned(), title)));
        }
        for subsection in self.subsections(section) {
            if self.choice.kept[self.whole(*subsection)].contains(&true) {
                self.name_dropped(Some(*subsection), names);
            } else {
                names.push(title(*subsection));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_whole_sections_and_names_them() {
        let text =
            format!("# T\n\n## A\n\none\n\n## B\n\n{}\n\n## C\n\n```\n## not a heading\n```\n", "two ".repeat(12));
        let cut = truncate(&text, 70);
        assert_eq!(cut.text, "# T\n## A\n\none\n\n## C\n\n```\n## not a heading\n```\n");
        assert_eq!(cut.dropped, ["B"]);
    }

    #[test]
    fn goes_down_to_deeper_headings() {
        let parts: String =
            (0..300).map(|number| format!("### Part {number}\n\n{}end\n\n", "word ".repeat(148))).collect();
        let cut = truncate(&format!("## Findings\n\n{parts}"), 20_000);
        let kept = cut.text.matches("### Part").count();
        assert!(kept >= 25 && cut.text.len() <= 20_000);
        assert_eq!((cut.text.matches("end\n").count(), cut.dropped.len()), (kept, 300 - kept));
    }

    #[test]
    fn text_without_headings_is_cut_between_sentences() {
        let cut = truncate(&"这是一个很长的句子。".repeat(500), 3000);
        assert!(cut.text.len() > 2000 && cut.text.ends_with('。'));
        assert_eq!(cut.dropped, ["rest of the opening text"]);
    }
}
