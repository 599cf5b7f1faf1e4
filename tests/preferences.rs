//! Preferences and the other files of a project, through the two binaries.

use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

const FILE: &str = ".sf/PREFERENCES.md";

/// A setting's value as text, and its source.
fn setting(sandbox: &Sandbox, key: &str) -> String {
    let reply = sandbox.json(&["prefs"]);
    format!("{} from {}", reply["preferences"][key], reply["sources"][key].as_str().unwrap())
}

fn ceiling(sandbox: &Sandbox) -> Option<f64> {
    sandbox.json(&["budget"])["ceiling_usd"].as_f64()
}

fn with_file(text: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.write(FILE, text);
    sandbox
}

#[test]
fn explicit_values_beat_the_budget_profile() {
    let sandbox = sandbox!();
    sandbox.preferences("token_profile: budget\nphases: {skip_research: false}\nmodels: {planning: claude-opus-4-6}");
    assert_eq!(sandbox.json(&["route", "research-milestone", "M001"])["skip"], false);
    assert_eq!(sandbox.json(&["route", "research-slice", "M001/S01"])["skip"], true);
    assert_eq!(sandbox.json(&["route", "plan-milestone", "M001"])["model"], "claude-opus-4-6");
}

#[test]
fn an_unknown_model_is_kept() {
    let sandbox = sandbox!();
    sandbox.preferences("models: {planning: acme-9}\ndynamic_routing: {enabled: true}");
    assert_eq!(sandbox.json(&["route", "plan-slice", "M001/S01"])["model"], "acme-9");
}

#[test]
fn with_only_openai_models_set_no_claude_id_appears() {
    let sandbox = sandbox!();
    sandbox.preferences(
        "token_profile: budget\nmodels: {planning: openai/gpt-6.3-astra}\ndynamic_routing: {enabled: true}",
    );
    for kind in ["plan-slice", "execute-task", "complete-slice", "subagent"] {
        let decision = sandbox.json(&["route", kind]);
        assert!(
            decision["model"].as_str().unwrap().starts_with("openai/") && !decision.to_string().contains("claude"),
            "{decision}"
        );
    }
    assert!(!sandbox.ok(&["prefs"]).contains("claude"));
}

#[test]
fn a_crlf_file_gives_a_fallback_without_its_comment() {
    let sandbox = with_file(
        "---\r\nmodels:\r\n  planning:\r\n    model: acme-9\r\n    fallbacks:\r\n      - a/b:free # cheap\r\n---\r\n",
    );
    assert_eq!(sandbox.json(&["route", "plan-slice"])["fallbacks"], json!(["a/b:free"]));
}

#[test]
fn a_template_of_empty_values_gives_the_defaults() {
    let template = "---\nversion: 1\nmodels: {}\ntoken_profile:\nbudget_ceiling:\nphases:\n  skip_research:\ndynamic_routing:\n  enabled:\n---\n";
    let reply = with_file(template).json(&["prefs"]);
    assert_eq!(reply["preferences"], sandbox!().json(&["prefs"])["preferences"]);
    assert_eq!((&reply["errors"], &reply["warnings"]), (&json!([]), &json!([])));
}

#[test]
fn the_users_file_and_the_projects_both_apply() {
    let sandbox = sandbox!();
    sandbox.user_preferences("context_management: {observation_mask_turns: 3}");
    sandbox.preferences("context_management: {tool_result_max_chars: 900}");
    assert_eq!(setting(&sandbox, "context_management.observation_mask_turns"), "3 from user");
    assert_eq!(setting(&sandbox, "context_management.tool_result_max_chars"), "900 from project");
}

#[test]
fn a_ceiling_under_a_heading_is_applied() {
    for amount in ["5", "$5", "\"5.00\""] {
        assert_eq!(
            ceiling(&with_file(&format!("# Preferences\n\n## Budget\n\nbudget_ceiling: {amount}\n"))),
            Some(5.0)
        );
    }
}

#[test]
fn a_ceiling_that_is_no_amount_is_an_error_with_its_line() {
    for amount in ["-1", ".nan"] {
        let status = with_file(&format!("---\nversion: 1\nbudget_ceiling: {amount}\n---\n")).json(&["status"]);
        assert!(status["preference_errors"][0].as_str().unwrap().contains("line 3: `budget_ceiling`"), "{status}");
    }
}

