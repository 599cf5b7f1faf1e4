//! SF's format for routing history, which Forge imports once and then keeps current.

use std::collections::BTreeMap;

use forge_models::Tier;
use serde::{Deserialize, Serialize};

use crate::unit::shortened;

/// Relative to `.sf/`.
pub const FILE: &str = "routing-history.json";
pub const VERSION: u32 = 1;
const MAX_PATTERNS: usize = 10_000;
const MAX_PATTERN_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `version` and `patterns`")]
pub struct SfHistory {
    pub version: u32,
    pub patterns: BTreeMap<String, BTreeMap<Tier, Counts>>,
    #[serde(default)]
    pub feedback: Vec<SfFeedback>,
    #[serde(default)]
    pub updated_at: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub success: u32,
    pub fail: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SfFeedback {
    pub unit_type: String,
    #[serde(default)]
    pub unit_id: String,
    pub tier: Tier,
    pub rating: String,
    #[serde(default)]
    pub timestamp: String,
}

impl SfHistory {
    pub fn parse(text: &str) -> Result<Self, String> {
        let history: Self = serde_json::from_str(text).map_err(|error| format!("{FILE} does not parse: {error}"))?;
        let is_odd = |pattern: &&String| pattern.len() > MAX_PATTERN_BYTES || pattern.contains(char::is_control);
        if history.version != VERSION {
            Err(format!("{FILE} has version {}, and this Forge reads version {VERSION}", history.version))
        } else if history.patterns.len() > MAX_PATTERNS {
            Err(format!("{FILE} is over the limit of {MAX_PATTERNS} patterns"))
        } else if let Some(pattern) = history.patterns.keys().find(is_odd) {
            Err(format!("{FILE} has a pattern that is not a unit type or `type:tag`: {:?}", shortened(pattern)))
        } else {
            Ok(history)
        }
    }

    pub fn render(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}
