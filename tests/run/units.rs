//! `forgectl run --unit`.

use forge_testkit::Sandbox;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::fake::{self, Running};

const UNIT: [&str; 4] = ["run", "--unit", "execute-task", "M001/S01/T01"];
const ROUTING: &str = "dynamic_routing: {enabled: true}";
const PLAN: &str =
    "# T01: Greet\n\n## Description\nSay hello.\n\n## Steps\n1. Say it.\n\n## Expected Output\n- `hello.txt`\n";
/// Stays until the test creates `go`.
const HOLD: &str = ": > started; until [ -e go ]; do sleep 0.02; done";

fn project(preferences: &str) -> Sandbox {
    let sandbox = fake::sandbox();
    sandbox.preferences(preferences).write(".sf/milestones/M001/slices/S01/tasks/T01-PLAN.md", PLAN);
    sandbox
}

fn unit<'a>(rest: &[&'a str]) -> Vec<&'a str> {
    [&UNIT, rest].concat()
}

/// Oldest first.
fn history(sandbox: &Sandbox) -> Value {
    let history = sandbox.json(&["history"]);
    history["runs"].as_array().unwrap().iter().rev().map(|run| json!([run["tier"], run["ok"]])).collect()
}

fn assert_nothing_learned_or_held(sandbox: &Sandbox) {
    assert_eq!(sandbox.json(&["history"])["windows"], json!([]));
    assert_eq!(sandbox.json(&["route", "execute-task", "M001/S01/T01"])["tier"], "light");
    assert_eq!(sandbox.json(&["status"])["open_runs"], json!([]));
}

