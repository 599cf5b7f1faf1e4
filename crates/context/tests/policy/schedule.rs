//! When batches are made, and what they are said to save.

use forge_context::Technique;
use forge_models::{Tokens, Usage, Usd};
use forge_wire::Format;

use crate::{
    script::{Script, Step},
    session::{BINDING, MINUTE, STUBBING, Session, batches, saved},
};

#[test]
fn earlier_turns_are_rewritten_in_a_few_batches_that_pay() {
    let calls = Session::new(STUBBING).play(&Script::reading(70));
    let batches = batches(&calls);
    assert!((1..=4).contains(&batches.len()), "{batches:?}");
    assert!(calls[batches[0] - 1].plan.reasons[0].starts_with("Waiting"));
    assert!(calls[batches[0]].plan.must_persist && calls[batches[0]].plan.changes[0].kind == "mask");
    assert!(saved(&calls) > Usd::ZERO);
}

#[test]
fn a_rewrite_is_shown_as_a_loss_not_as_no_saving() {
    let calls = Session::new(STUBBING).play(&Script::reading(40));
    let batch = batches(&calls)[0];
    assert_eq!(saved(&calls[..batch]), Usd::ZERO);
    assert!(saved(&calls[batch..=batch]) < Usd::ZERO && saved(&calls[batch + 1..=batch + 1]) > Usd::ZERO);
}

#[test]
fn a_call_that_only_fetches_a_masked_result_is_charged_in_full() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(10));
    session.send(&script);
    let sent = session.send(&script.then(Step::read(0, 40)));
    assert_eq!(sent.settled.saved, Some(-session.model.price.unwrap().cost(&sent.plan.forecast.usage)));
}

#[test]
fn a_short_conversation_is_left_alone_until_its_cache_is_cold() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(13));
    assert!(batches(&session.play(&script.upto(12))).is_empty());
    session.now += 6 * MINUTE;
    assert_eq!(session.send(&script).hidden(), [0, 1, 2, 3, 4]);
}

#[test]
fn where_nothing_is_cached_every_turn_masks() {
    let mut session = Session { format: Format::Chat, ..Session::new("gpt-6.1-terra") };
    session.provider = |_, report| report.usage = Usage { input: report.usage.prompt(), ..Usage::default() };
    let calls = session.play(&Script::reading(14));
    assert_eq!(batches(&calls), [9, 10, 11, 12, 13, 14]);
    assert!(calls[9..].iter().all(|call| call.settled.saved > Some(Usd::ZERO)));
}

#[test]
fn a_filling_context_forces_a_batch() {
    let mut session = Session::new(STUBBING);
    session.model.window = Some(Tokens(16_000));
    let calls = session.play(&Script::reading(14));
    assert!(
        calls
            .iter()
            .any(|call| call.plan.reasons[0].contains("over their budget") || call.plan.reasons[0].contains("filling"))
    );
    assert!(calls.iter().all(|call| call.plan.forecast.usage.prompt() < Tokens(13_000)));
}

#[test]
fn a_compaction_request_and_a_failed_store_get_the_old_masks_and_no_new_ones() {
    let (mut session, mut script) = (Session::new(STUBBING), Script::reading(20));
    let first = session.send(&script.upto(10));
    session.now += 90 * MINUTE;
    session.can_store = false;
    assert_eq!(session.send(&script).hidden(), first.hidden());
    session.can_store = true;
    script.turns[19].user = Some("Write a detailed summary of the conversation so far.".to_owned());
    assert_eq!(session.send(&script).hidden(), first.hidden());
}

#[test]
fn a_rejected_edit_is_blamed_and_left_out() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(12));
    let plan = session.send(&script).plan;
    assert_eq!(plan.named_by("The block is bound to a different conversation"), Some(Technique::Masks));
    assert_eq!(plan.named_by("too many blocks with cache_control"), Some(Technique::Breakpoints));
    session.refused = vec![Technique::Masks, Technique::Breakpoints];
    assert!(!session.send(&script).changed);
}

