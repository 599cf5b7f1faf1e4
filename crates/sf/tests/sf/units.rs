use forge_sf::markdown::split_frontmatter;
use forge_sf::{Outline, Phase, Tag, UnitId, UnitType};

#[test]
fn an_id_that_could_leave_its_folder_is_refused() {
    for id in
        ["../../etc", "/etc", "M001/../M002", "M001//S01", ".", "", "M001\\S01", "M001/.git", "-rf", "M\u{0}", "M\n1"]
    {
        assert!(id.parse::<UnitId>().is_err(), "{id:?}");
    }
    assert!(serde_json::from_str::<UnitId>("\"../x\"").is_err());
}

#[test]
fn an_id_gives_the_paths_of_its_artifacts() {
    let task: UnitId = " m008-g7jk8d/s01/t02 ".parse().unwrap();
    assert_eq!(task.artifact("PLAN"), "milestones/M008-g7jk8d/slices/S01/tasks/T02-PLAN.md");
    assert_eq!(task.slice_id().unwrap().artifact("UAT"), "milestones/M008-g7jk8d/slices/S01/S01-UAT.md");
    assert_eq!(task.milestone_id().artifact("ROADMAP"), "milestones/M008-g7jk8d/M008-g7jk8d-ROADMAP.md");
}

#[test]
fn each_type_has_its_phase() {
    for (phase, kinds) in [
        (Some(Phase::Research), "research-milestone research-slice"),
        (Some(Phase::Planning), "plan-milestone plan-slice replan-slice"),
        (Some(Phase::Execution), "execute-task EXECUTE-TASK"),
        (Some(Phase::Completion), "complete-slice complete-milestone run-uat hook/lint"),
        (Some(Phase::Validation), "reassess-roadmap validate-milestone"),
        (Some(Phase::Discuss), "discuss-milestone"),
        (Some(Phase::Subagent), "subagent subagent/scout"),
        (None, "water-plants"),
    ] {
        kinds.split(' ').for_each(|kind| assert_eq!(kind.parse::<UnitType>().unwrap().phase(), phase, "{kind}"));
    }
}

#[test]
fn neither_a_type_nor_a_tag_holds_the_colon_that_joins_them() {
    assert!("execute-task:docs".parse::<UnitType>().is_err());
    assert!("a:b".parse::<Tag>().is_err());
    assert_eq!(" Docs ".parse::<Tag>().unwrap().as_str(), "docs");
}

#[test]
fn an_outline_nests_sections_and_skips_code() {
    let outline =
        Outline::parse("---\n\"bad\" yaml: [\n---\n# Title\nIntro\n## `Steps`:\n```\n# no\n```\n### Sub\nx\n## End\n");
    let titles: Vec<_> = outline.sections.iter().map(|section| section.title.as_str()).collect();
    assert_eq!(titles, ["Title", "Steps:", "Sub", "End"]);
    assert_eq!(outline.frontmatter, Some("\"bad\" yaml: [\n"));
    assert_eq!(outline.content(outline.find("STEPS").unwrap()), "```\n# no\n```\n### Sub\nx\n");
}

#[test]
fn frontmatter_that_is_never_closed_is_body() {
    assert_eq!(split_frontmatter("---\na: 1\n"), (None, "---\na: 1\n"));
}
