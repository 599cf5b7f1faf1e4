//! Masks over the course of a conversation, and getting results back.

use std::fs;

use serde_json::{Value, json};

use crate::talk::{self, LONG, history, reference, stubs};
use crate::{Rig, mock};

/// The header that dates a request, in seconds since the conversation began.
fn at(seconds: u64) -> String {
    (1_800_000_000 + seconds).to_string()
}

#[track_caller]
pub fn assert_extends(later: &Value, earlier: &Value) {
    assert!(history(later).starts_with(&history(earlier)), "the history was rewritten");
}

#[test]
fn old_results_are_masked_and_recalled_exactly_in_every_api() {
    let rig = Rig::new();
    for (topic, request) in
        [("a", talk::messages("a", LONG)), ("b", talk::chat("b", LONG)), ("c", talk::responses("c", LONG))]
    {
        let sent = rig.send(&request).json();
        assert!((1..=LONG - 8).contains(&stubs(&sent).len()));
        for (turn, stub) in stubs(&sent).into_iter().enumerate() {
            assert_eq!(rig.forge.ok(&["recall", reference(stub)]), talk::file(topic, turn));
        }
        let call = rig.last_call();
        assert!(
            call["masked_results"] == stubs(&sent).len()
                && call["changes"][0]["reference"] == reference(stubs(&sent)[0])
        );
    }
}

#[test]
fn earlier_turns_are_rewritten_only_in_rare_batches() {
    let rig = Rig::with(mock::caching_provider());
    let sent: Vec<_> = (0..40)
        .map(|turns| {
            history(&rig.send_with(&talk::messages("a", turns), &[("x-forge-time", &at(turns as u64))]).json())
        })
        .collect();
    let rewrites = sent.windows(2).filter(|pair| !pair[1].starts_with(&pair[0])).count();
    assert!(rewrites <= 3, "{rewrites} rewrites");

    let after_a_pause = rig.send_with(&talk::messages("a", 40), &[("x-forge-time", &at(10_000))]).json();
    assert!(stubs(&after_a_pause).len() > 24);
    let saved = rig.total()["saved_usd"].as_f64().unwrap();
    assert!(saved > 0.0);
    crate::assert_usd(rig.last_call()["conversation_saved_usd"].as_f64().unwrap(), saved);
}

#[test]
fn conversations_are_told_apart_by_history_whatever_their_ids() {
    let rig = Rig::with(mock::caching_provider());
    let send = |topic, turns, id: &str| {
        let sent = rig.send_with(&talk::messages(topic, turns), &[("x-claude-code-session-id", id)]).json();
        (sent, rig.last_call()["conversation"].take())
    };
    let ((a, a_id), (b, b_id)) = (send("a", LONG, "same"), send("b", 2, "same"));
    assert_ne!(a_id, b_id);
    let ((later_b, later_b_id), (later_a, later_a_id)) = (send("b", 3, "same"), send("a", LONG + 1, "rotated"));
    assert_eq!((later_a_id, later_b_id), (a_id, b_id));
    assert_extends(&later_a, &a);
    assert_extends(&later_b, &b);
}

#[test]
fn forks_and_preference_changes_keep_the_cached_prefix() {
    let rig = Rig::with(mock::caching_provider());
    let first = rig.send(&talk::messages("a", LONG)).json();
    rig.send(&talk::messages("a", LONG + 1));
    rig.send(&talk::messages("a", LONG + 2));
    rig.restart_after_kill();
    rig.forge.preferences("context_management: {observation_mask_turns: 30, tool_result_max_chars: 9000}");
    let fork = (0..LONG).map(|turn| talk::read("a", turn)).chain([talk::read("elsewhere", 0)]);
    assert_extends(&rig.send(&talk::from_turns("a", fork)).json(), &first);
}

#[test]
fn a_recalled_result_is_not_masked_again_at_once() {
    let rig = Rig::with(mock::caching_provider());
    let first = rig.send(&talk::messages("a", LONG)).json();
    let recall = json!({"reference": reference(stubs(&first)[0])});
    let recalled = talk::tool_turn("again", "mcp__forge__recall", recall, &talk::file("a", 0));
    for more in 0..3 {
        let turns = (0..LONG).map(|turn| talk::read("a", turn)).chain([recalled.clone()]);
        let request = talk::from_turns("a", turns.chain((0..more).map(|turn| talk::read("b", turn))));
        let sent = rig.send(&request).json();
        assert_eq!(history(&sent)[2 * LONG + 2], recalled[1]);
    }
}