#[test]
fn masking_stands_down_where_the_agent_fetches_everything_back() {
    let (mut session, mut script) = (Session::new(STUBBING), Script::reading(14));
    session.send(&script);
    for file in 0..6 {
        script = script.then(Step::read(file, 40));
        session.send(&script);
    }
    session.now += 90 * MINUTE;
    let sent = session.send(&script.reads(1));
    assert!(sent.hidden().len() == 6 && sent.plan.reasons[0].contains("Re-fetches"), "{:?}", sent.plan.reasons);
}

#[test]
fn estimates_follow_the_providers_counts() {
    let mut session = Session::new(STUBBING);
    session.provider = |plan, report| {
        let prompt = Tokens(5000 + 1500 * plan.masks.len() as u64);
        let cache_read = report.usage.cache_read.min(prompt);
        report.usage = Usage { cache_read, cache_write_short: prompt - cache_read, ..Usage::default() };
    };
    let expected = session.play(&Script::reading(7))[7].plan.forecast.usage.prompt();
    assert!(expected.0.abs_diff(15_500) < 150, "{expected}");
}

#[test]
fn recent_results_that_fill_their_budget_or_the_context_do_not_rewrite_the_cache_on_every_call() {
    for lines in [120, 250, 400, 600] {
        let mut session = Session::new(STUBBING);
        session.model.window = Some(Tokens(100_000));
        let calls = session.play(&(0..24).fold(Script::new(), |script, file| script.then(Step::read(file, lines))));
        let batches = batches(&calls);
        assert!(!batches.is_empty() && batches.windows(2).all(|pair| pair[1] > pair[0] + 1), "{lines}: {batches:?}");
        assert!(calls.iter().all(|call| call.plan.forecast.usage.prompt() < Tokens(100_000)));
    }
}

#[test]
fn a_compaction_request_that_would_not_fit_is_masked_although_no_state_is_left() {
    let mut script = Script::reading(30);
    script.turns[29].user = Some("Write a detailed summary of the conversation so far.".to_owned());
    for (model, window, masked) in [(STUBBING, 200_000, false), (STUBBING, 25_000, true), (BINDING, 25_000, true)] {
        let mut session = Session::new(model);
        session.model.window = Some(Tokens(window));
        let plan = session.send(&script).plan;
        assert!(plan.forecast.usage.prompt() < Tokens(window) && plan.masks[0].hides() == masked);
    }
}

#[test]
fn a_history_near_the_size_limit_goes_whole_once_the_agent_would_have_compacted() {
    let (mut session, mut script) = (Session::new(STUBBING), Script::reading(31));
    session.model.window = Some(Tokens(25_000));
    assert!(!session.send(&script.upto(30)).hidden().is_empty());
    let mut heavy = |script: &Script| {
        let body = script.body(Format::Anthropic, STUBBING).to_string();
        session.send_body(&format!(r#"{{"metadata":"{}",{}"#, "A".repeat(17 << 20), &body[1..])).hidden()
    };
    assert!(heavy(&script).is_empty());
    script.turns[30].user = Some("Write a detailed summary of the conversation so far.".to_owned());
    assert!(!heavy(&script).is_empty());
}

#[test]
fn an_error_names_an_edit_only_in_whole_words() {
    let mut plan = Session::new(STUBBING).send(&Script::reading(12)).plan;
    plan.techniques = vec![Technique::Clearing, Technique::Lifetime, Technique::Model];
    for stray in ["The request was throttled.", "Settle down", "Tibetan is not remodelled"] {
        assert_eq!(plan.named_by(stray), None);
    }
    assert_eq!(plan.named_by("system.0.cache_control.ttl: not permitted"), Some(Technique::Lifetime));
    assert_eq!(plan.named_by("Unsupported TTL"), Some(Technique::Lifetime));
    assert_eq!(plan.named_by("unknown tag 'clear_tool_uses_20250919'"), Some(Technique::Clearing));
}
