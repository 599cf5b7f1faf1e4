//! The way in for plugins and command hooks.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use forge_testkit::{Output, Sandbox, sandbox};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const SESSION: &str = "0b9c7d1e-session";
const MODEL: &str = "claude-sonnet-4-6";

/// A plugin whose daemon has been started.
struct Plugin {
    forge: Sandbox,
    socket: String,
}

impl Plugin {
    fn new(preferences: &str) -> Self {
        let forge = sandbox!();
        forge.preferences(preferences);
        let orders = forge.feed(&["hook", "plugin"], b"{}").json();
        Self { socket: orders["socket"].as_str().unwrap().to_owned(), forge }
    }

    fn post(&self, body: &str) -> (u16, Value) {
        let (mut stream, mut reply) = (UnixStream::connect(&self.socket).unwrap(), String::new());
        let head = format!("POST /v1/exchange HTTP/1.1\r\nconnection: close\r\ncontent-length: {}", body.len());
        write!(stream, "{head}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    fn report(&self, events: Value) -> Value {
        let mut report = json!({"scope": {"dir": self.forge.project()}, "agent": "claude", "agent_session": SESSION});
        report.as_object_mut().unwrap().extend(events.as_object().unwrap().clone());
        let (status, orders) = self.post(&report.to_string());
        assert_eq!(status, 200, "{orders}");
        orders
    }

    fn hook(&self, name: &str, attended: &str) -> Value {
        let event = json!({"hook_event_name": name, "session_id": SESSION, "cwd": self.forge.project()});
        let mut command = self.forge.command(&["hook", "event", "--agent", "claude"]);
        let printed = Output::of(command.env("CLAUDE_CODE_SESSION_ATTENDED", attended), event.to_string().as_bytes());
        serde_json::from_str(&printed.ok()).unwrap_or_default()
    }

    fn spent(&self) -> f64 {
        self.forge.json(&["report"])["total"]["cost_usd"].as_f64().unwrap()
    }
}

fn next(id: &str) -> Value {
    json!({"next": {"id": id, "model": MODEL}})
}

/// It costs $0.45.
fn ended(id: &str) -> Value {
    json!({"ended": [{"id": id, "model": MODEL, "tokens": {"input": 100_000, "output": 10_000}}]})
}

fn with(mut events: Value, name: &str, value: impl Into<Value>) -> Value {
    events[name] = value.into();
    events
}

#[test]
fn a_ceiling_stops_the_next_call_until_it_is_raised() {
    let plugin = Plugin::new("budget_ceiling: 0.4");
    assert_eq!(plugin.report(next("a"))["refusal"], Value::Null);
    assert_eq!(plugin.report(ended("a"))["has_ceiling"], true);
    assert_eq!(plugin.spent(), 0.45);

    assert!(plugin.report(next("b"))["refusal"].as_str().unwrap().contains("$0.40"));
    assert_eq!(plugin.hook("UserPromptSubmit", "1")["decision"], "block");
    assert_eq!(plugin.hook("PostToolBatch", "1")["continue"], false);

    plugin.forge.preferences("budget_ceiling: 5");
    assert_eq!(plugin.report(next("b"))["refusal"], Value::Null);
    assert_eq!(plugin.hook("PostToolBatch", "1"), Value::Null);
}

#[test]
fn forge_off_lifts_the_ceiling_and_still_books() {
    let plugin = Plugin::new("budget_ceiling: 0.4");
    for id in ["a", "b"] {
        let orders = plugin.report(with(next(id), "off", true));
        assert_eq!((&orders["refusal"], &orders["has_ceiling"]), (&Value::Null, &json!(false)));
        plugin.report(with(ended(id), "off", true));
    }
    assert_eq!(plugin.spent(), 0.9);
}

#[test]
fn calls_that_the_gateway_books_are_not_booked_again() {
    let plugin = Plugin::new("version: 1");
    plugin.report(with(ended("a"), "gateway", true));
    assert_eq!(plugin.spent(), 0.0);
}

#[test]
fn near_a_ceiling_sessions_take_turns() {
    let plugin = Plugin::new("budget_ceiling: 0.4");
    plugin.report(next("a"));
    let other = || plugin.report(with(next("b"), "agent_session", "other"));
    assert_eq!(other()["wait"], true);
    plugin.report(ended("a"));
    assert!(other()["refusal"].is_string());
}

#[test]
fn the_switch_of_a_session_outlasts_the_daemon() {
    let plugin = Plugin::new("version: 1");
    let instructions = || plugin.report(json!({"compacting": {}}))["instructions"].as_str().unwrap().len();
    assert!(instructions() > 0);
    plugin.report(json!({"command": " Off "}));
    plugin.forge.kill();
    plugin.forge.ok(&["status"]);
    assert_eq!(instructions(), 0);
    plugin.report(json!({"command": "on"}));
    assert!(instructions() > 0);
}

#[test]
fn the_notes_that_were_given_can_be_shown() {
    let plugin = Plugin::new("version: 1");
    let shown = || plugin.report(json!({"command": "notes"}))["text"].take();
    assert_eq!(shown(), "Forge has added no notes in this session.");
    let transcript = plugin.forge.project().join("session.jsonl");
    let prompt = json!({"type": "user", "uuid": "u", "message": {"role": "user", "content": "Never touch billing."}});
    let content = json!([{"type": "text", "text": "I will not."}]);
    let reply = json!({"type": "assistant", "uuid": "a", "message": {"role": "assistant", "content": content}});
    std::fs::write(&transcript, format!("{prompt}\n{reply}\n")).unwrap();
    let notes = plugin.report(json!({"transcript": transcript, "compacted": {}}))["notes"].take();
    assert!(notes.as_str().unwrap().contains("Never touch billing."), "{notes}");
    assert_eq!(shown(), notes);
}

#[test]
fn a_bad_report_is_told_its_fault() {
    let plugin = Plugin::new("version: 1");
    for (body, fault) in [("{", "PluginReport"), (r#"{"off": 1}"#, "boolean"), ("{}", "scope.dir")] {
        let (status, answer) = plugin.post(body);
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(fault), "{answer}");
    }
}

#[test]
fn under_a_ceiling_a_stuck_daemon_is_told_once_and_stops_unattended_work() {
    let plugin = Plugin::new("budget_ceiling: 5");
    let daemon = Pid::from_raw(plugin.forge.pid().unwrap() as i32).unwrap();
    kill_process(daemon, Signal::STOP).unwrap();
    let answers = [("UserPromptSubmit", "1"), ("PostToolBatch", "1"), ("PostToolBatch", "0")];
    let [first, second, unattended] = answers.map(|(name, attended)| plugin.hook(name, attended));
    kill_process(daemon, Signal::CONT).unwrap();

    assert!(first["systemMessage"].as_str().unwrap().contains("ceiling") && first.get("decision").is_none());
    assert_eq!(second, Value::Null);
    assert_eq!(unattended["continue"], false);
    forge_testkit::eventually("the daemon is asked again", || plugin.hook("PostToolBatch", "0").is_null());
}
