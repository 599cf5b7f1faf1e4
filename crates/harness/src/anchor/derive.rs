//! Making an anchor from what a phase wrote, and putting one into words.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::anchor::{Anchor, AnchorPhase};
use forge_sf::markdown::{list_items, parser};
use forge_sf::{Milestone, Outline, UnitId};
use pulldown_cmark::{Event, Tag};
use regex::Regex;

use crate::read::roadmap::Roadmap;
use crate::read::{clip, field, is_placeholder, item_text, one_line, pattern, plain_spaces, slice_plan, table};
use crate::reduce::abridge::{PARSED_BYTES, abridge};
use crate::{Error, Files, Query};

/// An anchor is a reminder of the artifact, not a copy of it.
const MAX_POINTS: usize = 6;
const MAX_STEPS: usize = 30;
const MAX_POINT_BYTES: usize = 280;

/// The headings under which each field is found. The first pattern that finds anything decides.
static DECISIONS: [LazyLock<Regex>; 3] = [
    pattern!(r"(?i)recommendation|decision|^(?:the |proposed |chosen )?(?:approach|solution)|建议|推荐|决策|决定|结论"),
    pattern!(r"(?i)recommended|conclusion|strategy|方案|策略"),
    pattern!(r"(?i)constraints|what not to do|约束"),
];
static BLOCKERS: LazyLock<Regex> =
    pattern!(r"(?i)blocker|open (?:risk|question|issue)|^(?:key )?risks?\b|unknowns|阻塞|风险|待解决");
static NEXT_STEPS: [LazyLock<Regex>; 2] = [
    pattern!(
        r"(?i)^(?:tasks|slices|steps|任务)\W*$|next steps|(?:build|implementation) order|task (?:decomposition|breakdown)|implementation plan|下一步|顺序|步骤"
    ),
    pattern!(r"(?i)^must.haves|必须"),
];
static INTENT: LazyLock<Regex> = pattern!(r"(?i)^(?:goal|vision|summary|overview|目标|摘要|概述)");

/// The anchor that a phase's own work gives for a milestone or slice, or `None` if it left no artifact.
/// Its phase, ids and time are unset.
pub fn from_artifact(files: &dyn Files, phase: AnchorPhase, id: &UnitId) -> Result<Option<Anchor>, Error> {
    let subject = phase.subject(id)?;
    let milestone = Milestone::of(files, id)?;
    let read =
        |path: &str| files.read(path).map(|text| text.map(|text| abridge(text, &Query::default(), PARSED_BYTES)));
    let Some(artifact) = read(&milestone.artifact(&subject, phase.kind()))? else { return Ok(None) };
    let mut anchor = derive(phase, &plain_spaces(&artifact));
    if phase == AnchorPhase::PlanSlice && anchor.next_steps.is_empty() {
        for file in milestone.task_files(&subject, "PLAN")?.into_iter().take(MAX_STEPS) {
            let plan = read(&file.path)?.unwrap_or_default();
            anchor
                .next_steps
                .push(Outline::parse(&plan).sections.first().map_or(file.task, |title| brief(&title.title)));
        }
    }
    Ok(Some(anchor))
}

fn derive(phase: AnchorPhase, artifact: &str) -> Anchor {
    let outline = Outline::parse(artifact);
    let labelled = |names: &[&str]| names.iter().find_map(|name| field(outline.body(), name));
    let listed: Vec<String> = match phase {
        AnchorPhase::PlanMilestone => Roadmap::parse(artifact)
            .slices
            .iter()
            .map(|slice| described(&slice.id, &slice.title, &slice.outcome))
            .collect(),
        AnchorPhase::PlanSlice => {
            slice_plan::tasks(artifact).iter().map(|task| described(&task.id, &task.title, "")).collect()
        }
        AnchorPhase::ResearchMilestone | AnchorPhase::ResearchSlice => Vec::new(),
    };
    let recommended = labelled(&["Primary recommendation", "Recommendation", "Decision", "建议"]);
    let decisions = DECISIONS.iter().map(|headings| points(&outline, headings)).find(|points| !points.is_empty());
    let unlisted =
        NEXT_STEPS.iter().map(|headings| tidy(points(&outline, headings), MAX_POINTS)).find(|steps| !steps.is_empty());
    let title = outline.sections.first().map(|section| section.title.clone());
    let intent =
        labelled(&["Goal", "Vision", "目标"]).or_else(|| points(&outline, &INTENT).into_iter().next()).or(title);
    Anchor {
        intent: brief(&intent.unwrap_or_default()),
        decisions: tidy(recommended.into_iter().chain(decisions.unwrap_or_default()).collect(), MAX_POINTS),
        blockers: tidy(points(&outline, &BLOCKERS), MAX_POINTS),
        next_steps: if listed.is_empty() { unlisted.unwrap_or_default() } else { tidy(listed, MAX_STEPS) },
        ..Anchor::default()
    }
}

/// The anchor with each field that the caller gave in place of the artifact's.
pub fn overlay(given: Anchor, derived: Anchor) -> Anchor {
    let either = |given: Vec<String>, derived| if given.is_empty() { derived } else { given };
    Anchor {
        intent: if given.intent.trim().is_empty() { derived.intent } else { given.intent },
        decisions: either(given.decisions, derived.decisions),
        blockers: either(given.blockers, derived.blockers),
        next_steps: either(given.next_steps, derived.next_steps),
        ..given
    }
}

