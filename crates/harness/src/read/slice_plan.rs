//! The tasks that a slice's plan lists.

use std::ops::Range;

use forge_sf::markdown::events;
use forge_sf::{Outline, entries};
use itertools::Itertools;
use pulldown_cmark::Event;
use regex::regex;

use super::{edited, item_text, list_items, one_line, plain_spaces, table};
use crate::reduce::abridge::PARSED_BYTES;

pub(crate) struct TaskEntry {
    pub id: String,
    pub title: String,
    pub ticked: bool,
    /// All that the plan says under this task.
    pub text: String,
}

/// The entries of the `<tasks>` block, else those that the Markdown lists.
pub(crate) fn tasks(plan: &str) -> Vec<TaskEntry> {
    let plan = &plain_spaces(plan);
    let from_block = |found: entries::Entry| entry(&item_text(found.text.lines().next()?), found.text, found.ticked);
    let mut tasks: Vec<_> = entries::entries(plan).filter_map(from_block).collect();
    if tasks.is_empty() {
        tasks.extend(pieces(plan).filter(|piece| regex!(r"(?-u:\b)[Tt][0-9]").is_match(piece)).flat_map(listed));
    }
    tasks.into_iter().unique_by(|task| task.id.clone()).collect()
}

/// The text in pieces that are small enough to parse, each ending before a top-level item if it can.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let window = &rest[..rest.floor_char_boundary(PARSED_BYTES)];
        let item = window.rfind("\n- ").filter(|_| window.len() < rest.len());
        let piece;
        (piece, rest) = rest.split_at(item.map_or(window.len(), |newline| newline + 1));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// The entries such as `- [ ] **T01: Title**`; failing those, headings or table rows that start with a task's id.
fn listed(plan: &str) -> Vec<TaskEntry> {
    let ticked = regex!(r"^\S+\s+\[[xX]\]");
    let outline = Outline::parse(plan);
    let from_item = |item: &str| entry(&item_text(item.lines().next()?), item, ticked.is_match(item));
    let below_heading = outline.find("Tasks").map_or(outline.body(), |section| &plan[section.body_start..]);
    let mut tasks: Vec<_> = list_items(below_heading).filter_map(from_item).collect();
    if tasks.is_empty() {
        let sections = outline.sections.iter();
        tasks.extend(sections.filter_map(|section| entry(&section.title, &plan[section.range.clone()], false)));
    }
    if tasks.is_empty() {
        let from_row = |row: &table::Row<'_>| entry(&row.cells.get(..2)?.join(": "), &row.cells.join(" | "), false);
        tasks.extend(table::rows(outline.body()).iter().filter_map(from_row));
    }
    tasks
}

fn entry(line: &str, text: &str, ticked: bool) -> Option<TaskEntry> {
    let found = regex!(r"(?i)^[*`\s]*(T[0-9]+[a-z]?)(?-u:\b)[*`]*\s*[:：—–.-]?\s*(.*)$").captures(line)?;
    let title = one_line(&regex!(r"\*\*|`est:[^`]*`|_\([^()]*\)_\s*$").replace_all(&found[2], ""));
    Some(TaskEntry { id: found[1].to_uppercase(), title, ticked, text: text.to_owned() })
}

/// The plan without its tick boxes, which change after every task and would break the cache for the next.
pub(crate) fn without_ticks(plan: &str) -> String {
    let plan = entries::as_markdown(plan);
    let with_space = |tick: Range<usize>| tick.start..tick.end + usize::from(plan[tick.end..].starts_with(' '));
    let ticks = events(&plan).filter(|(event, ..)| matches!(event, Event::TaskListMarker(_)));
    edited(&plan, ticks.map(|(_, tick, _)| (with_space(tick), "")))
}
