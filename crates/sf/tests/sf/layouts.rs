use std::fs;
use std::path::Path;

use forge_sf::{Milestone, SfDir, TaskPlan, Unit, UnitId, locate};

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

fn id(text: &str) -> UnitId {
    text.parse().unwrap()
}

fn project(files: &[(&str, &str)]) -> (tempfile::TempDir, SfDir) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(path, text)| write(&folder.path().join(".sf"), path, text));
    let sf = SfDir::new(folder.path());
    (folder, sf)
}

fn artifact(files: &SfDir, unit: &str, kind: &str) -> String {
    Milestone::of(files, &id(unit)).unwrap().artifact(&id(unit), kind)
}

#[test]
fn a_gsd_folder_is_found_and_used_as_soon_as_it_appears() {
    let folder = tempfile::tempdir().unwrap();
    let (root, sf) = (folder.path().canonicalize().unwrap(), SfDir::new(folder.path()));
    assert_eq!(sf.name(), ".sf");
    write(&root, ".gsd/PROJECT.md", "A shop.");
    write(&root, "src/cart.rs", "");
    assert_eq!(locate(&root.join("src"), None).unwrap().root, root);
    assert_eq!(sf.read("PROJECT.md").unwrap().as_deref(), Some("A shop."));
    sf.write("notes.md", "").unwrap();
    assert!(root.join(".gsd/notes.md").exists() && !root.join(".sf").exists());
    assert_eq!(sf.shown("notes.md"), ".gsd/notes.md");
}

#[test]
fn with_both_folders_neither_plans_nor_preferences_are_hidden() {
    let folder = tempfile::tempdir().unwrap();
    let (root, sf) = (folder.path(), SfDir::new(folder.path()));
    let names = || (sf.name().to_owned(), sf.with_file("PREFERENCES.md").name().to_owned());
    write(root, ".gsd/preferences.md", "");
    write(root, ".gsd/milestones/M001/M001-ROADMAP.md", "");
    write(root, ".sf/milestones/M001/anchors/plan-slice.json", "{}");
    assert_eq!(names(), (".gsd".into(), ".gsd".into()));
    write(root, ".sf/milestones/M001/M001-ROADMAP.md", "");
    assert_eq!(names(), (".sf".into(), ".gsd".into()));
    write(root, ".sf/PREFERENCES.md", "");
    assert_eq!(names(), (".sf".into(), ".sf".into()));
}

#[test]
fn a_milestone_is_found_by_its_number_and_suffix() {
    let (_folder, files) = project(&[
        ("ROADMAP.md", "- **M004-b7m2zz: Refunds**"),
        ("phases/04-b7m2zz-refunds/04-01-PLAN.md", ""),
        ("phases/04-basket-totals/04-ROADMAP.md", "# M004: Totals"),
        ("phases/04-k3x9qa-cards/04-ROADMAP.md", "# M004-k3x9qa: Cards"),
        ("phases/04-m004/04-01-PLAN.md", ""),
        ("phases/04-m004/04-R01-plan.md", ""),
        ("milestones/M004/M004-META.json", ""),
        ("milestones/M003/M003-ROADMAP.md", ""),
    ]);
    for (unit, kind, path) in [
        ("M004", "ROADMAP", "phases/04-basket-totals/04-ROADMAP.md"),
        ("M004/S01", "PLAN", "phases/04-m004/04-01-PLAN.md"),
        ("M004/R01", "PLAN", "phases/04-m004/04-R01-plan.md"),
        ("M004/S01/T02", "SUMMARY", "phases/04-m004/S01-T02-SUMMARY.md"),
        ("M004-k3x9qa/S01", "PLAN", "phases/04-k3x9qa-cards/04-01-PLAN.md"),
        ("M004-b7m2zz/S01", "PLAN", "phases/04-b7m2zz-refunds/04-01-PLAN.md"),
        ("M003", "ROADMAP", "milestones/M003/M003-ROADMAP.md"),
        ("M005", "CONTEXT", "phases/05-m005/05-CONTEXT.md"),
    ] {
        assert_eq!(artifact(&files, unit, kind), path);
    }
    assert_eq!(Milestone::of(&files, &id("M004")).unwrap().slices().unwrap(), ["R01", "S01"]);
    assert_eq!(Milestone::all(&files).unwrap(), ["M003", "M004", "M004-b7m2zz", "M004-k3x9qa"].map(id).into());
}

#[test]
fn a_task_file_with_no_slice_in_its_name_goes_only_to_the_slice_that_it_names() {
    let (_folder, files) = project(&[
        ("phases/01-shop/S01-T02-SUMMARY.md", ""),
        ("phases/01-shop/T01-PLAN.md", "---\nparent: S02\n---\n"),
        ("phases/01-shop/T02-SUMMARY.md", "---\nparent: S01\n---\n"),
        ("phases/01-shop/tasks/T01-SUMMARY.md", "---\nparent: \"S02\"\n---\n"),
    ]);
    let milestone = Milestone::of(&files, &id("M001")).unwrap();
    let paths =
        |slice, kind| Vec::from_iter(milestone.task_files(&id(slice), kind).unwrap().into_iter().map(|f| f.path));
    assert_eq!(paths("M001/S01", "SUMMARY"), ["phases/01-shop/S01-T02-SUMMARY.md"]);
    assert_eq!(paths("M001/S02", "SUMMARY"), ["phases/01-shop/tasks/T01-SUMMARY.md"]);
    assert!(paths("M001/S02", "PLAN").is_empty());
}

#[test]
fn an_entry_is_measured_as_a_plan_file_would_be() {
    let folder = tempfile::tempdir().unwrap();
    let plan = "# S01\n\n## Verification\n<tasks>\n- [x] **T01**: Refactor it\n- [ ] **T02**: Add it _(1h)_\n  Do both:\n  \
        1. Read.\n  2. Write.\n  - Files: `a.rs`, `docs/b.md`\n  - Verify: cat `c.rs`\n</tasks>\n\n## Files\n\n- d.rs\n";
    write(folder.path(), ".gsd/phases/01-shop/01-01-PLAN.md", &plan.replace('\n', "\r\n"));
    let load = |task| TaskPlan::load(&SfDir::new(folder.path()), &Unit::parse("execute-task", Some(task)).unwrap());
    let plan = load("M001/S01/T02").unwrap().unwrap();
    assert_eq!((plan.steps, plan.description_chars, plan.signal_words.len()), (2, 27, 0));
    assert_eq!(Vec::from_iter(plan.files), ["a.rs", "docs/b.md"]);
    assert_eq!(load("M001/S01/T03").unwrap(), None);
}
