//! The few things that would save this user most.

use std::cmp::Reverse;

use forge_models::Usd;

use crate::{EFFORT_CAP, Summary};

const MOST_ADVICE: usize = 4;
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
    /// Using Forge comes first if it saves anything, and then what has the most money in it. It `compacts` by price, or not.
    pub fn advice(&self, compacts: bool) -> Vec<Advice> {
        let (Some(cost), Some(saved)) = (self.totals.cost(), self.totals.saved()) else { return Vec::new() };
        let thousands = self.mean_preamble().0.div_ceil(1000);
        let resending = self.breakdown.cache_reads + self.breakdown.pause_rebuilds - self.preamble_cost - saved;
        let preamble = format!(
            "Trim the {thousands}k tokens of tools and instructions that begin every call. \
             After a session through Forge, `forgectl inspect` names them, and those that you never use."
        );
        let misses = "Avoid the cache misses that no pause explains, as after a change of model or MCP server in \
                      mid-session. `forgectl inspect --live` names the cause.";
        let effort = format!(
            "Think less by default: this is the output of calls above `{EFFORT_CAP}` effort. With \
             `dynamic_routing: {{enabled: true, strategy: measured}}` turns start at `{EFFORT_CAP}`, and \
             `forgectl rate under` raises them."
        );
        let compact = "Stop sending long histories again: set `context_management.compact_by_price: true`.";
        let mut advice = vec![
            Advice { kind: "preamble", usd: self.preamble_cost, text: preamble },
            Advice { kind: "cache_misses", usd: self.misses_left, text: misses.into() },
            Advice { kind: "effort", usd: self.above_cap.output_cost, text: effort },
            Advice {
                kind: "allow_compaction",
                usd: if compacts { Usd::ZERO } else { resending },
                text: compact.into(),
            },
        ];
        advice.retain(|advice| advice.usd > cost.times(LEAST_SHARE));
        advice.sort_by_key(|advice| Reverse(advice.usd));
        let text = match self.totals.saved_by.masking > Usd::ZERO {
            true => "Run `forgectl setup` once. Claude Code and Codex get masking only under `forgectl run`.",
            false => "Run `forgectl setup` once.",
        };
        let first = (saved > Usd::ZERO).then_some(Advice { kind: "use_forge", usd: saved, text: text.to_owned() });
        first.into_iter().chain(advice).take(MOST_ADVICE).collect()
    }
}
