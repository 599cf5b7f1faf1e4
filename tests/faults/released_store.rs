//! What a released version stored opens, whole, in this one.
//!
//! Each fixture's project is `/`, the one folder that every machine has, so no unit here may be of a type that leaves
//! an anchor. A fixture is never rewritten: a new format gets a new one, from `cargo test --test faults -- --ignored`.

use std::path::{Path, PathBuf};

use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

/// The age limit keeps the fixture's masked results from expiring.
const PREFERENCES: &str = "budget_ceiling: 50\ndynamic_routing: {enabled: true}\nstored_results: {max_age_days: 36500}";

fn fixture(format: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/store-{format}"))
}

fn ask(forge: &Sandbox, args: &[&str]) -> Value {
    forge.json(&[&["-C", "/", "--session", "editor"], args].concat())
}

fn copy(forge: &Sandbox, from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    let folders = ["store", "results"].map(|name| from.join(name));
    assert!(forge.program("cp").arg("-R").args(folders).arg(to).status().unwrap().success());
}

fn result(turn: usize) -> String {
    (0..40).map(|line| format!("{line}: line {line} of file {turn}\n")).collect::<String>().repeat(2)
}

/// Optimizes a conversation of twelve turns, and returns the request to send.
fn optimize(forge: &Sandbox) -> String {
    let mut messages = vec![json!({"role": "user", "content": "Read the files."})];
    for turn in 0..12 {
        let (id, input) = (format!("toolu_{turn}"), json!({"file_path": format!("file{turn}.txt")}));
        messages.push(
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Read", "input": input}]}),
        );
        messages.push(
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result(turn)}]}),
        );
    }
    let request = json!({"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": messages});
    forge.feed(&["-C", "/", "optimize"], request.to_string().as_bytes()).ok()
}

#[test]
fn format_1_opens_whole() {
    let forge = sandbox!();
    forge.user_preferences(PREFERENCES);
    copy(&forge, &fixture("1"), &forge.forge_home());

    assert_eq!(ask(&forge, &["budget"])["spent_usd"], 1.875);
    let report = ask(&forge, &["report"]);
    assert_eq!((&report["total"]["cost_usd"], &report["total"]["unpriced_tokens"]), (&json!(4.875), &json!(700)));
    assert_eq!(report["by_session"][0]["name"], "editor");

    let history = ask(&forge, &["history"]);
    assert_eq!((history["runs"].as_array().unwrap().len(), &history["feedback"][0]["rating"]), (4, &json!("under")));
    assert_eq!(ask(&forge, &["route", "run-uat", "M001/S09"])["tier"], "standard", "the rating still counts");
    assert_eq!(ask(&forge, &["route", "execute-task", "M001/S02/T01"])["tier"], "heavy", "the failure still escalates");
    assert_eq!(ask(&forge, &["finish", "--ok"])["unit_id"], "M001/S05/T01", "the open run can be finished");

    assert_eq!(forge.ok(&["-C", "/", "recall", "file0.txt"]), result(0));
    // With no new masks allowed, any stub comes from the stored conversation.
    forge.user_preferences(&format!("{PREFERENCES}\ncontext_management: {{observation_mask_turns: 50}}"));
    assert!(optimize(&forge).contains("[result masked"));
}

#[test]
fn export_1_is_imported_whole() {
    let forge = sandbox!();
    forge.user_preferences(PREFERENCES);
    let export = std::fs::read(fixture("1").with_file_name("export-1.json")).unwrap();
    forge.feed(&["import"], &export).ok();

    assert_eq!(ask(&forge, &["budget"])["spent_usd"], 1.875);
    let report = ask(&forge, &["report"]);
    assert_eq!((&report["total"]["cost_usd"], &report["total"]["unpriced_tokens"]), (&json!(4.875), &json!(700)));
    assert_eq!(ask(&forge, &["route", "run-uat", "M001/S09"])["tier"], "standard", "the rating still counts");
}

#[test]
#[ignore = "writes the fixture of the current format, if there is none"]
fn write_the_current_format() {
    let forge = sandbox!();
    forge.user_preferences(PREFERENCES);
    let run = |unit: &[&str], outcome: &[&str]| {
        ask(&forge, &[&["start"], unit].concat());
        ask(&forge, &[&["finish"], outcome].concat());
    };
    run(&["validate-milestone", "M001"], &["--ok", "--cost", "3"]);
    ask(&forge, &["budget", "reset"]);
    run(&["execute-task", "M001/S02/T01"], &["--failed", "--cost", "1.875"]);
    run(&["complete-slice", "M001/S03"], &["--ok", "--model", "acme-9", "--input", "700"]);
    run(&["run-uat", "M001/S04", "--tag", "docs"], &["--ok"]);
    ask(&forge, &["rate", "under"]);
    ask(&forge, &["start", "execute-task", "M001/S05/T01", "--reserve", "2"]);
    assert!(optimize(&forge).contains("[result masked"));
    forge.ok(&["stop"]);

    let fixture = fixture(std::fs::read_to_string(forge.forge_home().join("store/FORMAT")).unwrap().trim());
    assert!(!fixture.exists(), "a released format's fixture is never rewritten");
    copy(&forge, &forge.forge_home(), &fixture);
}
