//! When a batch pays. Costs are in units of the price of one input token.

use super::{Draft, batch::Batch};
use crate::{Mask, inspect::Category, sizes::shown_tokens};

/// From this share of the context window on, only the results of [`FULL_WINDOW_REPLIES`] stay whole.
const FILLING: f64 = 0.70;
pub(super) const FULL_WINDOW_REPLIES: u32 = 3;
/// A batch made for room must free this share of the window.
const MIN_ROOM: f64 = 0.02;
/// What the window must have left for the reply, as a share of it.
const REPLY_ROOM: f64 = 0.1;
/// Until the provider has reported on a prompt, its count may be this many times Forge's estimate.
const GUESS_MARGIN: f64 = 1.5;
/// A conversation is expected to go on for as many replies as it has had, up to this many.
const HORIZON_REPLIES: f64 = 60.0;
/// It is counted on to go on for this share of the replies that it has had.
const SURE_SHARE: f64 = 0.25;
/// What a batch may risk beyond the savings so far, as a share of the conversation's cost without Forge.
const STAKE: f64 = 0.025;
/// A batch waits until carrying its results has cost this many times the part of the rewrite that every batch repeats.
const RIPENESS: f64 = 2.0;
/// The chance that the agent fetches a masked result again.
const REFETCH_CHANCE: f64 = 0.1;
/// After this many batches that the cache did not survive, a batch is costed as a rewrite of the whole prompt.
const FAILED_RESUMES: u32 = 2;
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

/// What one batch would do.
struct Appraisal {
    index: usize,
    freed: f64,
    /// The cached tokens that it has written again.
    rewritten: f64,
    /// The rewrite and the likely re-fetches.
    cost: f64,
    /// What it takes off each later call.
    gain_per_call: f64,
    calls_ahead: f64,
    /// Waiting for a larger batch would now cost more than it saves.
    ripe: bool,
}

