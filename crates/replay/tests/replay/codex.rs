use serde_json::{Value, json};

use crate::{buckets, jsonl, listing, replay, time};

#[derive(Clone, Default)]
pub struct Rollout {
    pub lines: Vec<Value>,
    prompt: u64,
    total: [u64; 3],
}

fn counts([input, cached, output]: [u64; 3]) -> Value {
    json!({"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output, "reasoning_output_tokens": 9})
}

impl Rollout {
    pub fn new() -> Self {
        let mut rollout = Self::default();
        rollout.line("session_meta", json!({"id": "one", "cwd": "/src/app", "source": "cli"}));
        rollout.line("turn_context", json!({"model": "gpt-6.2-sol", "summary": "none"}));
        rollout.line("event_msg", json!({"type": "token_count", "info": null}));
        rollout.say("<environment_context>…</environment_context>");
        rollout.say("Fix the build");
        rollout
    }

    fn line(&mut self, kind: &str, payload: Value) {
        self.lines.push(json!({"timestamp": time(self.lines.len() as i64), "type": kind, "payload": payload}));
    }

    fn say(&mut self, text: &str) {
        self.line(
            "response_item",
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}),
        );
        self.line("event_msg", json!({"type": "user_message", "message": text}));
    }

    /// One call, whose usage comes twice and, if `late`, after its result.
    pub fn step(&mut self, tool: &str, late: bool) {
        let id = format!("c{}", self.lines.len());
        self.line(
            "response_item",
            json!({"type": "function_call", "name": tool, "call_id": id, "arguments": "{\"cmd\":\"ls\"}"}),
        );
        let last = [self.prompt + 3000, self.prompt, 50];
        self.prompt = last[0];
        self.total = [0, 1, 2].map(|n| self.total[n] + last[n]);
        let usage = json!({"type": "token_count", "info": {"total_token_usage": counts(self.total), "last_token_usage": counts(last)}});
        if !late {
            self.line("event_msg", usage.clone());
        }
        self.line(
            "response_item",
            json!({"type": "function_call_output", "call_id": id, "output": listing(self.lines.len())}),
        );
        self.line("event_msg", usage);
    }
}

#[test]
fn empty_and_repeated_counts_add_nothing_and_cached_tokens_leave_the_input() {
    for late in [false, true] {
        let mut rollout = Rollout::new();
        (0..3).for_each(|_| rollout.step("shell", late));
        let summary = replay(&[&jsonl(&rollout.lines)]);
        assert_eq!((summary.totals.calls, buckets(summary.totals.usage)), (3, [9000, 9000, 0, 0, 150]));
        assert_eq!(summary.conversations[0].thread.title, "Fix the build");
    }
}

#[test]
fn a_fork_that_copies_its_parent_under_new_times_adds_only_its_own_calls() {
    let mut parent = Rollout::new();
    (0..3).for_each(|_| parent.step("shell", false));
    let mut fork = parent.clone();
    fork.lines.insert(0, json!({"type": "session_meta", "payload": {"id": "two", "forked_from_id": "one"}}));
    fork.lines.iter_mut().for_each(|line| line["timestamp"] = json!(time(900)));
    fork.step("shell", false);
    let summary = replay(&[&jsonl(&parent.lines), &jsonl(&fork.lines)]);
    let found: Vec<_> = summary.conversations.iter().map(|each| (&*each.thread.session, each.totals.calls)).collect();
    assert_eq!(found, [("one", 3), ("two", 1)]);
}

#[test]
fn a_compaction_or_a_rollback_takes_results_out_of_the_history() {
    let summary =
        json!({"message": "", "replacement_history": [{"type": "message", "role": "user", "content": "So far"}]});
    for (kind, payload) in
        [("compacted", summary), ("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1}))]
    {
        let mut rollout = Rollout::new();
        (0..3).for_each(|_| rollout.step("before", false));
        rollout.line(kind, payload);
        rollout.say("Again");
        (0..12).for_each(|_| rollout.step("after", false));
        let summary = replay(&[&jsonl(&rollout.lines)]);
        assert_eq!(summary.stale.keys().map(|tool| &**tool).collect::<Vec<_>>(), ["after"], "{kind}");
    }
}
