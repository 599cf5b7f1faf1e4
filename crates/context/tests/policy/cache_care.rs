//! Breakpoints, lifetimes and cache keys.

use forge_models::{Tokens, Usage};
use forge_wire::{Format, Request, Ttl};
use serde_json::json;

use crate::{
    script::Script,
    session::{MINUTE, STUBBING, Sent, Session, batches},
};

fn lifetimes(sent: &Sent) -> Vec<Ttl> {
    Request::parse(sent.body.as_bytes(), None).unwrap().breakpoints().iter().map(|mark| mark.ttl).collect()
}

#[test]
fn a_client_with_no_breakpoints_gets_them_unless_it_asks_a_lone_question() {
    let calls = Session::new(STUBBING).play(&Script { mark: None, ..Script::reading(2) });
    assert!(!calls[0].changed && lifetimes(&calls[1]).len() == 2);
    assert!(calls[2].plan.forecast.usage.cache_read > Tokens::ZERO);
}

#[test]
fn added_breakpoints_stand_down_if_they_are_never_read() {
    let mut session = Session::new(STUBBING);
    session.provider =
        |_, report| report.usage = Usage { cache_write_short: report.usage.prompt(), ..Usage::default() };
    let calls = session.play(&Script { mark: None, ..Script::reading(6) });
    assert!(calls.iter().any(|call| !call.settled.notices.is_empty()) && !calls[6].changed);
}

#[test]
fn every_batch_resumes_at_the_last_frontier() {
    let calls = Session::new(STUBBING).play(&Script::reading(70));
    let reads: Vec<_> = batches(&calls).into_iter().map(|call| calls[call].plan.forecast.usage.cache_read).collect();
    assert!(reads.len() > 1 && reads.is_sorted_by(|a, b| a < b), "{reads:?}");
}

#[test]
fn with_all_four_taken_the_least_useful_breakpoint_gives_way() {
    let (mut body, mark) = (Script::reading(12).body(Format::Anthropic, STUBBING), json!({"type": "ephemeral"}));
    body["messages"][20]["content"][0]["cache_control"] = mark.clone();
    body["tools"] = json!([{"name": "Read", "input_schema": {}, "cache_control": mark}]);
    let sent = Session::new(STUBBING).send_body(&body.to_string());
    assert!(lifetimes(&sent).len() == 4 && sent.json()["tools"][0].get("cache_control").is_none());
    assert!(sent.json()["messages"][9]["content"][0].get("cache_control").is_some());
}

#[test]
fn openai_gets_a_steady_cache_key_and_a_breakpoint_at_the_frontier() {
    let mut session = Session { format: Format::Responses, ..Session::new("gpt-6.1-terra") };
    let script = Script::reading(13);
    let (first, second) = (session.send(&script.upto(12)), session.send(&script));
    assert!(first.plan.cache_key.is_some() && first.json()["prompt_cache_key"] == second.json()["prompt_cache_key"]);
    assert_eq!(second.json()["input"][8]["output"][0]["prompt_cache_breakpoint"], json!({"mode": "explicit"}));

    let mut own = script.body(Format::Responses, "gpt-6.1-terra");
    own["prompt_cache_key"] = json!("mine");
    assert_eq!(session.send_body(&own.to_string()).json()["prompt_cache_key"], "mine");
}

#[test]
fn a_string_result_that_takes_an_openai_breakpoint_stays_a_part() {
    let (mut session, script) =
        (Session { format: Format::Chat, ..Session::new("gpt-6.1-terra") }, Script::reading(30));
    let first = session.send(&script.upto(12));
    let part = json!({"type": "text", "text": first.results[3]});
    assert_eq!(first.json()["messages"][9]["content"][0]["prompt_cache_breakpoint"], json!({"mode": "explicit"}));
    session.now += 90 * MINUTE;
    assert_eq!(session.send(&script).json()["messages"][9]["content"], json!([part]));
}

#[test]
fn a_client_that_turned_caching_off_gets_no_breakpoint_and_no_key() {
    let mut openai = Script::reading(20).body(Format::Responses, "gpt-6.1-terra");
    openai["prompt_cache_options"] = json!({"mode": "explicit"});
    let mut claude_code = Script { mark: None, ..Script::reading(20) }.body(Format::Anthropic, STUBBING);
    let note = json!({"type": "text", "text": "x-anthropic-billing-header: v=1"});
    claude_code["system"].as_array_mut().unwrap().insert(0, note);
    for (format, model, body) in
        [(Format::Responses, "gpt-6.1-terra", openai), (Format::Anthropic, STUBBING, claude_code)]
    {
        let plan = Session { format, ..Session::new(model) }.send_body(&body.to_string()).plan;
        assert!(plan.breakpoints.is_empty() && plan.cache_key.is_none() && plan.masks[0].hides());
    }
}

#[test]
fn claude_over_chat_gets_its_own_kind_of_breakpoint_and_other_models_none() {
    let (mark, script) = (json!({"type": "ephemeral"}), Script::reading(2));
    let sent = Session { format: Format::Chat, ..Session::new("anthropic/claude-sonnet-4.6") }.send(&script).json();
    assert_eq!(sent["messages"][0]["content"], json!([{"type": "text", "text": script.system, "cache_control": mark}]));
    assert_eq!(sent["messages"][5]["content"][0]["cache_control"], mark);
    assert!(!Session { format: Format::Chat, ..Session::new("deepseek/deepseek-v4-pro") }.send(&script).changed);
}

#[test]
fn the_lifetime_that_a_client_asks_of_openai_is_believed() {
    let mut session = Session { format: Format::Responses, ..Session::new("gpt-6.1-terra") };
    let mut send = |turns| {
        let mut body = Script::reading(turns).body(Format::Responses, "gpt-6.1-terra");
        body["prompt_cache_options"] = json!({"ttl": "12h"});
        session.now += 90 * MINUTE;
        session.send_body(&body.to_string())
    };
    send(8);
    assert!(send(9).hidden().is_empty());
}
