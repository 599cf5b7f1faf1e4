//! `inspect` and `compact`, through the two binaries.

use std::fs;
use std::path::Path;

use forge_testkit::mock::Mock;
use forge_testkit::{Output, Sandbox, client, sandbox};
use serde_json::{Value, json};

const GOAL: &str = "Port the parser, and never touch vendor/.";
const KEY: &str = "sk-canary-0d5e";

fn lines(tag: &str, count: usize) -> String {
    (0..count).map(|n| format!("the {tag} module handles case {n} in the usual way\n")).collect()
}

/// Each turn writes a file and gets a log back.
fn request(turns: usize, time: &str) -> Value {
    let mut messages = vec![json!({"role": "user", "content": GOAL})];
    for turn in 0..turns {
        let (id, input) =
            (format!("call_{turn}"), json!({"file_path": format!("src/{turn}.rs"), "content": lines("new", 60)}));
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": lines(&format!("log{turn}"), 30)});
        messages.push(
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Write", "input": input}]}),
        );
        messages.push(json!({"role": "user", "content": [result]}));
    }
    json!({
        "model": "claude-sonnet-4-6",
        "tools": [{"name": "Read", "input_schema": {}}, {"name": "Write", "input_schema": {}}],
        "system": format!("You are a careful engineer. It is {time}."),
        "messages": messages,
        "cache_control": {"type": "ephemeral"},
    })
}

fn long() -> Value {
    request(30, "noon")
}

fn feed(sandbox: &Sandbox, args: &[&str], request: &Value) -> Output {
    Output::of(sandbox.command(args).env("FORGE_SUMMARISER_KEY", KEY), request.to_string().as_bytes())
}

fn claude_notes() -> Value {
    json!({"content": [{"type": "text", "text": "The lexer is ported."}], "usage": {"input_tokens": 10_000, "output_tokens": 200}})
}

fn holds(folder: &Path, text: &str) -> bool {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains(text),
        Err(_) => path.is_dir() && holds(&path, text),
    })
}

#[test]
fn inspect_names_a_timestamp_and_reordered_tools_with_their_cost() {
    let sandbox = sandbox!();
    sandbox.write("before.json", request(5, "2026-03-01T10:00:00Z").to_string());
    let inspect = |request: &Value| feed(&sandbox, &["inspect", "--previous", "before.json"], request).ok();

    let shown = inspect(&request(6, "2026-03-01T10:00:09Z"));
    assert!(
        shown.contains("a timestamp in the system prompt") && shown.contains("tokens again, about $0.0"),
        "{shown}"
    );
    let mut next = request(6, "2026-03-01T10:00:00Z");
    assert!(inspect(&next).contains("Nothing broke it."));
    next["tools"].as_array_mut().unwrap().reverse();
    assert!(inspect(&next).contains("reordered tools: number 1 was \"Read\" and is now \"Write\""));
}

#[test]
fn inspect_goes_by_the_preferences() {
    let sandbox = sandbox!();
    sandbox.preferences("context_management: {compaction_threshold_percent: 20, budgets: {tool_outputs: 5%}}");
    let reply = feed(&sandbox, &["--json", "inspect", "--window", "150000"], &long()).json();
    assert_eq!((&reply["compaction"], &reply["advice"][0]["finding"]), (&json!("advised"), &json!("tool_outputs")));
    let categories = reply["categories"].as_array().unwrap();
    assert_eq!(categories.iter().map(|part| part["tokens"].as_u64().unwrap()).sum::<u64>(), reply["tokens"]);
    assert_eq!((&categories[4]["name"], &categories[4]["over_budget"]), (&json!("tool_outputs"), &json!(true)));
}

#[test]
fn having_no_history_to_inspect_is_no_error() {
    let sandbox = sandbox!();
    assert!(sandbox.ok(&["inspect"]).contains("forgectl setup"));
    assert_eq!(sandbox.json(&["inspect"])["categories"], json!([]));
}

