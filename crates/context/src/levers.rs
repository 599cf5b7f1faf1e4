//! A saving, split by what earned it.

use std::ops::{Add, AddAssign};

use forge_models::Usd;
use serde::{Deserialize, Serialize};

/// Each part is signed, and together they are the whole saving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Levers {
    /// Hidden results, less the rewrites and re-fetches that they caused.
    pub masking: Usd,
    /// The shorter history after a compaction that Forge chose, less the summary and the re-reading.
    pub compaction: Usd,
    /// Lifetimes, breakpoints, and the rebuilds that keep-alives avoided.
    pub cache: Usd,
    /// What keep-alives cost, so never above zero.
    pub keep_alive: Usd,
}

impl Levers {
    pub fn total(self) -> Usd {
        self.masking + self.compaction + self.cache + self.keep_alive
    }
}

impl Add for Levers {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            masking: self.masking + other.masking,
            compaction: self.compaction + other.compaction,
            cache: self.cache + other.cache,
            keep_alive: self.keep_alive + other.keep_alive,
        }
    }
}

impl AddAssign for Levers {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
