//! `prompt`, `anchor` and `partition`, through the two binaries.

use std::fs;
use std::os::unix::fs::symlink;

use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

const SLICES: &str = ".sf/milestones/M001/slices";
const ANCHORS: &str = ".sf/milestones/M001/anchors";
const TASK_PLAN: &str = "# T01: Add the table\n\n## Steps\n\n1. In order to   start, edit `db.rs`.\n";
const RESEARCH: &str =
    "# Research\n\n## Recommendation\n\nKeep jobs in SQLite.\n\n## Open Risks\n\n- The disk may fill.\n";

fn files() -> Vec<(String, String)> {
    let roadmap = "# M001: Queue\n\n- [ ] **S01: Store** `depends:[]`\n- [ ] **S02: Worker** `depends:[S01]`\n";
    let mut files = vec![
        (".sf/milestones/M001/M001-ROADMAP.md".to_owned(), roadmap.to_owned()),
        (".sf/KNOWLEDGE.md".to_owned(), "# Knowledge\n\nTests need UTC.\n".to_owned()),
        (format!("{SLICES}/S01/S01-RESEARCH.md"), RESEARCH.to_owned()),
        (
            format!("{SLICES}/S01/S01-SUMMARY.md"),
            "---\nprovides:\n  - a store\n---\n\n# S01\n\nIt stores.\n".to_owned(),
        ),
    ];
    for slice in ["S01", "S02"] {
        let plan = format!("# {slice}\n\n**Goal:** Finish {slice}.\n\n## Tasks\n\n- [ ] **T01: First of {slice}**\n");
        files.push((format!("{SLICES}/{slice}/{slice}-PLAN.md"), plan));
        files.push((format!("{SLICES}/{slice}/tasks/T01-PLAN.md"), TASK_PLAN.to_owned()));
    }
    files
}

fn project() -> Sandbox {
    let sandbox = sandbox!();
    for (path, text) in files() {
        sandbox.write(path, text);
    }
    sandbox
}

fn text(sandbox: &Sandbox, kind: &str, id: &str) -> String {
    sandbox.ok(&["prompt", kind, id])
}

fn complete(sandbox: &Sandbox, kind: &str, id: &str, flags: &[&str]) -> Value {
    let run = sandbox.json(&["start", kind, id]);
    sandbox.json(&[&["finish", run["run"].as_str().unwrap()], flags].concat())
}

#[test]
fn one_call_gives_the_model_and_the_prompt() {
    let sandbox = project();
    sandbox.preferences("models: {execution: claude-opus-4-6}");
    let prompt = sandbox.json(&["prompt", "execute-task", "M001/S02/T01"]);
    let (text, sections) = (prompt["text"].as_str().unwrap(), prompt["sections"].as_array().unwrap());
    assert_eq!(prompt["model"], "claude-opus-4-6");
    assert!(text.contains(TASK_PLAN) && text.contains("a store") && !text.contains("Tests need UTC"));
    assert_eq!(prompt["tokens"], sections.iter().map(|section| section["tokens"].as_u64().unwrap()).sum::<u64>());
    assert_eq!(prompt["left_out"], json!([{"name": "root file", "path": ".sf/KNOWLEDGE.md", "reason": "level"}]));

    let printed = sandbox.run(&["prompt", "execute-task", "M001/S02/T01"]);
    assert_eq!(printed.stdout, text);
    insta::assert_snapshot!(printed.stderr);
}

#[test]
fn the_profile_flag_gives_way_to_what_the_preferences_set() {
    let sandbox = project();
    let under = |profile| sandbox.json(&["prompt", "execute-task", "M001/S01/T01", "--profile", profile]);
    assert!(under("Quality")["text"].as_str().unwrap().contains("Tests need UTC"));
    assert_eq!(under("budget")["budget_tokens"], 8000);
    sandbox.preferences("prompt_budget_tokens: 3000");
    assert_eq!(under("budget")["budget_tokens"], 3000);
    assert_eq!(sandbox.json(&["prompt", "research-slice", "M001/S01", "--profile", "budget"])["skip"], true);
}

