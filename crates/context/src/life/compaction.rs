//! When a compaction pays. Costs are in units of the price of one input token.
//!
//! Every call pays to carry the history, and a compaction pays once to shed it. With a history that grows by `g` tokens
//! a call, a token that costs `c` a call to carry and a compaction that costs `K`, the cost per call is least if the
//! agent compacts whenever it can shed `sqrt(2 K g / c)`.

use forge_models::Tokens;

use super::{
    Agent, Habits, Life,
    habits::{Awaited, LONGEST_WAIT},
};
use crate::CallContext;

/// The next prompt is taken to have grown by this many calls' worth, when it is held against a limit.
const SAFETY_CALLS: f64 = 3.0;
/// In mid-turn the agent waits for the turn's end, until it has this many times as much to shed. One that is given
/// thresholds gains less by waiting, since it then compacts even if no prompt is to follow.
const PATIENCE: f64 = 1.5;
const THRESHOLD_PATIENCE: f64 = 1.3;
/// The work is counted on to go on for this share of the calls that it has had.
const SURE_SHARE: f64 = 0.25;
/// What a compaction may risk beyond that and the savings so far, as a share of the cost.
const STAKE: f64 = 0.04;

/// The sizes at which an agent should compact, if it can only be given them when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds {
    /// The whole prompt, as a turn ends and in its midst.
    pub at_rest: Tokens,
    pub at_work: Tokens,
    /// In mid-turn, what the history has grown by since its first prompt.
    pub growth_at_work: Tokens,
}

/// The figures of one history.
struct Prices {
    /// The summary's output.
    summary: f64,
    /// The new history and the reading again.
    restart: f64,
    /// The prompt that the agent is back at soon afterwards.
    afresh: f64,
    read: f64,
    write: f64,
    carrying: f64,
    growth: f64,
    /// The least prompt that is ever compacted.
    floor: f64,
}

impl Prices {
    /// The prompt at which a compaction that costs `cost` is due as a turn ends, and in its midst.
    fn due(&self, cost: f64, patience: f64) -> [f64; 2] {
        let shed = (2.0 * cost.max(0.0) * self.growth / self.carrying).sqrt().max(self.floor - self.afresh);
        [1.0, patience].map(|factor| self.afresh + factor * shed)
    }
}

impl Life {
    fn prices(&self, call: &CallContext<'_>, habits: &Habits) -> Prices {
        let (upkeep, sizes) = (self.upkeep(call, habits), habits.compaction(call.abilities.agent));
        let preamble = if self.calls > 0 { self.preamble } else { habits.preamble(call.abilities.agent) };
        let (rates, afresh) = (upkeep.rates, preamble + (sizes.afresh + sizes.reread).as_f64());
        let is_cached = self.calls == 0 || self.lifetime > 0;
        let [read, write] = if is_cached { [rates.read, rates.write(self.ttl)] } else { [1.0; 2] };
        Prices {
            summary: sizes.summary.as_f64() * rates.output,
            restart: (sizes.rewritten + sizes.reread).as_f64() * write + sizes.reread_calls * afresh * read,
            afresh,
            read,
            write,
            carrying: upkeep.carrying(self.ttl).max(read),
            growth: habits.growth(),
            floor: preamble + call.settings.least_room.as_f64(),
        }
    }

    /// Whether the agent is about to reach its own limit, or the model's with what masks hide, without which it must be
    /// able to go on.
    pub(super) fn is_full(&self, size: f64, call: &CallContext<'_>, habits: &Habits) -> bool {
        let next = size + SAFETY_CALLS * habits.growth();
        next >= call.abilities.limit(call.model).as_f64()
            || next + self.hidden >= Agent::Other.limit(call.model.window_or_assumed()).as_f64()
    }

    /// Why the agent should compact before its next call, or why not. If it is `idle`, that call may never come, and
    /// the cache is about to expire.
    pub(super) fn weigh(&self, call: &CallContext<'_>, habits: &Habits, idle: bool) -> Result<String, String> {
        if !call.settings.compact_by_price || !call.abilities.steering.is_live() {
            return Err("The agent compacts by its own settings.".to_owned());
        }
        let (prices, size, warm) = (self.prices(call, habits), self.size(), self.is_warm(call.now));
        if self.calls == 0 || size < prices.floor {
            let (used, room) = ((size - self.preamble).max(0.0), call.settings.least_room.0);
            return Err(format!("The history has used {used:.0} of the {room} tokens that it always gets."));
        }
        // Going on from a cold cache would send the history again too.
        let resending = (size - self.shared) * prices.write;
        let prompt = match (call.abilities.summarises_apart, warm) {
            (false, true) => size * prices.read,
            (false, false) => 0.0,
            (true, _) => size - self.preamble - if warm { 0.0 } else { resending },
        };
        let (cost, shed) = (prompt + prices.summary + prices.restart, size - prices.afresh);
        let gain = shed * prices.carrying;
        let (thousands, calls) = (shed / 1000.0, (cost / gain).max(1.0));
        let price = format!("shedding {thousands:.0}k tokens pays for itself in about {calls:.0} calls");
        let [at_rest, at_work] = prices.due(cost, PATIENCE);
        let lasts = |seconds| habits.outlasts(Awaited::User, seconds);
        let stays_away = lasts(LONGEST_WAIT) / lasts(call.now.as_secs().saturating_sub(self.at));
        let means = self.means(STAKE, call);
        let objection = if size < at_rest {
            "but a later compaction costs less per call"
        } else if self.awaits == Some(Awaited::Tool) && warm && size < at_work {
            "but it can wait for the turn's end"
        } else if idle && (1.0 - stays_away) * resending < stays_away * (prompt + prices.summary) {
            "but the user is unlikely to be back"
        } else if if idle {
            prompt + prices.summary > means
        } else {
            cost > means + gain * SURE_SHARE * f64::from(self.calls)
        } {
            "but this session has not saved enough to risk it"
        } else {
            let moment = match (idle, warm) {
                (true, _) => ", and the cache is about to expire",
                (_, false) => ", and the cache has expired anyway",
                _ => "",
            };
            return Ok(format!("Compacting now: {price}{moment}."));
        };
        Err(format!("Not compacting yet: {price}, {objection}."))
    }

    /// Where a compaction is expected, unless the session is still too young to risk one.
    pub fn thresholds(&self, call: &CallContext<'_>, habits: &Habits) -> Thresholds {
        let prices = self.prices(call, habits);
        // Beyond a step, every token costs more.
        let step = call.model.price.and_then(|price| price.long_context).map_or(f64::MAX, |step| step.above.as_f64());
        let most = step.min(call.abilities.limit(call.model).as_f64()) - SAFETY_CALLS * prices.growth;
        let patience = if call.abilities.steering.is_live() { PATIENCE } else { THRESHOLD_PATIENCE };
        let due = prices.due(prices.floor * prices.read + prices.summary + prices.restart, patience);
        let [at_rest, at_work] = due.map(|due| Tokens(due.min(most).max(prices.floor) as u64));
        let first = prices.afresh - habits.compaction(call.abilities.agent).reread.as_f64();
        Thresholds { at_rest, at_work, growth_at_work: (at_work - Tokens(first as u64)).max(call.settings.least_room) }
    }
}
