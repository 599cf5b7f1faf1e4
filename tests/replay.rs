//! `forgectl replay` and the pages, end to end.

use std::fs;

use forge_api::v1::{ReplayRequest, transcripts_client::TranscriptsClient};
use forge_testkit::{Output, Sandbox, sandbox};
use serde_json::{Value, json};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/transcripts");
const EXAMPLE: &str = include_str!("../examples/transcripts/made-up-session.jsonl");
const CHARTS: [&str; 3] = ["Spend over time", "Spend by model", "Context size per call"];

/// The example, as a session that shares no reply with it.
fn another(name: &str) -> String {
    EXAMPLE.replace("msg_made_up", name)
}

fn page(sandbox: &Sandbox, command: &[&str]) -> String {
    sandbox.ok(&[command, &["--html", "page.html"]].concat());
    let page = fs::read_to_string(sandbox.project().join("page.html")).unwrap();
    for chart in CHARTS {
        assert!(page.contains(&format!("<h2>{chart}</h2>")), "{chart}");
    }
    for outside in ["<script", "<img", "<link", "url(", "@import", "http://", "https://", "NaN", "inf\""] {
        assert!(!page.contains(outside), "{outside}");
    }
    page
}

#[test]
fn the_example_shows_a_saving_and_leaves_the_ledger_and_the_project_alone() {
    let sandbox = sandbox!();
    let result = sandbox.json(&["replay", EXAMPLES]);
    let lines = EXAMPLE.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let read: u64 = lines.filter_map(|line| line["message"]["usage"]["cache_read_input_tokens"].as_u64()).sum();
    assert_eq!(result["usage"]["cache_read"], read);
    assert!(result["saved_share"].as_f64().unwrap() > 0.1, "{}", result["saved_share"]);

    let text = sandbox.ok(&["replay", EXAMPLES]);
    for expected in ["(Made-up example)", "Rebuilds after pauses", "Estimated saving", "forgectl setup"] {
        assert!(text.contains(expected), "{text}");
    }
    assert_eq!(sandbox.json(&["budget"])["spent_usd"], 0.0);
    assert_eq!(sandbox.json(&["report"])["by_day"], json!([]));
    assert_eq!(sandbox.json(&["purge"])["results"], 0);
    assert!(!sandbox.project().join(".sf").exists());
}

#[test]
fn the_usual_folders_are_those_of_the_caller_not_of_the_daemon() {
    let sandbox = sandbox!();
    assert!(sandbox.fails(&["replay"]).contains(".claude/projects"));

    let home = sandbox.user_home();
    sandbox.write(home.join(".claude/projects/app/a.jsonl"), another("a"));
    sandbox.write(home.join(".claude/projects/app/a/subagents/agent-1.JSONL"), another("b"));
    sandbox.write(home.join(".claude/projects/app/a/subagents/agent-1.meta.json"), "{}");
    sandbox.write(home.join(".pi/agent/sessions/app/c.jsonl"), another("c"));
    sandbox.write(home.join("elsewhere/sessions/2026/d.jsonl"), another("d"));
    let result = sandbox.json(&["replay"]);
    assert_eq!((&result["files"], &result["problems"]), (&json!(3), &json!([])));
    let moved = Output::of(sandbox.command(&["replay", "--json"]).env("CODEX_HOME", home.join("elsewhere")), b"");
    assert_eq!(moved.json()["files"], 4);
}

#[test]
fn bad_input_is_named_and_the_rest_is_replayed() {
    let sandbox = sandbox!();
    sandbox.write("logs/good.jsonl", format!("{EXAMPLE}{{\"type\":\"us")).write("logs/notes.jsonl", "to do\n");
    let run = sandbox.run(&["replay", "logs", "logs/good.jsonl"]);
    assert!(run.stderr.contains("notes.jsonl: not a transcript") && run.stderr.contains("line 91"), "{}", run.stderr);
    assert!(run.ok().contains("Skipped 1 damaged line."));
    assert!(sandbox.fails(&["replay", "logs/notes.jsonl"]).contains("not a transcript"));
    assert!(sandbox.fails(&["replay", "logs", "missing.jsonl"]).contains("missing.jsonl"));
}

#[test]
fn the_projects_preferences_apply() {
    let sandbox = sandbox!();
    sandbox.preferences("context_management: {observation_masking: false, keep_alive: false, compact_by_price: false}");
    assert_eq!(sandbox.json(&["replay", EXAMPLES])["saved_usd"], 0.0);
}

