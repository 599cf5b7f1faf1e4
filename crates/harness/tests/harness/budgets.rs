//! What happens when there is too much.

use forge_config::{Compression, Profile, Selection};
use forge_harness::{Error, Layer, Settings, Step};
use forge_models::{Tokens, count_tokens};

use crate::fixture::{PROFILES, Project, filler, section, settings, shared, summary, with_budget};

#[test]
fn a_huge_file_with_one_section_gives_its_subsections_and_crowds_nothing_out() {
    let research = format!("## Findings\n\n{}", filler("###", 300));
    assert!(research.len() > 226_000);
    let mut project = Project::new();
    project.artifact("M001", "RESEARCH", research);
    let prompt = project.build("plan-milestone M001", Profile::Balanced);
    let (kept, research) = (prompt.text.matches("### Part").count(), section(&prompt, "milestone research"));
    assert!(kept > 60 && count_tokens(&prompt.text) <= Tokens(16_000), "{kept}");
    assert_eq!((prompt.text.matches(" ends.").count(), research.dropped.len()), (kept, 300 - kept));
    assert!(prompt.text.contains(&format!("[Dropped: {};", research.dropped[0])));
    assert!(["The CONTEXT of M001", "D001", "R001", "small teams"].iter().all(|other| prompt.text.contains(other)));
}

#[test]
fn compression_comes_before_truncation_and_only_when_over_budget() {
    let wordy: String =
        (0..150).map(|number| format!("In order to   pass check {number}, do not wait.   \n\n\n")).collect();
    let mut project = Project::new();
    project.artifact("M001", "CONTEXT", wordy);
    let whole = project.build("research-milestone M001", Profile::Budget);
    assert!(section(&whole, "milestone context").steps.is_empty());
    let mut tight = with_budget(Profile::Budget, whole.tokens.0 - 100);
    let steps = |settings| {
        section(&project.try_build("research-milestone M001", settings).unwrap(), "milestone context").steps.clone()
    };
    assert_eq!(steps(tight), [Step::Compressed]);
    tight.prompts.compression = Compression::Truncate;
    assert_eq!(steps(tight), [Step::Truncated]);
}

#[test]
fn three_summaries_over_their_budget_are_distilled_and_two_are_cut() {
    let mut project = Project::new();
    for slice in ["M001/S01", "M001/S02", "M001/S03", "M001/S04"] {
        project.artifact(slice, "SUMMARY", summary(slice, &filler("##", 30)));
    }
    let prompt = project.build("plan-slice M001/S05", Profile::Balanced);
    assert_eq!((prompt.text.matches("provides: the API of").count(), prompt.text.contains("plain words")), (4, false));
    project.remove("M001/S03", "SUMMARY");
    project.remove("M001/S04", "SUMMARY");
    let prompt = project.build("plan-slice M001/S05", Profile::Balanced);
    let summaries = prompt.sections.iter().filter(|section| section.name == "dependency summary");
    assert!(
        prompt.text.contains("plain words") && summaries.map(|section| section.tokens).sum::<Tokens>() <= Tokens(6000)
    );
}

#[test]
fn distilled_summaries_that_are_still_too_long_keep_some_of_each_field() {
    let provides: String = (0..400).map(|number| format!("  - the function numbered {number}\n")).collect();
    let mut project = Project::new();
    for slice in ["M001/S01", "M001/S02", "M001/S03"] {
        project.artifact(slice, "SUMMARY", format!("---\nprovides:\n{provides}key_files:\n  - src/last.rs\n---\n"));
    }
    let text = project.build("plan-slice M001/S05", Profile::Balanced).text;
    assert_eq!((text.matches("provides (100 of 400)").count(), text.matches("src/last.rs").count()), (3, 3));
}

#[test]
fn the_minimal_level_caps_the_latest_summary_and_names_the_others() {
    let mut project = Project::new();
    project.artifact("M001/S01/T02", "SUMMARY", summary("M001/S01/T02", &filler("##", 30)));
    let prompt = project.build("execute-task M001/S01/T03", Profile::Budget);
    assert!(section(&prompt, "task summary").tokens <= Tokens(600) && prompt.text.contains("the API of M001/S01/T02"));
    assert!(prompt.text.contains("\n.sf/milestones/M001/slices/S01/tasks/T01-SUMMARY.md\n"));
}

