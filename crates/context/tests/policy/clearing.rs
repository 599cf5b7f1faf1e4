//! Models that bind thinking to their history.

use forge_context::Mask;
use forge_wire::Format;
use serde_json::{Value, json};

use crate::{
    script::{Script, Step, source},
    session::{BINDING, MINUTE, Sent, Session},
};

fn edit(sent: &Sent) -> Value {
    sent.json()["context_management"]["edits"].as_array().and_then(|edits| edits.last().cloned()).unwrap_or_default()
}

fn with_edits(script: &Script, edits: Value) -> String {
    let mut body = script.body(Format::Anthropic, BINDING);
    body["context_management"] = json!({"edits": edits});
    body.to_string()
}

#[test]
fn the_history_stays_as_sent_and_keep_holds_the_frontier_still() {
    let (mut session, script) = (Session::new(BINDING), Script::reading(12).then(Step::read(11, 40)));
    let (first, second) = (session.send(&script.upto(12)), session.send(&script));
    assert_eq!((&edit(&first)["keep"]["value"], &edit(&second)["keep"]["value"]), (&json!(8), &json!(9)));
    assert!(second.results.iter().eq(script.steps().map(|(_, step)| &step.output)));
    assert!(second.hidden() == [0, 1, 2, 3] && session.originals.len() == 4);
}

#[test]
fn an_unknown_claude_model_is_taken_to_bind_thinking() {
    assert_eq!(Session::new("claude-saga-9").send(&Script::reading(9)).plan.masks[0], Mask::Cleared);
}

#[test]
fn the_clients_edits_come_first_and_its_own_clearing_is_left_to_it() {
    let (script, thinking) = (Script::reading(12), json!({"type": "clear_thinking_20251015"}));
    let sent = Session::new(BINDING).send_body(&with_edits(&script, json!([thinking])));
    assert_eq!(sent.json()["context_management"]["edits"], json!([thinking, edit(&sent)]));
    assert!(
        !Session::new(BINDING).send_body(&with_edits(&script, json!([{"type": "clear_tool_uses_20250919"}]))).changed
    );
}

#[test]
fn protected_results_are_excluded_by_tool_and_live_errors_hold_the_frontier() {
    let script =
        Script::reading(1).then(Step::new("Skill", json!({}), source(500, 40))).then(Step::rejected()).reads(2);
    let sent = Session::new(BINDING).send(&script.then(Step::failing(0)).reads(10).then(Step::failing(1)));
    assert_eq!((sent.hidden(), &edit(&sent)["exclude_tools"]), (vec![0, 3, 4], &json!(["Skill", "Edit"])));
}

#[test]
fn a_file_unchanged_reply_pulls_the_frontier_back() {
    let (mut session, script) = (Session::new(BINDING), Script::reading(12));
    session.send(&script);
    let unchanged = Step { output: "File unchanged since last read.".to_owned(), ..Step::read(2, 0) };
    assert_eq!(session.send(&script.then(unchanged)).hidden(), [0, 1]);
}

#[test]
fn clearing_stands_down_if_the_provider_clears_too_much_or_keeps_ignoring_it() {
    let script = Script::reading(16);
    let mut greedy = Session { provider: |_, report| report.cleared_tool_uses = Some(11), ..Session::new(BINDING) };
    assert!(greedy.send(&script.upto(12)).settled.notices[0].contains("cleared 11 results where 4 were meant"));
    assert!(greedy.send(&script.upto(13)).plan.clearing.is_none());

    let mut deaf = Session { provider: |_, report| report.cleared_tool_uses = Some(0), ..Session::new(BINDING) };
    let calls: Vec<_> = (12..=15).map(|turns| deaf.send(&script.upto(turns))).collect();
    assert_eq!(calls[0].settled.saved.map(|saved| saved.nanos()), Some(0));
    assert!(calls[2].plan.clearing.is_some() && calls[3].plan.clearing.is_none());
}

