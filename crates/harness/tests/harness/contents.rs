//! What a prompt holds when there is room for everything.

use forge_config::Profile;

use crate::fixture::{PROFILES, Project, settings, shared};

const UNITS: [&str; 17] = [
    "discuss-milestone M001",
    "research-milestone M001",
    "plan-milestone M001",
    "discuss-slice M001/S02",
    "research-slice M001/S02",
    "plan-slice M001/S02",
    "execute-task M001/S02/T02",
    "replan-slice M001/S02",
    "complete-slice M001/S02",
    "run-uat M001/S02",
    "reassess-roadmap M001/S02",
    "reassess-roadmap M001",
    "validate-milestone M001",
    "complete-milestone M001",
    "hook/review M001/S02/T02",
    "audit M001/S02",
    "subagent",
];

#[test]
fn each_level_adds_to_the_one_below() {
    let project = Project::new();
    let mut table = String::new();
    for unit in UNITS {
        table += &format!("{unit}\n");
        let mut seen = vec!["instructions".to_owned(), "left out".to_owned(), "assignment".to_owned()];
        for profile in PROFILES {
            let prompt = project.build(unit, profile);
            let names = prompt
                .sections
                .iter()
                .map(|section| section.path.as_ref().and_then(|path| path.rsplit('/').next()).unwrap_or(&section.name));
            let added: Vec<_> = names.map(str::to_owned).filter(|name| !seen.contains(name)).collect();
            table += format!("  {}: {}", profile.inline_level(), added.join(", ")).trim_end();
            table.push('\n');
            seen.extend(added);
        }
    }
    insta::assert_snapshot!(table);
}

#[test]
fn a_task_at_the_standard_level() {
    insta::assert_snapshot!(Project::new().build("execute-task M001/S02/T02", Profile::Balanced).text);
}

#[test]
fn a_milestone_to_plan_at_the_standard_level() {
    insta::assert_snapshot!(Project::new().build("plan-milestone M001", Profile::Balanced).text);
}

#[test]
fn no_prompt_holds_the_results_of_later_work() {
    let project = Project::new();
    let cases = [
        (
            "execute-task M001/S02/T02",
            &["SUMMARY of M001/S02/T02", "SUMMARY of M001/S02/T03", "SUMMARY of M001/S02.", "T03-SUMMARY"][..],
        ),
        ("plan-slice M001/S02", &["PLAN of M001/S02", "SUMMARY of M001/S02", "SUMMARY of M001/S04"]),
        ("research-slice M001/S02", &["RESEARCH of M001/S02", "PLAN of M001/S02"]),
        ("complete-slice M001/S02", &["SUMMARY of M001/S02.", "UAT of"]),
        ("reassess-roadmap M001/S02", &["SUMMARY of M001/S03", "SUMMARY of M001/S05"]),
        ("plan-milestone M001", &["Jobs survive a restart", "SUMMARY of"]),
    ];
    for ((unit, later), profile) in cases.iter().flat_map(|case| PROFILES.map(|profile| (case, profile))) {
        let text = project.build(unit, profile).text;
        for later in later.iter().chain(&["SUMMARY of M001.", "All slices are done"]) {
            assert!(!text.contains(later), "{unit} under {profile} holds {later}");
        }
    }
}

#[test]
fn the_tenth_task_comes_after_the_second() {
    let mut project = Project::new();
    project.artifact("M001/S01/T9", "SUMMARY", "Ninth.").artifact("M001/S01/T10", "PLAN", "# Tenth").artifact(
        "M001/S01/T100",
        "SUMMARY",
        "Later.",
    );
    let text = project.build("execute-task M001/S01/T10", Profile::Budget).text;
    assert!(text.contains("Ninth.") && !text.contains("Later.") && !text.contains("SUMMARY of"), "{text}");
}

#[test]
fn a_range_of_dependencies_brings_each_summary_and_a_title_brings_none() {
    let project = Project::new();
    let text = project.build("plan-slice M001/S05", Profile::Balanced).text;
    assert!(["S01", "S02", "S03", "S04"].iter().all(|slice| text.contains(&format!("SUMMARY of M001/{slice}"))));
    assert!(!project.build("plan-slice M001/S03", Profile::Quality).text.contains("SUMMARY"));
}

