//! Where the money of a recorded call went.

use std::{collections::BTreeMap, sync::Arc};

use derive_more::AddAssign;
use forge_context::Conversation;
use forge_context::inspect::{CauseKind, Miss};
use forge_models::{Bill, Extras, Price, Tokens, Usage, Usd};

/// A cost, in parts that add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign)]
pub struct Breakdown {
    pub cache_reads: Usd,
    /// History that was paid for in full again, because the cache had expired.
    pub pause_rebuilds: Usd,
    /// The same with no pause to explain it: a changed system prompt, another model, a miss at the provider.
    pub other_rebuilds: Usd,
    pub new_input: Usd,
    pub output: Usd,
    /// Summaries, advisors, searches and further passes of the model within a call.
    pub beside: Usd,
}

/// What the tokens that were not read from the cache cost, as a function of how many of them.
fn unread_cost(price: &Price, usage: &Usage) -> impl Fn(f64) -> Usd {
    let unread = Usage { cache_read: Tokens::ZERO, output: Tokens::ZERO, ..*usage };
    let (cost, all) = (price.at(usage.prompt()).base_cost(&unread), unread.prompt().as_f64().max(1.0));
    move |tokens| cost.times((tokens / all).min(1.0))
}

/// The price at which a call's history was sent, if its cost is known. Where the provider gave its own figure or let
/// the call go free, the rates are scaled to agree with it.
pub(super) fn price_paid(bill: &Bill, usage: &Usage, extras: &Extras) -> Option<Price> {
    let (cost, price) = (bill.cost()?, bill.model.price_or_guess());
    let listed = price.cost(&bill.usage());
    let differs = listed > Usd::ZERO && (extras.cost.is_some() || cost < price.cost(usage));
    Some(if differs { price.times(cost.dollars() / listed.dollars()) } else { price })
}

impl Breakdown {
    pub fn total(&self) -> Usd {
        self.cache_reads + self.pause_rebuilds + self.other_rebuilds + self.new_input + self.output + self.beside
    }

    /// Makes it add up to `cost`. With no work beside the reply, the rest is only rounding.
    pub(super) fn add_rest(&mut self, cost: Usd, has_work_beside: bool) {
        let rest = cost - self.total();
        *if has_work_beside { &mut self.beside } else { &mut self.new_input } += rest;
    }

    pub(super) fn of(price: &Price, usage: &Usage, miss: Option<&Miss>) -> Self {
        let rates = price.at(usage.prompt());
        let (cache_reads, output) = (rates.cache_read.of(usage.cache_read), rates.output.of(usage.output));
        let rebuilt = miss.map_or(Usd::ZERO, |miss| unread_cost(price, usage)(miss.tokens.as_f64()));
        let pause_rebuilds = if miss.is_some_and(|miss| miss.has(CauseKind::Expired)) { rebuilt } else { Usd::ZERO };
        let new_input = price.cost(usage) - cache_reads - output - rebuilt;
        Self {
            cache_reads,
            pause_rebuilds,
            other_rebuilds: rebuilt - pause_rebuilds,
            new_input,
            output,
            beside: Usd::ZERO,
        }
    }
}

/// By tool, what the results cost that are at least `replies` old, in a conversation that was billed as `usage`.
pub(super) fn stale(conversation: &Conversation, replies: u32, price: &Price, usage: &Usage) -> Vec<(Arc<str>, Usd)> {
    let factor = usage.prompt().as_f64() / conversation.tokens().as_f64();
    let (mut tools, mut start, mut results) = (BTreeMap::new(), 0.0, conversation.results().iter());
    for entry in conversation.entries().iter().take_while(|entry| conversation.replies() - entry.reply >= replies) {
        let tokens = entry.facts.tokens.as_f64() * factor;
        if let Some(result) = entry.facts.output.as_ref().and_then(|_| results.next()) {
            let read = (usage.cache_read.as_f64() - start).clamp(0.0, tokens);
            let sums = tools.entry(&*result.call.tool).or_insert((0.0, 0.0));
            *sums = (sums.0 + read, sums.1 + (tokens - read));
        }
        start += tokens;
    }
    let (rate, unread_cost) = (price.at(usage.prompt()).cache_read, unread_cost(price, usage));
    let cost = |(read, unread)| rate.of(Tokens(read as u64)) + unread_cost(unread);
    tools.into_iter().map(|(tool, sums)| (tool.into(), cost(sums))).collect()
}