#[test]
fn the_profile_flag_keeps_the_ceiling_of_budget_set() {
    let sandbox = project();
    sandbox.preferences("dynamic_routing: {enabled: true}").ok(&["budget", "set", "1"]);
    sandbox.ok(&["start", "run-uat"]);
    sandbox.ok(&["finish", "--ok", "--cost", "0.6"]);
    assert_eq!(sandbox.json(&["prompt", "plan-slice", "M001/S01", "--profile", "balanced"])["tier"], "light");
}

#[test]
fn a_plan_too_large_for_the_light_model_goes_to_one_that_can_hold_it() {
    let sandbox = project();
    sandbox.user_preferences("model_overrides: {claude-haiku-4-5: {context_window: 4000}}");
    sandbox.preferences("models: {execution: claude-sonnet-4-6}\ndynamic_routing: {enabled: true, tier_models: {light: claude-haiku-4-5}}");
    let model = || sandbox.json(&["prompt", "execute-task", "M001/S01/T01"])["model"].clone();
    assert_eq!(model(), "claude-haiku-4-5");
    sandbox
        .write(format!("{SLICES}/S01/tasks/T01-PLAN.md"), format!("{TASK_PLAN}\n## Notes\n\n{}", "word ".repeat(5000)));
    assert_ne!(model(), "claude-haiku-4-5");
}

