use serde_json::{Value, json};

use crate::{buckets, listing, replay};

const START: i64 = 1_780_000_000_000;

fn tokens(step: i64) -> Value {
    json!({"input": 4, "output": 30, "reasoning": 10, "cache": {"read": 3000 * step, "write": 3000}})
}

fn reply(step: i64, tool: &str) -> Value {
    let state =
        json!({"status": "completed", "input": {"filePath": format!("f{step}")}, "output": listing(step as usize)});
    let time = json!({"created": START + 1000 * step});
    json!({
        "info": {"role": "assistant", "modelID": "claude-sonnet-4-6", "time": time, "tokens": tokens(step)},
        "parts": [{"type": "tool", "tool": tool, "callID": format!("c{step}"), "state": state}, {"type": "step-finish", "tokens": tokens(step)}],
    })
}

fn export(id: &str, created: i64, replies: impl IntoIterator<Item = Value>) -> String {
    let info = json!({"role": "user", "time": {"created": START}, "summary": {"diffs": []}});
    let messages =
        [json!({"info": info, "parts": [{"type": "text", "text": "Add a flag"}]})].into_iter().chain(replies);
    let session = json!({"id": id, "directory": "/src/app", "time": {"created": created}});
    format!("{:#}\n", json!({"info": session, "messages": messages.collect::<Vec<_>>()}))
}

fn reads(steps: i64) -> impl Iterator<Item = Value> {
    (0..steps).map(|step| reply(step, "read"))
}

#[test]
fn an_export_reads_the_same_however_it_was_saved() {
    let text = export("one", START, reads(12));
    let summary = replay(&[&text]);
    assert_eq!(buckets(summary.totals.usage), [48, 198_000, 36_000, 0, 480]);
    assert_eq!((&*summary.conversations[0].thread.title, summary.stale.len()), ("Add a flag", 1));
    let one_line = serde_json::from_str::<Value>(&text).unwrap().to_string();
    for variant in
        [one_line, text.replace('\n', "\r\n"), format!("Exporting session: one\n{text}"), format!("\u{feff}{text}")]
    {
        assert_eq!(replay(&[&variant]).totals.usage, summary.totals.usage);
    }
}

#[test]
fn a_fork_adds_only_its_own_calls_whichever_is_read_first() {
    let (session, fork) = (export("one", START, reads(3)), export("two", START + 2500, reads(4)));
    for files in [[&session, &fork], [&fork, &session]] {
        let summary = replay(&files.map(String::as_str));
        let found: Vec<_> = summary.conversations.iter().map(|it| (&*it.thread.session, it.totals.calls)).collect();
        assert_eq!(found, [("one", 3), ("two", 1)]);
    }
}

#[test]
fn each_step_of_a_message_is_a_call_and_reasoning_counts_once() {
    let mut message = reply(0, "read");
    let tokens = json!({"total": 150, "input": 100, "output": 50, "reasoning": 20});
    message["parts"].as_array_mut().unwrap().push(json!({"type": "step-finish", "tokens": tokens}));
    let totals = replay(&[&export("one", START, [message])]).totals;
    assert_eq!((totals.calls, totals.usage.output.0), (2, 40 + 50));
}

#[test]
fn a_summary_is_billed_and_starts_a_new_history() {
    let mut replies: Vec<_> = (0..14).map(|step| reply(step, if step < 2 { "before" } else { "after" })).collect();
    (replies[2]["info"]["summary"], replies[2]["parts"]) = (json!(true), json!([{"type": "text", "text": "So far"}]));
    let summary = replay(&[&export("one", START, replies)]);
    assert_eq!(summary.totals.calls, 14);
    assert_eq!(summary.stale.keys().map(|tool| &**tool).collect::<Vec<_>>(), ["after"]);
}
