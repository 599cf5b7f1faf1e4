//! A saving, split by what earned it.

use derive_more::{Add, AddAssign};
use forge_models::Usd;
use serde::{Deserialize, Serialize};

/// Each part is signed, and together they are the whole saving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Add, AddAssign, Serialize, Deserialize)]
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
