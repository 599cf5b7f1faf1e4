//! Edits that a provider rejects, and sub-agents' models.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::talk::{self, LONG, SONNET, stubs};
use crate::{Rig, client, mock};

const OPUS: &str = "claude-opus-4-6";
const ROUTING: &str = "dynamic_routing: {enabled: true}";

/// An upstream that answers 400 to any request with this text in it.
fn rejecting(text: &'static str, message: &'static str) -> Rig {
    Rig::with(move |request, out| match request.text().contains(text) {
        true => out.error(400, message),
        false => mock::provider(request, out),
    })
}

fn subagent(id: &str) -> [(&str, &str); 2] {
    [("x-claude-code-session-id", "s"), ("x-claude-code-agent-id", id)]
}

#[test]
fn a_rejected_edit_is_dropped_for_good_and_the_user_is_told() {
    let rig = rejecting("clear_tool_uses", "context_management: Extra inputs are not permitted");
    let request = |topic| talk::with(talk::messages(topic, LONG), "model", "claude-opus-5-6");
    assert_eq!(rig.send(&request("a")).head.header("anthropic-beta"), None);
    assert_eq!((rig.mock.count(), &rig.total()["calls"]), (2, &json!(1)));
    assert!(rig.forge.ok(&["explain"]).contains("rejected clearing by the provider"));
    assert!(rig.forge.json(&["status"]).to_string().contains("rejected clearing by the provider"));

    rig.restart_after_kill();
    rig.send(&request("b"));
    assert_eq!(rig.mock.count(), 3);
}

#[test]
fn an_edit_is_found_even_when_the_error_does_not_name_it() {
    for (edit, request) in [
        (talk::STUB, talk::messages("a", LONG)),
        ("include_usage", talk::streamed(talk::chat("a", LONG))),
        ("prompt_cache_key", talk::responses("a", LONG)),
    ] {
        let rig = rejecting(edit, "Bad request.");
        rig.send(&request);
        assert!(rig.mock.count() > 1, "{edit}");
        let before = rig.mock.count();
        let again = rig.send(&request).json();
        assert_eq!((rig.mock.count(), stubs(&again).is_empty()), (before + 1, edit == talk::STUB), "{edit}");
    }
}

#[test]
fn a_clients_own_mistake_reaches_it_and_blames_no_edit() {
    let rig = rejecting("temperature", "temperature: too hot");
    let first = rig.send(&talk::messages("a", LONG)).json();
    let wrong = talk::with(talk::messages("a", LONG + 1), "temperature", 9);
    let mut reply = client::call(&rig.url, &wrong, &[]);
    assert_eq!((reply.status, &reply.json()["error"]["message"]), (400, &json!("temperature: too hot")));
    assert_eq!(rig.mock.last().text(), wrong.to_string());

    assert_eq!(stubs(&rig.send(&talk::messages("a", LONG + 1)).json())[..stubs(&first).len()], stubs(&first));
    assert!(!rig.forge.json(&["status"]).to_string().contains("rejected"));
}

#[test]
fn a_client_gets_the_error_for_its_own_request_and_not_for_the_retry() {
    for (status, message) in [(400, "prompt is too long"), (529, "Overloaded")] {
        let rig = Rig::with(move |request, out| match request.text().contains(talk::STUB) {
            true => out.error(400, "temperature: too hot"),
            false => out.error(status, message),
        });
        let mut reply = client::call(&rig.url, &talk::messages("a", LONG), &[]);
        assert_eq!((reply.status, &reply.json()["error"]["message"]), (400, &json!("temperature: too hot")));
        assert!(rig.mock.count() > 1);
    }
}

#[test]
fn an_error_about_forges_edit_never_reaches_the_client() {
    let rig = Rig::with(|request, out| match request.text().contains("clear_tool_uses") {
        true => out.error(400, "context_management: Extra inputs are not permitted"),
        false => out.error(529, "Overloaded"),
    });
    let request = talk::with(talk::messages("a", LONG), "model", "claude-opus-5-6");
    assert_eq!(client::call(&rig.url, &request, &[]).status, 529);
}

