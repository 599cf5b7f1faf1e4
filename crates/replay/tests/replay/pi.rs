use serde_json::{Value, json};

use crate::{buckets, jsonl, listing, replay, time};

/// A linear session that calls each of `tools` in turn.
pub fn session(tools: &[&str]) -> Vec<Value> {
    let mut lines = vec![
        json!({"type": "session", "id": "p1", "cwd": "/src/app", "timestamp": time(0)}),
        json!({"type": "message", "message": {"role": "user", "content": "Add a flag"}}),
    ];
    for (n, tool) in tools.iter().enumerate() {
        let usage =
            json!({"input": 4, "cacheRead": 3000 * n, "cacheWrite": 3000, "output": 30, "cost": {"total": 0.1}});
        let call =
            json!({"type": "toolCall", "id": format!("c{n}"), "name": tool, "arguments": {"path": format!("f{n}")}});
        let reply = json!({"role": "assistant", "api": "anthropic-messages", "model": "claude-sonnet-4-6", "content": [call], "usage": usage});
        let result = json!({"role": "toolResult", "toolCallId": format!("c{n}"), "content": [{"type": "text", "text": listing(n)}]});
        lines.extend(
            [reply, result].map(|message| json!({"type": "message", "timestamp": time(n as i64), "message": message})),
        );
    }
    lines
}

fn as_tree(mut lines: Vec<Value>) -> Vec<Value> {
    for (n, line) in lines.iter_mut().enumerate().skip(1) {
        line["id"] = json!(format!("e{n}"));
        line["parentId"] = if n == 1 { Value::Null } else { json!(format!("e{}", n - 1)) };
    }
    lines
}

fn stale_tools(lines: &[Value]) -> Vec<String> {
    replay(&[&jsonl(lines)]).stale.keys().map(ToString::to_string).collect()
}

#[test]
fn a_list_and_a_tree_of_the_same_entries_read_alike() {
    let lines = session(&["read"; 12]);
    let summary = replay(&[&jsonl(&lines)]);
    assert_eq!(buckets(summary.totals.usage), [48, 198_000, 36_000, 0, 360]);
    assert_eq!(summary, replay(&[&jsonl(&as_tree(lines))]));
}

#[test]
fn an_aborted_reply_with_no_usage_and_a_call_with_no_result_are_harmless() {
    let mut lines = session(&["read"; 12]);
    lines.remove(3);
    lines.push(
        json!({"type": "message", "message": {"role": "assistant", "stopReason": "aborted", "usage": {"input": 0}}}),
    );
    assert_eq!(replay(&[&jsonl(&lines)]).totals.calls, 12);
}

#[test]
fn a_branch_can_return_to_one_that_was_left() {
    let mut lines = as_tree(session(&[&["first", "aside"][..], &["later"; 10]].concat()));
    lines[4]["parentId"] = json!("e1");
    lines[6]["parentId"] = json!("e3");
    assert_eq!(stale_tools(&lines), ["first", "later"]);
}

#[test]
fn a_compaction_keeps_the_entries_that_it_names() {
    let mut lines = session(&[&["dropped", "kept"][..], &["later"; 10]].concat());
    lines.insert(6, json!({"type": "compaction", "summary": "So far", "firstKeptEntryId": "e4"}));
    assert_eq!(stale_tools(&as_tree(lines)), ["kept", "later"]);
}

#[test]
fn the_effort_in_a_header_holds_for_the_calls_that_follow() {
    let mut lines = session(&["read"; 3]);
    lines[0]["thinkingLevel"] = json!("xhigh");
    assert_eq!(replay(&[&jsonl(&lines)]).above_cap.totals.calls, 3);
}
