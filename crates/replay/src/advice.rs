//! The few things that would save this user most.

use std::cmp::Reverse;

use forge_models::Usd;

use crate::{Allowed, Summary};

const MOST_ADVICE: usize = 3;
/// Less than this share of the cost is not worth a word.
const LEAST_SHARE: f64 = 0.02;

/// One thing to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// `use_forge`, `preamble`, `cache_misses`, `effort` or `allow_compaction`.
    pub kind: &'static str,
    /// For `use_forge` the saving. Otherwise what the thing would still cost with Forge, of which a part can be saved.
    pub usd: Usd,
    pub text: String,
}

impl Summary {
    /// Using Forge comes first if it saves anything, and then what has the most money in it.
    pub fn advice(&self, allowed: Allowed) -> Vec<Advice> {
        let (Some(cost), Some(saved)) = (self.totals.cost(), self.totals.saved()) else { return Vec::new() };
        let preamble = self.preamble_tokens.0 / (self.totals.calls - self.totals.unpriced_calls);
        let resending = self.breakdown.cache_reads + self.breakdown.pause_rebuilds - self.preamble_cost - saved;
        let found = [
            (
                "preamble",
                self.preamble_cost,
                format!(
                    "went on tools and instructions, about {preamble} tokens in every call. Once an agent has run through Forge, `forgectl inspect --live` names them, and the tools that you never use."
                ),
            ),
            (
                "cache_misses",
                self.misses_left,
                "would still go on cache misses that no pause explains. Switching models or MCP servers in mid-session causes them, and `forgectl inspect --live` names the cause.".to_owned(),
            ),
            (
                "allow_compaction",
                if allowed.compaction { Usd::ZERO } else { resending },
                "would still go on sending long histories again. Set `context_management.compact_by_price: true` to have Forge shorten them.".to_owned(),
            ),
        ];
        let mut advice = found.map(|(kind, usd, text)| Advice { kind, usd, text }).to_vec();
        advice.retain(|advice| advice.usd > cost.times(LEAST_SHARE));
        advice.sort_by_key(|advice| Reverse(advice.usd));
        let text = "is what Forge would have saved. `forgectl setup` sends your agents through it.".to_owned();
        let first = (saved > Usd::ZERO).then_some(Advice { kind: "use_forge", usd: saved, text });
        first.into_iter().chain(advice).take(MOST_ADVICE).collect()
    }
}