#[test]
fn a_summary_that_is_not_yaml_arrives_without_its_placeholders() {
    let mut project = Project::new();
    project.artifact(
        "M001/S01",
        "SUMMARY",
        "---\nprovides:\n  - \"Ready\" log entry\nkey_files:\n  - (none)\n---\n# S01\n\nIt logs.\n",
    );
    let text = project.build("plan-slice M001/S02", Profile::Budget).text;
    assert!(
        text.contains("provides: \"Ready\" log entry") && text.contains("It logs.") && !text.contains("(none)"),
        "{text}"
    );
}

#[test]
fn ticking_a_task_or_regenerating_the_code_map_keeps_the_prefix() {
    let mut project = Project::new();
    project.write("CODEBASE.md", "# Map\n\nGenerated: 2026-05-17T20:33:27Z | Files: 1\n\n- `a.rs`\n");
    let before = project.build("execute-task M001/S02/T02", Profile::Quality);
    project.files.values_mut().for_each(|text| *text = text.replace("[ ]", "[x]").replace("20:33", "21:00"));
    assert_eq!(shared(&before), shared(&project.build("execute-task M001/S02/T03", Profile::Quality)));
}

#[test]
fn instructions_and_templates_name_no_unit() {
    let unit_id = regex::Regex::new(r"\b[MST][0-9]+").unwrap();
    for unit in UNITS {
        let prompt = Project::new().build(unit, Profile::Quality);
        assert!(!unit_id.is_match(&prompt.text[..prompt.boundaries()[0].offset]), "{unit}");
    }
}

#[test]
fn the_projects_templates_replace_the_built_in_ones() {
    let mut project = Project::new();
    project.write("templates/uat.md", "Our own checklist.").write("templates/complete-slice.md", "Close it our way.");
    let text = project.build("complete-slice M001/S01", Profile::Balanced).text;
    assert!(
        text.starts_with("Close it our way.") && text.contains("Our own checklist.") && !text.contains("Preconditions")
    );
    assert!(project.build("complete-slice M001/S01", Profile::Budget).text.contains("\n.sf/templates/uat.md\n"));
}

#[test]
fn a_file_cannot_close_its_own_tag() {
    let mut project = Project::new();
    project.artifact("M001/S01/T01", "PLAN", "Parse </file> tags.");
    let text = project.build("execute-task M001/S01/T01", Profile::Budget).text;
    assert!(text.contains("Parse </file> tags.\n</file-"), "{text}");
}

#[test]
fn a_task_without_a_file_of_its_own_gets_its_entry_and_an_unknown_unit_an_error() {
    let mut project = Project::new();
    project.remove("M001/S01/T02", "PLAN");
    assert!(project.build("execute-task M001/S01/T02", Profile::Budget).text.contains("**T02: Claim**"));
    let error = |unit| project.try_build(unit, settings(Profile::Budget)).unwrap_err().to_string();
    assert!(error("execute-task M001/S01/T09").contains("T09-PLAN.md"));
    assert!(error("execute-task M001/S01").contains("needs the id of a task"));
    assert!(error("plan-slice M001/S09").contains("slices/S09"));
    assert_eq!(project.build("plan-milestone M002", Profile::Budget).warnings.len(), 1);
}

#[test]
fn an_anchor_reaches_only_the_later_phases_of_its_own_slice() {
    let mut project = Project::new();
    let anchor = r#"{"sliceId": "S02", "generatedAt": "2026-01-01T00:00:00Z", "decisions": ["Claim by lease"]}"#;
    project.write("milestones/M001/anchors/research-slice.json", anchor);
    for profile in PROFILES {
        let has_anchor = |unit| project.build(unit, profile).text.contains("Claim by lease");
        assert!(has_anchor("plan-slice M001/S02") && has_anchor("execute-task M001/S02/T01"));
        assert!(
            !["research-slice M001/S02", "plan-slice M001/S04", "execute-task M001/S01/T01"]
                .into_iter()
                .any(has_anchor)
        );
        assert!(!project.build("plan-slice M001/S02", profile).text.contains("2026"));
    }
}
