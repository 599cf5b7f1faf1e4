use forge_config::Profile;

use crate::fixture::{Project, section};

/// Just over what is parsed whole.
fn padding() -> String {
    format!("- {}\n", "Some plain words follow. ".repeat(20)).repeat(2200)
}

#[test]
fn smart_selection_finds_what_matters_at_the_end_of_a_huge_file() {
    let mut project = Project::new();
    project.artifact("M001/S02", "RESEARCH", format!("{}- The worker needs a lease.\n", padding()));
    let prompt = project.build("plan-slice M001/S02", Profile::Budget);
    assert!(prompt.text.contains("The worker needs a lease.") && prompt.tokens <= prompt.budget);
    assert!(section(&prompt, "slice research").source_tokens.0 > 200_000);
}

#[test]
fn a_task_at_the_end_of_a_huge_plan_gets_its_entry() {
    let mut project = Project::new();
    project.remove("M001/S02/T03", "PLAN");
    project.artifact("M001/S02", "PLAN", format!("## Tasks\n\n{}- [x] **T03: Retry**\n  Back off.\n", padding()));
    assert!(project.build("execute-task M001/S02/T03", Profile::Budget).text.contains("**T03: Retry**\n  Back off."));
}
