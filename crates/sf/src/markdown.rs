//! The outline of a Markdown file: its frontmatter, and its sections with their place in the text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

/// The parser for every artifact. Give it a body without frontmatter.
pub fn parser(body: &str) -> Parser<'_> {
    Parser::new_ext(body, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS)
}

/// The parser's events, each with its place in `body` and the number of elements that are open before it.
pub fn events(body: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>, usize)> {
    parser(body).into_offset_iter().scan(0, |depth, (event, range)| {
        let open = *depth;
        *depth = open + usize::from(matches!(event, Event::Start(_))) - usize::from(matches!(event, Event::End(_)));
        Some((event, range, open))
    })
}

/// Whether the first line that is not blank is `---`.
pub fn opens_frontmatter(text: &str) -> bool {
    text.trim_start().lines().next().is_some_and(|line| line.trim() == "---")
}

/// Splits off the text between a leading pair of `---` lines, valid YAML or not. The rest is the body.
pub fn split_frontmatter(text: &str) -> (Option<&str>, &str) {
    let mut lines = text.trim_start().split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim() == "---") else { return (None, text) };
    let start = text.len() - text.trim_start().len() + opening.len();
    let mut end = start;
    for line in lines {
        if matches!(line.trim_end(), "---" | "...") {
            return (Some(&text[start..end]), &text[end + line.len()..]);
        }
        end += line.len();
    }
    (None, text)
}

/// A heading and what it governs. Ranges are bytes of the whole text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// 1 for `#`, 2 for `##`, and so on.
    pub level: u8,
    /// The heading without its markup.
    pub title: String,
    /// From the heading up to the next one of the same or a higher level.
    pub range: Range<usize>,
    /// Where the text below the heading starts.
    pub body_start: usize,
    /// Where the next heading of any level starts.
    pub own_end: usize,
    /// The index of the section that it is part of.
    pub parent: Option<usize>,
}

impl Section {
    /// Whether the title is `name`, in any case, with or without a closing colon.
    pub fn is(&self, name: &str) -> bool {
        let words = self.title.trim_end_matches([':', '：']).split_whitespace();
        words.map(str::to_lowercase).eq(name.split_whitespace().map(str::to_lowercase))
    }
}

#[derive(Clone, Debug)]
pub struct Outline<'a> {
    pub text: &'a str,
    pub frontmatter: Option<&'a str>,
    /// Where the text after the frontmatter starts.
    pub body_start: usize,
    /// In the order written. Headings inside lists, quotes and code do not count.
    pub sections: Vec<Section>,
}

impl<'a> Outline<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (frontmatter, body) = split_frontmatter(text);
        Self::new(text, frontmatter, text.len() - body.len())
    }

    /// For text whose frontmatter is already split off.
    pub fn of_body(body: &'a str) -> Self {
        Self::new(body, None, 0)
    }

    fn new(text: &'a str, frontmatter: Option<&'a str>, body_start: usize) -> Self {
        let mut sections: Vec<Section> = Vec::new();
        for (event, range, depth) in events(&text[body_start..]) {
            let (start, end) = (body_start + range.start, body_start + range.end);
            match (event, sections.last_mut().filter(|section| start < section.body_start)) {
                (Event::Start(Tag::Heading { level, .. }), _) if depth == 0 => {
                    let (level, mut parent) = (level as u8, sections.len().checked_sub(1));
                    sections.last_mut().into_iter().for_each(|previous| previous.own_end = start);
                    while let Some(closed) = parent.filter(|index| sections[*index].level >= level) {
                        (sections[closed].range.end, parent) = (start, sections[closed].parent);
                    }
                    let (range, own_end) = (start..text.len(), text.len());
                    sections.push(Section { level, title: String::new(), range, body_start: end, own_end, parent });
                }
                (Event::Text(words) | Event::Code(words), Some(heading)) => heading.title.push_str(&words),
                (Event::SoftBreak, Some(heading)) => heading.title.push(' '),
                _ => {}
            }
        }
        Self { text, frontmatter, body_start, sections }
    }

    /// Everything after the frontmatter.
    pub fn body(&self) -> &'a str {
        &self.text[self.body_start..]
    }

    /// The first section with this title, at any level.
    pub fn find(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.is(name))
    }

    /// The sections that are `wanted` and in no other that is, with their indices.
    pub fn outermost(&self, wanted: impl Fn(&Section) -> bool) -> impl Iterator<Item = (usize, &Section)> {
        let next = move |from: usize| self.sections.iter().enumerate().skip(from).find(|(_, section)| wanted(section));
        std::iter::successors(next(0), move |(index, _)| next(self.below(*index).end))
    }

    /// The text below a heading, subsections included.
    pub fn content(&self, section: &Section) -> &'a str {
        &self.text[section.body_start..section.range.end]
    }

    /// The text between a heading and the next of any level.
    pub fn own(&self, section: &Section) -> &'a str {
        &self.text[section.body_start..section.own_end]
    }

    /// The indices of the sections within one, at any depth.
    pub fn below(&self, section: usize) -> Range<usize> {
        section + 1..self.sections.partition_point(|other| other.range.start < self.sections[section].range.end)
    }
}