impl Draft<'_> {
    pub(super) fn fills(&self, tokens: f64) -> bool {
        tokens >= FILLING * self.call.model.window_or_assumed().as_f64()
    }

    /// Whether the prompt, as it now stands, may leave no room for a reply.
    pub(super) fn overflows(&self) -> bool {
        let margin = if self.state.calibration.is_a_guess() { GUESS_MARGIN } else { 1.0 };
        self.tokens() * margin > (1.0 - REPLY_ROOM) * self.call.model.window_or_assumed().as_f64()
    }

    pub(super) fn pressure(&self) -> Pressure {
        let shown = self.masks.iter().enumerate().map(|(number, mask)| shown_tokens(self.conversation, number, *mask));
        let outputs = shown.sum::<f64>() * self.scale.ratio;
        let (window, head) = (self.call.model.window_or_assumed().0, self.tokens_to(self.conversation.head()));
        if self.fills(self.tokens()) || self.compacting() {
            Pressure::Filling
        } else if Some(outputs as u64) > Category::ToolOutputs.limit(&self.call.settings.budgets, window, head as u64) {
            Pressure::OverBudget
        } else {
            Pressure::None
        }
    }

    /// Whether fetching hidden results again has cost this conversation more than hiding them saved.
    pub(super) fn refetching_loses(&self) -> bool {
        self.state.refetched.len() >= TELLING_REFETCHES
            && self.state.account.refetching > self.state.account.hiding
            && self.state.account.saved < 0.0
    }

    /// The index of the batch to make now, if any, and the reason.
    pub(super) fn judge(&self, batches: &[Batch], pressure: Pressure) -> (Option<usize>, String) {
        let mut all: Vec<_> = batches.iter().enumerate().map(|(index, batch)| self.appraise(index, batch)).collect();
        let take = |batch: &Appraisal, why: &str| {
            (Some(batch.index), format!("Masking {:.0} tokens now: {why}.", batch.freed))
        };
        let room = MIN_ROOM * self.call.model.window_or_assumed().as_f64();
        // Recent results can keep up the pressure for good. A batch that rewrites no more than it frees cannot follow
        // another at once, and all of them together cost at most what the results did when they were first written.
        let worth = |batch: &&Appraisal| batch.freed >= room && (batch.freed >= batch.rewritten || self.overflows());
        match (pressure, all.iter().filter(worth).max_by(|a, b| a.freed.total_cmp(&b.freed))) {
            (Pressure::Filling, Some(batch)) => return take(batch, "the context is filling"),
            (Pressure::OverBudget, Some(batch)) => return take(batch, "tool outputs are over their budget"),
            _ => {}
        }
        let net = |batch: &Appraisal| batch.gain_per_call * batch.calls_ahead - batch.cost;
        all.sort_by(|a, b| net(b).total_cmp(&net(a)).then(b.freed.total_cmp(&a.freed)));
        let price = |batch: &Appraisal| {
            let calls = (batch.cost / batch.gain_per_call).ceil().max(1.0);
            format!("rewriting {:.0} cached tokens pays for itself in about {calls:.0} calls", batch.rewritten)
        };
        let wait = |reason| (None, reason);
        match (all.iter().find(|batch| batch.rewritten == 0.0 || self.objection(batch).is_none()), all.first()) {
            (Some(batch), _) if batch.rewritten == 0.0 => take(batch, "they are not in the cache, so the edit is free"),
            (Some(batch), _) => take(batch, &price(batch)),
            (None, Some(batch)) => {
                let objection = self.objection(batch).unwrap_or_default();
                wait(format!("Waiting to mask {:.0} tokens: {}, {objection}.", batch.freed, price(batch)))
            }
            (None, None) if self.refetching_loses() => {
                wait("Re-fetches have cost more than masking saved here, so only summarised results go.".to_owned())
            }
            (None, None) => wait("Waiting: the old results are still in use.".to_owned()),
        }
    }

    /// Why a batch that rewrites the cache should not be made now, if there is a reason.
    fn objection(&self, batch: &Appraisal) -> Option<&'static str> {
        let sure_gain = batch.gain_per_call * SURE_SHARE * f64::from(self.conversation.replies());
        if batch.cost >= batch.gain_per_call * batch.calls_ahead {
            Some("which is more than this conversation is expected to make")
        } else if batch.cost > sure_gain + self.state.account.saved + STAKE * self.state.account.plain {
            Some("but this conversation has not saved enough to risk it")
        } else if !batch.ripe {
            Some("but a larger batch later costs less")
        } else {
            self.repeated.then_some("but a repeated request is sent as it was")
        }
    }

    fn appraise(&self, index: usize, batch: &Batch) -> Appraisal {
        let (conversation, read) = (self.conversation, self.rates.read);
        let (results, frontier) = (conversation.results(), self.state.frontier);
        let block = |&(number, _): &(usize, Mask)| results[number].block;
        let (first, last) = (batch.masks.first().map_or(0, block), batch.masks.last().map_or(0, block));
        let reach = if self.uncached() { 0 } else { self.state.cache.reach() };
        let resume = if self.state.observed.failed_resumes < FAILED_RESUMES { self.resume_point(first) } else { 0 };
        let freed_before =
            |end: usize| self.freed(&batch.masks[..batch.masks.partition_point(|mask| block(mask) < end)]);
        let between = |from: usize, to: usize| (self.tokens_to(to) - self.tokens_to(from)).max(0.0);
        let left_before = |end: usize| (between(resume, end) - freed_before(end)).max(0.0);

        let write = self.rates.write(self.last_ttl.unwrap_or(self.state.ttl));
        let (freed, rewritten) =
            (self.freed(&batch.masks), if first < reach { left_before(reach).max(1.0) } else { 0.0 });
        let rewrite = rewritten * (write - read) - freed_before(reach) * read;
        let long_results = batch.masks.iter().filter(|(number, _)| self.is_long(*number)).count() as f64;
        let refetches = REFETCH_CHANCE * (long_results * self.tokens() * read + freed * write);

        let window = self.call.settings.observation_mask_turns;
        let calls_carried =
            |number: usize| f64::from((conversation.replies() - results[number].reply).saturating_sub(window) + 1);
        let carried: f64 = batch.masks.iter().map(|mask| self.freed(&[*mask]) * calls_carried(mask.0)).sum();
        let repeated = between(last + 1, reach) + between(resume, frontier.min(reach));
        let ripe = carried * read >= RIPENESS * repeated * (write - read);
        let calls_ahead = f64::from(conversation.replies()).min(HORIZON_REPLIES);
        Appraisal { index, freed, rewritten, cost: rewrite + refetches, gain_per_call: freed * read, calls_ahead, ripe }
    }
}
