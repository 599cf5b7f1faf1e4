use serde_json::{Value, json};

use crate::{buckets, jsonl, listing, replay, time};

/// Writes a session as Claude Code does, with the usage of a provider whose cache lives five minutes.
#[derive(Clone)]
pub struct Session {
    pub lines: Vec<Value>,
    pub model: &'static str,
    pub parent: Value,
    pub prompt: u64,
    pub cached: u64,
    pub caches: bool,
    pub clock: i64,
}

impl Session {
    pub fn new(model: &'static str) -> Self {
        let mut session =
            Self { lines: Vec::new(), model, parent: Value::Null, prompt: 8000, cached: 0, caches: true, clock: 0 };
        session.user(json!("Tidy the parser"));
        session
    }

    pub fn line(&mut self, mut line: Value) -> &mut Value {
        let uuid = json!(format!("u{}", self.lines.len()));
        line["parentUuid"] = std::mem::replace(&mut self.parent, uuid.clone());
        line["uuid"] = uuid;
        line["sessionId"] = json!("s1");
        line["timestamp"] = json!(time(self.clock));
        self.lines.push(line);
        self.lines.last_mut().unwrap()
    }

    pub fn user(&mut self, content: Value) -> &mut Value {
        self.prompt += content.to_string().len() as u64 / 3;
        self.line(json!({"type": "user", "message": {"role": "user", "content": content}}))
    }

    pub fn reply(&mut self, block: Value) -> &mut Value {
        self.clock += 5;
        let (read, rest) = (self.cached, self.prompt - self.cached);
        let (input, written) = if self.caches { (0, rest) } else { (rest, 0) };
        let usage = json!({"input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 40});
        self.cached = read + written;
        self.prompt += 40;
        let message =
            json!({"id": format!("m{}", self.lines.len()), "model": self.model, "content": [block], "usage": usage});
        self.line(json!({"type": "assistant", "message": message}))
    }

    pub fn tool(&mut self, name: &str, input: Value, result: &str) {
        let id = format!("t{}", self.lines.len());
        self.reply(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        self.user(json!([{"type": "tool_result", "tool_use_id": id, "content": result}]));
    }

    pub fn reads(&mut self, files: std::ops::Range<usize>) {
        files.for_each(|file| self.tool("Read", json!({"file_path": format!("f{file}.rs")}), &listing(file)));
    }

    pub fn chat(&mut self, turns: usize) {
        for _ in 0..turns {
            self.reply(json!({"type": "text", "text": "Yes."}));
            self.user(json!("Go on."));
        }
    }

    pub fn pause(&mut self, minutes: i64) {
        self.clock += minutes * 60;
        self.cached = 0;
    }

    pub fn text(&self) -> String {
        jsonl(&self.lines)
    }
}

pub const SONNET: &str = "claude-sonnet-4-6";

fn stale_tools(session: &Session) -> Vec<String> {
    replay(&[&session.text()]).stale.keys().map(ToString::to_string).collect()
}

#[test]
fn a_reply_on_several_lines_counts_once_with_its_final_output() {
    let mut session = Session::new(SONNET);
    for output in [1, 1, 250] {
        let usage = json!({
            "input_tokens": 3, "cache_read_input_tokens": 500, "cache_creation_input_tokens": 70, "output_tokens": output,
            "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 50},
        });
        session
            .line(json!({"type": "assistant", "message": {"id": "m", "model": SONNET, "content": [], "usage": usage}}));
    }
    let totals = replay(&[&session.text()]).totals;
    assert_eq!((totals.calls, buckets(totals.usage)), (1, [3, 500, 20, 50, 250]));
    assert_eq!(totals.cost().unwrap().nanos(), 3 * 3000 + 500 * 300 + 20 * 3750 + 50 * 6000 + 250 * 15_000);
}

#[test]
fn a_synthetic_reply_is_no_call() {
    let mut session = Session::new("<synthetic>");
    session.chat(1);
    assert_eq!(replay(&[&session.text()]).totals.calls, 0);
}

#[test]
fn results_of_parallel_calls_all_stay_in_the_history() {
    let mut session = Session::new(SONNET);
    let first = session.reply(json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}})).clone();
    let mut second = first.clone();
    second["message"]["content"] = json!([{"type": "tool_use", "id": "b", "name": "Grep", "input": {}}]);
    let second = session.line(second)["uuid"].clone();
    for (id, parent) in [("a", first["uuid"].clone()), ("b", second)] {
        session.parent = parent;
        session.user(json!([{"type": "tool_result", "tool_use_id": id, "content": listing(id.len())}]));
    }
    session.chat(10);
    assert_eq!(stale_tools(&session), ["Grep", "Read"]);
}

#[test]
fn an_abandoned_branch_is_billed_but_leaves_the_history() {
    let mut session = Session::new(SONNET);
    session.chat(1);
    let fork = session.clone();
    session.reads(0..2);
    session = Session { lines: session.lines, ..fork };
    session.chat(12);
    assert_eq!(replay(&[&session.text()]).totals.calls, 15);
    assert!(stale_tools(&session).is_empty());
}

#[test]
fn a_compaction_starts_a_new_history_in_the_same_conversation() {
    let mut session = Session::new(SONNET);
    session.reads(0..3);
    let before = session.parent.take();
    session.line(json!({"type": "system", "subtype": "compact_boundary", "logicalParentUuid": before}));
    (session.prompt, session.cached) = (8000, 0);
    session.user(json!("A summary."));
    session.chat(12);
    assert_eq!(replay(&[&session.text()]).conversations.len(), 1);
    assert!(stale_tools(&session).is_empty());
}

#[test]
fn results_that_the_agent_cleared_are_not_saved_twice() {
    let mut session = Session::new(SONNET);
    session.reads(0..3);
    let ids = json!({"compactedToolIds": ["t1", "t3", "t5"]});
    session.line(json!({"type": "system", "subtype": "microcompact_boundary", "microcompactMetadata": ids}));
    (session.prompt, session.cached) = (8300, 0);
    session.chat(10);
    session.pause(90);
    session.chat(1);
    let last = *replay(&[&session.text()]).conversations[0].sizes.last().unwrap();
    assert_eq!(last.with_forge, last.direct);
}

#[test]
fn a_sidechain_is_a_conversation_of_its_own() {
    let mut session = Session::new(SONNET);
    session.chat(1);
    let main = session.parent.take();
    session.user(json!("Search the docs"))["isSidechain"] = json!(true);
    session.reply(json!({"type": "text", "text": "Found."}))["isSidechain"] = json!(true);
    session.parent = main;
    session.chat(2);
    let summary = replay(&[&session.text()]);
    let found: Vec<_> = summary
        .conversations
        .iter()
        .map(|each| (&*each.thread.title, each.thread.subagent, each.totals.calls))
        .collect();
    assert_eq!(found, [("Tidy the parser", false, 3), ("Search the docs", true, 1)]);
}

#[test]
fn a_resumed_file_adds_only_its_new_replies() {
    let mut session = Session::new(SONNET);
    session.reads(0..4);
    let original = session.text();
    session.chat(2);
    let both = replay(&[&original, &session.text()]);
    assert_eq!((both.totals.calls, both.repeated_replies), (6, 4));
    assert_eq!(both.totals.usage, replay(&[&session.text()]).totals.usage);
}
