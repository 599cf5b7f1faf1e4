//! A transcript that is read as it grows.

use std::{collections::BTreeMap, ops::ControlFlow};

use forge_models::Usage;
use forge_replay::{Bookmark, Recorded};
use serde_json::{Value, json};

use crate::{EXAMPLE, codex::Rollout, jsonl, pi, replay, time};

/// The last telling of each call, with the bookmark stored and loaded after every `step` lines.
fn follow(text: &str, step: usize) -> Vec<Recorded> {
    let (mut stored, mut calls) = (serde_json::to_string(&Bookmark::default()).unwrap(), BTreeMap::new());
    for lines in text.split_inclusive('\n').collect::<Vec<_>>().chunks(step) {
        let mut bookmark: Bookmark = serde_json::from_str(&stored).unwrap();
        bookmark.read_on(lines.concat().as_bytes(), |call| {
            calls.insert((call.at, call.identity), call);
            ControlFlow::Continue(())
        });
        stored = serde_json::to_string(&bookmark).unwrap();
        assert!(stored.len() < 4096 && !stored.contains("Fix the build"), "{stored}");
    }
    calls.into_values().collect()
}

fn reply(second: i64, session: &str, output: u64) -> Value {
    let usage = json!({"input_tokens": 500, "output_tokens": output});
    let message = json!({"id": "msg_1", "model": "claude-sonnet-4-6", "content": "Yes.", "usage": usage});
    let (uuid, parent) = (format!("u{second}"), format!("u{}", second - 1));
    json!({"type": "assistant", "uuid": uuid, "parentUuid": parent, "sessionId": session, "timestamp": time(second), "message": message})
}

#[test]
fn the_calls_are_the_same_wherever_the_reading_stops() {
    let mut rollout = Rollout::new();
    (0..4).for_each(|step| rollout.step("shell", step % 2 == 0));
    let in_blocks = jsonl(&[reply(1, "s", 1), reply(2, "s", 1), reply(3, "s", 90)]);
    for text in [EXAMPLE.to_owned(), in_blocks, jsonl(&rollout.lines), jsonl(&pi::session(&["read", "bash", "read"]))] {
        let key = |call: Recorded| (call.identity, call.thread.session.clone(), call.model, call.usage);
        let whole: Vec<_> = follow(&text, usize::MAX).into_iter().map(key).collect();
        let totals = replay(&[&text]).totals;
        assert_eq!((whole.len() as u64, whole.iter().map(|call| call.3).sum::<Usage>()), (totals.calls, totals.usage));
        for step in 1..4 {
            assert_eq!(follow(&text, step).into_iter().map(key).collect::<Vec<_>>(), whole);
        }
    }
}

#[test]
fn a_call_that_follows_another_sessions_lines_is_its_own_sessions() {
    let calls = follow(&jsonl(&[reply(1, "old", 5), reply(2, "new", 7)]), 9);
    assert_eq!(calls.iter().map(|call| &*call.thread.session).collect::<Vec<_>>(), ["old", "new"]);
}

#[test]
fn codexs_first_call_is_told_again_once_its_limits_show_a_plan() {
    let counts = json!({"input_tokens": 900, "output_tokens": 5});
    let on_plan = |limits: Value| {
        let mut rollout = Rollout::default();
        rollout.line("session_meta", json!({"id": "one"}));
        rollout.line("token_usage_record", json!({"thread_id": "one", "usage": counts}));
        let info = json!({"total_token_usage": counts, "last_token_usage": counts});
        rollout.line("event_msg", json!({"type": "token_count", "info": info, "rate_limits": limits}));
        follow(&jsonl(&rollout.lines), 1).iter().map(|call| call.on_plan).collect::<Vec<_>>()
    };
    assert_eq!(on_plan(json!({"primary": {"used_percent": 42}})), [Some(true)]);
    assert_eq!(on_plan(json!({"primary": {"used_percent": 100}, "credits": {"has_credits": true}})), [Some(false)]);
    assert_eq!(on_plan(Value::Null), [Some(false)]);
}