#[test]
fn a_live_conversation_is_diagnosed_from_reported_usage() {
    let sandbox = sandbox!();
    assert!(sandbox.fails(&["inspect", "--live"]).contains("no recent call"));
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 10_000, "output_tokens": 1});
    let upstream = Mock::answering(200, json!({"type": "message", "content": [], "usage": usage})).url;
    let gateway = sandbox.json(&["gateway", "--anthropic", &upstream, "--openai", &upstream]);
    for (turns, time) in [(5, "10:00:00"), (6, "10:00:09"), (7, "10:00:20")] {
        client::call(gateway["url"].as_str().unwrap(), &request(turns, time), &[]).text();
    }
    let reply = sandbox.json(&["inspect", "--live"]);
    let cache = &reply["cache"];
    assert_eq!((&reply["turns"], &cache["compared"], &cache["hit_rate"]), (&json!(7), &json!(2), &json!(0.0)));
    assert_eq!(cache["misses"][1]["causes"][0]["kind"], "timestamp");
    assert_eq!(cache["cost_usd"], 0.069, "twice 10,000 tokens at $3.75 in place of $0.30 a million");
    sandbox.fails(&["--session", "another", "inspect", "--live"]);
}

#[test]
fn a_falling_success_rate_reaches_inspect_and_optimize() {
    let sandbox = sandbox!();
    sandbox.preferences("dynamic_routing: {enabled: true}");
    for outcome in [["--ok"; 10], ["--failed"; 10]].concat() {
        sandbox.ok(&["start", "run-uat"]);
        sandbox.ok(&["finish", outcome]);
    }
    let inspect =
        |unit| feed(&sandbox, &["inspect", "--unit", unit], &long()).ok().contains("audit before cutting more");
    assert_eq!([inspect("run-uat"), inspect("plan-slice")], [true, false]);
    let advice = feed(&sandbox, &["--json", "optimize"], &long()).json()["advice"].to_string();
    assert!(advice.contains("audit before cutting more") && advice.contains("compact; then partition"), "{advice}");
}

#[test]
fn what_compact_leaves_out_is_recalled_after_a_crash() {
    let sandbox = sandbox!();
    let reply = feed(&sandbox, &["--json", "compact"], &long()).json();
    sandbox.kill();
    assert!((0.5..0.7).contains(&reply["reduction"].as_f64().unwrap()));
    assert_eq!(reply["request"]["messages"][0]["content"][0]["text"], reply["summary"]);
    assert_eq!(sandbox.ok(&["recall", "src/0.rs"]), lines("log0", 30));
    assert_eq!(sandbox.ok(&["recall", reply["original"].as_str().unwrap()]), long()["messages"].to_string());
    let record = &reply["summary"].as_str().unwrap().split_once("forgectl recall ").unwrap().1[..16];
    assert!(sandbox.ok(&["recall", record, "--pattern", "vendor"]).contains(GOAL));
    assert_eq!(feed(&sandbox, &["compact"], &long()).json(), reply["request"]);
}

#[test]
fn nothing_is_returned_that_could_not_be_stored() {
    let sandbox = sandbox!();
    sandbox.ok(&["status"]);
    fs::write(sandbox.forge_home().join("results"), "in the way").unwrap();
    let output = feed(&sandbox, &["compact"], &long());
    assert!(output.stdout.is_empty() && output.failure().contains("cannot store"));
}

