//! The `<tasks>` block of a slice's plan, in which each entry is a task's whole plan.
//!
//! It is read by line: no blank line follows the tag, so Markdown sees only HTML.

use regex::regex;

pub struct Entry<'a> {
    pub id: &'a str,
    pub ticked: bool,
    /// From its bullet to the next entry's.
    pub text: &'a str,
}

/// What comes before the block, what is in it, and what follows.
fn block(plan: &str) -> Option<[&str; 3]> {
    let opening = regex!(r"(?im-u)^ {0,3}<tasks>[ \t]*$").find(plan)?;
    let rest = &plan[opening.end()..];
    let closing = regex!(r"(?im-u)^ ?</tasks>[ \t]*$").find(rest).map_or(rest.len()..rest.len(), |found| found.range());
    Some([&plan[..opening.start()], &rest[..closing.start], &rest[closing.end..]])
}

/// None if the plan has no such block.
pub fn entries(plan: &str) -> impl Iterator<Item = Entry<'_>> {
    let entry = regex!(r"(?m)^[-*+][ \u{a0}]+\[([ xX\u{a0}])\][ \u{a0}]+\*\*([Tt][0-9][0-9A-Za-z.]*)");
    let [_, block, _] = block(plan).unwrap_or_default();
    let mut starts = entry.captures_iter(block).peekable();
    std::iter::from_fn(move || {
        let found = starts.next()?;
        let end = starts.peek().map_or(block.len(), |next| next.get_match().start());
        let text = block[found.get_match().start()..end].trim_end();
        Some(Entry { id: found.get(2)?.as_str(), ticked: found[1].eq_ignore_ascii_case("x"), text })
    })
}

/// The plan with its block as a `## Tasks` section.
pub fn as_markdown(plan: &str) -> String {
    block(plan).map_or_else(|| plan.to_owned(), |[before, block, after]| format!("{before}## Tasks\n{block}{after}"))
}

impl Entry<'_> {
    /// What it says, in the sections of a task's plan file.
    pub(super) fn as_plan(&self) -> String {
        let mut lines = self.text.lines().map(|line| line.strip_prefix("  ").unwrap_or(line));
        let title = lines.next().and_then(|line| line.split_once(']')).unwrap_or_default().1;
        let (mut description, mut sections) = (String::new(), String::new());
        for line in lines {
            match line.strip_prefix("- ").and_then(|line| line.split_once(':')) {
                Some((label, files)) if label.eq_ignore_ascii_case("files") => {
                    sections += &format!("\n## Files\n\n-{}\n", files.replace(',', "\n- "));
                }
                Some((label, command)) if label.eq_ignore_ascii_case("verify") => {
                    sections += &format!("\n## Verification\n\n{}\n", command.trim());
                }
                _ if sections.is_empty() => description.extend([line, "\n"]),
                _ => sections.extend([line, "\n"]),
            }
        }
        format!("#{title}\n\n{description}{sections}")
    }
}
