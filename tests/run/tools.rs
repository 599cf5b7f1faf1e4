//! `forgectl mcp` and `forgectl statusline`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use forge_testkit::Sandbox;
use serde_json::{Value, json};

use crate::fake::{self, Running, WAIT};

struct Client {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    sent: u32,
}

impl Client {
    fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut server = sandbox.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { replies: BufReader::new(server.stdout.take().unwrap()).lines(), server, sent: 0 };
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}});
        assert_eq!(client.ask("initialize", hello)["result"]["serverInfo"]["name"], "forge");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}));
        serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap()
    }

    fn tools(&mut self) -> Value {
        self.ask("tools/list", json!({}))["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|t| t["name"].clone())
            .collect()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let reply = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        let text =
            reply["result"]["content"][0]["text"].as_str().or(reply["error"]["message"].as_str()).unwrap().into();
        if reply["result"]["isError"] == false { Ok(text) } else { Err(text) }
    }
}

impl Drop for Client {
    /// The server ends with its input.
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}

fn listing(number: usize) -> String {
    (1..=400).map(|line| format!("entry {line} of listing {number}\n")).collect()
}

/// Has a long conversation masked, which stores its first results.
fn store_results(sandbox: &Sandbox) {
    let mut messages = vec![json!({"role": "user", "content": "Read them all."})];
    for n in 0..40 {
        let (id, input) = (format!("t{n}"), json!({"file_path": format!("lists/{n}.txt")}));
        let call = json!({"type": "tool_use", "id": id, "name": "Read", "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": listing(n)});
        messages
            .extend([json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]);
    }
    let request = json!({"model": fake::MODEL, "max_tokens": 9, "messages": messages});
    assert!(sandbox.feed(&["optimize"], request.to_string().as_bytes()).ok().contains("[result masked"));
}

#[test]
fn recall_alone_is_offered_and_outlives_the_daemon() {
    let sandbox = fake::sandbox();
    store_results(&sandbox);
    let mut client = Client::start(&sandbox, &["mcp"]);
    assert_eq!(client.tools(), json!(["recall"]));
    assert_eq!(
        client.call("recall", json!({"reference": "lists/1.txt", "pattern": "", "last_line": 0})),
        Ok(listing(1))
    );

    sandbox.kill();
    let lines = client.call("recall", json!({"reference": "t2", "first_line": 7, "last_line": 7})).unwrap();
    assert_eq!(lines.trim_end(), "entry 7 of listing 2");
    assert!(client.call("recall", json!({"reference": "t2", "pattern": "zebra"})).unwrap().starts_with("None of its"));
    assert!(client.call("recall", json!({"reference": "unknown.txt"})).is_err());
    assert!(client.call("recall", json!({})).unwrap_err().contains("reference"));
    assert!(client.call("budget", json!({})).unwrap_err().contains("--tools"));
}

#[test]
fn route_rate_and_budget_come_on_request() {
    let sandbox = fake::sandbox();
    sandbox.preferences("budget_ceiling: 5\ndynamic_routing: {enabled: true}");
    let mut client = Client::start(&sandbox, &["mcp", "--tools", "budget,route,rate"]);
    assert_eq!(client.tools(), json!(["recall", "route", "rate", "budget"]));
    assert!(client.call("route", json!({"unit_type": "run-uat"})).unwrap().contains(r#""tier":"light""#));
    assert!(client.call("budget", json!({})).unwrap().contains(r#""ceiling_usd":5.0"#));

    sandbox.ok(&["start", "run-uat", "M001/S01"]);
    sandbox.ok(&["finish", "--ok"]);
    client.call("rate", json!({"rating": "under"})).unwrap();
    assert_eq!(sandbox.json(&["history"])["feedback"][0]["rating"], "under");
}

#[test]
fn the_status_line_shows_the_model_that_answered() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    sandbox.preferences("budget_ceiling: 5");
    let input = json!({"session_id": "s", "cwd": sandbox.project(), "model": {"id": "claimed"}}).to_string();
    let line = |args: &[&str]| sandbox.feed(&[args, &["statusline"]].concat(), input.as_bytes()).ok();
    assert_eq!(line(&[]), "claimed · session $0.00 · $0.00 of $5.00\n");
    let joined = sandbox.feed(&["statusline", "--after", r"printf '\033[1m%s\n' $(grep -o claimed)"], input.as_bytes());
    assert_eq!(joined.ok(), "\x1b[1mclaimed · claimed · session $0.00 · $0.00 of $5.00\n");

    let agent = fake::agent(&sandbox, "tool", WAIT);
    let running = Running::start(&sandbox, &mut sandbox.command(&["run", "--anthropic", &provider.url, "--", &agent]));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    running.finish().ok();

    let expected = "claude-sonnet-4-6 · $0.39 of $5.00 · cache 75% · est. saving ";
    let in_session = line(&["--session", &fake::var(&sandbox, "FORGE_SESSION").unwrap()]);
    assert!(in_session.starts_with(&expected.replacen("· ", "· session $0.39 · ", 1)), "{in_session}");
    let for_project = sandbox.feed(&["statusline"], b"not JSON").ok();
    assert!(for_project.starts_with(expected), "{for_project}");
}

#[test]
fn a_budget_caps_one_launch_and_no_other() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let agent = fake::agent(&sandbox, "tool", WAIT);
    for (flags, last) in [(&["--budget", "0.3"][..], 402), (&[], 200)] {
        let line = [&["--session", "desk", "run", "--anthropic", &provider.url], flags, &["--", &agent]].concat();
        let running = Running::start(&sandbox, &mut sandbox.command(&line));
        assert_eq!([(); 3].map(|()| fake::call_messages(&sandbox).unwrap()), [200, last, last]);
        let stderr = running.finish().stderr;
        assert_eq!(stderr.contains("$0.30 for this session"), last == 402);
        assert!(stderr.contains(if last == 402 { "forge: 1 call, " } else { "forge: 3 calls, " }), "{stderr}");
    }
    assert_eq!(sandbox.json(&["report"])["by_agent"][0]["name"], "tool");
}
