//! APIs that name the model in the path: Claude on Vertex, and Gemini.

use forge_testkit::mock::Mock;
use forge_testkit::{client, talk};
use serde_json::{Value, json};

use crate::{Rig, assert_usd, mock};

/// 1,000 fresh tokens, 9,000 read and 200 out, on `gemini-4-neon`.
const GEMINI_USD: f64 = (1000.0 * 3.0 + 9000.0 * 0.15 + 200.0 * 15.0) / 1e6;
const GENERATE: &str = "/v1beta/models/gemini-4-neon:streamGenerateContent?alt=sse";

fn gemini(_: &mock::Request, out: &mut mock::Responder) {
    let usage = json!({
        "promptTokenCount": 10_000, "cachedContentTokenCount": 9000, "candidatesTokenCount": 50, "thoughtsTokenCount": 150,
    });
    let candidate = json!({"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"});
    out.stream(&[format!("data: {}\r\n\r\n", json!({"candidates": [candidate], "usageMetadata": usage}))]);
}

/// Long enough that any other API's would be masked.
fn gemini_request() -> Value {
    let turn = |turn| {
        let response = json!({"name": "read", "response": {"output": talk::file("gemini", turn)}});
        [
            json!({"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}, "thoughtSignature": "c2ln"}]}),
            json!({"role": "user", "parts": [{"functionResponse": response}]}),
        ]
    };
    json!({"contents": (0..talk::LONG).flat_map(turn).collect::<Value>()})
}

fn post(url: &str, path: &str, request: &Value) -> (u16, String) {
    client::try_post(&format!("{url}{path}"), &[("x-goog-api-key", "dummy")], request).unwrap()
}

#[test]
fn claude_on_vertex_is_masked_and_pays_for_a_region() {
    let mut request = talk::messages("vertex", talk::LONG);
    request.as_object_mut().unwrap().remove("model");
    for (location, factor) in [("global", 1.0), ("us-east5", 1.1)] {
        let rig = Rig::new();
        let path = format!("/projects/p/locations/{location}/publishers/anthropic/models/{}:rawPredict", talk::SONNET);
        assert_eq!(client::try_post(&format!("{}{path}", rig.url), &[], &request).unwrap().0, 200);
        let sent = rig.mock.last();
        assert!(sent.path() == path && sent.text().contains(talk::STUB) && sent.json().get("model").is_none());
        assert_usd(rig.spent(), mock::ANTHROPIC_USD * factor);
    }
}

#[test]
fn gemini_is_metered_and_never_edited() {
    let (rig, request) = (Rig::with(gemini), gemini_request());
    for calls in [1.0, 2.0] {
        assert_eq!(post(&rig.url, GENERATE, &request).0, 200);
        assert_eq!((rig.mock.last().path(), rig.mock.last().text()), (GENERATE, request.to_string()));
        assert_usd(rig.spent(), calls * GEMINI_USD);
    }
    assert_eq!(rig.total()["saved_usd"], 0.0);
}

#[test]
fn gemini_is_refused_at_the_ceiling_in_its_own_words() {
    let rig = Rig::with(gemini);
    rig.forge.preferences("budget_ceiling: 0");
    let (status, body) = post(&rig.url, GENERATE, &gemini_request());
    let error = &serde_json::from_str::<Value>(&body).unwrap()["error"];
    assert_eq!((status, &error["status"], rig.mock.count()), (400, &json!("FAILED_PRECONDITION"), 0));
    assert!(error["message"].as_str().unwrap().contains("ceiling"));
}

#[test]
fn geminis_own_upstream_takes_its_calls_and_its_other_requests() {
    let (rig, own) = (Rig::new(), Mock::start(gemini));
    let (url, count) = (rig.open(&["--gemini", &own.url]), "/v1beta/models/gemini-4-neon:countTokens");
    for path in [GENERATE, count] {
        post(&url, path, &gemini_request());
    }
    assert_eq!((own.paths(), rig.mock.count()), (vec![GENERATE.to_owned(), count.to_owned()], 0));
    assert_usd(rig.spent(), GEMINI_USD);
}
