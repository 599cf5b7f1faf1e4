//! `optimize`, for a harness that calls the provider itself.

use forge_api::v1::masking_client::MaskingClient;
use forge_api::v1::{OptimizeRequest, ReportUsageRequest};
use forge_testkit::sandbox;
use serde_json::{Value, json};

use crate::masking::assert_extends;
use crate::talk::{self, LONG, reference, stubs};
use crate::{Rig, assert_usd};

#[test]
fn optimize_prints_the_request_that_the_gateway_would_send() {
    let rig = Rig::new();
    for request in [talk::messages("a", LONG), talk::chat("b", LONG), talk::responses("c", LONG)] {
        let optimized = rig.forge.feed(&["optimize"], request.to_string().as_bytes()).ok();
        assert!(optimized.contains(talk::STUB));
        assert_eq!(optimized, rig.send(&request).text());
    }
    assert_eq!(rig.total()["calls"], 3);
}

#[test]
fn optimize_extends_its_last_reply_across_a_crash() {
    let forge = sandbox!();
    let optimize =
        |turns| forge.feed(&["optimize", "--json"], talk::messages("a", turns).to_string().as_bytes()).json();
    let first = optimize(LONG);
    assert_eq!(
        (&first["changed"], &first["call"]["masked_results"]),
        (&json!(true), &json!(stubs(&first["request"]).len()))
    );
    forge.kill();
    assert_extends(&optimize(LONG + 1)["request"], &first["request"]);
    assert_eq!(forge.ok(&["recall", reference(stubs(&first["request"])[0])]), talk::file("a", 0));
}

#[test]
fn optimize_reads_sfs_own_messages() {
    let forge = sandbox!();
    let turn = |turn| {
        let call = json!({"type": "toolCall", "id": format!("c{turn}"), "name": "read", "arguments": {"path": turn}});
        let content = json!([{"type": "text", "text": talk::file("a", turn)}]);
        [
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "toolResult", "toolCallId": format!("c{turn}"), "toolName": "read", "content": content}),
        ]
    };
    let messages: Value =
        [json!({"role": "user", "content": "Go."})].into_iter().chain((0..LONG).flat_map(turn)).collect();
    let optimized = forge.feed(&["optimize", "--model", talk::SONNET], messages.to_string().as_bytes()).json();
    assert_eq!(forge.ok(&["recall", reference(stubs(&optimized)[0])]), talk::file("a", 0));
}

#[test]
fn optimize_names_what_is_wrong_with_its_input() {
    let forge = sandbox!();
    let (deep, huge) = ("[".repeat(100_000), " ".repeat((64 << 20) + 5));
    for (input, cause) in [("", "not valid JSON"), ("{}", "messages"), (&deep, "nested deeper"), (&huge, "64 MiB")] {
        let message = forge.feed(&["optimize"], input.as_bytes()).failure();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn reported_usage_is_booked_once_to_its_run_and_a_rejected_edit_is_dropped() {
    let forge = sandbox!();
    let run = forge.json(&["start", "execute-task", "M001/S01/T01"])["run"].as_str().map(String::from);
    let client = MaskingClient::new(forge.channel().await);
    let optimize = async || {
        let request = talk::with(talk::messages("a", LONG), "model", "claude-opus-5-6").to_string().into_bytes();
        let request = OptimizeRequest { scope: forge.scope(), request, run: run.clone(), ..Default::default() };
        client.clone().optimize(request).await.unwrap().into_inner()
    };
    let report = async |call: &str, status, response: Value| {
        let (call, response) = (call.to_owned(), response.to_string().into_bytes());
        let request = ReportUsageRequest { scope: forge.scope(), call, response, status };
        client.clone().report_usage(request).await.map(tonic::Response::into_inner)
    };

    let first = optimize().await;
    assert_eq!(first.betas, ["context-management-2025-06-27"]);
    let error = json!({"error": {"message": "context_management: Extra inputs are not permitted"}});
    assert!(report(&first.call.unwrap().id, Some(400), error).await.unwrap().retry);
    let second = optimize().await;
    assert!(second.betas.is_empty());

    let (id, usage) = (second.call.unwrap().id, json!({"usage": {"input_tokens": 1000, "output_tokens": 100}}));
    let misshapen = report(&id, None, usage["usage"].clone()).await.unwrap_err();
    assert!(misshapen.message().contains("no usage"));
    for _ in 0..2 {
        assert_eq!(report(&id, None, usage.clone()).await.unwrap().call.unwrap().cost_usd, Some(0.006));
    }
    assert_eq!(report("unknown", None, usage).await.unwrap_err().code(), tonic::Code::NotFound);
    let unit = forge.json(&["report"])["by_unit"][0].take();
    assert_eq!(unit["name"], "execute-task M001/S01/T01");
    assert_usd(unit["cost_usd"].as_f64().unwrap(), 0.006);
}

#[test]
fn optimize_masks_every_turn_for_a_provider_that_caches_nothing() {
    let forge = sandbox!();
    let masked = |turns| {
        let request = talk::chat("a", turns).to_string();
        forge.feed(&["optimize", "--uncached", "--json"], request.as_bytes()).json()["call"]["masked_results"].take()
    };
    assert_eq!([LONG, LONG + 1, LONG + 2].map(masked), [LONG - 8, LONG - 7, LONG - 6].map(|count| json!(count)));
}