#[test]
fn files_as_people_save_them_give_the_same_prompt() {
    let untidy = sandbox!();
    for (path, text) in files() {
        untidy.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(text(&untidy, "Execute-Task", " m001/s02/t01"), text(&project(), "execute-task", "M001/S02/T01"));
}

#[test]
fn a_link_out_of_the_project_is_not_followed() {
    let sandbox = project();
    let secret = sandbox.root().join("secret.md");
    fs::write(&secret, "# Secret\n\nhunter2\n").unwrap();
    for link in [".sf/PROJECT.md".to_owned(), format!("{SLICES}/S01/tasks/T02-PLAN.md")] {
        symlink(&secret, sandbox.project().join(link)).unwrap();
    }
    let prompt = sandbox.json(&["prompt", "plan-milestone", "M001", "--profile", "quality"]);
    assert!(
        !prompt.to_string().contains("hunter2")
            && prompt["warnings"][0].as_str().unwrap().contains("outside the project")
    );
    assert!(sandbox.fails(&["prompt", "execute-task", "M001/S01/T02"]).contains("outside the project"));
    assert!(sandbox.fails(&["prompt", "plan-slice", "../../etc"]).contains("not a unit id"));
}

#[test]
fn an_artifact_over_the_limit_is_refused_and_the_prompt_says_so() {
    let sandbox = project();
    fs::File::create(sandbox.project().join(".sf/PROJECT.md")).unwrap().set_len((16 << 20) + 1).unwrap();
    assert!(sandbox.json(&["prompt", "plan-milestone", "M001"])["warnings"][0].as_str().unwrap().contains("16 MiB"));
}

#[test]
fn a_phase_that_succeeds_hands_its_findings_to_the_next() {
    let sandbox = project();
    sandbox.preferences("phases: {skip_slice_research: false}");
    assert_eq!(complete(&sandbox, "research-slice", "M001/S01", &["--failed"])["anchor"], Value::Null);
    let finished = complete(&sandbox, "research-slice", "M001/S01", &["--ok", "--blocker", "Waiting for a key"]);
    let path = format!("{ANCHORS}/research-slice.json");
    assert_eq!(finished["anchor"], path);
    let written = fs::read_to_string(sandbox.project().join(&path)).unwrap();
    let anchor: Value = serde_json::from_str(&written).unwrap();
    assert_eq!(
        (&anchor["decisions"], &anchor["blockers"]),
        (&json!(["Keep jobs in SQLite."]), &json!(["Waiting for a key"]))
    );
    assert!(text(&sandbox, "plan-slice", "M001/S01").contains("Waiting for a key"));
    assert!(!text(&sandbox, "plan-slice", "M001/S02").contains("Waiting for a key"));

    sandbox.write(&path, written.replace("a key", "a lock"));
    assert!(text(&sandbox, "plan-slice", "M001/S01").contains("Waiting for a lock"));
    sandbox.write(&path, "{ broken");
    assert!(sandbox.json(&["prompt", "plan-slice", "M001/S01"])["warnings"][0].as_str().unwrap().contains("line 1"));
}

#[test]
fn slices_planned_side_by_side_keep_their_own_anchors() {
    let sandbox = project();
    sandbox.ok(&["anchor", "write", "plan-slice", "M001/S01", "--decision", "Written during the run"]);
    complete(&sandbox, "plan-slice", "M001/S02", &["--ok"]);
    complete(&sandbox, "plan-slice", "M001/S01", &["--ok"]);
    let anchors = sandbox.json(&["anchor", "show", "M001"])["anchors"].clone();
    let steps: Vec<_> =
        anchors.as_array().unwrap().iter().map(|anchor| anchor["nextSteps"][0].as_str().unwrap()).collect();
    assert_eq!(steps, ["T01: First of S02", "T01: First of S01"]);
    assert!(text(&sandbox, "execute-task", "M001/S01/T01").contains("Written during the run"));
    assert!(!text(&sandbox, "execute-task", "M001/S02/T01").contains("Written during the run"));
    insta::assert_snapshot!(sandbox.ok(&["anchor", "show", "plan-slice", "M001/S01"]));
    assert!(sandbox.fails(&["anchor", "write", "plan-slice", "M001"]).contains("M001/S01"));
    assert!(sandbox.fails(&["anchor", "write", "plan-slice", "M001/S07"]).contains("S07-PLAN.md"));
}

fn subtasks() -> String {
    json!(["a", "b", "c"].map(
        |id| json!({"id": id, "description": format!("Port {id}."), "files": [format!("{id}.rs")], "tokens": 50_000})
    ))
    .to_string()
}

#[test]
fn large_independent_subtasks_are_split_and_a_small_slice_is_not() {
    let sandbox = project();
    let flags = ["partition", "--subtasks", "-", "--model", "claude-opus-4-6", "--window", "200000"];
    let split = sandbox.feed(&[&flags[..], &["--json"]].concat(), subtasks().as_bytes()).json();
    let (group, prompt) = (&split["groups"][1], split["groups"][1]["prompt"].as_str().unwrap());
    assert!(split["split"] == true && group["model"].as_str().unwrap().contains("sonnet"));
    assert!(prompt.contains("Port b.") && !prompt.contains("Port a."));
    insta::assert_snapshot!(sandbox.ok(&["partition", "M001/S02"]));
    assert!(sandbox.feed(&flags, br#"[{"id": "a", "dependson": ["b"]}]"#).failure().contains("dependson"));
}

#[test]
fn merging_fails_until_every_part_has_finished_without_conflict() {
    let sandbox = project();
    sandbox.write("subtasks.json", subtasks());
    let merge = |reports: Value| {
        sandbox.feed(
            &["partition", "--subtasks", "subtasks.json", "--merge", "-", "--json"],
            reports.to_string().as_bytes(),
        )
    };
    let report =
        |id: &str, ok: bool, file: &str| json!({"id": id, "ok": ok, "files": [file], "text": format!("Ported {id}.")});
    let partial = merge(json!([report("a", true, "lib.rs"), report("b", false, "lib.rs")]));
    let reply: Value = serde_json::from_str(&partial.stdout).unwrap();
    assert_eq!((partial.code, &reply["missing"], &reply["failed"]), (Some(1), &json!(["c"]), &json!(["b"])));
    assert_eq!(reply["conflicts"], json!([{"path": "lib.rs", "parts": ["a", "b"]}]));
    let whole = merge(json!(["a", "b", "c"].map(|id| report(id, true, id)))).json();
    assert!(whole["complete"] == true && whole["text"].as_str().unwrap().contains("Ported c."));
}
