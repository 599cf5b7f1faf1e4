use forge_context::Settings;
use forge_models::Usd;
use forge_replay::{Breakdown, Summary};
use serde_json::json;

use crate::{
    EXAMPLE,
    claude::{SONNET, Session},
    listing, replay, replay_with,
};

/// Twelve reads, and enough talk for all of them to grow old.
fn well_read(model: &'static str) -> Session {
    let mut session = Session::new(model);
    session.reads(0..12);
    session.chat(9);
    session
}

fn saved(summary: &Summary) -> Usd {
    summary.totals.saved().unwrap()
}

#[test]
fn old_results_go_when_the_cache_is_cold_whether_or_not_the_model_binds_thinking() {
    for model in [SONNET, "claude-opus-5-6"] {
        let mut session = well_read(model);
        session.pause(90);
        session.chat(5);
        let summary = replay(&[&session.text()]);
        let last = summary.conversations[0].sizes.last().unwrap();
        assert!(last.with_forge.0 < last.direct.0 / 3, "{model}: {last:?}");
        assert!(saved(&summary) > Usd::ZERO, "{model}");
    }
}

#[test]
fn a_conversation_that_forge_leaves_alone_costs_exactly_what_it_did() {
    let mut short = Session::new(SONNET);
    short.reads(0..3);
    assert_eq!(saved(&replay(&[&short.text()])), Usd::ZERO);

    let off = Settings { observation_masking: false, ..Settings::default() };
    assert_eq!(saved(&replay_with(&off, &[EXAMPLE.as_bytes()]).0), Usd::ZERO);
}

#[test]
fn a_reply_that_copies_from_a_masked_result_is_charged_an_extra_call() {
    let edit = |old: &str| {
        let mut session = well_read(SONNET);
        session.pause(90);
        session.tool("Edit", json!({"file_path": "f0.rs", "old_string": old}), "Done.");
        replay(&[&session.text()])
    };
    let (copied, unrelated) = (edit(listing(0).lines().nth(150).unwrap()), edit("nothing that was ever shown"));
    assert_eq!((copied.totals.refetches, unrelated.totals.refetches), (1, 0));
    assert!(copied.refetch_cost > Usd::ZERO);
    assert_eq!(saved(&unrelated) - saved(&copied), copied.refetch_cost);
}

#[test]
fn a_miss_that_no_pause_explains_happens_with_forge_too() {
    let mut session = Session::new(SONNET);
    session.reads(0..2);
    session.cached = 0;
    session.chat(1);
    let summary = replay(&[&session.text()]);
    assert_eq!(saved(&summary), Usd::ZERO);
    assert!(summary.breakdown.other_rebuilds > Usd::ZERO && summary.breakdown.pause_rebuilds == Usd::ZERO);
}

#[test]
fn a_client_that_never_caches_gains_the_cache() {
    let mut session = Session { caches: false, ..Session::new(SONNET) };
    session.chat(20);
    let summary = replay(&[&session.text()]);
    assert!(saved(&summary) > summary.totals.cost().unwrap().times(0.7), "{:?}", summary.totals);
}

#[test]
fn the_parts_add_up_to_the_cost_and_a_pause_shows_as_a_rebuild() {
    let mut session = Session::new(SONNET);
    session.chat(1);
    let cached = session.cached as i64;
    session.pause(10);
    session.chat(2);
    let summary = replay(&[&session.text()]);
    let Breakdown { cache_reads, pause_rebuilds, other_rebuilds, new_input, output, .. } = summary.breakdown;
    assert_eq!(Some(cache_reads + pause_rebuilds + other_rebuilds + new_input + output), summary.totals.cost());
    assert_eq!((pause_rebuilds.nanos(), other_rebuilds), (cached * 3750, Usd::ZERO));
}

#[test]
fn a_model_with_no_price_is_counted_but_never_shown_as_free() {
    let totals = replay(&[&well_read("acme-9").text()]).totals;
    assert_eq!((totals.calls, totals.unpriced_calls, totals.cost(), totals.saved()), (21, 21, None, None));
}

#[test]
fn a_recording_is_billed_from_its_size_and_its_times() {
    let cost = |gap: u64| {
        let messages = ["user", "assistant", "user", "assistant"].map(|role| json!({"role": role, "content": "Hello"}));
        let calls = json!([{"upto": 1, "at": 1000}, {"upto": 3, "at": 1000 + gap}]);
        let summary = replay(&[&json!({"preamble_tokens": 10_000, "messages": messages, "calls": calls}).to_string()]);
        assert_eq!(summary.estimated_calls, 2);
        summary.totals.cost().unwrap().dollars()
    };
    assert!((cost(10) - 0.0405).abs() < 0.001 && (cost(600) - 0.075).abs() < 0.001);
}
