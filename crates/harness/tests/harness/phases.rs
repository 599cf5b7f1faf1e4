use forge_config::Profile;
use forge_harness::anchor::AnchorPhase;
use forge_harness::anchor::from_artifact;

use crate::fixture::{PROFILES, Project, id, settings, shared};

const PLAN: &str = "# Slice\n\n**Goal:** Run jobs.\n\n<tasks>\n- [x] **T01**: Schema _(small)_\n- [ ] **T02**: Claim\n  \
    Take the oldest job.\n\nThen lock it.\n  - Verify: make test\n- [ ] **T03**: Retry\n  Back off.\n</tasks>\n";

/// The usual project, moved to the `phases/` layout.
fn flat() -> Project {
    let mut project = Project::new();
    for (path, text) in std::mem::take(&mut project.files) {
        let name = match path.split('/').collect::<Vec<_>>()[..] {
            [_, _, file] => file.replace("M001", "01"),
            [_, _, _, _, file] => format!("01-{}", &file[1..]),
            [_, _, _, slice, _, file] if file.ends_with("SUMMARY.md") => format!("{slice}-{file}"),
            [_] => {
                project.write(&path, text);
                continue;
            }
            _ => continue,
        };
        project.write(&format!("phases/01-job-queue/{name}"), text);
    }
    project.write("phases/01-job-queue/01-02-PLAN.md", PLAN);
    project
}

#[test]
fn each_unit_gets_the_same_inputs_in_both_layouts() {
    let units = "plan-milestone M001,complete-milestone M001,reassess-roadmap M001,plan-slice M001/S05,\
        complete-slice M001/S02,run-uat M001/S02,execute-task M001/S02/T03";
    for (unit, profile) in units.split(',').flat_map(|unit| PROFILES.map(|profile| (unit, profile))) {
        let [nested, flat] = [Project::new(), flat()].map(|project| project.build(unit, profile));
        let names = |prompt: &forge_harness::Prompt| Vec::from_iter(prompt.sections.iter().map(|s| s.name.clone()));
        assert_eq!(names(&flat), names(&nested), "{unit}");
        assert!(!flat.text.contains("milestones/") && !flat.text.contains("tasks/"), "{unit}");
    }
}

#[test]
fn a_task_gets_its_whole_entry_and_ticking_it_keeps_the_shared_prefix() {
    let mut project = flat();
    let second = project.build("execute-task M001/S02/T02", Profile::Budget).text;
    assert!(second.contains("Then lock it.\n  - Verify: make test\n</file>") && !second.contains("Back off"));
    assert!(second.ends_with("Write .sf/phases/01-job-queue/S02-T02-SUMMARY.md\n\n"), "{second}");
    let before = project.build("execute-task M001/S02/T02", Profile::Balanced);
    project.write("phases/01-job-queue/01-02-PLAN.md", PLAN.replace("[ ] **T02", "[x] **T02"));
    assert_eq!(shared(&before), shared(&project.build("execute-task M001/S02/T03", Profile::Balanced)));
    let error = project.try_build("execute-task M001/S02/T09", settings(Profile::Budget)).unwrap_err();
    assert!(error.to_string().starts_with("the entry of M001/S02/T09 in .sf/phases/01-job-queue/01-02-PLAN.md"));
}

#[test]
fn the_anchor_of_a_plan_lists_its_entries() {
    let anchor = from_artifact(flat().sf(), AnchorPhase::PlanSlice, &id("M001/S02")).unwrap().unwrap();
    assert_eq!(anchor.next_steps, ["T01: Schema", "T02: Claim", "T03: Retry"]);
}
