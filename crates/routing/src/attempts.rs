//! What one unit's earlier runs mean for its next.

use forge_models::Tier;
use serde::{Deserialize, Serialize};

use crate::measured::TRIES;
use crate::{Choice, Work};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// The tier of the last run, if that run failed.
    pub last_failed: Option<Tier>,
    /// The highest tier at which any run failed.
    pub highest_failed: Option<Tier>,
    /// The latest choices that have failed since it last succeeded, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Choice>,
}

impl Attempts {
    /// With one more finished run.
    #[must_use]
    pub fn after(mut self, run: &Work, success: bool) -> Self {
        let last_failed = (!success).then_some(run.tier);
        self.failed.extend(run.choice());
        self.failed.drain(..self.failed.len().saturating_sub(if success { 0 } else { TRIES }));
        Self { last_failed, highest_failed: self.highest_failed.max(last_failed), failed: self.failed }
    }
}
