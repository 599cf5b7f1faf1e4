//! The outline of a Markdown file: its frontmatter, and its sections with their place in the text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The parser for every artifact. Give it a body without frontmatter.
pub fn parser(body: &str) -> Parser<'_> {
    Parser::new_ext(body, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS)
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
        let body = &text[body_start..];
        let mut sections: Vec<Section> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let (mut depth, mut in_heading) = (0usize, false);
        for (event, range) in parser(body).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                    let (level, start) = (level as u8, body_start + range.start);
                    while let Some(closed) = open.pop_if(|index| sections[*index].level >= level) {
                        sections[closed].range.end = start;
                    }
                    if let Some(previous) = sections.last_mut() {
                        previous.own_end = start;
                    }
                    open.push(sections.len());
                    sections.push(Section {
                        level,
                        title: String::new(),
                        range: start..text.len(),
                        body_start: body_start + range.end,
                        own_end: text.len(),
                    });
                    (depth, in_heading) = (1, true);
                }
                Event::Start(_) => depth += 1,
                Event::End(end) => {
                    depth -= 1;
                    in_heading &= !matches!(end, TagEnd::Heading(_));
                }
                Event::Text(words) | Event::Code(words) if in_heading => {
                    sections.last_mut().into_iter().for_each(|section| section.title.push_str(&words));
                }
                Event::SoftBreak if in_heading => {
                    sections.last_mut().into_iter().for_each(|section| section.title.push(' '))
                }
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

    /// The text below a heading, subsections included.
    pub fn content(&self, section: &Section) -> &'a str {
        &self.text[section.body_start..section.range.end]
    }
}

/// The source of each top-level list item in `body`, marker and nested lines included.
pub fn list_items(body: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut depth = 0usize;
    for (event, range) in parser(body).into_offset_iter() {
        match event {
            Event::Start(Tag::Item) => {
                if depth == 0 {
                    items.push(body[range].trim());
                }
                depth += 1;
            }
            Event::End(TagEnd::Item) => depth -= 1,
            _ => {}
        }
    }
    items
}
