//! The JSON files that SF keeps.

use forge_models::{Tokens, Usd};
use forge_sf::metrics;
use forge_sf::sf_history::SfHistory;
use serde_json::{Value, json};

fn unit(started_at: u64, cost: f64) -> Value {
    json!({"type": "execute-task", "id": "M001/S01/T01", "model": "m", "startedAt": started_at, "finishedAt": 9000,
        "tokens": {"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4, "total": 10}, "cost": cost, "toolCalls": 1})
}

fn parse(units: &[Value]) -> metrics::Metrics {
    metrics::parse(&json!({"version": 1, "units": units}).to_string()).unwrap()
}

#[test]
fn a_unit_recorded_twice_counts_once_at_its_last_cost() {
    let units = parse(&[unit(1000, 1.0), unit(2000, 0.25), unit(1000, 1.5)]).units;
    assert_eq!(units.iter().map(|unit| unit.cost.map(Usd::dollars)).collect::<Vec<_>>(), [Some(1.5), Some(0.25)]);
    assert_eq!((units[0].usage.cache_read, units[0].usage.total()), (Tokens(3), Tokens(10)));
}

#[test]
fn tokens_at_no_cost_are_unpriced() {
    assert_eq!(parse(&[unit(1000, 0.0)]).units[0].cost, None);
}

#[test]
fn one_bad_unit_loses_no_other() {
    let metrics = parse(&[json!({"type": "x"}), unit(1000, -1.0), json!(null), unit(2000, 1.0)]);
    assert_eq!((metrics.units.len(), metrics.skipped.len()), (1, 3));
    assert!(metrics.skipped[0].contains("unit 1") && metrics.skipped[0].contains("`id`"), "{:?}", metrics.skipped);
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    assert!(metrics::parse("{\n\"units\": [").unwrap_err().contains("line 2"));
    assert!(SfHistory::parse("{\n<<<<<<< HEAD").unwrap_err().contains("line 2"));
    assert!(SfHistory::parse(r#"{"version": 2, "patterns": {}}"#).unwrap_err().contains("version 2"));
}

#[test]
fn a_history_is_written_as_it_is_read() {
    let file = json!({"version": 1, "patterns": {"run-uat": {"light": {"success": 2, "fail": 1}}}, "updatedAt": "2026-01-01T00:00:00.000Z",
        "feedback": [{"unitType": "run-uat", "unitId": "M001/S01", "tier": "light", "rating": "ok", "timestamp": "2026-01-01T00:00:00.000Z"}]});
    assert_eq!(serde_json::from_str::<Value>(&SfHistory::parse(&file.to_string()).unwrap().render()).unwrap(), file);
}
