//! When a batch pays. Costs are in units of the price of one input token.

use forge_wire::Ttl;

use super::{Draft, batch::Batch};
use crate::{cache::Matching, sizes::shown_tokens};

/// From this share of the context window on, only the results of [`FULL_WINDOW_TURNS`] stay whole.
const FILLING: f64 = 0.70;
const FULL_WINDOW_TURNS: u32 = 3;
/// A batch made for room must free this share of the window, or a full context would be rewritten every turn.
const MIN_ROOM: f64 = 0.02;
/// A conversation is expected to go on for this many calls for each that it has made,
const CALLS_AHEAD: f64 = 0.5;
/// but a rewrite has to pay for itself within this many.
const HORIZON_CALLS: f64 = 20.0;
/// The chance that a batch makes the agent fetch something again, for each result in it.
const REFETCH_CHANCE: f64 = 0.03;
/// No rewrite or longer lifetime may leave a conversation dearer than this share over its cost without Forge.
const MAX_LOSS: f64 = 0.05;
/// Re-fetches show that masking loses only once there are this many.
const TELLING_REFETCHES: usize = 3;

/// How much the context needs room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pressure {
    None,
    /// Tool outputs are over their budget.
    OverBudget,
    Filling,
}

impl Pressure {
    pub fn window(self, turns: u32) -> u32 {
        if self == Self::Filling { turns.min(FULL_WINDOW_TURNS) } else { turns }.max(1)
    }

    /// Whether there is room to spare the results that are in use.
    pub fn spares(self) -> bool {
        self != Self::Filling
    }
}

pub(super) struct Verdict {
    /// An index into the batches.
    pub chosen: Option<usize>,
    pub reason: String,
}

/// What one batch would do.
struct Appraisal {
    index: usize,
    freed: f64,
    /// The cached tokens that it has written again.
    rewritten: f64,
    cost: f64,
    gain: f64,
}

impl Draft<'_> {
    pub(super) fn fills(&self, tokens: f64) -> bool {
        tokens >= FILLING * self.call.model.window_or_assumed().as_f64()
    }

    pub(super) fn pressure(&self) -> Pressure {
        let shown = self.masks.iter().enumerate().map(|(number, mask)| shown_tokens(self.conversation, number, *mask));
        let outputs = shown.sum::<f64>() * self.scale.ratio;
        let (window, head) = (self.call.model.window_or_assumed().0, self.tokens_to(self.conversation.head()));
        if self.fills(self.tokens()) {
            Pressure::Filling
        } else if self.call.settings.budgets.tool_outputs_over(window, head as u64, outputs as u64) {
            Pressure::OverBudget
        } else {
            Pressure::None
        }
    }

    /// Whether fetching hidden results again has cost this conversation more than hiding them saved.
    pub(super) fn refetching_loses(&self) -> bool {
        self.state.refetched.len() >= TELLING_REFETCHES && self.state.account.refetching > self.state.account.hiding
    }

    /// Whether the conversation can spend `cost` now on a saving that may never come.
    pub(super) fn affords(&self, cost: f64) -> bool {
        cost <= self.state.account.saved + MAX_LOSS * self.state.account.plain
    }

    pub(super) fn judge(&self, batches: &[Batch], pressure: Pressure) -> Verdict {
        let appraisals: Vec<_> = batches.iter().enumerate().map(|(index, batch)| self.appraise(index, batch)).collect();
        let best = |score: fn(&Appraisal) -> f64, fit: &dyn Fn(&Appraisal) -> bool| {
            appraisals.iter().filter(|batch| fit(batch)).max_by(|a, b| score(a).total_cmp(&score(b)))
        };
        let take = |batch: &Appraisal, why: String| Verdict {
            chosen: Some(batch.index),
            reason: format!("Masking {:.0} tokens now: {why}.", batch.freed),
        };
        let room = MIN_ROOM * self.call.model.window_or_assumed().as_f64();
        let net: fn(&Appraisal) -> f64 = |batch| batch.gain - batch.cost;
        if let Some(batch) = best(|batch| batch.freed, &|batch| pressure != Pressure::None && batch.freed >= room) {
            let why =
                if pressure == Pressure::Filling { "the context is filling" } else { "tool outputs are over budget" };
            return take(batch, why.to_owned());
        }
        let pays = |batch: &Appraisal| !self.repeated && batch.gain > batch.cost && self.affords(batch.cost);
        match (best(net, &|batch| batch.rewritten == 0.0 || pays(batch)), best(net, &|_| true)) {
            (Some(batch), _) if batch.rewritten == 0.0 => {
                take(batch, "they are not cached, so the edit is free".to_owned())
            }
            (Some(batch), _) => take(batch, format!("rewriting {:.0} tokens {}", batch.rewritten, self.payback(batch))),
            (None, Some(batch)) => Verdict {
                chosen: None,
                reason: format!(
                    "Waiting: masking {:.0} tokens means rewriting {:.0}, which {}.",
                    batch.freed,
                    batch.rewritten,
                    self.payback(batch)
                ),
            },
            (None, None) => Verdict { chosen: None, reason: "Waiting: the old results are still in use.".to_owned() },
        }
    }

    fn payback(&self, batch: &Appraisal) -> String {
        let calls = (batch.cost / (batch.freed * self.rates.read)).ceil().max(1.0);
        format!("pays for itself in {calls:.0} calls (about {:.0} are counted on)", self.calls_ahead())
    }

    fn calls_ahead(&self) -> f64 {
        (CALLS_AHEAD * f64::from(self.conversation.turns())).min(HORIZON_CALLS)
    }

    fn appraise(&self, index: usize, batch: &Batch) -> Appraisal {
        let (cache, freed) = (&self.state.cache, self.freed(batch));
        let first = batch.masks.first().map_or(0, |(number, _)| self.conversation.results()[*number].block);
        let reach = if self.uncached() { 0 } else { cache.reach() };
        // Every format is costed as if it resumed at a breakpoint, so that all of them get the same masks.
        let assumed = if first >= self.state.frontier { self.state.frontier } else { self.conversation.head() };
        let resume = cache.reach_before(self.matching, first).min(assumed.max(self.conversation.head()));
        let rewritten =
            if first >= reach { 0.0 } else { (self.tokens_to(reach) - self.tokens_to(resume) - freed).max(1.0) };
        let long_tail = self.conversation.breakpoints.last().is_some_and(|mark| mark.ttl == Ttl::Long);
        let long = self.matching == Matching::Breakpoints && long_tail;
        let write = if long { self.rates.write_long } else { self.rates.write_short };
        let hidden = batch.masks.iter().filter(|(number, _)| self.is_long(*number)).count() as f64;
        let refetch = self.tokens() * self.rates.read + freed / hidden.max(1.0) * write;
        let cost = rewritten * (write - self.rates.read) + REFETCH_CHANCE * hidden * refetch;
        Appraisal { index, freed, rewritten, cost, gain: freed * self.rates.read * self.calls_ahead() }
    }
}
