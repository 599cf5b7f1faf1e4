//! Splitting work, and merging what comes back.

use forge_config::Profile;
use forge_harness::partition::{Conflict, DEFAULT_STARTUP_TOKENS, Plan, Report, Subtask, Work};
use forge_models::Tokens;

use crate::fixture::{Project, filler, id, settings, shared, summary};

fn subtask(id: &str, file: &str, tokens: u64) -> Subtask {
    Subtask {
        id: id.into(),
        text: format!("Do {id}."),
        writes: vec![file.into()],
        tokens: Some(Tokens(tokens)),
        ..Subtask::default()
    }
}

fn three(tokens: u64) -> Vec<Subtask> {
    vec![subtask("a", "a.rs", tokens), subtask("b", "b.rs", tokens), subtask("c", "c.rs", tokens)]
}

fn plan(project: &Project, work: &Work) -> Plan {
    project.builder(settings(Profile::Balanced)).partition(work, DEFAULT_STARTUP_TOKENS).unwrap()
}

fn group_ids(plan: &Plan) -> Vec<&str> {
    plan.groups.iter().map(|group| group.id.as_str()).collect()
}

#[test]
fn a_split_needs_size_independence_and_a_saving() {
    let plan = |subtasks| plan(&Project::new(), &Work::of_subtasks(subtasks).unwrap());
    let split = plan(three(50_000));
    let figures = &split;
    assert!(split.split);
    assert_eq!(
        (figures.threshold, figures.saving, figures.overhead),
        (Tokens(120_000), Tokens(100_000), figures.startup.times(4.0))
    );

    let (mut dependent, mut overlapping, mut lopsided) = (three(50_000), three(50_000), three(1000));
    dependent[2].depends.push("A".into());
    overlapping[1].writes.push("./a.rs".into());
    lopsided[0].tokens = Some(Tokens(150_000));
    for (subtasks, cause) in
        [(three(30_000), "60%"), (dependent, "needs 3"), (overlapping, "needs 3"), (lopsided, "saving")]
    {
        let refused = plan(subtasks);
        assert!(
            !refused.split && refused.reasons.len() == 1 && refused.reasons[0].contains(cause),
            "{:?}",
            refused.reasons
        );
    }
}

#[test]
fn thousands_of_independent_subtasks_go_to_a_bounded_number_of_agents() {
    let subtasks = (0..5000).map(|number| subtask(&format!("n{number}"), &format!("src/{number}.rs"), 1000));
    let plan = plan(&Project::new(), &Work::of_subtasks(subtasks.collect()).unwrap());
    assert!(plan.split && plan.groups.len() == 50 && plan.groups.iter().all(|group| group.subtasks.len() == 100));
}

#[test]
fn a_list_that_makes_no_sense_is_refused() {
    let error = |subtasks| Work::of_subtasks(subtasks).unwrap_err().to_string();
    assert!(error(vec![subtask("a", "x", 1), subtask("A", "y", 1)]).contains("two subtasks"));
    assert!(error(vec![Subtask { depends: vec!["z".into()], ..subtask("a", "x", 1) }]).contains("\"z\""));
}

/// Six open tasks with large files: T02 reads T01's file, and T04 names T03.
fn slice() -> Project {
    let mut project = Project::new();
    project.artifact("M001/S09", "PLAN", "# S09\n\n**Goal:** Port the modules.\n");
    let extras =
        ["", "## Inputs\n\n- `src/m1.rs`\n", "T06 will test this.", "Use the trait from T03.", "As in S01/T01.", ""];
    for (number, extra) in (1..).zip(extras) {
        let plan = format!("# Port {number}\n\n{extra}\n\n## Expected Output\n\n- `src/m{number}.rs`\n");
        project
            .artifact(&format!("M001/S09/T0{number}"), "PLAN", plan)
            .write(&format!("../src/m{number}.rs"), "x".repeat(80_000));
    }
    project
}

#[test]
fn a_slice_is_grouped_by_its_plans_and_each_group_gets_only_its_own() {
    let project = slice();
    let work = Work::of_slice(project.sf(), &id("M001/S09")).unwrap();
    let plan = plan(&project, &work);
    assert!(plan.split);
    assert_eq!(group_ids(&plan), ["T01+T02", "T03+T04", "T05", "T06"]);
    let [first, last] = [0, 3]
        .map(|group| project.builder(settings(Profile::Balanced)).group_prompt(&work, &plan.groups[group]).unwrap());
    assert!(first.text.contains("# Port 1") && first.text.contains("# Port 2") && !first.text.contains("# Port 3"));
    assert!(shared(&first) == shared(&last) && shared(&first).contains("Port the modules"));
}

#[test]
fn finished_tasks_are_not_handed_out_again() {
    let mut project = slice();
    project.artifact("M001/S09/T01", "SUMMARY", "Done.");
    let work = Work::of_slice(project.sf(), &id("M001/S09")).unwrap();
    assert_eq!(group_ids(&plan(&project, &work)), ["T02", "T03+T04", "T05", "T06"]);
}

#[test]
fn merging_a_slice_finds_missing_and_failed_parts_and_conflicts_between_groups() {
    let mut project = slice();
    let changed = |file: &str| format!("---\nkey_files:\n  - {file}\n  - (none)\n---\nDone.");
    for (task, file) in [("T01", "src/m1.rs"), ("T02", "src/m1.rs"), ("T03", "src/lib.rs"), ("T05", "./src/lib.rs")] {
        project.artifact(&format!("M001/S09/{task}"), "SUMMARY", changed(file));
    }
    project.artifact("M001/S09/T04", "SUMMARY", "---\nverification_result: failed\n---\nStuck.");
    let work = Work::of_slice(project.sf(), &id("M001/S09")).unwrap();
    let merged = project.builder(settings(Profile::Balanced)).merge(&work, Vec::new()).unwrap();
    assert_eq!(
        (merged.complete, merged.missing, merged.failed),
        (false, vec!["T06".to_owned()], vec!["T04".to_owned()])
    );
    assert_eq!(merged.conflicts, [Conflict { path: "src/lib.rs".into(), parts: vec!["T03".into(), "T05".into()] }]);
}

#[test]
fn reports_over_the_budget_are_distilled() {
    let report = |id: &str| Report { id: id.into(), text: summary(id, &filler("##", 30)), ..Report::default() };
    let work = Work::of_subtasks(three(1)).unwrap();
    let merged =
        Project::new().builder(settings(Profile::Balanced)).merge(&work, vec![report("a+b"), report("c")]).unwrap();
    assert!(merged.complete && merged.tokens <= merged.budget);
    assert!(
        merged.text.contains("the API of a+b")
            && merged.text.contains("the API of c")
            && !merged.text.contains("plain words")
    );
}
