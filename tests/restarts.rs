//! A conversation's life is stored, so that a restart of the daemon between any two events changes no order.

use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

const MODEL: &str = "claude-opus-5-6";
const PREAMBLE: u64 = 20_000;

/// A plugin that carries out its orders, in token counts and recorded time.
struct Agent {
    forge: Sandbox,
    restarts: bool,
    seed: u64,
    now_ms: u64,
    history: u64,
    cached: (u64, u64),
    orders: Vec<Value>,
}

impl Agent {
    fn draw(&mut self, below: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.seed >> 33) % below
    }

    fn report(&mut self, mut events: Value) -> Value {
        if self.restarts {
            self.forge.ok(&["stop"]);
        }
        let can = json!({"compact": true, "compact_in_turn": true, "keep_warm": true, "set_lifetime": true});
        let speaker =
            json!({"agent": "claude", "agent_session": "s", "login": "key", "can": can, "time_ms": self.now_ms});
        events.as_object_mut().unwrap().extend(speaker.as_object().unwrap().clone());
        let all = self.forge.feed(&["hook", "plugin"], events.to_string().as_bytes()).json();
        let orders =
            ["compact", "keep_warm", "lifetime_seconds", "wake_ms"].map(|name| (name.to_owned(), all[name].clone()));
        self.orders.push(Value::Object(orders.into_iter().collect()));
        all
    }

    fn call(&mut self, purpose: &str, output: u64, calls_tool: bool) -> Value {
        let prompt = if purpose == "keep_alive" { self.cached.0 } else { PREAMBLE + self.history };
        let read = if self.now_ms <= self.cached.1 { self.cached.0.min(prompt) } else { 0 };
        self.cached = (prompt, self.now_ms + 300_000);
        let tokens = json!({"cache_read": read, "cache_write": prompt - read, "output": output});
        self.report(
            json!({"ended": [{"model": MODEL, "tokens": tokens, "purpose": purpose, "calls_tool": calls_tool}]}),
        )
    }

    /// Returns the orders that stand afterwards.
    fn obey(&mut self, orders: Value) -> Value {
        if orders["keep_warm"] == true {
            return self.call("keep_alive", 1, false);
        }
        if orders["compact"] != true {
            return orders;
        }
        self.report(json!({"compacting": {}}));
        self.call("compaction", 3_000, false);
        (self.history, self.cached.0) = (8_000, PREAMBLE);
        self.report(json!({"compacted": {}}))
    }

    fn play(mut self) -> (Vec<Value>, Value) {
        for _ in 0..36 {
            let calls_tool = self.draw(4) > 0;
            let mut orders = self.call("", 2_000, calls_tool);
            self.history += 2_000 + self.draw(10_000);
            let back = self.now_ms + 1000 * [10, 10, 10, 10, 400, 700][self.draw(6) as usize];
            while let Some(due) = self.obey(orders)["wake_ms"].as_u64().filter(|due| *due < back) {
                self.now_ms = due;
                orders = self.report(json!({"woken": true}));
            }
            self.now_ms = back;
        }
        (self.orders, self.forge.json(&["report"])["total"]["saved_by"].take())
    }
}

#[test]
fn a_restart_between_any_two_events_changes_neither_the_orders_nor_the_saving() {
    for seed in [1, 2] {
        let [steady, restarted] = [false, true].map(|restarts| {
            let (now_ms, orders) = (1_800_000_000_000, Vec::new());
            Agent { forge: sandbox!(), restarts, seed, now_ms, history: 0, cached: (0, 0), orders }.play()
        });
        for order in ["compact", "keep_warm"] {
            assert!(steady.0.iter().any(|orders| orders[order] == true), "seed {seed} never gets {order}");
        }
        assert_eq!(steady, restarted, "seed {seed}");
    }
}