#[test]
fn the_saving_is_split_by_lever_agent_and_project_and_advice_comes_last() {
    let sandbox = sandbox!();
    let result = sandbox.json(&["replay", EXAMPLES]);
    let dollars = |value: &Value| value.as_f64().unwrap();
    let levers: f64 = result["saved_by"].as_object().unwrap().values().map(dollars).sum();
    assert!((levers - dollars(&result["saved_usd"])).abs() < 1e-9);
    assert_eq!(result["by_agent"][0]["name"], "claude-code");
    for group in ["by_agent", "by_project"] {
        assert_eq!(result[group][0]["saved_usd"], result["saved_usd"]);
    }
    let text = sandbox.ok(&["replay", EXAMPLES]);
    let (_, advice) = text.split_once("What would save you most\n").unwrap();
    assert_eq!(advice.trim().lines().count(), result["advice"].as_array().unwrap().len());
}

#[test]
fn the_folders_of_one_repository_are_one_project() {
    let sandbox = sandbox!();
    sandbox.write("shop/.git/HEAD", "").write("shop/web/index.html", "");
    let line = |folder: &str| {
        let message = json!({"id": folder, "model": "claude-sonnet-4-6", "content": [], "usage": {"input_tokens": 9}});
        json!({"type": "assistant", "uuid": folder, "cwd": sandbox.project().join(folder), "message": message})
    };
    sandbox.write("a.jsonl", line("shop").to_string()).write("b.jsonl", line("shop/web").to_string());
    let projects = &sandbox.json(&["replay", "a.jsonl", "b.jsonl"])["by_project"];
    assert_eq!((projects.as_array().unwrap().len(), &projects[0]["calls"]), (1, &json!(2)));
}

#[test]
fn it_says_which_login_it_assumed_and_a_subscription_gets_no_keep_alive() {
    let sandbox = sandbox!();
    assert!(sandbox.ok(&["replay", EXAMPLES]).contains("Assumed an API key"));
    let result = sandbox.json(&["replay", EXAMPLES, "--login", "subscription"]);
    assert_eq!((&result["login"]["subscription_calls"], &result["keep_alives"]), (&result["calls"], &json!(0)));
}

#[test]
fn a_saving_that_setup_alone_would_not_give_says_so() {
    let (sandbox, warning) = (sandbox!(), "from masking, which Claude Code and Codex get only under");
    assert!(sandbox.ok(&["replay", EXAMPLES]).contains(warning));
    assert!(!sandbox.ok(&["replay", EXAMPLES, "--setup"]).contains(warning));
}

#[test]
fn since_leaves_out_earlier_calls() {
    let sandbox = sandbox!();
    let all = sandbox.json(&["replay", EXAMPLES]);
    let last_hour = all["periods"].as_array().unwrap().last().unwrap();
    let later = sandbox.json(&["replay", EXAMPLES, "--since", last_hour["start"].as_str().unwrap()]);
    assert!(later["cost_usd"] == last_hour["cost_usd"] && later["cost_usd"] != all["cost_usd"]);
    assert!(sandbox.ok(&["replay", EXAMPLES, "--since", "2999-01-01"]).contains("no reply there since 2999-01-01"));
    assert!(sandbox.fails(&["replay", EXAMPLES, "--since", "lately"]).contains("a date such as"));
}

#[test]
fn an_unpriced_model_is_never_shown_as_free() {
    let sandbox = sandbox!();
    sandbox.write("a.jsonl", EXAMPLE.replace("claude-sonnet-4-6", "acme-9"));
    assert_eq!(sandbox.json(&["replay", "a.jsonl"])["cost_usd"], Value::Null);
    for shown in [sandbox.ok(&["replay", "a.jsonl"]), page(&sandbox, &["replay", "a.jsonl"])] {
        assert!(shown.contains("unpriced") && shown.contains("acme-9") && !shown.contains("$0.00"), "{shown}");
    }
}

