//! What Codex writes of a subscription's quota.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Thread;

/// The last that it wrote.
pub struct Quota<'a> {
    pub thread: &'a Thread,
    pub model: &'a str,
    pub at: Timestamp,
    pub limits: &'a Limits,
}

/// With a key it is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Some models have a quota of their own.
    pub limit_id: Option<String>,
    pub limit_name: Option<String>,
    pub primary: Option<Window>,
    pub secondary: Option<Window>,
    credits: Option<Credits>,
    pub(super) plan_type: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub used_percent: f64,
    pub window_minutes: Option<u32>,
    /// In Unix seconds.
    pub resets_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Credits {
    has_credits: Option<bool>,
    unlimited: Option<bool>,
}

impl Limits {
    fn windows(&self) -> impl Iterator<Item = &Window> {
        self.primary.iter().chain(&self.secondary)
    }

    pub fn has_plan(&self) -> bool {
        self.plan_type.is_some() || self.windows().next().is_some()
    }

    /// Credits are being spent beyond the plan.
    pub fn is_overage(&self) -> bool {
        let has_credits = self.credits.is_some_and(|its| its.has_credits == Some(true) || its.unlimited == Some(true));
        has_credits && self.windows().map(|window| window.used_percent >= 100.0).max().unwrap_or(true)
    }
}
