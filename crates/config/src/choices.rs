//! The preferences that are one of a few words.

use forge_models::{Tier, choice};
use forge_sf::Phase;

choice! {
    /// `token_profile`: a set of defaults.
    Profile { Budget = "budget", Balanced = "balanced", Quality = "quality" }
}
choice! {
    /// How much of the project a prompt holds.
    InlineLevel { Minimal = "minimal", Standard = "standard", Full = "full" }
}
choice! {
    /// `compression_strategy`: what happens first to a prompt that is over budget.
    Compression { Compress = "compress", Truncate = "truncate" }
}
choice! {
    /// `context_selection`: whole files, or their relevant chunks.
    Selection { Full = "full", Smart = "smart" }
}
choice! {
    /// `budget_period`, from the loosest to the tightest: a longer period allows less.
    Period { Day = "day", Week = "week", Month = "month", Total = "total" }
}
choice! {
    /// `budget_enforcement`, from the loosest to the tightest.
    Enforcement { Warn = "warn", Pause = "pause", Halt = "halt" }
}
choice! {
    /// `budget_counts`, from the loosest: only billed dollars, or also what subscriptions cover, at list prices.
    Counts { Billed = "billed", All = "all" }
}
choice! {
    /// `dynamic_routing.strategy`: a model for each tier, or the model and effort that cost least for each unit solved.
    Strategy { Tiers = "tiers", Measured = "measured" }
}

impl Enforcement {
    /// Whether work past the ceiling is refused.
    pub fn refuses(self) -> bool {
        self != Self::Warn
    }
}

impl Profile {
    pub fn inline_level(self) -> InlineLevel {
        InlineLevel::ALL[self as usize]
    }

    /// The class of model that the profile gives a phase. With none, the session's model applies.
    pub fn class(self, phase: Phase) -> Option<Tier> {
        match (self, phase) {
            (Self::Budget, Phase::Planning | Phase::Execution) => Some(Tier::Standard),
            (Self::Budget, Phase::ExecutionSimple | Phase::Completion | Phase::Subagent) => Some(Tier::Light),
            (Self::Balanced, Phase::Subagent) => Some(Tier::Standard),
            _ => None,
        }
    }
}