#[test]
fn a_file_that_has_never_parsed_still_sets_its_ceiling() {
    let sandbox = with_file("---\nbudget_ceiling: 5\nmodels: [oops\n---\n");
    assert_eq!(ceiling(&sandbox), Some(5.0));
    sandbox.fails(&["start", "plan-slice", "--reserve", "6"]);
}

#[test]
fn a_ceiling_that_a_slip_keeps_out_of_force_stops_new_work_until_it_is_fixed() {
    for slip in ["budget_ceiling: 5,00", "budget_ceiling: €5", "budget_ceiling: 5\nmodels: [oops"] {
        let sandbox = sandbox!();
        sandbox.preferences("token_profile: budget").ok(&["start", "plan-slice"]);
        let refusal = sandbox.preferences(slip).fails(&["start", "plan-slice"]);
        assert!(refusal.contains("PREFERENCES.md, line") && refusal.contains("No ceiling is in force"), "{refusal}");
        sandbox.ok(&["route", "plan-slice"]);
        sandbox.preferences("budget_ceiling: 5").ok(&["start", "plan-slice"]);
        sandbox.preferences(slip).ok(&["start", "plan-slice"]);
    }
}

#[test]
fn a_broken_file_that_asks_for_no_binding_ceiling_stops_nothing() {
    for slip in ["models: [oops", "budget_ceiling: unlimited", "budget_ceiling: 5,00\nbudget_enforcement: warn"] {
        sandbox!().preferences(slip).ok(&["start", "plan-slice"]);
    }
}

#[test]
fn a_near_miss_is_named() {
    let output = with_file("---\ntoken_profil: budget\n---\n").run(&["prefs"]);
    assert!((output.stdout + &output.stderr).contains("`token_profil`"));
}

#[test]
fn a_project_cannot_raise_the_users_ceiling() {
    let sandbox = sandbox!();
    sandbox.user_preferences("budget_ceiling: 5").preferences("budget_ceiling: 500\nbudget_enforcement: warn");
    assert_eq!(ceiling(&sandbox), Some(5.0));
    sandbox.fails(&["start", "plan-slice", "--reserve", "6"]);
    assert!(sandbox.json(&["status"])["warnings"].to_string().contains("cannot loosen"));
}

#[test]
fn a_unit_that_the_metrics_file_holds_twice_is_reported_once() {
    let sandbox = sandbox!();
    let unit = |cost: f64| json!({"type": "execute-task", "id": "M001/S01/T01", "startedAt": 1_700_000_000_000u64, "cost": cost});
    sandbox.write(".sf/metrics.json", json!({"version": 1, "units": [unit(1.0), unit(1.5)]}).to_string());
    for _ in 0..2 {
        assert_eq!(sandbox.json(&["report"])["total"]["cost_usd"], 1.5);
        assert_eq!(sandbox.json(&["budget"])["spent_usd"], 0.0);
        sandbox.ok(&["stop"]);
    }
}

#[test]
fn an_sf_folder_in_the_home_folder_does_not_merge_the_projects_below_it() {
    let sandbox = sandbox!();
    let home = sandbox.user_home();
    sandbox
        .write(home.join(FILE), "budget_ceiling: 1")
        .write(home.join("repo/.git/HEAD"), "")
        .write(home.join("plain/file"), "");
    let call =
        |folder: &str, args: &[&str]| sandbox.json(&[&["-C", home.join(folder).to_str().unwrap()], args].concat());
    call("repo", &["start", "plan-slice"]);
    call("repo", &["finish", "--ok", "--cost", "2"]);
    for (folder, spent) in [("repo", 2.0), ("plain", 0.0)] {
        let budget = call(folder, &["budget"]);
        assert_eq!((&budget["spent_usd"], &budget["ceiling_usd"]), (&json!(spent), &Value::Null), "{folder}");
    }
}

#[test]
fn init_turns_routing_on_and_never_overwrites() {
    let sandbox = sandbox!();
    assert_eq!(sandbox.json(&["init"])["created"], true);
    assert_eq!(setting(&sandbox, "dynamic_routing.enabled"), "true from project");
    sandbox.preferences("budget_ceiling: 5").run(&["init"]);
    assert_eq!(std::fs::read_to_string(sandbox.project().join(FILE)).unwrap(), "---\nbudget_ceiling: 5\n---\n");
}
