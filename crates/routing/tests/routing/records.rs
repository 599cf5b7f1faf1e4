//! The history in the store's format and in SF's.

use forge_models::Tier::{Light, Standard};
use forge_routing::{History, Rating};
use forge_sf::sf_history::SfHistory;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Case;

fn file(patterns: Value) -> SfHistory {
    SfHistory::parse(&json!({"version": 1, "patterns": patterns, "feedback": [], "updatedAt": ""}).to_string()).unwrap()
}

#[test]
fn the_export_is_in_sfs_format() {
    let mut case = Case::on("");
    case.succeed_and_rate(Light, Rating::Under);
    case.fail(1, Standard);
    let exported: Value = serde_json::from_str(&case.history.export(Timestamp::UNIX_EPOCH).render()).unwrap();
    let (counts, time) = (|success, fail| json!({"success": success, "fail": fail}), "1970-01-01T00:00:00.000Z");
    assert_eq!(
        exported,
        json!({
            "version": 1,
            "patterns": {"execute-task": {"light": counts(1, 2), "standard": counts(0, 1), "heavy": counts(0, 0)}},
            "feedback": [{"unitType": "execute-task", "unitId": "M001/S01/T01", "tier": "light", "rating": "under", "timestamp": time}],
            "updatedAt": time,
        })
    );
}

#[test]
fn imported_counts_steer_routing_and_age_out() {
    let mut case = Case::on("");
    case.history.import(&file(json!({"execute-task": {"light": {"success": 6, "fail": 4}, "heavy": {"success": 1}}})));
    assert_eq!(case.history.patterns.keys().collect::<Vec<_>>(), ["execute-task"]);
    let counts: Vec<_> = case.history.view()[0].tiers.iter().map(|(_, tier)| (tier.successes, tier.failures)).collect();
    assert_eq!(counts, [(6, 4), (1, 0)]);
    assert_eq!(case.task(Light).tier, Standard);
    case.succeed(50, Standard);
    assert_eq!(case.task(Light).tier, Light);
}

#[test]
fn large_counts_are_scaled_to_one_window() {
    let mut history = History::default();
    history.import(&file(json!({"run-uat": {"light": {"success": 3_000_000_000u32, "fail": 2_000_000_000u32}}})));
    let tier = &history.view()[0].tiers[0].1;
    assert_eq!((tier.successes, tier.failures), (30, 20));
}

#[test]
fn importing_again_adds_only_what_is_new() {
    let mut case = Case::on("");
    case.succeed_and_rate(Light, Rating::Under);
    let mut exported = case.history.export(Timestamp::UNIX_EPOCH);
    let before = case.history.clone();
    case.history.import(&exported);
    assert_eq!(case.history, before);

    exported.patterns.get_mut("execute-task").unwrap().get_mut(&Light).unwrap().success += 1;
    case.history.import(&exported);
    assert_eq!((case.history.view()[0].outcomes, case.history.feedback.len()), (2, 1));
}

#[test]
fn the_stored_form_keeps_its_names() {
    let stored = json!({
        "patterns": {"execute-task": {"outcomes": [{"run": "1", "tier": "light", "success": true, "cost": 500_000_000, "rating": "under"}]}},
        "feedback": [{"run": "1", "unit_type": "execute-task", "unit_id": "M001/S01/T01", "tier": "light", "rating": "under", "at": "1970-01-01T00:00:00Z"}],
    });
    let mut case = Case::on("");
    let finished = case.finish(1, Light, true, Some(0.5));
    case.rate(&finished, Rating::Under);
    let read: History = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!((read.view(), &read.feedback), (case.history.view(), &case.history.feedback));
    assert_eq!(serde_json::to_value(read).unwrap(), stored);
}
