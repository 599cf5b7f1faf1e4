//! Making an anchor from what a phase wrote.

use forge_sf::markdown::events;
use forge_sf::{Milestone, Outline, Section, SfDir, UnitId};
use itertools::Itertools;
use pulldown_cmark::{Event, Tag};
use regex::{Regex, regex};

use super::{Anchor, AnchorPhase};
use crate::Error;
use crate::read::roadmap::Roadmap;
use crate::read::{
    clip, field, is_placeholder, item_text, label, list_items, one_line, plain_spaces, slice_plan, table,
};
use crate::reduce::abridge::parsable;

/// An anchor is a reminder of the artifact, not a copy of it.
const MAX_POINTS: usize = 6;
const MAX_STEPS: usize = 30;
const MAX_POINT_BYTES: usize = 280;

/// The anchor that a phase's own work gives for a milestone or slice, or `None` if it left no artifact.
/// Its phase, ids and time are unset.
pub fn from_artifact(sf: &SfDir, phase: AnchorPhase, id: &UnitId) -> Result<Option<Anchor>, Error> {
    let (subject, milestone) = (phase.subject(id)?, Milestone::of(sf, id)?);
    let Some(artifact) = milestone.read(&subject, phase.kind())? else { return Ok(None) };
    let mut anchor = derive(phase, &plain_spaces(&parsable(artifact)));
    if phase == AnchorPhase::PlanSlice && anchor.next_steps.is_empty() {
        for file in milestone.task_files(&subject, "PLAN")?.into_iter().take(MAX_STEPS) {
            let plan = parsable(sf.read(&file.path)?.unwrap_or_default());
            anchor.next_steps.push(Outline::parse(&plan).sections.first().map_or(file.task, |it| brief(&it.title)));
        }
    }
    Ok(Some(anchor))
}

fn derive(phase: AnchorPhase, artifact: &str) -> Anchor {
    let outline = Outline::parse(artifact);
    let labelled = |names: &[&str]| names.iter().find_map(|name| field(outline.body(), name));
    let listed: Vec<String> = match phase {
        AnchorPhase::PlanMilestone => {
            Roadmap::parse(artifact).slices.iter().map(|it| label(&it.id, [&it.title, &it.outcome])).collect()
        }
        AnchorPhase::PlanSlice => slice_plan::tasks(artifact).iter().map(|it| label(&it.id, [&it.title])).collect(),
        AnchorPhase::ResearchMilestone | AnchorPhase::ResearchSlice => Vec::new(),
    };
    let recommended = labelled(&["Primary recommendation", "Recommendation", "Decision", "建议"]);
    // The headings under which each field is found. The first pattern that finds anything decides.
    let decided = [
        regex!(
            r"(?i)recommendation|decision|^(?:the |proposed |chosen )?(?:approach|solution)|建议|推荐|决策|决定|结论"
        ),
        regex!(r"(?i)recommended|conclusion|strategy|方案|策略"),
        regex!(r"(?i)constraints|what not to do|约束"),
    ];
    let blocked = regex!(r"(?i)blocker|open (?:risk|question|issue)|^(?:key )?risks?\b|unknowns|阻塞|风险|待解决");
    let ordered = regex!(
        r"(?i)^(?:tasks|slices|steps|任务)\W*$|next steps|(?:build|implementation) order|task (?:decomposition|breakdown)|implementation plan|下一步|顺序|步骤"
    );
    let intended = regex!(r"(?i)^(?:goal|vision|summary|overview|目标|摘要|概述)");
    let decisions = decided.iter().map(|headings| points(&outline, headings)).find(|points| !points.is_empty());
    let unlisted =
        [ordered, regex!(r"(?i)^must.haves|必须")].map(|headings| tidy(points(&outline, headings), MAX_POINTS));
    let next_steps = [tidy(listed, MAX_STEPS)].into_iter().chain(unlisted).find(|steps| !steps.is_empty());
    let title = outline.sections.first().map(|section| section.title.clone());
    let intent =
        labelled(&["Goal", "Vision", "目标"]).or_else(|| points(&outline, intended).into_iter().next()).or(title);
    Anchor {
        intent: brief(&intent.unwrap_or_default()),
        decisions: tidy(recommended.into_iter().chain(decisions.unwrap_or_default()).collect(), MAX_POINTS),
        blockers: tidy(points(&outline, blocked), MAX_POINTS),
        next_steps: next_steps.unwrap_or_default(),
        ..Anchor::default()
    }
}

/// The paragraphs, items and rows under the matching headings; or, where a section is divided, its subheadings.
fn points(outline: &Outline<'_>, headings: &Regex) -> Vec<String> {
    let is_title = |section: &Section| section.level == 1 && outline.sections.first() == Some(section);
    let mut points = Vec::new();
    for (index, section) in outline.outermost(|section| !is_title(section) && headings.is_match(&section.title)) {
        points.extend(statements(outline.own(section)));
        for below in &outline.sections[outline.below(index)] {
            let opening = statements(outline.own(below)).into_iter().next();
            points.push(opening.map_or_else(|| below.title.clone(), |opening| format!("{}: {opening}", below.title)));
        }
    }
    points
}

fn statements(text: &str) -> Vec<String> {
    let before_code = |item: &str| item_text(item.split("```").next().unwrap_or_default());
    let blocks = events(text).filter(|(.., depth)| *depth == 0).map(|(event, range, _)| (event, &text[range]));
    let statements = blocks.flat_map(|(event, source)| match event {
        Event::Start(Tag::Paragraph | Tag::BlockQuote(_)) => vec![one_line(source.trim_start_matches('>'))],
        Event::Start(Tag::List(_)) => list_items(source).map(before_code).collect(),
        Event::Start(Tag::Table(_)) => table::rows(source).iter().map(|row| row.cells.join("; ")).collect(),
        _ => Vec::new(),
    });
    statements.collect()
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
    let says_something = |point: &String| {
        let is_denial = ["None.", "None —", "None -"].iter().any(|denial| point.starts_with(denial));
        !(is_placeholder(point) || is_denial || point.ends_with([':', '：']) && point.len() <= LONGEST_INTRODUCTION)
    };
    points.iter().map(|point| brief(point)).filter(says_something).unique().take(most).collect()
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
        insta::assert_snapshot!(anchor.render(AnchorPhase::ResearchSlice), @r"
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
        let anchor = Anchor { intent: "Mine".into(), ..Anchor::default() }.or(Some(derived));
        assert_eq!((anchor.intent.as_str(), anchor.next_steps), ("Mine", vec!["S01: Store".to_owned()]));
    }
}
