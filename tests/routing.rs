//! Routing and learning, through the two binaries.

use std::fs;

use forge_testkit::{Sandbox, eventually, sandbox};
use serde_json::{Value, json};

const ROUTING_ON: &str = "dynamic_routing: {enabled: true}";
const MEASURED: &str = "dynamic_routing: {enabled: true, strategy: measured}";
const HISTORY_FILE: &str = ".sf/routing-history.json";
const OPUS: &str = "claude-opus-4-6";
const LIGHT: &str = "M001/S01/T01";
const ALSO_LIGHT: &str = "M001/S01/T02";
const STANDARD: &str = "M001/S01/T03";

fn project(yaml: &str) -> Sandbox {
    let sandbox = sandbox!();
    for (task, steps) in [("T01", 2), ("T02", 2), ("T03", 5)] {
        let plan = format!("# {task}: Task\n\nA small change.\n\n## Steps\n\n{}", "1. Edit `src/a.rs`\n".repeat(steps));
        sandbox.write(format!(".sf/milestones/M001/slices/S01/tasks/{task}-PLAN.md"), plan);
    }
    sandbox.preferences(yaml);
    sandbox
}

fn tier(sandbox: &Sandbox, task: &str) -> Value {
    sandbox.json(&["route", "execute-task", task])["tier"].take()
}

/// Starts and finishes a task, and returns the tier that it ran at.
fn run(sandbox: &Sandbox, task: &str, finish: &[&str]) -> Value {
    let mut started = sandbox.json(&["start", "execute-task", task]);
    sandbox.ok(&[&["finish", started["run"].as_str().unwrap()], finish].concat());
    started["tier"].take()
}

fn history_file(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.project().join(HISTORY_FILE)).unwrap_or_default()).unwrap_or_default()
}

