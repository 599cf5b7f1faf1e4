//! A task's or slice's summary.
//!
//! Agents write the frontmatter, and often not as valid YAML (`- "Ready" log entry`). It is therefore read by
//! line: a key at the margin, and the items under it.

use forge_sf::Outline;
use itertools::Itertools;
use regex::regex;

use super::is_placeholder;

/// What distillation keeps, most useful first.
const ESSENTIALS: [&str; 4] = ["provides", "key_decisions", "key_files", "requires"];
/// Of no use to the next unit.
const BOOKKEEPING: [&str; 6] = ["id", "parent", "milestone", "duration", "completed_at", "drill_down_paths"];

pub(crate) struct Summary<'a> {
    fields: Vec<(String, Vec<String>)>,
    title: &'a str,
    prose: &'a str,
}

impl<'a> Summary<'a> {
    pub fn parse(text: &'a str) -> Self {
        let outline = Outline::parse(text);
        let opens = |start: usize| text[outline.body_start..start].trim().is_empty();
        let title = outline.sections.first().filter(|section| section.level == 1 && opens(section.range.start));
        let (title, prose) =
            text[outline.body_start..].split_at(title.map_or(0, |title| title.body_start - outline.body_start));
        Self { fields: fields(outline.frontmatter.unwrap_or_default()), title: title.trim(), prose: prose.trim() }
    }

    pub fn values(&self, key: &str) -> &[String] {
        self.fields.iter().find(|(name, _)| name == key).map_or(&[], |(_, values)| values)
    }

    /// All of it but bookkeeping and empty fields, with the essentials first.
    pub fn whole(&self) -> String {
        let is_news = |(key, values): &&(String, Vec<String>)| {
            let unblocked = key == "blocker_discovered" && values == &["false"];
            !(unblocked || ESSENTIALS.contains(&key.as_str()) || BOOKKEEPING.contains(&key.as_str()))
        };
        let others = self.fields.iter().filter(is_news).map(|(key, _)| key.as_str());
        self.render(ESSENTIALS.into_iter().chain(others), usize::MAX, self.prose)
    }

    /// The essentials without the prose, at most `items` of each. A summary that has none has only its prose to give.
    pub fn distilled(&self, items: usize) -> Option<String> {
        let has_any = ESSENTIALS.iter().any(|key| !self.values(key).is_empty());
        has_any.then(|| self.render(ESSENTIALS.into_iter(), items, ""))
    }

    fn render<'k>(&self, keys: impl Iterator<Item = &'k str>, items: usize, prose: &str) -> String {
        let fields = keys.map(|key| match self.values(key) {
            [] => String::new(),
            [only] => format!("{key}: {only}"),
            values if values.len() > items => {
                format!("{key} ({items} of {}):\n- {}", values.len(), values[..items].join("\n- "))
            }
            values => format!("{key}:\n- {}", values.join("\n- ")),
        });
        [self.title.to_owned()].into_iter().chain(fields).chain([prose.into()]).filter(|it| !it.is_empty()).join("\n\n")
    }
}

fn fields(frontmatter: &str) -> Vec<(String, Vec<String>)> {
    let key_line = regex!(r"^ ?([A-Za-z][A-Za-z0-9_ -]*?)\s*:(?:\s+(.*)|$)");
    /// Frontmatter with more keys than this is not a summary's; the rest joins the last key.
    const MAX_KEYS: usize = 100;
    let mut fields: Vec<(String, Vec<String>)> = Vec::new();
    let mut current = 0;
    for line in frontmatter.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(found) = key_line.captures(line).filter(|_| fields.len() < MAX_KEYS) {
            let key = found[1].to_lowercase().replace(['-', ' '], "_");
            current = fields.iter().position(|(name, _)| *name == key).unwrap_or(fields.len());
            if current == fields.len() {
                fields.push((key, Vec::new()));
            }
            let value = found.get(2).map_or("", |value| value.as_str().trim());
            fields[current].1.push(if matches!(value, "|" | ">" | "|-" | ">-") { "" } else { value }.to_owned());
            continue;
        }
        if fields.is_empty() {
            fields.push(("notes".to_owned(), Vec::new()));
        }
        let values = &mut fields[current].1;
        match (line.trim().strip_prefix("- "), values.last_mut()) {
            (None, Some(last)) => last.extend([" ", line.trim()]),
            (item, _) => values.push(item.unwrap_or(line).to_owned()),
        }
    }
    for (_, values) in &mut fields {
        *values = values.iter().flat_map(|value| items(value.trim())).filter(|item| !is_placeholder(item)).collect();
    }
    fields
}

/// The items of `[a, "b, c"]`, or the value itself without the quotes around it.
fn items(value: &str) -> Vec<String> {
    let item = regex!(r#"\s*("(?:[^"\\]|\\.)*"\s*(?:,|$)|'[^']*'\s*(?:,|$)|[^,]+,?)"#);
    match value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(list) => {
            item.find_iter(list).map(|item| unquote(item.as_str().trim().trim_end_matches(',').trim())).collect()
        }
        None => vec![unquote(value)],
    }
}

fn unquote(value: &str) -> String {
    let single = || {
        let inner = value.strip_prefix('\'')?.strip_suffix('\'')?;
        (!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))
    };
    serde_json::from_str(value).ok().or_else(single).unwrap_or_else(|| value.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUMMARY: &str = r#"---
id: S01
Provides:
  - "Ready" log entry
  - ["queue", "retries, with backoff"]
  - 'it''s quoted'
requires:
  - slice: S00
    provides: a store
key_files:
  - (none)
key-decisions: [use sled, never block]
affects: []
verification_result: passed
completed_at: 2026-01-01T10:00:00Z
---

# S01: Queue

It went well.
"#;

    #[test]
    fn frontmatter_that_is_not_yaml_still_arrives() {
        let summary = Summary::parse(SUMMARY);
        assert_eq!(
            summary.values("provides"),
            [r#""Ready" log entry"#, "queue", "retries, with backoff", "it's quoted"]
        );
        assert_eq!(summary.values("requires"), ["slice: S00 provides: a store"]);
        assert_eq!(summary.values("key_decisions"), ["use sled", "never block"]);
    }

    #[test]
    fn placeholders_and_bookkeeping_are_not_content() {
        let whole = Summary::parse(SUMMARY).whole();
        assert!(whole.starts_with("# S01: Queue") && whole.ends_with("verification_result: passed\n\nIt went well."));
        assert!(["none", "key_files", "affects", "2026"].iter().all(|noise| !whole.contains(noise)), "{whole}");
    }

    #[test]
    fn distilling_drops_the_prose_unless_there_is_nothing_else() {
        let distilled = Summary::parse(SUMMARY).distilled(usize::MAX).unwrap();
        assert!(distilled.contains("use sled") && !distilled.contains("went well"));
        assert_eq!(Summary::parse("# T01\n\nOnly prose.").distilled(usize::MAX), None);
    }
}
