//! A provider that answers by chance in each API, and adds up what it bills from a price list of its own.

use std::sync::{Arc, Mutex};

use forge_testkit::mock::{Request, Responder};
use serde_json::{Value, json};

pub const MOST_OUTPUT: u64 = 30_000;
const BYTES_PER_TOKEN: u64 = 4;

/// Seeded, so that a failure repeats.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % sides
    }
}

pub struct Api {
    pub path: &'static str,
    pub model: &'static str,
    /// The key of the messages.
    pub history: &'static str,
    /// Dollars per million tokens of input, cache reads and output.
    rates: [f64; 3],
}

pub const APIS: [Api; 4] = [
    Api { path: "/v1/messages", model: "claude-opus-5-6", history: "messages", rates: [4.0, 0.2, 20.0] },
    Api { path: "/v1/chat/completions", model: "gpt-6.1-terra", history: "messages", rates: [1.0, 0.05, 5.0] },
    Api { path: "/v1/responses", model: "gpt-6.2-sol", history: "input", rates: [2.0, 0.1, 10.0] },
    Api {
        path: "/v1beta/models/gemini-4-neon:generateContent",
        model: "gemini-4-neon",
        history: "contents",
        rates: [3.0, 0.15, 15.0],
    },
];

#[derive(Clone, Debug, Default)]
pub struct Bill {
    /// For the calls that were answered.
    pub by_project: [f64; 2],
    pub dearest: f64,
    /// For the prompts of those that were not.
    pub cut_off: f64,
}

impl Bill {
    pub fn answered(&self) -> f64 {
        self.by_project.iter().sum()
    }
}

/// The header `x-script` gives the project's number, a seed, and whether to leave the call unanswered.
pub fn keeping(bill: Arc<Mutex<Bill>>) -> impl Fn(&Request, &mut Responder) {
    move |request, out| {
        let script: Vec<_> = request.head.header("x-script").unwrap().split(' ').collect();
        let (project, mut dice) = (script[0].parse::<usize>().unwrap(), Dice(script[1].parse().unwrap()));
        let api = APIS.iter().find(|api| api.path == request.path()).unwrap();
        let prompt = request.body.len() as u64 / BYTES_PER_TOKEN;
        if script[2] == "true" {
            bill.lock().unwrap().cut_off += prompt as f64 * api.rates[0] / 1e6;
            return out.wait_for_hangup();
        }
        if dice.roll(8) == 0 {
            return out.error(529, "Overloaded");
        }
        let (usd, reply) = answer(api, prompt, request.json()["speed"] == "fast", &mut dice);
        {
            let mut bill = bill.lock().unwrap();
            bill.by_project[project] += usd;
            bill.dearest = bill.dearest.max(usd);
        }
        if request.json()["stream"] != true {
            return out.whole(200, "content-type: application/json\r\n", reply.to_string());
        }
        let events = match api.path {
            "/v1/messages" => {
                vec![
                    json!({"type": "message_delta", "delta": reply, "usage": reply["usage"]}),
                    json!({"type": "message_stop"}),
                ]
            }
            "/v1/responses" => vec![json!({"type": "response.completed", "response": reply})],
            _ => vec![reply],
        };
        out.stream(&events.iter().map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>());
    }
}

/// A reply and its cost. Only Messages and Responses have a faster tier here.
fn answer(api: &Api, prompt: u64, is_fast: bool, dice: &mut Dice) -> (f64, Value) {
    let (read, output, kind) = (dice.roll(prompt), 1 + dice.roll(MOST_OUTPUT), dice.roll(5));
    let (fresh, thought) = (prompt - read, dice.roll(output));
    let list: f64 = [fresh, read, output].iter().zip(api.rates).map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum();
    let with = |usage: Value, more: Value| {
        Value::Object(
            usage
                .as_object()
                .into_iter()
                .chain(more.as_object())
                .flatten()
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
        )
    };
    match api.path {
        "/v1/messages" => {
            let usage = json!({"input_tokens": fresh, "cache_read_input_tokens": read, "output_tokens": output});
            let advice = json!({"type": "advisor_message", "model": "claude-fable-5-2", "output_tokens": 1000});
            let (usd, more) = match kind {
                _ if is_fast => (list * 2.0, json!({"speed": "fast"})),
                0 => return (0.0, json!({"stop_reason": "refusal", "usage": {"input_tokens": prompt}})),
                1 => (list * 1.1, json!({"inference_geo": "us"})),
                2 => (list + 0.02, json!({"server_tool_use": {"web_search_requests": 2}})),
                3 => (list + 0.04, json!({"iterations": [advice, usage]})),
                _ => (list, json!({})),
            };
            (usd, json!({"usage": with(usage, more)}))
        }
        "/v1/chat/completions" => {
            let usage = json!({"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output});
            let (usd, more) = match kind {
                0 => (0.125, json!({"cost": 0.125})),
                1 => (list, json!({"prompt_cache_hit_tokens": read})),
                2 => (list, json!({"cached_tokens": read, "completion_tokens": output - thought})),
                _ => (list, json!({"prompt_tokens_details": {"cached_tokens": read}})),
            };
            (usd, json!({"usage": with(usage, more)}))
        }
        "/v1/responses" => {
            let usage = json!({"input_tokens": prompt, "input_tokens_details": {"cached_tokens": read}, "output_tokens": output});
            let (usd, more) = match kind {
                _ if is_fast => (list * 2.0, json!({"service_tier": "priority"})),
                1 => (list / 2.0, json!({"service_tier": "flex"})),
                2 => (list / 2.0, json!({"model": "gpt-6.1-terra"})),
                _ => (list, json!({})),
            };
            (usd, with(json!({"usage": usage}), more))
        }
        _ => {
            let usage = json!({
                "promptTokenCount": prompt, "cachedContentTokenCount": read,
                "candidatesTokenCount": output - thought, "thoughtsTokenCount": thought,
            });
            (list, json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}))
        }
    }
}
