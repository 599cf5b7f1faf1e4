//! The saving is measured against what the agent would really have sent.

use forge_models::{Tokens, Usd};
use forge_wire::Format;
use serde_json::{Value, json};

use crate::{
    script::Script,
    session::{BINDING, STUBBING, Session, saved},
};

fn prompt(format: Format, body: &Value) -> u64 {
    Session { format, ..Session::new(BINDING) }.send_body(&body.to_string()).plan.forecast.usage.prompt().0
}

#[test]
fn the_agent_would_have_compacted_before_its_window_was_full() {
    let play = |window| {
        let mut session = Session::new(STUBBING);
        session.model.window = Some(Tokens(window));
        session.play(&Script::reading(110))
    };
    let (small, large) = (play(70_000), play(1_000_000));
    assert!(small[110].plan.forecast.plain_usage.prompt() > Tokens(90_000));
    assert!(saved(&small[100..]) < saved(&large[100..]).times(0.7));
}

#[test]
fn a_client_that_does_not_compact_and_is_left_alone_saves_nothing() {
    let mut session = Session::new(STUBBING);
    (session.model.window, session.settings.observation_masking) = (Some(Tokens(10_000)), false);
    assert!(session.play(&Script::reading(20)).iter().all(|call| call.actions.saved.total() == Usd::ZERO));
}

#[test]
fn a_history_that_is_first_seen_too_long_for_the_window_claims_nothing_for_the_excess() {
    let mut session = Session::new(STUBBING);
    session.model.window = Some(Tokens(25_000));
    let sent = session.send(&Script::reading(60));
    assert!(!sent.hidden().is_empty() && sent.actions.saved.total().dollars().abs() < 1e-4);
}

#[test]
fn deferred_tools_come_and_go_without_touching_the_cache() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(12));
    for turns in 1..=12 {
        let mut body = script.upto(turns).body(Format::Anthropic, STUBBING);
        let deferred = |n| json!({"name": format!("mcp__shop__{n}"), "input_schema": {}, "defer_loading": true});
        body["tools"] = (0..turns).map(deferred).collect();
        let sent = session.send_body(&body.to_string());
        assert!(sent.hidden().is_empty() && (turns == 1 || sent.plan.forecast.usage.cache_read > Tokens::ZERO));
    }
}

#[test]
fn hidden_thinking_is_sized_by_its_signature() {
    let with_signature = |chars: usize| {
        let mut body = Script::reading(1).body(Format::Anthropic, BINDING);
        let thinking = json!({"type": "thinking", "thinking": "", "signature": "A".repeat(chars)});
        body["messages"][1]["content"].as_array_mut().unwrap().insert(0, thinking);
        prompt(Format::Anthropic, &body)
    };
    let billed = with_signature(20_000) - with_signature(200);
    assert!(billed.abs_diff(5320) < 100, "{billed}");
}

#[test]
fn an_image_in_a_block_of_unknown_shape_is_sized_as_an_image() {
    let data = format!("iVBORw0K{}", "Ab3/".repeat(100_000));
    for item in [
        json!({"type": "novel_call_output", "output": {"image_url": format!("data:image/png;base64,{data}")}}),
        json!({"type": "novel_call", "result": data}),
    ] {
        let tokens = prompt(Format::Responses, &json!({"input": [item]}));
        assert!((1000..4000).contains(&tokens), "{tokens}");
    }
}
