//! Edits that depend on what the endpoint, or the model behind it, turns out to accept.

use forge_testkit::mock::{self, Request, Responder};
use forge_testkit::talk;
use serde_json::{Value, json};

use crate::Rig;

const OPUS: &str = "claude-opus-5-6";
/// How many of the last results are too short to be cleared.
const SHORT: usize = 3;

fn keep(request: &Request) -> u64 {
    request.json()["context_management"]["edits"][0]["keep"]["value"].as_u64().expect("a clearing edit")
}

fn bound(topic: &str) -> Value {
    let short = (0..SHORT).map(|turn| talk::tool_turn(&format!("short_{turn}"), "Bash", json!({}), "ok"));
    let turns = (0..talk::LONG).map(|turn| talk::read(topic, turn)).chain(short);
    talk::with(talk::from_turns(topic, turns), "model", OPUS)
}

/// Clears all but `keep` of this many tool uses.
fn counting(uses: usize) -> impl Fn(&Request, &mut Responder) {
    move |request, out| {
        let edit = json!({"type": "clear_tool_uses_20250919", "cleared_tool_uses": uses as u64 - keep(request)});
        let reply = talk::with(mock::reply(request), "context_management", json!({"applied_edits": [edit]}));
        out.whole(200, "", reply.to_string());
    }
}

#[test]
fn keep_counts_every_use_until_the_endpoint_shows_otherwise_and_that_outlives_a_restart() {
    for (uses, uncounted) in [(talk::LONG, SHORT as u64), (talk::LONG + SHORT, 0)] {
        let rig = Rig::with(counting(uses));
        let first = keep(&rig.send(&bound("a")));
        assert_eq!(first, 8);
        rig.last_call();
        rig.forge.ok(&["stop"]);
        rig.forge.ok(&["status"]);
        assert_eq!(keep(&rig.send(&bound("b"))), first - uncounted);
    }
}

#[test]
fn a_model_that_binds_thinking_under_another_name_gets_no_stub() {
    let rig = Rig::with(|request, out| {
        let usage = json!({"input_tokens": 3, "cache_creation_input_tokens": request.body.len() / 3});
        out.whole(200, "", json!({"model": OPUS, "usage": usage}).to_string());
    });
    let send = |turns: usize| {
        let (request, time) = (talk::messages("a", turns), (1_700_000_000 + turns * 7200).to_string());
        rig.send_with(&talk::with(request, "model", "team-default"), &[("x-forge-time", &time)]).json()
    };
    let sent: Vec<_> = (1..=talk::LONG).map(send).collect();
    assert!(sent.iter().all(|request| talk::stubs(request).is_empty()));
    assert!(sent.iter().any(|request| request.get("context_management").is_some()));
}

#[test]
fn a_model_that_says_it_dropped_reasoning_gets_no_new_stub_whatever_its_name() {
    for (reason, is_masked) in [("model_mismatch", true), ("prefix_mismatch", false)] {
        let rig = Rig::with(move |request, out| {
            let usage = json!({"input_tokens": request.body.len() / 3});
            out.whole(200, "", json!({"usage": usage, "input_transformations": [{"reason": reason}]}).to_string());
        });
        let mut sent = (1..=talk::LONG).map(|turns| {
            let time = (1_700_000_000 + turns * 7200).to_string();
            rig.send_with(&talk::responses("a", turns), &[("x-forge-time", &time)]).text()
        });
        assert_eq!(sent.any(|request| request.contains(talk::STUB)), is_masked, "{reason}");
    }
}

#[test]
fn chatgpts_backend_gets_masks_and_a_cache_key_but_no_field_that_it_refuses() {
    let rig = Rig::new();
    for turns in talk::LONG..talk::LONG + 6 {
        let time = (1_700_000_000 + turns * 7200).to_string();
        let headers = [("chatgpt-account-id", "account"), ("x-forge-time", time.as_str())];
        let sent = rig.send_with(&talk::responses("a", turns), &headers);
        assert!(!talk::stubs(&sent.json()).is_empty() && sent.json()["prompt_cache_key"].is_string());
        assert_eq!(sent.text().matches("prompt_cache_").count(), 1);
    }
}