/// Old reads, then results that some readings of `keep` do not count.
fn with_uncounted() -> Script {
    let script = Script::reading(12).then(Step::new("TodoWrite", json!({}), source(500, 4)));
    [2, 50, 60, 54, 57, 55, 56, 2]
        .into_iter()
        .fold(script, |script, chars| script.then(Step::shell("make", "x".repeat(chars))))
}

#[test]
fn keep_never_clears_too_much_and_holds_the_frontier_still_once_the_endpoint_has_shown_how_it_counts() {
    for shortest_cleared in [None, Some(0), Some(48), Some(56), Some(64)] {
        let (mut session, script) = (Session { shortest_cleared, ..Session::new(BINDING) }, with_uncounted());
        let play = |session: &mut Session| (12..=21).map(|turns| session.send(&script.upto(turns))).collect::<Vec<_>>();
        for call in play(&mut session) {
            assert!(call.cleared.iter().all(|number| call.plan.masks[*number].hides()), "{shortest_cleared:?}");
            assert!(call.plan.clearing.is_some() && call.settled.notices.is_empty());
        }
        session.states.clear();
        assert!(play(&mut session).iter().all(|call| call.cleared == call.hidden()), "{shortest_cleared:?}");
    }
}

#[test]
fn a_batch_that_clears_less_than_was_meant_is_left_as_it_is_cached() {
    let script = Script::reading(14).then(Step::shell("make", "ok")).reads(2);
    let mut session = Session { shortest_cleared: Some(56), ..Session::new(BINDING) };
    session.send(&script.upto(8));
    session.now += 10 * MINUTE;
    let [first, second] = [15, 16].map(|turns| session.send(&script.upto(turns)));
    assert!(first.cleared.len() < first.hidden().len());
    assert_eq!((&second.cleared, &second.hidden()), (&first.cleared, &first.cleared));
}

#[test]
fn an_endpoint_that_comes_to_count_otherwise_is_learned_again() {
    let (mut session, script) = (Session { shortest_cleared: Some(56), ..Session::new(BINDING) }, with_uncounted());
    (12..=14).for_each(|turns| drop(session.send(&script.upto(turns))));
    session.shortest_cleared = None;
    session.send(&script.upto(15));
    assert_eq!(session.send(&script.upto(16)).cleared, [0, 1, 2, 3]);
}

#[test]
fn a_request_with_a_thread_or_that_compacts_gets_no_clearing() {
    for (key, kind) in [("thread", "create"), ("thread", "continue"), ("compaction", "summarize")] {
        let (mut session, script) = (Session::new(BINDING), Script::reading(13));
        session.send(&script.upto(12));
        let mut body = script.body(Format::Anthropic, BINDING);
        body[key] = json!({"type": kind});
        assert!(session.send_body(&body.to_string()).json().get("context_management").is_none());
    }
}

#[test]
fn in_other_formats_and_after_a_switch_no_stub_reaches_such_a_model() {
    let script = Script::reading(13);
    assert!(!Session { format: Format::Sf, ..Session::new(BINDING) }.send(&script).changed);
    let mut session = Session::new(crate::session::STUBBING);
    session.send(&script.upto(12));
    (session.model, session.now) = (Session::new(BINDING).model, session.now + MINUTE);
    assert_eq!(session.send(&script).results[0], source(0, 40));
}

#[test]
fn a_result_with_an_image_is_never_cleared_and_an_empty_one_holds_nothing_back() {
    let script = Script::reading(2).then(Step::new("Screenshot", json!({}), "")).reads(10);
    let mut body = script.body(Format::Anthropic, BINDING);
    body["messages"][4]["content"][0].as_object_mut().unwrap().remove("content");
    body["messages"][6]["content"][0]["content"] = json!([{"type": "image", "source": {"data": "AAAA"}}]);
    let sent = Session::new(BINDING).send_body(&body.to_string());
    assert_eq!((sent.hidden(), &edit(&sent)["exclude_tools"]), (vec![0, 1, 3, 4], &json!(["Screenshot"])));
}