#[test]
fn what_an_agent_wrote_is_never_replaced_so_no_placeholder_is_copied_into_a_file() {
    let rig = Rig::new();
    let write =
        talk::tool_turn("w", "Write", json!({"file_path": "/repo/x", "content": talk::file("new", 0)}), "Done.");
    let request = talk::from_turns("a", [write.clone()].into_iter().chain((0..LONG).map(|turn| talk::read("a", turn))));
    let sent = rig.send(&request).json();
    assert_eq!(history(&sent)[1], write[0]);
    assert!(stubs(&sent)[0].contains("copy it"), "{}", stubs(&sent)[0]);
}

#[test]
fn a_stub_says_what_it_stands_for_and_how_to_get_it() {
    let rig = Rig::new();
    let sent = rig.send(&talk::messages("a", LONG)).json();
    let stub = stubs(&sent)[0];
    assert!(
        stub.contains("Read /repo/a/0.txt") && stub.contains("not the output") && stub.chars().count() <= 300,
        "{stub}"
    );
    let command = stub.split_once("forgectl ").unwrap().1.trim_end_matches(']');
    assert_eq!(rig.forge.ok(&command.split(' ').collect::<Vec<_>>()), talk::file("a", 0));
}

#[test]
fn on_a_model_that_binds_thinking_the_provider_clears_and_recall_goes_by_path() {
    let rig = Rig::new();
    let request = talk::with(talk::messages("a", LONG), "model", "claude-opus-5-6");
    let got = rig.send_with(&request, &[("anthropic-beta", "own")]);
    assert_eq!(history(&got.json()), history(&request));
    assert_eq!(got.json()["context_management"]["edits"][0]["type"], "clear_tool_uses_20250919");
    assert_eq!(got.head.header("anthropic-beta"), Some("own,context-management-2025-06-27"));
    for query in ["/repo/a/1.txt", "a/1.txt", "call_a_1"] {
        assert_eq!(rig.forge.ok(&["recall", query]), talk::file("a", 1));
    }
}

#[test]
fn an_agents_compaction_request_gets_no_new_masks() {
    let rig = Rig::new();
    let hints =
        [("x-claude-code-request-class", "compaction"), ("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#)];
    for hint in hints {
        assert!(stubs(&rig.send_with(&talk::messages(hint.0, LONG), &[hint]).json()).is_empty());
    }
}

#[test]
fn recall_gives_ranges_and_matches_and_only_to_its_project() {
    let rig = Rig::new();
    let sent = rig.send(&talk::messages("a", LONG)).json();
    let (reference, file) = (reference(stubs(&sent)[0]), talk::file("a", 0));
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    assert_eq!(rig.forge.ok(&["recall", reference, "--lines", "2-3"]), lines[1..3].concat());
    assert_eq!(rig.forge.ok(&["recall", reference, "--pattern", r"0\.80:"]), format!("80:{}\n", lines[79].trim_end()));
    assert!(rig.forge.fails(&["recall", reference, "--lines", "81"]).contains("80 lines"));

    let other = rig.forge.root().join("other");
    fs::create_dir_all(other.join(".git")).unwrap();
    assert!(rig.forge.fails(&["-C", other.to_str().unwrap(), "recall", reference]).contains("no stored result"));
}

#[test]
fn after_a_purge_a_stub_that_is_sent_again_is_recallable_again() {
    let rig = Rig::with(mock::caching_provider());
    let first = rig.send(&talk::messages("a", LONG)).json();
    let reference = reference(stubs(&first)[0]);
    assert_eq!(rig.forge.json(&["purge"])["results"], stubs(&first).len());
    assert!(rig.forge.fails(&["recall", reference]).contains("purged"));

    assert_extends(&rig.send(&talk::messages("a", LONG + 1)).json(), &first);
    assert_eq!(rig.forge.ok(&["recall", reference]), talk::file("a", 0));
}

#[test]
fn stored_results_stay_under_the_users_cap() {
    let rig = Rig::new();
    rig.forge.user_preferences("stored_results: {max_megabytes: 1}");
    let first = rig.send(&talk::messages("t0", 30)).json();
    let folder = fs::read_dir(rig.forge.forge_home().join("results")).unwrap().next().unwrap().unwrap().path();
    let oldest = folder.join(reference(stubs(&first)[0]));
    assert!(oldest.exists());
    for topic in 1..16 {
        rig.send(&talk::messages(&format!("t{topic}"), 30));
    }
    // Polling with `recall` would count as a use, and keep it.
    forge_testkit::eventually("old results to go", || !oldest.exists());
    rig.forge.fails(&["recall", "call_t0_0"]);
    assert_eq!(rig.forge.ok(&["recall", "call_t15_0"]), talk::file("t15", 0));
    assert!(stubs(&rig.send(&talk::messages("too large to store", 300)).json()).is_empty());
}