#[test]
fn opencodes_store_is_read_in_both_its_forms_open_or_closed_and_left_as_it_was() {
    let sandbox = sandbox!();
    let folder = sandbox.user_home().join(".local/share/opencode");
    fs::create_dir_all(&folder).unwrap();
    let store = rusqlite::Connection::open(folder.join("opencode.db")).unwrap();
    let (model, tokens) = ("claude-sonnet-4-6", json!({"input": 1000, "output": 100}));
    let older = json!({"role": "assistant", "modelID": model, "time": {"created": 1_780_000_000_002_u64}});
    let newer = json!({"model": {"id": model}, "time": {"created": 1_780_000_000_004_u64}, "tokens": tokens});
    let step = json!({"type": "step-finish", "tokens": tokens});
    let rows = format!(
        r#"PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, parent_id, directory, time_created);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, data);
        CREATE TABLE session_message (session_id, type, seq, data);
        INSERT INTO session VALUES ('one', NULL, '/src/app', 1), ('two', 'one', '/src/app', 3);
        INSERT INTO message VALUES ('a', 'one', 1, '{{"role":"user"}}'), ('b', 'one', 2, '{older}'), ('c', 'one', 3, '{{');
        INSERT INTO part VALUES ('p', 'a', '{{"type":"text","text":"Add a flag"}}'), ('q', 'b', '{step}');
        INSERT INTO session_message VALUES ('two', 'assistant', 2, '{newer}'), ('two', 'user', 1, '{{"text":"Look"}}');"#
    );
    store.execute_batch(&rows).unwrap();
    let while_open = sandbox.json(&["replay"]);
    drop(store);
    for result in [while_open, sandbox.json(&["replay", folder.to_str().unwrap()])] {
        let found =
            |key| result["conversations"].as_array().unwrap().iter().map(|it| it[key].clone()).collect::<Value>();
        assert_eq!([found("title"), found("subagent")], [json!(["Add a flag", "Look"]), json!([false, true])]);
        assert_eq!((&result["cost_usd"], &result["damaged_lines"]), (&json!(0.009), &json!(1)));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_users_text_stays_text_in_the_page_and_the_terminal() {
    let sandbox = sandbox!();
    let markup = r#"x\"><script>\u001b[2J"#;
    let marked = |from: &str| EXAMPLE.replace(from, markup);
    sandbox.write("a.jsonl", marked("(Made-up example)").replace("\"Read\"", &format!("\"{markup}\"")));
    sandbox.write("b.jsonl", marked("claude-sonnet-4-6").replace("msg_made_up", "b"));
    assert!(page(&sandbox, &["replay", "."]).contains("x&quot;&gt;&lt;script&gt;"));
    assert!(!sandbox.ok(&["replay", "."]).contains('\x1b'));
}

#[test]
fn a_page_never_replaces_a_transcript() {
    let sandbox = sandbox!();
    sandbox.write("a.jsonl", EXAMPLE).write("b.jsonl", EXAMPLE);
    assert!(sandbox.fails(&["replay", "--html", "a.jsonl", "b.jsonl"]).contains("is not a page"));
    assert_eq!(fs::read_to_string(sandbox.project().join("a.jsonl")).unwrap(), EXAMPLE);
}

#[test]
fn the_reports_page_shows_the_ledger_empty_or_not() {
    let sandbox = sandbox!();
    assert!(page(&sandbox, &["report"]).contains("No priced spend."));
    let session = ["--session", "<b>night"];
    sandbox.ok(&[&session[..], &["start", "execute-task", "M001/S01/T01", "--model", "claude-sonnet-4-6"]].concat());
    sandbox.ok(&[&session[..], &["finish", "--ok", "--cost", "1.25"]].concat());
    let page = page(&sandbox, &["report"]);
    assert!(page.contains("$1.25") && page.contains("M001/S01/T01") && page.contains("&lt;b&gt;night"), "{page}");
}

#[tokio::test]
async fn progress_comes_before_the_result_and_the_result_is_always_the_same() {
    let sandbox = sandbox!();
    for number in 0..9 {
        sandbox.write(format!("logs/{number}.jsonl"), another(&format!("m{}", number % 7)));
    }
    let mut client = TranscriptsClient::new(sandbox.channel().await);
    let mut results = Vec::new();
    for _ in 0..2 {
        let request = ReplayRequest { scope: sandbox.scope(), paths: vec!["logs".into()], ..Default::default() };
        let mut updates = client.replay(request).await.unwrap().into_inner();
        assert!(updates.message().await.unwrap().unwrap().progress.is_some());
        while let Some(update) = updates.message().await.unwrap() {
            results.extend(update.result);
        }
    }
    assert_eq!((results.len(), results[0].conversations.len()), (2, 7));
    assert_eq!(results[0], results[1]);
}
