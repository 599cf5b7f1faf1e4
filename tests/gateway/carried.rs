//! Requests that a plugin hands over and then sends itself.

use forge_api::v1::carrying_client::CarryingClient;
use forge_api::v1::{CarriedOrders, CarriedReport, CarriedRequest, CarriedResponse, PluginReport, TextPatch};
use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

use crate::assert_usd;
use crate::masking::assert_extends;
use crate::talk::{self, LONG, reference, stubs};

async fn carry(forge: &Sandbox, id: &str, rest: CarriedReport) -> CarriedOrders {
    let (agent, agent_session, login) = ("pi".into(), "one".into(), "key".into());
    let speaker = Some(PluginReport { scope: forge.scope(), agent, agent_session, login, ..Default::default() });
    let report = CarriedReport { speaker, id: id.into(), ..rest };
    CarryingClient::new(forge.channel().await).carry(report).await.unwrap().into_inner()
}

/// Asks again while the daemon is still at work on it, but not for ever.
async fn request(forge: &Sandbox, id: &str, base: Option<&str>, body: TextPatch) -> CarriedOrders {
    let (upstream, path, base) = ("http://127.0.0.1:9".into(), "/v1/messages".into(), base.map(Into::into));
    let request = Some(CarriedRequest { upstream, path, base, body: Some(body), ..CarriedRequest::default() });
    let mut orders = carry(forge, id, CarriedReport { request, ..Default::default() }).await;
    for _ in 0..60 {
        if orders.wait {
            orders = carry(forge, id, CarriedReport::default()).await;
        }
    }
    orders
}

async fn respond(forge: &Sandbox, id: &str, status: u32, body: Value) -> CarriedOrders {
    let response = Some(CarriedResponse { status: Some(status), body: body.to_string(), ..Default::default() });
    carry(forge, id, CarriedReport { response, ..Default::default() }).await
}

fn whole(request: &Value) -> TextPatch {
    TextPatch { text: request.to_string(), ..Default::default() }
}

fn patched(old: &str, TextPatch { keep_front, text, keep_back }: &TextPatch) -> String {
    [&old[..*keep_front as usize], text, &old[old.len() - *keep_back as usize..]].concat()
}

fn usage() -> Value {
    json!({"usage": {"input_tokens": 1000, "output_tokens": 100}})
}

#[tokio::test]
async fn a_request_is_masked_and_booked_once_and_only_what_is_new_travels() {
    let (forge, old, new) = (sandbox!(), talk::messages("a", LONG), talk::messages("a", LONG + 1).to_string());
    let first = patched("", &request(&forge, "1", None, whole(&old)).await.edit.unwrap());
    assert_eq!(forge.ok(&["recall", reference(stubs(&first.parse().unwrap())[0])]), talk::file("a", 0));
    for _ in 0..2 {
        respond(&forge, "1", 200, json!({"usage": {"cache_creation_input_tokens": 8000, "output_tokens": 0}})).await;
    }
    assert_usd(forge.json(&["budget"])["spent_usd"].as_f64().unwrap(), 0.03);

    let same = new.bytes().zip(old.to_string().bytes()).take_while(|(new, old)| new == old).count();
    let change = TextPatch { keep_front: same as u64, text: new[same..].into(), keep_back: 0 };
    let edit = request(&forge, "2", Some("1"), change.clone()).await.edit.unwrap();
    assert!(edit.text.len() < first.len() / 4);
    assert_extends(&patched(&first, &edit).parse().unwrap(), &first.parse().unwrap());

    forge.kill();
    assert!(request(&forge, "3", Some("2"), change).await.resend);
}

#[tokio::test]
async fn a_request_goes_again_without_an_edit_that_was_rejected() {
    let (forge, asked) = (sandbox!(), talk::with(talk::messages("a", LONG), "model", "claude-opus-5-6"));
    let first = request(&forge, "1", None, whole(&asked)).await;
    assert!(first.beta.is_some() && first.notes.contains("forgectl recall"), "{first:?}");
    let error = json!({"error": {"message": "context_management: Extra inputs are not permitted"}});
    assert!(respond(&forge, "1", 400, error).await.resend);
    let second = request(&forge, "1", None, whole(&asked)).await;
    assert!(second.send && second.beta.is_none());
    assert!(!respond(&forge, "1", 200, usage()).await.resend);
    assert_usd(forge.json(&["budget"])["spent_usd"].as_f64().unwrap(), 0.006);
}

#[tokio::test]
async fn a_ceiling_refuses_it_and_a_call_that_got_no_answer_costs_nothing() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 5");
    assert!(request(&forge, "1", None, whole(&talk::hello())).await.send);
    carry(&forge, "1", CarriedReport { response: Some(CarriedResponse::default()), ..Default::default() }).await;
    let budget = forge.json(&["budget"]);
    assert_eq!([&budget["spent_usd"], &budget["reserved_usd"]], [0.0, 0.0]);
    forge.preferences("budget_ceiling: 0");
    assert!(request(&forge, "2", None, whole(&talk::hello())).await.refusal.unwrap().contains("ceiling"));
}
