//! Reserving for calls and booking them.

use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::{GetTrafficRequest, Scope};
use serde_json::json;

use crate::mock::{self, ANTHROPIC_USD, Latch, OPENAI_USD};
use crate::talk;
use crate::{Rig, assert_usd, client};

#[test]
fn cache_writes_are_counted_once_in_every_api_streamed_or_not() {
    let rig = Rig::new();
    for request in [talk::messages("a", 0), talk::chat("a", 0), talk::responses("a", 0)] {
        rig.send(&request);
        rig.send(&talk::streamed(request));
    }
    let total = rig.total();
    let tokens =
        json!({"input": 600, "cache_read": 12_000, "cache_write": 1600, "cache_write_long": 200, "output": 300});
    assert_eq!((&total["tokens"], &total["calls"], &total["estimated_usd"]), (&tokens, &json!(6), &json!(0.0)));
    assert_usd(total["cache_hit_rate"].as_f64().unwrap(), 2000.0 / 2400.0);
    assert_usd(rig.spent(), 2.0 * ANTHROPIC_USD + 4.0 * OPENAI_USD);
}

#[test]
fn a_reached_ceiling_refuses_in_each_apis_own_way() {
    let rig = Rig::new();
    rig.send(&talk::messages("a", 0));
    rig.forge.preferences("budget_ceiling: 0.003");
    for (request, status) in [(talk::messages("a", 1), 402), (talk::chat("a", 0), 400), (talk::responses("a", 0), 400)]
    {
        let mut reply = client::call(&rig.url, &request, &[]);
        let error = reply.json()["error"].take();
        assert_eq!((reply.status, error["type"] == "billing_error"), (status, status == 402));
        assert!(error["message"].as_str().unwrap().contains("budget_ceiling"), "{error}");
    }
    assert_eq!((rig.mock.count(), &rig.last_call()["outcome"]), (1, &json!("refused")));

    rig.forge.preferences("budget_ceiling: 0.003\nbudget_enforcement: warn");
    rig.send(&talk::messages("a", 1));
}

#[test]
fn a_first_ceiling_that_cannot_be_read_refuses_calls_until_it_is_fixed() {
    let rig = Rig::new();
    rig.forge.preferences("budget_ceiling: 5,00");
    let mut reply = client::call(&rig.url, &talk::messages("a", 0), &[]);
    let message = reply.json()["error"]["message"].to_string();
    assert!(reply.status == 402 && message.contains("5,00"), "{message}");
    assert_eq!(rig.mock.count(), 0);

    rig.forge.preferences("budget_ceiling: 5.00");
    rig.send(&talk::messages("a", 0));
}

#[test]
fn an_aborted_stream_is_cancelled_upstream_and_billed_as_an_estimate() {
    for request in [talk::messages("a", 2), talk::chat("a", 2), talk::responses("a", 2)] {
        let cancelled = Latch::default();
        let hung_up = cancelled.clone();
        let rig = Rig::with(move |request, out| {
            out.start_stream();
            out.chunk(&mock::events(request)[..2].concat());
            out.wait_for_hangup();
            hung_up.open();
        });
        let mut reply = client::call(&rig.url, &talk::streamed(request), &[]);
        reply.take(mock::events(&rig.mock.last())[..2].concat().len());
        assert!(rig.reserved() > 0.0);
        drop(reply);
        cancelled.wait();

        let (call, total) = (rig.last_call(), rig.total());
        assert_eq!((&call["outcome"], &call["estimated"]), (&json!("aborted"), &json!(true)));
        assert!((10..25).contains(&call["usage"]["output"].as_u64().unwrap()), "{call}");
        assert!(total["cost_usd"].as_f64().unwrap() > 0.002 && total["cost_usd"] == total["estimated_usd"], "{total}");
        assert_eq!(rig.reserved(), 0.0);
    }
}

#[test]
fn a_client_that_leaves_after_the_last_event_has_aborted_nothing() {
    let rig = Rig::with(|request, out| {
        out.start_stream();
        out.chunk(&mock::events(request).concat());
        out.wait_for_hangup();
    });
    let mut reply = client::call(&rig.url, &talk::streamed(talk::responses("a", 0)), &[]);
    reply.take(mock::events(&rig.mock.last()).concat().len());
    drop(reply);
    assert_eq!(rig.last_call()["outcome"], "ok");
    assert_usd(rig.spent(), OPENAI_USD);
}

