//! What holds for any conversation.

use forge_context::{Mask, Reference, STUB_PREFIX};
use forge_wire::{Format, Kind, Request};
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{
    script::{Script, Step, Turn, source},
    session::{BINDING, STUBBING, Session},
};

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..30usize).prop_map(|file| Step::read(file, 2 + file * 3)),
        1 => (0..30usize).prop_map(|file| Step { output: "File unchanged since last read.".into(), ..Step::read(file, 0) }),
        1 => (0..30usize).prop_map(|file| Step::shell(&format!("grep handle_{file}_1"), "重构 ✓ \"\\\n".repeat(file * 9))),
        1 => (0..3usize).prop_map(Step::failing),
        1 => Just(Step::rejected()),
        1 => Just(Step::new("Skill", json!({"name": "review"}), source(500, 30))),
    ]
}

fn any_script(turns: std::ops::Range<usize>) -> impl Strategy<Value = Script> {
    let turn = (option::of("[a-z ]{1,40}"), vec(any_step(), 1..3), option::weighted(0.1, "[a-z]{1,20}"));
    vec(turn.prop_map(|(says, steps, user)| Turn { says, steps, user }), turns)
        .prop_map(|turns| Script { turns, ..Script::new() })
}

/// Everything but the text of the results.
fn skeleton(body: &str, format: Format) -> Vec<(Kind, Option<String>, Option<u128>)> {
    let request = Request::parse(body.as_bytes(), Some(format)).unwrap();
    let blocks = request.blocks().iter();
    blocks
        .map(|b| (b.kind, request.call_id(b).map(Into::into), (b.kind != Kind::ToolResult).then(|| request.digest(b))))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn a_conversation_gets_the_same_masks_in_all_four_formats(script in any_script(25..40), pause in 0..60usize, marks: bool) {
        let script = Script { mark: script.mark.clone().filter(|_| marks), ..script };
        let [anthropic, others @ ..] = Format::EDITABLE.map(|format| {
            let mut session = Session { format, ..Session::new(STUBBING) };
            let send = |turns| {
                session.now += if turns == pause { 7200 } else { 0 };
                let sent = session.send(&script.upto(turns));
                (sent.results, sent.plan.reasons)
            };
            (0..=script.turns.len()).map(send).collect::<Vec<_>>()
        });
        for (expected, found) in others.iter().flat_map(|other| anthropic.iter().zip(other)) {
            prop_assert!(expected.0 == found.0, "{:?} against {:?}", expected.1, found.1);
        }
    }

    #[test]
    fn calls_stay_paired_and_protected_content_never_changes(
        script in any_script(10..30),
        (format, model) in prop::sample::select([Format::EDITABLE.map(|f| (f, STUBBING)).to_vec(), vec![(Format::Anthropic, BINDING)]].concat()),
        gaps in vec(prop_oneof![4 => Just(0), 1 => 200..5000u64], 31),
        max_chars in prop::sample::select(vec![1, 800]),
    ) {
        let mut session = Session { format, ..Session::new(model) };
        session.settings.tool_result_max_chars = max_chars;
        for (turns, gap) in (0..=script.turns.len()).zip(gaps) {
            session.now += gap;
            let request = script.upto(turns);
            let (sent, body) = (session.send(&request), request.body(format, model).to_string());
            prop_assert!(sent.json().is_object());
            prop_assert_eq!(skeleton(&sent.body, format), skeleton(&body, format));
            let marks = Request::parse(sent.body.as_bytes(), Some(format)).unwrap().breakpoints();
            prop_assert!(marks.len() <= 4 && marks.is_sorted_by(|a, b| a.ttl >= b.ttl));

            for (((turn, step), text), mask) in request.steps().zip(&sent.results).zip(&sent.plan.masks) {
                let in_sight = sent.results.iter().zip(&sent.plan.masks).any(|(other, mask)| *other == step.output && !mask.hides());
                let protected = step.tool == "Skill" || step.tool == "Edit";
                prop_assert!(!protected || *mask == Mask::Whole && *text == step.output);
                prop_assert!(turns - turn > 8 || in_sight || *mask == Mask::Restored);
                if step.output.starts_with("File unchanged") || !mask.hides() {
                    continue;
                }
                prop_assert_eq!(session.originals.get(&Reference::of(&step.output)), Some(&step.output));
                let is_stub = text.starts_with(STUB_PREFIX) && text.chars().count() * 10 <= step.output.chars().count() * 4;
                let as_planned = if *mask == Mask::Cleared { *text == step.output } else { is_stub };
                prop_assert!(as_planned, "{}", text);
            }
        }
    }

    #[test]
    fn a_request_with_nothing_to_change_is_byte_identical(turns in 0..8usize, format in prop::sample::select(Format::EDITABLE.to_vec())) {
        let model = if format == Format::Chat { "glm-5" } else { STUBBING };
        let body = format!("{:#} \r\n", Script::reading(turns).body(format, model));
        let sent = Session { format, ..Session::new(model) }.send_body(&body);
        prop_assert!(!sent.changed);
    }
}
