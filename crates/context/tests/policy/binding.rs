//! Models whose thinking depends on the history before it, whatever they are called.

use forge_context::Mask;
use forge_wire::Format;
use serde_json::json;

use crate::{
    script::{Script, Step},
    session::{BINDING, MINUTE, STUBBING, Session},
};

fn answered_by(asked: &str, model: &str) -> Session {
    Session { answered_by: Some(Session::new(model).model), ..Session::new(asked) }
}

#[test]
fn the_model_that_answers_decides_as_well_as_the_name() {
    for asked in ["team-default", STUBBING] {
        let (mut session, script) = (answered_by(asked, BINDING), Script::reading(2).then(Step::read(0, 40)).reads(12));
        session.play(&script.upto(14));
        session.now += 90 * MINUTE;
        let sent = session.send(&script);
        assert!(sent.plan.clearing.is_some() && sent.results.iter().eq(script.steps().map(|(_, step)| &step.output)));
    }
}

#[test]
fn a_history_with_thinking_waits_for_the_first_answer_under_an_unknown_name() {
    for (model, mask) in [(BINDING, Mask::Cleared), (STUBBING, Mask::Stub { recall_tool: false })] {
        let mut session = answered_by("team-default", model);
        let mut send = |turns| {
            let mut body = Script::reading(turns).body(Format::Anthropic, "team-default");
            let thinking = json!({"type": "thinking", "thinking": "Read on.", "signature": "c2ln"});
            body["messages"][1]["content"].as_array_mut().unwrap().insert(0, thinking);
            session.now += 90 * MINUTE;
            session.send_body(&body.to_string()).plan.masks[0]
        };
        assert_eq!([send(12), send(13)], [Mask::Whole, mask]);
    }
}

#[test]
fn stubs_that_a_binding_model_has_answered_to_stay_and_get_no_more() {
    let (mut session, script) = (answered_by(STUBBING, BINDING), Script::reading(20));
    let first = session.send(&script.upto(12));
    session.now += 90 * MINUTE;
    let later = session.send(&script);
    assert!(later.extends(&first) && later.hidden() == [0, 1, 2, 3]);
}

#[test]
fn where_an_edit_drops_reasoning_nothing_that_was_sent_changes() {
    for asked in ["gpt-6.2-sol", "gpt-7-astra", "my-deployment"] {
        let mut session = Session { format: Format::Responses, ..answered_by(asked, "gpt-6.2-sol") };
        let script = Script::reading(2).then(Step::read(0, 40)).reads(12);
        for turns in 0..=15 {
            session.now += 90 * MINUTE;
            let request = script.upto(turns);
            let sent = session.send(&request).json();
            assert_eq!(sent["input"], request.body(Format::Responses, asked)["input"]);
        }
    }
}