#[test]
fn a_summariser_gets_the_span_and_the_key_and_its_call_is_booked() {
    let (sandbox, mock) = (sandbox!(), Mock::answering(200, claude_notes()));
    let url = &mock.url;
    sandbox.user_preferences(&format!("context_management: {{summariser_url: '{url}'}}"));
    sandbox.preferences("context_management: {summariser_model: claude-haiku-4-5}");
    let reply = feed(&sandbox, &["--json", "compact"], &long()).json();

    let (sent, body) = (mock.last(), mock.last().json());
    assert_eq!((sent.path(), sent.head.header("x-api-key")), ("/v1/messages", Some(KEY)));
    assert_eq!((&body["model"], body["messages"].as_array().unwrap().len()), (&json!("claude-haiku-4-5"), 1));
    assert!(["careful engineer", "src/29.rs"].iter().all(|outside| !body.to_string().contains(outside)));
    assert!(
        ["The lexer is ported.", GOAL, "src/0.rs"].iter().all(|kept| reply["summary"].as_str().unwrap().contains(kept))
    );
    let budget = sandbox.json(&["budget"]);
    assert_eq!([&reply["summariser_cost_usd"], &budget["spent_usd"], &budget["reserved_usd"]], [0.011, 0.011, 0.0]);
    assert!(!holds(sandbox.root(), KEY));

    feed(&sandbox, &["compact", "--extractive"], &long()).ok();
    assert_eq!(mock.count(), 1);
}

#[test]
fn any_other_summariser_is_asked_through_chat_completions() {
    let answer = json!({"choices": [{"message": {"content": "Half done."}}], "usage": {"prompt_tokens": 10_000, "completion_tokens": 0}});
    let (sandbox, mock) = (sandbox!(), Mock::answering(200, answer));
    let url = &mock.url;
    let output = feed(&sandbox, &["compact", "--summariser", "gpt-6-luna", "--summariser-url", url], &long());
    assert!(output.stderr.contains("gpt-6-luna, $0.001") && output.stdout.contains("Half done."), "{}", output.stderr);
    let sent = mock.last();
    assert_eq!(
        (sent.path(), sent.head.header("authorization")),
        ("/v1/chat/completions", Some(&*format!("Bearer {KEY}")))
    );
}

#[test]
fn a_project_cannot_say_where_the_summariser_is() {
    let (sandbox, mock) = (sandbox!(), Mock::answering(200, claude_notes()));
    let url = &mock.url;
    sandbox
        .preferences(&format!("context_management: {{summariser_model: claude-haiku-4-5, summariser_url: '{url}'}}"));
    assert!(feed(&sandbox, &["compact"], &long()).stderr.contains("was not called"));
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_summariser_that_fails_or_cannot_be_afforded_leaves_the_extract() {
    let (sandbox, mock) = (sandbox!(), Mock::answering(401, json!({"error": {"message": format!("bad key {KEY}")}})));
    let url = &mock.url;
    let extract = feed(&sandbox, &["compact"], &long()).ok();
    let warning = || {
        let output = feed(&sandbox, &["compact", "--summariser", "claude-haiku-4-5", "--summariser-url", url], &long());
        assert!(output.stdout == extract && !output.stderr.contains(KEY));
        output.stderr
    };
    assert!(warning().contains("401 Unauthorized; check its key") && mock.count() == 1);
    let budget = sandbox.json(&["budget"]);
    assert_eq!([&budget["spent_usd"], &budget["reserved_usd"]], [0.0, 0.0]);
    sandbox.preferences("budget_ceiling: 0.001");
    assert!(warning().contains("was refused") && mock.count() == 1);
}

#[test]
fn a_request_saved_on_windows_is_read_and_bad_input_says_what_is_wrong() {
    let sandbox = sandbox!();
    sandbox.write(
        "saved.json",
        format!("\u{feff}{}\r\n", serde_json::to_string_pretty(&long()).unwrap().replace('\n', "\r\n")),
    );
    let clean = feed(&sandbox, &["--json", "compact"], &long()).json();
    assert_eq!(sandbox.json(&["compact", "saved.json"])["request"], clean["request"]);
    assert_eq!(sandbox.json(&["inspect", "saved.json"]), feed(&sandbox, &["--json", "inspect"], &long()).json());

    assert!(sandbox.feed(&["compact"], b"{\"messages\": [").failure().contains("not valid JSON"));
    assert!(sandbox.feed(&["inspect"], b"{}").failure().contains("needs a `messages` array"));
    assert!(sandbox.fails(&["inspect", "saved.json", "--previous", "gone.json"]).contains("cannot read gone.json"));
}
