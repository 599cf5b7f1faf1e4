//! Dropping whole sections from a document that is too large.

use std::ops::Range;

use crate::read::chunks::Chunked;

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
    let (mut document, mut dropped) = (Chunked::parse(text, bytes), Vec::new());
    document.fill(None, bytes);
    document.name_dropped(None, &mut dropped);
    Truncated { text: document.render(), dropped }
}

/// The section `None` is the whole document.
impl Chunked<'_> {
    fn subsections(&self, section: Option<usize>) -> Vec<usize> {
        let below = section.map_or(0..self.outline.sections.len(), |section| self.outline.below(section));
        below.filter(|index| self.outline.sections[*index].parent == section).collect()
    }

    /// The chunks directly under a heading, or above the first.
    fn own(&self, section: Option<usize>) -> Range<usize> {
        let start = self.chunks.partition_point(|chunk| chunk.section < section);
        start..self.chunks.partition_point(|chunk| chunk.section <= section)
    }

    fn whole(&self, section: usize) -> Range<usize> {
        self.own(Some(section)).start..self.own(Some(self.outline.below(section).end)).start
    }

    fn fill(&mut self, section: Option<usize>, bytes: usize) {
        let (mut own, mut subsections) = (self.own(section), self.subsections(section));
        let size: usize = self.chunks[own.clone()].iter().map(|chunk| chunk.range.len()).sum();
        let is_worth_cutting = self.room > bytes / if size > bytes { 8 } else { 2 };
        if !self.take(own.clone()) && is_worth_cutting {
            // The subsections still get their turn.
            let spared = if subsections.is_empty() { 0 } else { self.room / 4 };
            self.room -= spared;
            let _ = own.all(|chunk| self.take(chunk..chunk + 1));
            self.room += spared;
        }
        subsections.retain(|subsection| !self.take(self.whole(*subsection)));
        subsections.into_iter().for_each(|too_large| self.fill(Some(too_large), bytes));
    }

    fn name_dropped(&self, section: Option<usize>, names: &mut Vec<String>) {
        let title = |section: usize| self.outline.sections[section].title.clone();
        if self.kept[self.own(section)].contains(&false) {
            names.push(format!("rest of {}", section.map_or_else(|| "the opening text".to_owned(), title)));
        }
        for subsection in self.subsections(section) {
            if self.kept[self.whole(subsection)].contains(&true) {
                self.name_dropped(Some(subsection), names);
            } else {
                names.push(title(subsection));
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