#[test]
fn a_failed_check_is_retried_one_tier_up_and_can_be_rated() {
    let sandbox = project(ROUTING);
    let claude = fake::agent(&sandbox, "claude", r#"cat > prompt; echo "$FORGE_TIER" | tee tier"#);
    let check = "grep standard tier || { echo too weak; exit 1; }";

    let outcome = sandbox.json(&unit(&["--verify", check, "--", &claude, "--model", "claude-opus-5-6"]));

    let models: Vec<_> = outcome["attempts"].as_array().unwrap().iter().map(|attempt| &attempt["model"]).collect();
    assert_eq!(models, ["claude-haiku-5-5", "claude-sonnet-5-6"]);
    assert_eq!(history(&sandbox), json!([["light", false], ["standard", true]]));
    assert!(
        fake::read(&sandbox, "args").ends_with("--print\n--model=claude-sonnet-5-6\n--permission-mode=acceptEdits\n")
    );
    let prompt = fake::read(&sandbox, "prompt");
    assert!(prompt.contains("Say hello.") && prompt.ends_with("    too weak\n"), "{prompt}");
    assert_eq!(sandbox.json(&["rate", "ok"])["tier"], "standard");
}

#[test]
fn claude_with_no_model_set_climbs_to_its_own_default() {
    let sandbox = project(ROUTING);
    let claude = fake::agent(&sandbox, "claude", "grep -e --model args >> models || echo default >> models");
    sandbox.fails(&unit(&["--verify", "false", "--", &claude]));
    assert_eq!(fake::read(&sandbox, "models"), "--model=claude-haiku-5-5\n--model=claude-sonnet-5-6\ndefault\n");
}

#[test]
fn retries_end_at_the_top_tier_or_where_routing_is_off() {
    let sandbox = project(ROUTING);
    assert_eq!(sandbox.run(&unit(&["--", "sh", "-c", "exit 5"])).code, Some(5));
    assert_eq!(history(&sandbox), json!([["light", false], ["standard", false], ["heavy", false]]));

    let sandbox = project("");
    let stderr = sandbox.fails(&unit(&["--verify", "false", "--", "sh", "-c", "echo once >> tries"]));
    assert_eq!(fake::read(&sandbox, "tries"), "once\n");
    assert!(stderr.contains("a retry needs routing"), "{stderr}");
}

#[test]
fn a_checked_unit_starts_at_a_lower_effort_and_has_three_tries() {
    let sandbox = project("dynamic_routing: {enabled: true, strategy: measured}");
    sandbox.write(".sf/milestones/M001/slices/S01/tasks/T01-PLAN.md", "# T01: Refactor the greeting\n");
    let claude = fake::agent(&sandbox, "claude", r#"grep -A1 -e --effort args | tail -1 >> efforts"#);
    let line = ["--verify", "false", "--", &claude, "--model", "claude-opus-5-6", "--effort", "max"];
    assert!(sandbox.fails(&unit(&line)).contains("it has had 3 tries"));
    let efforts = fake::read(&sandbox, "efforts");
    let rank = |level| ["low", "medium", "high", "xhigh", "max"].iter().position(|known| *known == level).unwrap();
    let tried: Vec<_> = efforts.lines().map(rank).collect();
    assert!(tried.len() == 3 && tried.is_sorted() && tried[0] < rank("xhigh"), "{efforts}");
}

#[test]
fn a_check_that_could_not_run_teaches_nothing() {
    let sandbox = project(ROUTING);
    sandbox.write("not-a-program", "");
    for check in ["no-such-check", "./not-a-program"] {
        assert!(sandbox.fails(&unit(&["--verify", check, "--", "true"])).contains("the check could not run"));
        assert_nothing_learned_or_held(&sandbox);
    }
}

#[test]
fn a_model_whose_window_is_too_small_for_the_prompt_is_passed_over() {
    let sandbox = project(ROUTING);
    let data: String = (0..120_000).map(|number| format!("{number} ")).collect();
    sandbox.write(".sf/milestones/M001/slices/S01/tasks/T01-PLAN.md", format!("{PLAN}\n## Data\n{data}\n"));
    let outcome = sandbox.json(&unit(&["--model", "claude-opus-4-6", "--", "true"]));
    assert_eq!(outcome["attempts"][0]["model"], "claude-sonnet-4-6");
}

#[test]
fn the_metered_cost_is_booked_to_the_run() {
    let (sandbox, provider) = (project(ROUTING), fake::provider());
    let agent = fake::agent(&sandbox, "tool", HOLD);
    let running = Running::start(&sandbox, &mut sandbox.command(&unit(&["--anthropic", &provider.url, "--", &agent])));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    sandbox.write("go", "");
    running.finish().ok();
    assert_eq!(sandbox.json(&["history"])["runs"][0]["cost_usd"], fake::CALL_USD);
    assert_eq!(sandbox.json(&["budget"])["spent_usd"], fake::CALL_USD);
}

#[test]
fn a_reached_ceiling_is_not_the_models_failure() {
    let (sandbox, provider) = (project(&format!("{ROUTING}\nbudget_ceiling: 0.3")), fake::provider());
    let agent = fake::agent(&sandbox, "tool", HOLD);
    let running = Running::start(&sandbox, &mut sandbox.command(&unit(&["--anthropic", &provider.url, "--", &agent])));
    assert_eq!([(); 2].map(|()| fake::call_messages(&sandbox)), [Some(200), Some(402)]);
    sandbox.write("go", "");
    let output = running.finish();
    assert!(output.code == Some(3) && output.stderr.contains("ceiling"), "{output:?}");
    assert_nothing_learned_or_held(&sandbox);
}

#[test]
fn an_interruption_is_not_the_models_failure() {
    let sandbox = project(ROUTING);
    let running = Running::start(&sandbox, &mut sandbox.command(&unit(&["--", "sh", "-c", HOLD])));
    kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
    assert_eq!(running.finish().code, Some(143));
    assert_nothing_learned_or_held(&sandbox);
}

#[test]
fn an_agent_that_never_reached_a_model_teaches_nothing() {
    let sandbox = project(ROUTING);
    let claude = fake::agent(&sandbox, "claude", "exit 1");
    for command in [&["no-such-agent"][..], &[&claude], &[&claude, "--settings", "missing.json"]] {
        sandbox.fails(&unit(&[&["--"], command].concat()));
        assert_nothing_learned_or_held(&sandbox);
    }
}

#[test]
fn a_skipped_unit_starts_no_agent() {
    let sandbox = project(ROUTING);
    assert_eq!(sandbox.json(&["run", "--unit", "research-slice", "M001/S01", "--", "false"])["skip"], true);
}
