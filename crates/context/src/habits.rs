//! How often a user pauses for long enough to lose the cache.

use std::time::Duration;

use forge_wire::Ttl;
use serde::{Deserialize, Serialize};

/// About how many calls are remembered.
const MEMORY_CALLS: f64 = 2000.0;

/// Fading counts of the gaps between calls, for one user or one conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    calls: f64,
    /// Gaps that the one-hour cache outlives and the five-minute cache does not.
    pauses: f64,
}

impl Habits {
    /// Adds the gap between two calls of one conversation.
    pub fn record(&mut self, gap: Duration) {
        let fade = 1.0 - 1.0 / MEMORY_CALLS;
        let paused = gap > Ttl::Short.duration() && gap <= Ttl::Long.duration();
        self.calls = self.calls * fade + 1.0;
        self.pauses = self.pauses * fade + f64::from(u8::from(paused));
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.pauses > 0.0
    }

    /// Pauses per call, as if `weight` more calls had been seen at the rate `prior`.
    pub(crate) fn pause_rate(&self, prior: f64, weight: f64) -> f64 {
        (self.pauses + prior * weight) / (self.calls + weight)
    }
}