#[test]
fn siblings_share_a_slice_plan_that_had_to_be_cut() {
    let mut project = Project::new();
    project.artifact("M001/S01", "PLAN", filler("##", 200)).artifact("M001/S01/T02", "PLAN", filler("##", 30));
    let [first, second] =
        ["T01", "T02"].map(|task| project.build(&format!("execute-task M001/S01/{task}"), Profile::Balanced));
    assert_eq!(section(&first, "slice plan").steps.last(), Some(&Step::Truncated));
    assert_eq!(shared(&first), shared(&second));
}

#[test]
fn a_plan_over_the_default_budget_raises_it_and_one_over_a_given_budget_is_refused() {
    let (mut project, plan, unit) = (Project::new(), filler("##", 70), "execute-task M001/S01/T01");
    project.artifact("M001/S01/T01", "PLAN", &plan);
    let prompt = project.build(unit, Profile::Budget);
    assert!(prompt.text.contains(&plan) && prompt.tokens <= prompt.budget && prompt.warnings[0].contains("raised"));
    assert!(matches!(project.try_build(unit, with_budget(Profile::Budget, 8000)), Err(Error::OverBudget { .. })));
    let small_model = Settings { window: Tokens(8192), ..settings(Profile::Budget) };
    assert!(matches!(project.try_build(unit, small_model), Err(Error::OverWindow { .. })));
}

#[test]
fn the_budget_follows_the_level_and_the_window() {
    let project = Project::new();
    let budget = |profile, window| {
        project
            .try_build("plan-milestone M001", Settings { window: Tokens(window), ..settings(profile) })
            .unwrap()
            .budget
            .0
    };
    assert_eq!(PROFILES.map(|profile| budget(profile, 1_000_000)), [8000, 16_000, 80_000]);
    assert_eq!(PROFILES.map(|profile| budget(profile, 10_000)), [7500, 7500, 4000]);
}

#[test]
fn a_register_over_its_share_shortens_its_lines_before_it_loses_an_id() {
    let rows: String = (1..=150)
        .map(|number| format!("| D{number:03} | Topic | {} | {} |\n", "Chosen way. ".repeat(30), "Why. ".repeat(90)))
        .collect();
    let mut project = Project::new();
    project.write("DECISIONS.md", format!("| # | Decision | Choice | Rationale |\n|---|---|---|---|\n{rows}"));
    let prompt = project.try_build("plan-milestone M001", with_budget(Profile::Balanced, 5000)).unwrap();
    assert!((1..=150).all(|number| prompt.text.contains(&format!("D{number:03} Chosen way"))));
}

#[test]
fn smart_selection_follows_a_plan_in_chinese_and_keeps_the_shared_prefix() {
    let notes: String =
        (0..120).map(|number| format!("## 条目 {number}\n\n界面颜色来自第 {number} 个主题文件。\n\n")).collect();
    let plan = "# T01: 编写数据库迁移\n\n## 步骤\n\n1. 为用户表增加索引。\n";
    let mut project = Project::new();
    project.write("KNOWLEDGE.md", notes + "## 备份\n\n数据库迁移之前必须先备份用户表。\n").artifact(
        "M001/S01/T01",
        "PLAN",
        plan,
    );
    let mut smart = settings(Profile::Quality);
    smart.prompts.selection = Selection::Smart;
    let [first, second] =
        ["T01", "T02"].map(|task| project.try_build(&format!("execute-task M001/S01/{task}"), smart).unwrap());
    assert!(first.text.contains(plan) && first.text.contains("必须先备份") && !first.text.contains("界面颜色"));
    assert_eq!((section(&first, "root file").layer, shared(&first)), (Layer::Unit, shared(&second)));
}

#[test]
fn a_slice_of_five_thousand_tasks_gives_the_latest_summaries_and_names_the_rest() {
    let mut project = Project::new();
    for task in (4..=5000).map(|number| format!("M001/S01/T{number:02}")) {
        project.artifact(&task, "SUMMARY", summary(&task, ""));
    }
    project.artifact("M001/S01/T5000", "PLAN", "# The last");
    let prompt = project.build("execute-task M001/S01/T5000", Profile::Balanced);
    assert!(count_tokens(&prompt.text) <= Tokens(16_000));
    assert!(prompt.text.contains("the API of M001/S01/T4999") && prompt.text.contains("T01-SUMMARY.md to .sf/"));
}