#[test]
fn the_example_project_has_a_task_of_each_tier() {
    let (sandbox, shop) = (sandbox!(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop"));
    for (task, tier, model) in
        [("T01", "light", "haiku-5-5"), ("T02", "standard", "sonnet-5-6"), ("T03", "heavy", "opus-5-6")]
    {
        let decision = sandbox.json(&["-C", shop, "route", "execute-task", &format!("M001/S02/{task}")]);
        assert_eq!((&decision["tier"], &decision["model"]), (&json!(tier), &json!(format!("claude-{model}"))));
        assert_eq!(decision["warnings"], json!([]));
    }
}

#[test]
fn a_light_task_rated_under_makes_the_next_standard_for_every_session_and_after_a_crash() {
    let sandbox = project(ROUTING_ON);
    assert_eq!(run(&sandbox, LIGHT, &["--ok"]), "light");
    assert_eq!(tier(&sandbox, ALSO_LIGHT), "light");
    assert!(sandbox.ok(&["rate", "under"]).contains("standard"));

    let other = || sandbox.json(&["--session", "other", "route", "execute-task", ALSO_LIGHT, "--model", OPUS]);
    assert_eq!((&other()["tier"], &other()["model"]), (&json!("standard"), &json!("claude-sonnet-4-6")));
    sandbox.kill();
    // The store is the record, so the copy in the project must not be needed.
    let _ = fs::remove_file(sandbox.project().join(HISTORY_FILE));
    assert_eq!(other()["tier"], "standard");
}

#[test]
fn over_lowers_a_tier_until_the_rating_is_replaced() {
    let sandbox = project(ROUTING_ON);
    assert_eq!(run(&sandbox, STANDARD, &["--ok"]), "standard");
    sandbox.ok(&["rate", "over"]);
    assert_eq!(tier(&sandbox, STANDARD), "light");
    sandbox.ok(&["rate", "ok"]);
    assert_eq!(tier(&sandbox, STANDARD), "standard");
    assert_eq!(sandbox.json(&["history"])["feedback"].as_array().unwrap().len(), 1);
}

#[test]
fn after_fifteen_failures_and_fifty_successes_the_failures_are_forgotten() {
    let sandbox = project("dynamic_routing: {enabled: true, escalate_on_failure: false}");
    (0..15).for_each(|_| drop(run(&sandbox, LIGHT, &["--failed"])));
    assert_eq!(tier(&sandbox, ALSO_LIGHT), "standard");
    (0..50).for_each(|_| drop(run(&sandbox, ALSO_LIGHT, &["--ok"])));
    assert_eq!(tier(&sandbox, ALSO_LIGHT), "light");
    let history = sandbox.json(&["history"]);
    let sum = |field| {
        history["windows"].as_array().unwrap().iter().map(|window| window[field].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!((sum("successes"), sum("failures")), (50, 0));
}

#[test]
fn a_failed_unit_is_retried_a_tier_up_even_after_a_crash() {
    let sandbox = project(ROUTING_ON);
    assert_eq!(run(&sandbox, LIGHT, &["--failed"]), "light");
    sandbox.kill();
    assert_eq!(tier(&sandbox, ALSO_LIGHT), "light");
    assert_eq!(run(&sandbox, LIGHT, &["--failed"]), "standard");
    assert_eq!(run(&sandbox, LIGHT, &["--ok"]), "heavy");
    assert_eq!(tier(&sandbox, LIGHT), "light");
}

#[test]
fn spending_half_the_ceiling_lowers_standard_to_light() {
    let sandbox = project(&format!("budget_ceiling: 10\n{ROUTING_ON}"));
    run(&sandbox, STANDARD, &["--ok", "--cost", "4.99"]);
    assert_eq!(tier(&sandbox, STANDARD), "standard");
    run(&sandbox, STANDARD, &["--ok", "--cost", "0.01"]);
    assert_eq!(tier(&sandbox, STANDARD), "light");
}

#[test]
fn with_routing_off_nothing_is_learned_and_rating_says_how_to_turn_it_on() {
    let sandbox = project("version: 1");
    run(&sandbox, LIGHT, &["--failed"]);
    assert!(sandbox.fails(&["rate", "under"]).contains("dynamic_routing"));
    assert_eq!(sandbox.json(&["history"])["windows"], json!([]));
    sandbox.preferences(ROUTING_ON);
    eventually("routing to be on", || sandbox.json(&["status"])["routing"] == true);
    assert_eq!(tier(&sandbox, LIGHT), "light");
}

#[test]
fn sfs_history_is_imported_once_and_then_kept_current() {
    let sandbox = project(ROUTING_ON);
    let file =
        json!({"version": 1, "patterns": {"execute-task": {"light": {"success": 1, "fail": 3}}}, "feedback": []});
    sandbox.write(HISTORY_FILE, file.to_string());
    assert_eq!(run(&sandbox, LIGHT, &["--ok"]), "standard");
    eventually("the file to be current", || {
        history_file(&sandbox)["patterns"]["execute-task"]["standard"]["success"] == 1
    });
    sandbox.ok(&["stop"]);
    assert_eq!(sandbox.json(&["history"])["windows"][0]["failures"], 3);
}

#[test]
fn a_history_file_that_does_not_parse_is_left_alone() {
    let sandbox = project(ROUTING_ON);
    sandbox.write(HISTORY_FILE, "<<<<<<< HEAD");
    run(&sandbox, LIGHT, &["--ok"]);
    assert!(sandbox.ok(&["status"]).contains("routing-history.json"));
    sandbox.ok(&["stop"]);
    assert_eq!(fs::read_to_string(sandbox.project().join(HISTORY_FILE)).unwrap(), "<<<<<<< HEAD");
}

#[test]
fn an_id_that_leaves_the_project_is_refused() {
    let sandbox = project(ROUTING_ON);
    for command in ["route", "start"] {
        assert!(sandbox.fails(&[command, "execute-task", "../../etc"]).contains("not a unit id"));
    }
}

/// A command for a standard task of a user who is on Opus at max effort.
fn on_max<'a>(command: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&[command, "execute-task", STANDARD, "--model", "claude-opus-5-6", "--effort", "max"], flags].concat()
}

#[test]
fn route_predicts_start_and_its_retry() {
    let sandbox = project(MEASURED);
    assert_eq!(sandbox.json(&on_max("route", &[]))["effort"], "high", "nothing checks it");
    let [routed, started] = ["route", "start"].map(|command| sandbox.json(&on_max(command, &["--checked"])));
    assert_eq!(routed["reasons"], started["reasons"]);
    assert!(["low", "medium", "high"].contains(&started["effort"].as_str().unwrap()), "{started}");

    let retry = sandbox.json(&["finish", "--failed", "--cost", "1"])["retry"].take();
    assert_eq!(retry["effort"], sandbox.json(&on_max("start", &["--checked"]))["effort"]);
    assert_ne!(retry["effort"], started["effort"]);
    let choice = sandbox.json(&["history"])["choices"][0].take();
    assert_eq!([&choice["effort"], &choice["tries"], &choice["successes"]], [&started["effort"], &json!(1), &json!(0)]);
    assert_eq!(sandbox.json(&["report"])["total"]["routing_saved_usd"], -1.0, "a cheaper try that failed is all loss");
    assert!(sandbox.fails(&["route", "turn", "--effort", "lots"]).contains("use none, minimal, low, medium"));
}

#[test]
fn a_new_project_starts_from_what_the_others_have_learned() {
    let sandbox = sandbox!();
    sandbox.user_preferences(MEASURED).write("../other/.git/HEAD", "");
    let expected =
        || sandbox.json(&[&["-C", "../other"], &on_max("route", &["--checked"])[..]].concat())["expected"].take();
    let before = expected();
    for _ in 0..5 {
        sandbox.ok(&on_max("start", &["--checked"]));
        sandbox.ok(&["finish", "--ok", "--cost", "30"]);
    }
    assert!(expected()["cost_usd"].as_f64().unwrap() > 5.0 * before["cost_usd"].as_f64().unwrap());
}

#[test]
fn a_rating_goes_to_the_unit_that_is_named_and_can_be_taken_back() {
    let sandbox = project(ROUTING_ON);
    run(&sandbox, LIGHT, &["--ok"]);
    run(&sandbox, STANDARD, &["--ok"]);
    let rated = sandbox.json(&["rate", "under", LIGHT]);
    assert_eq!((&rated["unit_id"], tier(&sandbox, ALSO_LIGHT)), (&json!(LIGHT), json!("standard")));
    assert_eq!(sandbox.json(&["rate", "--undo"])["run"], rated["run"]);
    assert_eq!(tier(&sandbox, ALSO_LIGHT), "light");
    assert!(sandbox.fails(&["rate", "--undo", rated["run"].as_str().unwrap()]).contains("no rating to take back"));
    assert!(sandbox.fails(&["rate", "ok", "M009"]).contains("forgectl history"));
    assert!(sandbox.fails(&["rate", "great"]).contains("over, ok or under"));
}
