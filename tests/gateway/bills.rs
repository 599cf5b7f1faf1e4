//! The ledger holds what the provider bills.

use forge_testkit::{client, eventually, talk};
use serde_json::{Value, json};

use crate::{Rig, assert_usd};

/// The report after one call that gets this reply.
fn report_of(request: &Value, headers: &[(&str, &str)], reply: Value) -> Value {
    let rig = Rig::with(move |_, out| out.whole(200, "", reply.to_string()));
    rig.send_with(request, headers);
    rig.forge.json(&["report"])
}

fn cost(request: &Value, reply: Value) -> f64 {
    report_of(request, &[], reply)["total"]["cost_usd"].as_f64().unwrap()
}

fn asking(model: &str) -> Value {
    json!({"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]})
}

#[test]
fn the_providers_own_figure_is_booked_even_for_an_unknown_model() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0.25});
    assert_usd(cost(&asking("gpt-oss-unheard-of"), json!({"usage": usage})), 0.25);
}

#[test]
fn a_proxys_figure_in_a_header_is_booked_unless_it_is_zero() {
    for (stated, right) in [("2.5e-01", 0.25), ("0", 0.03), ("None", 0.03)] {
        let header = format!("x-litellm-response-cost: {stated}\r\n");
        let rig = Rig::with(move |_, out| out.whole(200, &header, r#"{"usage": {"input_tokens": 10000}}"#));
        rig.send(&talk::hello());
        assert_usd(rig.spent(), right);
    }
}

#[test]
fn the_model_that_answered_is_priced_with_its_surcharges() {
    let usage = json!({
        "input_tokens": 10_000, "output_tokens": 0, "speed": "fast", "inference_geo": "us",
        "server_tool_use": {"web_search_requests": 3},
    });
    let reply = json!({"model": "claude-opus-5", "usage": usage});
    assert_usd(cost(&asking("claude-fable-5-2"), reply), 0.05 * 2.0 * 1.1 + 0.03);
}

#[test]
fn a_call_that_asks_for_a_dearer_tier_reserves_at_its_rate() {
    let reserved = |tier| {
        let rig = Rig::with(|_, out| out.wait_for_hangup());
        let request = talk::with(asking(talk::SOL), "service_tier", tier).to_string();
        let _connection = client::start("POST", &format!("{}/v1/chat/completions", rig.url), &[], request.as_bytes());
        eventually("the call to arrive", || rig.mock.count() == 1);
        rig.reserved()
    };
    let standard = reserved("flex");
    assert!(standard > 0.0);
    assert_usd(reserved("priority"), 2.0 * standard);
}

#[test]
fn an_advisor_is_booked_to_its_own_model() {
    let iterations = json!([
        {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 10_000},
        {"type": "message", "input_tokens": 10_000},
    ]);
    let report = report_of(&talk::hello(), &[], json!({"usage": {"input_tokens": 10_000, "iterations": iterations}}));
    let rows = report["by_model"].as_array().unwrap().iter().map(|row| json!([row["name"], row["cost_usd"]]));
    assert_eq!(rows.collect::<Value>(), json!([["claude-opus-5-6", 0.04], [talk::SONNET, 0.03]]));
}

#[test]
fn a_free_refusal_costs_nothing_and_saves_nothing() {
    let reply = json!({"stop_reason": "refusal", "usage": {"input_tokens": 50_000, "output_tokens": 0}});
    let total = &report_of(&talk::messages("free", talk::LONG), &[], reply)["total"];
    assert_eq!([&total["cost_usd"], &total["saved_usd"]], [0.0, 0.0]);
}

#[test]
fn a_call_is_priced_on_its_own_day() {
    let reply = json!({"service_tier": "ultrafast", "usage": {"prompt_tokens": 10_000, "completion_tokens": 0}});
    // The last second of February 2027, and the first of March.
    for (time, right) in [("1803859199", 0.06), ("1803859200", 0.12)] {
        let report = report_of(&asking("gpt-6.2-sol"), &[("x-forge-time", time)], reply.clone());
        assert_usd(report["total"]["cost_usd"].as_f64().unwrap(), right);
    }
}

#[test]
fn a_recording_that_is_played_now_pays_no_surcharge_that_has_been_withdrawn() {
    let reply = json!({"usage": {"input_tokens": 300_000, "output_tokens": 0}});
    // In November 2025 a prompt of this size cost double.
    let report = report_of(&asking("claude-sonnet-4-6"), &[("x-forge-time", "1764274735")], reply);
    assert_usd(report["total"]["cost_usd"].as_f64().unwrap(), 0.9);
}

#[test]
fn a_picture_is_estimated_as_one_even_in_a_request_that_cannot_be_read() {
    let picture = format!("data:image/png;base64,iVBORw0KGgo{}", "Ab9+".repeat(250_000));
    let content = json!([{"type": "input_image", "image_url": picture}]);
    let whole = json!({"model": talk::SOL, "input": [{"role": "user", "content": content}]}).to_string();
    for body in [&whole[..], &whole[..whole.len() - 1]] {
        let rig = Rig::with(|_, out| out.whole(200, "", json!({"model": talk::SOL}).to_string()));
        client::send("POST", &format!("{}/v1/responses", rig.url), &[], body.as_bytes()).text();
        assert!((0.001..0.01).contains(&rig.spent()), "${}", rig.spent());
    }
}
