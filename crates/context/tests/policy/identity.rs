//! Each request extends the last one of its conversation. `Session` restarts between any two calls.

use std::time::Duration;

use forge_context::{Analyzer, CallContext, State, decide};
use forge_wire::{Format, Request, Splice};

use crate::{
    script::{Script, Step},
    session::{MINUTE, STUBBING, Session},
};

#[test]
fn a_retry_is_sent_as_the_first_attempt_was() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(45));
    for turns in 0..=45 {
        session.now += if turns % 20 == 19 { 10 * MINUTE } else { 0 };
        assert_eq!(session.send(&script.upto(turns)).body, session.send(&script.upto(turns)).body, "turn {turns}");
    }
}

#[test]
fn a_change_of_preferences_keeps_the_masks() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(14));
    let first = session.send(&script.upto(12));
    (session.settings.observation_mask_turns, session.settings.tool_result_max_chars) = (50, 100_000);
    session.settings.keep_tools = vec!["Read".to_owned()];
    assert!(session.send(&script.upto(13)).extends(&first));
    session.settings.observation_masking = false;
    assert!(session.send(&script).extends(&first));
    session.now += 90 * MINUTE;
    assert!(!session.send(&script.reads(1)).changed);
}

#[test]
fn a_fork_extends_the_request_that_it_left_from() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(40));
    let calls = session.play(&script);
    assert!(calls[40].hidden().len() > calls[12].hidden().len());
    assert!(session.send(&script.upto(12).then(Step::read(77, 40))).extends(&calls[12]));
    assert!(session.send(&script.reads(1)).extends(&calls[40]));
}

#[test]
fn a_side_call_under_another_system_prompt_does_not_disturb_the_conversation() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(13));
    let before = session.play(&script.upto(12)).pop().unwrap();
    assert!(!session.send(&Script { system: "Write a title.".to_owned(), ..script.upto(12) }).hidden().is_empty());
    assert!(session.send(&script).extends(&before));
}

#[test]
fn masks_and_the_id_survive_a_resume_under_a_new_system_prompt() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(13));
    let before = session.send(&script.upto(12));
    session.can_store = false;
    let resumed = session.send(&Script { system: "Today is Tuesday.".to_owned(), ..script });
    assert!(resumed.extends(&before));
    assert_eq!(resumed.plan.state.conversation_id(), before.plan.state.conversation_id());
}

#[test]
fn conversations_with_the_same_call_ids_do_not_share_masks() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(12));
    let mut other = Script { task: "Add a coupon.".to_owned(), ..script.clone() };
    other.turns[0].steps[0] = Step::read(50, 40);
    let first = session.send(&script);
    session.can_store = false;
    let second = session.send(&other);
    assert!(!first.hidden().is_empty() && second.hidden().is_empty());
    assert_ne!(first.plan.state.conversation_id(), second.plan.state.conversation_id());
}

#[test]
fn a_closing_note_that_changes_every_turn_does_not_make_a_new_conversation() {
    let (mut session, script) = (Session { format: Format::Chat, ..Session::new("gpt-6.2-sol") }, Script::reading(13));
    for turns in 1..=13 {
        let mut request = script.upto(turns);
        request.turns[turns - 1].user = Some(format!("It is 10:{turns}."));
        let sent = session.send(&request);
        assert!(sent.hidden().is_empty() && sent.plan.state.calls() as usize == turns, "turn {turns}");
    }
}

#[test]
fn a_state_is_small_and_opens_with_fields_missing_or_unknown() {
    let mut session = Session::new(STUBBING);
    session.play(&Script::reading(60));
    assert!(
        session.states.values().all(|json| json.len() < 2000),
        "{:?}",
        session.states.values().map(String::len).max()
    );
    let state: State = serde_json::from_str(r#"{"calls": 3, "masks": "ws12Pz", "later": true}"#).unwrap();
    assert_eq!(state.calls(), 3);
}

#[test]
fn a_conversation_that_is_carried_on_is_sent_as_one_that_is_read_afresh() {
    let (script, analyzer, session) = (Script::reading(14), Analyzer::default(), Session::new(STUBBING));
    let send = |analyzer: &Analyzer, script: &Script| {
        let body = script.body(Format::Anthropic, STUBBING).to_string();
        let request = Request::parse(body.as_bytes(), None).unwrap();
        let (conversation, mut splice) = (analyzer.read(&request), Splice::new(&request));
        let plan = decide(&conversation, None, &CallContext::new(&session.settings, &session.model, Duration::ZERO));
        plan.apply(&conversation, &mut splice);
        (plan.state, splice.finish())
    };
    let fork = script.upto(11).then(Step::read(3, 40));
    for request in [script.upto(10), script.upto(12), fork.clone(), script.upto(13), script.upto(9), fork.reads(2)] {
        assert!(send(&analyzer, &request) == send(&Analyzer::default(), &request));
    }
}
