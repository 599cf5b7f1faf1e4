//! Keep-alives, in recorded time.

use serde_json::{Value, json};

use crate::mock::{Request, Responder, caching_provider};
use crate::talk::{self, with};
use crate::{Rig, client};

pub const START: u64 = 1_800_000_000;
pub const KEY: (&str, &str) = ("x-api-key", "sk-ant-api03-dummy");

impl Rig {
    pub fn send_at(&self, second: u64, request: &Value, headers: &[(&str, &str)]) -> Request {
        self.send_with(request, &[headers, &[("x-forge-time", &(START + second).to_string())]].concat())
    }

    /// The same from a user who has been back from a pause, and so is worth a keep-alive.
    pub fn return_at(&self, second: u64, request: &Value, headers: &[(&str, &str)]) -> Request {
        // With another system prompt, since the mock's cache never expires.
        let earlier = with(request.clone(), "system", "Be briefer.");
        self.send_with(&earlier, &[headers, &[("x-forge-time", &(START + second - 400).to_string())]].concat());
        self.send_at(second, request, headers)
    }

    /// Lets time pass, and returns how many requests that made Forge send.
    pub fn wait_until(&self, second: u64, headers: &[(&str, &str)]) -> usize {
        let (before, time) = (self.mock.count(), (START + second).to_string());
        let headers = [headers, &[("x-forge-time", &time)]].concat();
        client::send("HEAD", &format!("{}/api/hello", self.url), &headers, b"");
        self.mock.count() - before - 1
    }
}

/// It gives each keep-alive to `keep_alive`, and the other calls to a provider with a cache.
fn rig(keep_alive: impl Fn(&Request, &mut Responder) -> bool + Send + Sync + 'static) -> Rig {
    let provider = caching_provider();
    Rig::with(move |request, out| match request.json()["max_tokens"].as_u64() {
        None => out.whole(200, "", ""),
        Some(0) if keep_alive(request, out) => {}
        Some(_) => provider(request, out),
    })
}

#[test]
fn a_pause_gets_the_last_request_again_and_it_is_booked_and_shown() {
    let seen = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let record = seen.clone();
    let rig = rig(move |request, _| {
        record.lock().unwrap().push(request.clone());
        false
    });
    let sent = rig.return_at(0, &talk::streamed(talk::messages("a", 5)), &[KEY]);
    assert_eq!((rig.wait_until(280, &[]), rig.wait_until(300, &[])), (0, 1));

    let kept = seen.lock().unwrap()[0].clone();
    assert_eq!(kept.json(), with(with(sent.json(), "max_tokens", 0), "stream", false));
    assert_eq!(kept.head.header(KEY.0), Some(KEY.1));
    assert_eq!(kept.head.header("x-forge-time"), Some(&*(START + 290).to_string()));
    let call = rig.last_call();
    let cost = call["cost_usd"].as_f64().unwrap();
    assert!(cost > 0.0 && call["saved_usd"] == -cost && call["saved_by"]["keep_alive_usd"] == -cost, "{call}");
    assert!(rig.forge.ok(&["explain"]).contains("keep-alive"));

    rig.send_at(500, &talk::messages("a", 6), &[KEY]);
    assert!(rig.last_call()["saved_by"]["cache_usd"].as_f64().unwrap() > cost);
    assert_eq!(rig.total()["calls"], 4);
    assert!(rig.wait_until(86_400, &[]) < 12, "they never cost more than the rebuild");
}

#[test]
fn there_is_none_without_an_api_key_or_where_it_would_be_refused() {
    let (rig, mut second) = (rig(|_, _| false), 0);
    let mut keep_alives = |request: &Value, login| {
        rig.return_at(second, request, &[login]);
        second += 86_400;
        rig.wait_until(second, &[])
    };
    let request = |topic| talk::messages(topic, 5);
    assert_eq!(keep_alives(&request("a"), ("authorization", "Bearer sk-ant-oat01-dummy")), 0);
    assert_eq!(keep_alives(&request("b"), ("authorization", "Bearer the-token-of-some-plan")), 0);
    assert_eq!(keep_alives(&with(request("c"), "thinking", json!({"type": "enabled"})), KEY), 0);
    assert_eq!(keep_alives(&with(request("d"), "tool_choice", json!({"type": "any"})), KEY), 0);
    assert!(keep_alives(&request("e"), KEY) > 0);
    rig.forge.preferences("context_management: {keep_alive: false}").ok(&["prefs"]);
    forge_testkit::eventually("the preference", || {
        rig.forge.ok(&["prefs"]).lines().any(|line| line.contains("keep_alive") && line.contains("false"))
    });
    assert_eq!(keep_alives(&request("f"), KEY), 0);
}

#[test]
fn they_stop_where_the_provider_refuses_them_or_answers_them_in_full() {
    let refuses: fn(&Request, &mut Responder) = |_, out| out.error(400, "max_tokens: must be at least 1");
    let replies: fn(&Request, &mut Responder) = |_, out| {
        out.whole(200, "", json!({"usage": {"cache_read_input_tokens": 12_000, "output_tokens": 900}}).to_string())
    };
    for answer in [refuses, replies] {
        let rig = rig(move |request, out| {
            answer(request, out);
            true
        });
        let pause = |day: u64, topic, turns| {
            rig.return_at(day * 86_400, &talk::messages(topic, turns), &[KEY]);
            rig.wait_until(day * 86_400 + 3600, &[])
        };
        assert_eq!([pause(0, "a", 5), pause(1, "a", 6), pause(2, "b", 5), pause(3, "c", 5)], [1, 0, 1, 0]);
    }
}

#[test]
fn the_ceiling_holds_them_too() {
    let rig = rig(|_, _| false);
    rig.return_at(0, &talk::messages("a", 5), &[KEY]);
    rig.forge.preferences("budget_ceiling: 0.01");
    forge_testkit::eventually("the ceiling", || rig.forge.json(&["budget"])["ceiling_usd"] == 0.01);
    assert_eq!(rig.wait_until(3600, &[]), 0);
    assert_eq!(rig.reserved(), 0.0);
}

#[test]
fn they_stop_when_the_url_is_revoked() {
    let mut rig = rig(|_, _| false);
    rig.return_at(0, &talk::messages("a", 5), &[KEY]);
    rig.forge.ok(&["gateway", "--revoke"]);
    rig.url = rig.forge.json(&["gateway", "--anthropic", &rig.mock.url])["url"].as_str().unwrap().to_owned();
    assert_eq!(rig.wait_until(3600, &[]), 0);
}

#[test]
fn a_clients_hour_is_never_shortened() {
    let rig = rig(|_, _| false);
    let keeps_its_hour = |topic, headers: &[(&str, &str)]| {
        let mut request = talk::messages(topic, 5);
        request["messages"][10]["content"][0]["cache_control"]["ttl"] = json!("1h");
        rig.send_at(0, &request, headers).json()["messages"][10]["content"][0]["cache_control"]["ttl"] == "1h"
    };
    assert!(keeps_its_hour("a", &[KEY]));
    assert!(keeps_its_hour("b", &[KEY, ("x-claude-code-session-id", "s1")]));
}
