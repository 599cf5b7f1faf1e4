//! SF's own record of what its units cost. Forge only reads it.

use std::collections::HashMap;

use forge_models::{Tokens, Usage, Usd};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Relative to `.sf/`.
pub const FILE: &str = "metrics.json";
const MAX_SKIPPED_SHOWN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    /// One for each type, id and start. SF appends a unit again as it goes on, so the last entry holds.
    pub units: Vec<MetricsUnit>,
    /// Why each of the first few unreadable entries was left out.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetricsUnit {
    pub kind: String,
    pub id: String,
    pub model: Option<String>,
    pub started_at: Timestamp,
    /// Its start, while it is still running.
    pub finished_at: Timestamp,
    pub usage: Usage,
    /// `None` if SF did not price the unit, which it records as tokens at no cost.
    pub cost: Option<Usd>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `units`")]
struct File<'a> {
    #[serde(borrow)]
    units: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a unit")]
struct Record {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    model: Option<String>,
    started_at: Time,
    finished_at: Option<Time>,
    tokens: Option<Counts>,
    cost: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a time is not in milliseconds or ISO 8601")]
enum Time {
    Milliseconds(f64),
    Text(Timestamp),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    input: Option<u64>,
    output: Option<u64>,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
}

pub fn parse(text: &str) -> Result<Metrics, String> {
    let broken = |error| format!("{FILE} was not imported: {error}. Repair or remove it");
    let (mut metrics, mut places) = (Metrics::default(), HashMap::new());
    for (number, raw) in (1..).zip(serde_json::from_str::<File<'_>>(text).map_err(broken)?.units) {
        match unit(raw) {
            Ok(unit) => {
                let key = (unit.kind.clone(), unit.id.clone(), unit.started_at);
                let place = *places.entry(key).or_insert(metrics.units.len());
                match metrics.units.get_mut(place) {
                    Some(earlier) => *earlier = unit,
                    None => metrics.units.push(unit),
                }
            }
            Err(why) => metrics.skipped.push(format!("{FILE}: unit {number} was not imported: {why}")),
        }
        metrics.skipped.truncate(MAX_SKIPPED_SHOWN);
    }
    Ok(metrics)
}

fn unit(raw: &RawValue) -> Result<MetricsUnit, Box<dyn std::error::Error>> {
    let record: Record = serde_json::from_str(raw.get())?;
    let time = |time| match time {
        Time::Milliseconds(milliseconds) => Timestamp::from_millisecond(milliseconds as i64),
        Time::Text(time) => Ok(time),
    };
    let (counts, tokens) = (record.tokens.unwrap_or_default(), |count: Option<u64>| Tokens(count.unwrap_or(0)));
    let usage = Usage {
        input: tokens(counts.input),
        cache_read: tokens(counts.cache_read),
        cache_write_short: tokens(counts.cache_write),
        cache_write_long: Tokens::ZERO,
        output: tokens(counts.output),
    };
    let cost = record.cost.map(Usd::checked).transpose()?;
    let started_at = time(record.started_at)?;
    Ok(MetricsUnit {
        kind: record.kind,
        id: record.id,
        model: record.model.filter(|model| !model.is_empty()),
        started_at,
        // SF writes 0 for a unit that is still running.
        finished_at: record.finished_at.map(time).transpose()?.unwrap_or(started_at).max(started_at),
        usage,
        cost: cost.filter(|cost| *cost > Usd::ZERO || usage.total() == Tokens::ZERO),
    })
}