#[test]
fn a_prompt_that_is_too_long_is_not_sent_again_unmasked() {
    let rig = rejecting("messages", "prompt is too long: 210000 tokens > 200000 maximum");
    assert_eq!(client::call(&rig.url, &talk::messages("a", LONG), &[]).status, 400);
    assert_eq!(rig.mock.count(), 1);
}

#[test]
fn a_sub_agent_gets_its_model_once_and_the_main_conversation_keeps_its_own() {
    let rig = Rig::new();
    let model = |turns, headers: &[_]| {
        rig.send_with(&talk::with(talk::messages("a", turns), "model", OPUS), headers).json()["model"].take()
    };
    assert_eq!(model(0, &subagent("before routing")), OPUS);
    rig.forge.preferences(ROUTING);
    assert_eq!(model(0, &[("x-claude-code-session-id", "s")]), OPUS);
    assert_eq!(model(1, &subagent("before routing")), OPUS);
    assert_eq!(model(3, &subagent("a fork")), OPUS);
    assert_eq!(model(0, &subagent("new")), SONNET);
    assert_eq!(rig.last_call()["model"], SONNET);
    assert!(rig.forge.json(&["report"])["by_unit"].to_string().contains("subagent"));

    rig.forge.preferences("token_profile: quality");
    rig.restart_after_kill();
    assert_eq!(model(1, &subagent("new")), SONNET);
}

#[test]
fn a_sub_agent_stays_with_its_provider() {
    let rig = Rig::new();
    let request = talk::with(talk::messages("a", 0), "model", OPUS);
    for (written, sent) in [("openai/gpt-6-luna", OPUS), ("anthropic/claude-sonnet-4-6", SONNET)] {
        rig.forge.preferences(&format!("{ROUTING}\nmodels: {{subagent: {written}}}"));
        assert_eq!(rig.send_with(&request, &subagent(written)).json()["model"], sent);
    }
}

#[test]
fn a_sub_agent_whose_model_is_unavailable_keeps_its_own() {
    let rig = Rig::with(|request, out| match request.json()["model"] == OPUS {
        true => mock::provider(request, out),
        false => out.error(404, "not found"),
    });
    rig.forge.preferences(ROUTING);
    for (turns, id) in [(0, "a"), (1, "a"), (0, "b")] {
        rig.send_with(&talk::with(talk::messages(id, turns), "model", OPUS), &subagent(id));
    }
    assert_eq!(rig.mock.count(), 4);
}

#[test]
fn a_stray_error_binds_only_its_own_conversation() {
    let failed = AtomicBool::new(false);
    let rig = Rig::with(move |request, out| match failed.swap(true, Ordering::SeqCst) {
        false => out.error(400, "Unable to download the file."),
        true => mock::provider(request, out),
    });
    let clears = |topic| {
        let request = talk::with(talk::messages(topic, LONG), "model", "claude-opus-5-6");
        rig.send(&request).text().contains("clear_tool_uses")
    };
    assert_eq!([clears("a"), clears("b"), clears("a")], [false, true, false]);
}

#[test]
fn masks_rejected_in_one_conversation_stay_in_force_in_another() {
    let rig = Rig::with(|request, out| match request.text().contains(talk::STUB) && request.text().contains("zebra") {
        true => out.error(400, "The block is bound to a different conversation."),
        false => mock::provider(request, out),
    });
    let first = rig.send(&talk::messages("a", LONG)).json();
    assert!(stubs(&rig.send(&talk::messages("zebra", LONG)).json()).is_empty());
    assert_eq!(stubs(&rig.send(&talk::messages("a", LONG + 1)).json()), stubs(&first));
    assert!(!stubs(&first).is_empty() && stubs(&rig.send(&talk::messages("c", LONG)).json()).is_empty());
}
