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

    /// Starts from a copy of the lines that it `keeps`, all under the time of the last.
    pub fn fork(&self, header: Value, keeps: impl Fn(&Value) -> bool) -> Self {
        let header = json!({"type": "session_meta", "payload": header});
        let mut lines: Vec<_> = [header].into_iter().chain(self.lines.iter().cloned()).filter(keeps).collect();
        let now = json!(time(lines.len() as i64 - 1));
        lines.iter_mut().for_each(|line| line["timestamp"] = now.clone());
        Self { lines, ..*self }
    }

    pub fn line(&mut self, kind: &str, payload: Value) {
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

#[test]
fn a_model_on_a_local_provider_is_free() {
    for (provider, is_free) in [("ollama", true), ("openai", false)] {
        let mut rollout = Rollout::new();
        rollout.lines[0]["payload"]["model_provider"] = provider.into();
        rollout.lines[1]["payload"]["model"] = "gpt-oss-120b".into();
        rollout.step("shell", false);
        let models = replay(&[&jsonl(&rollout.lines)]).models;
        assert_eq!(models.contains_key("local/gpt-oss-120b"), is_free, "{provider}");
    }
}
