//! What one unit's earlier runs mean for its next.

use forge_models::Tier;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// The tier of the last run, if that run failed.
    pub last_failed: Option<Tier>,
    /// The highest tier at which any run failed.
    pub highest_failed: Option<Tier>,
}

impl Attempts {
    /// With one more finished run.
    #[must_use]
    pub fn after(self, tier: Tier, success: bool) -> Self {
        let last_failed = (!success).then_some(tier);
        Self { last_failed, highest_failed: self.highest_failed.max(last_failed) }
    }
}