/// The anchor as a prompt holds it: without its time, which would break the cache.
pub(crate) fn render(phase: AnchorPhase, anchor: &Anchor) -> String {
    let lists = [
        ("Decisions", &anchor.decisions),
        ("Blockers and risks", &anchor.blockers),
        ("Next steps", &anchor.next_steps),
    ];
    let lists = lists.iter().filter(|(_, items)| !items.is_empty()).map(|(title, items)| {
        items.iter().fold(format!("## {title}\n"), |text, item| text + "- " + &one_line(item) + "\n")
    });
    format!(
        "{}\n{}",
        format!("Handed over by {phase}: {}", one_line(&anchor.intent)).trim_end(),
        lists.collect::<String>()
    )
}

/// Some plans repeat the id as the title.
fn described(id: &str, title: &str, otherwise: &str) -> String {
    let words = [title, otherwise].into_iter().find(|words| !words.is_empty() && *words != id);
    words.map_or_else(|| id.to_owned(), |words| format!("{id}: {words}"))
}

/// The paragraphs, items and rows under the matching headings; or, where a section is divided, its subheadings.
fn points(outline: &Outline<'_>, headings: &Regex) -> Vec<String> {
    let (mut points, mut covered) = (Vec::new(), 0);
    for (index, section) in outline.sections.iter().enumerate() {
        let is_title = index == 0 && section.level == 1;
        if is_title || section.range.start < covered || !headings.is_match(&section.title) {
            continue;
        }
        covered = section.range.end;
        points.extend(statements(&outline.text[section.body_start..section.own_end]));
        for below in outline.sections[index + 1..].iter().take_while(|below| below.range.start < covered) {
            let opening = statements(&outline.text[below.body_start..below.own_end]).into_iter().next();
            points.push(opening.map_or_else(|| below.title.clone(), |opening| format!("{}: {opening}", below.title)));
        }
    }
    points
}

fn statements(text: &str) -> Vec<String> {
    let (mut statements, mut depth) = (Vec::new(), 0usize);
    for (event, range) in parser(text).into_offset_iter() {
        let source = &text[range];
        match (&event, depth) {
            (Event::Start(Tag::Paragraph | Tag::BlockQuote(_)), 0) => {
                statements.push(one_line(source.trim_start_matches('>')))
            }
            (Event::Start(Tag::List(_)), 0) => {
                statements.extend(
                    list_items(source).iter().map(|item| item_text(item.split("```").next().unwrap_or_default())),
                );
            }
            (Event::Start(Tag::Table(_)), 0) => {
                statements.extend(table::rows(source).iter().map(|row| row.cells.join("; ")))
            }
            _ => {}
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    statements
}

/// Whole sentences where they fit.
fn brief(point: &str) -> String {
    let point = point.replace("**", "");
    let head = &point[..point.floor_char_boundary(MAX_POINT_BYTES)];
    let sentence_end = [". ", "。"].iter().filter_map(|stop| Some(head.rfind(stop)? + stop.len())).max();
    match sentence_end.filter(|end| head.len() < point.len() && *end > MAX_POINT_BYTES / 3) {
        Some(end) => head[..end].trim_end().to_owned(),
        None => clip(&point, MAX_POINT_BYTES),
    }
}

/// Briefly, without repeats, placeholders, or lines that only introduce a list.
fn tidy(points: Vec<String>, most: usize) -> Vec<String> {
    const LONGEST_INTRODUCTION: usize = 60;
    let mut seen = HashSet::new();
    let says_something = |point: &String| {
        let is_denial = ["None.", "None —", "None -"].iter().any(|denial| point.starts_with(denial));
        !(is_placeholder(point) || is_denial || point.ends_with([':', '：']) && point.len() <= LONGEST_INTRODUCTION)
    };
    points
        .iter()
        .map(|point| brief(point))
        .filter(says_something)
        .filter(|point| seen.insert(point.clone()))
        .take(most)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn research_gives_decisions_blockers_and_next_steps() {
        let research = "# S01 — Research\n\n## Summary\n\nThe queue is **in memory**.\n\n## Recommendation\n\nDo two things:\n\n\
            1. Keep jobs in sled.\n2. Retry with backoff.\n\n## Landscape\n\n### Build Order\n\n- Store\n- Worker\n\n\
            ## Open Risks\n\n- The disk may fill.\n\n## Open Questions\n\nNone.\n";
        let anchor = derive(AnchorPhase::ResearchSlice, research);
        insta::assert_snapshot!(render(AnchorPhase::ResearchSlice, &anchor), @r"
        Handed over by research-slice: The queue is in memory.
        ## Decisions
        - Keep jobs in sled.
        - Retry with backoff.
        ## Blockers and risks
        - The disk may fill.
        ## Next steps
        - Store
        - Worker
        ");
    }

    #[test]
    fn a_plan_gives_its_tasks_ticked_or_not() {
        let plan = "# S01\n\n**Goal:** 导出报表\n\n## Tasks\n\n- [x] **T01: 读取数据** `est:10m`\n  - Files: `a.py`\n- [ ] **T02: 写入文件**\n";
        let anchor = derive(AnchorPhase::PlanSlice, plan);
        assert_eq!(
            (anchor.intent.as_str(), anchor.next_steps),
            ("导出报表", vec!["T01: 读取数据".to_owned(), "T02: 写入文件".to_owned()])
        );
    }

    #[test]
    fn the_callers_fields_win_one_by_one() {
        let derived = derive(AnchorPhase::PlanMilestone, "**Vision:** Ship\n\n- [ ] **S01: Store** `depends:[]`\n");
        let anchor = overlay(Anchor { intent: "Mine".into(), ..Anchor::default() }, derived);
        assert_eq!((anchor.intent.as_str(), anchor.next_steps), ("Mine", vec!["S01: Store".to_owned()]));
    }
}