#[test]
fn a_loss_is_shown_as_a_negative_saving() {
    let rig = Rig::with(mock::caching_provider());
    rig.forge.preferences("context_management: {observation_masking: false}");
    rig.send(&talk::messages("a", 5));
    // A budget that the next request passes forces a batch into the warm cache.
    rig.forge.preferences("context_management: {observation_mask_turns: 2, budgets: {tool_outputs: 5%}}");
    rig.forge.user_preferences("model_overrides:\n  claude-sonnet-4-6: {context_window: 50000}");
    assert!(!talk::stubs(&rig.send(&talk::messages("a", 6)).json()).is_empty());
    assert!(rig.last_call()["saved_usd"].as_f64().unwrap() < 0.0 && rig.total()["saved_usd"].as_f64().unwrap() < 0.0);
    assert!(rig.forge.ok(&["explain"]).contains("-$"));
}

#[test]
fn an_unpriced_model_is_counted_in_tokens_and_named_under_a_ceiling() {
    let rig = Rig::new();
    rig.forge.preferences("budget_ceiling: 5");
    rig.send(&talk::with(talk::messages("a", 0), "model", "acme-9"));
    let total = rig.total();
    assert_eq!((&total["cost_usd"], &total["unpriced_tokens"]), (&json!(null), &json!(2450)));
    assert!(rig.forge.json(&["status"]).to_string().contains("acme-9 has no known price"));
    assert!(rig.forge.ok(&["explain"]).contains("unpriced"));
}

#[test]
fn calls_for_a_run_replace_the_cost_that_its_owner_reports() {
    let mut rig = Rig::new();
    let run = rig.forge.json(&["start", "execute-task", "M001/S01/T01"])["run"].as_str().unwrap().to_owned();
    rig.url = rig.open(&["--run", &run, "--session", "a b/c"]);
    rig.send(&talk::messages("a", 0));
    rig.forge.ok(&["finish", &run, "--ok", "--cost", "5"]);

    assert_usd(rig.spent(), ANTHROPIC_USD);
    let report = rig.forge.json(&["report"]);
    assert_eq!(
        [&report["by_unit"][0]["name"], &report["by_session"][0]["name"]],
        ["execute-task M001/S01/T01", "a b/c"]
    );
    assert!(rig.forge.fails(&["gateway", "--anthropic", &rig.mock.url, "--run", "nope"]).contains("no run"));
}

#[tokio::test]
async fn a_sessions_traffic_is_found_by_either_of_its_names() {
    let mut rig = Rig::new();
    rig.send(&talk::messages("another session", 0));
    rig.url = rig.open(&["--session", "mine"]);
    let headers = [("x-claude-code-session-id", "uuid"), ("authorization", "Bearer sk-ant-oat01-dummy")];
    rig.send_with(&talk::messages("a", 0), &headers);
    rig.send_with(
        &json!({"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": "A title?"}]}),
        &headers,
    );

    let mut gateway = GatewayClient::new(rig.forge.channel().await);
    for (session, agent_session) in [("mine", None), ("", Some("uuid".to_owned()))] {
        let scope = rig.forge.scope().map(|scope| Scope { session: session.into(), ..scope });
        let traffic = gateway.get_traffic(GetTrafficRequest { scope, agent_session }).await.unwrap().into_inner();
        assert_eq!((traffic.calls, traffic.in_flight, traffic.subscription), (2, 0, true));
        assert_eq!(traffic.model.as_deref(), Some(talk::SONNET));
        assert_usd(traffic.spent_usd, ANTHROPIC_USD * 4.0 / 3.0);
    }
}

#[test]
fn a_request_that_cannot_be_read_must_fit_under_the_ceiling_too() {
    let rig = Rig::new();
    rig.forge.preferences("budget_ceiling: 0.05");
    let broken = format!(r#"{{"model": "claude-opus-4-6", "messages": ["{}"#, "word ".repeat(20_000));
    let reply = client::send("POST", &format!("{}/v1/messages", rig.url), &[], broken.as_bytes());
    assert_eq!((reply.status, rig.mock.count()), (402, 0));
}
