//! Compaction by price and keep-alives, as a replay plays them.

use forge_context::{Login, Settings};
use forge_models::Usd;
use forge_replay::{Allowed, Summary};
use serde_json::json;

use crate::{claude::Session, codex::Rollout, jsonl, replay, replay_allowing};

const OPUS: &str = "claude-opus-5-6";

fn play(session: &Session, login: Option<Login>) -> Summary {
    let allowed = Allowed { login, gateway: false };
    replay_allowing(allowed, &Settings::default(), &[session.text().as_bytes()]).0
}

/// Its history is all talk, which no mask can shorten.
fn long_talk(turns: usize) -> Session {
    let mut session = Session::new(OPUS);
    for turn in 0..turns {
        session.reply(json!({"type": "text", "text": "Yes."}));
        session.user(json!(format!("Point {turn}. {}", "Mind the details. ".repeat(400))));
    }
    session
}

#[test]
fn a_long_history_is_compacted_and_a_short_one_is_not() {
    let (long, short) = (play(&long_talk(200), None).totals, play(&long_talk(30), None).totals);
    assert!(long.compactions > 0 && long.saved_by.compaction > Usd::ZERO, "{long:?}");
    assert_eq!((short.compactions, short.saved_by.compaction), (0, Usd::ZERO));
}

#[test]
fn keep_alives_bridge_a_pause_on_a_key_alone_and_are_charged() {
    let mut session = long_talk(30);
    session.reply(json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}}));
    session.pause(7);
    session.user(json!([{"type": "tool_result", "tool_use_id": "t", "content": "Built."}]));
    session.chat(1);
    let key = play(&session, Some(Login::Key)).totals;
    assert!(key.keep_alives > 0 && key.saved_by.keep_alive < Usd::ZERO && key.saved() > Some(Usd::ZERO), "{key:?}");
    let subscription = play(&session, Some(Login::Subscription)).totals;
    assert_eq!((subscription.keep_alives, subscription.saved()), (0, Some(Usd::ZERO)));
}

#[test]
fn the_one_hour_cache_is_taken_as_a_subscription_from_then_on() {
    let mut session = long_talk(3);
    assert_eq!(play(&session, None).logins.key, 3);
    for usage in session.lines.iter_mut().filter_map(|line| line["message"].get_mut("usage")).take(1) {
        usage["cache_creation"] = json!({"ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]});
    }
    assert_eq!(play(&session, None).logins.subscription, 3);
}

#[test]
fn a_history_whose_old_results_were_hidden_already_is_offered_no_saving() {
    let mut session = Session::new(OPUS);
    session.reads(0..12);
    session.chat(9);
    session.pause(90);
    session.prompt = 10_000;
    session.chat(20);
    let summary = replay(&[&session.text()]);
    assert_eq!((summary.already_shortened, summary.totals.saved_by.masking), (20, Usd::ZERO));
}

#[test]
fn a_prompt_that_shrinks_back_after_a_web_search_has_had_nothing_hidden() {
    let mut rollout = Rollout::new();
    (0..20).for_each(|_| rollout.step("shell", true));
    let mut counts = rollout.lines.iter_mut().filter_map(|line| line.pointer_mut("/payload/info/last_token_usage"));
    let searching = counts.nth(15).unwrap();
    searching["input_tokens"] = json!(searching["input_tokens"].as_u64().unwrap() + 15_000);
    assert_eq!(replay(&[&jsonl(&rollout.lines)]).already_shortened, 0);
}

#[test]
fn advice_names_compaction_only_where_it_is_off() {
    let kinds = |compact_by_price| {
        let settings = Settings { compact_by_price, ..Settings::default() };
        let summary = replay_allowing(Allowed::default(), &settings, &[long_talk(200).text().as_bytes()]).0;
        summary.advice(compact_by_price).into_iter().map(|advice| advice.kind).collect::<Vec<_>>()
    };
    assert_eq!(kinds(false)[0], "allow_compaction");
    let on = kinds(true);
    assert!(on[0] == "use_forge" && !on.contains(&"allow_compaction"), "{on:?}");
}
