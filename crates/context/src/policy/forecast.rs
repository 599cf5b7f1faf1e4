//! What a call will be billed with Forge and without, by the model of the provider's cache.

use forge_models::{Tokens, Usage};
use forge_wire::{Breakpoint, Role};
use xxhash_rust::xxh3::xxh3_64;

use super::{Draft, care::Care};
use crate::{
    Forecast,
    cache::{Cache, Matching, Split, lifetimes},
    life::Seen,
    settle::Bills,
    sizes::{Bill, Prefixes},
};

/// The caches with Forge and without, had nothing expired.
pub(super) struct Unexpired(Cache, Cache);

impl Draft<'_> {
    /// Lets time pass for both caches.
    pub(super) fn age_caches(&mut self) -> Option<Unexpired> {
        let (now, state) = (self.call.now.as_secs(), &mut self.state);
        let mut kept = Unexpired(state.cache.clone(), state.plain_cache.clone());
        for cache in [&mut kept.0, &mut kept.1] {
            cache.age(self.conversation, now, u64::MAX);
        }
        for cache in [&mut state.cache, &mut state.plain_cache] {
            cache.age(self.conversation, now, state.observed.lifetime);
        }
        self.held = state.cache.reach();
        (kept.0.reach() > self.held).then_some(kept)
    }

    /// Sends the prompt through both caches, and books the difference. It is an `extra_call` if the last reply did nothing
    /// but fetch results again.
    pub(super) fn forecast(&mut self, care: &Care, unexpired: Option<Unexpired>, extra_call: bool) -> Forecast {
        let (conversation, scale) = (self.conversation, self.scale);
        let own_sizes = Prefixes::plain(conversation, &self.state.refetched);
        let head = own_sizes.of(conversation.head());
        let own_end = conversation.breakpoints.last().map_or(0.0, |mark| own_sizes.of(mark.block + 1));
        let edited = self.first_edit.is_some_and(|block| block < self.state.blocks);
        let chosen = care.lifetime.map(|ttl| Matching::Prefix { lifetime: lifetimes(self.call.model)[ttl as usize] });
        let matching = chosen.unwrap_or(self.matching);
        let bills = |Unexpired(cache, plain_cache): &mut Unexpired| {
            let split = self.send(cache, matching, &self.sizes, &care.breakpoints);
            let own_marks = care.basic.as_ref().unwrap_or(&conversation.breakpoints);
            let (sent, cared) =
                (self.sizes.bill(split), own_sizes.bill(self.send(plain_cache, self.matching, &own_sizes, own_marks)));
            let unmasked = own_sizes.bill(split.reading(if edited { self.held } else { 0 }));
            let own = if care.basic.is_some() { cared.cached_up_to(own_end) } else { cared };
            (Bills { sent, unmasked, own }, cared)
        };
        let if_warm = unexpired.map(|mut caches| {
            self.first_edit.into_iter().for_each(|block| caches.0.edit(conversation, self.matching, block));
            bills(&mut caches).0
        });
        let mut caches = Unexpired(self.state.cache.clone(), self.state.plain_cache.clone());
        let (bills, cared) = bills(&mut caches);
        Unexpired(self.state.cache, self.state.plain_cache) = caches;

        let billed = |bill: Bill| if self.uncached() { Bill([0.0, 0.0, 0.0, bill.total()]) } else { bill }.usage(scale);
        let without = |bill: Bill| if extra_call { Usage::default() } else { billed(bill) };
        let (usage, plain_usage) = (billed(bills.sent), without(bills.own));
        let [cost, own_cost, cared_cost] = [usage, plain_usage, without(cared)].map(|u| self.rates.cost(&u));
        // What caching for the client saves says nothing of whether masking pays, so the account leaves it out.
        self.book(&bills, cost, cared_cost, extra_call);
        let extends = conversation.starts_with(self.state.blocks, self.state.prefix);
        Forecast {
            usage,
            plain_usage,
            extra_call,
            outgrown: plain_usage.prompt() > self.call.abilities.limit(self.call.model),
            bills,
            if_warm,
            head,
            gap: self.call.now.as_secs().saturating_sub(self.state.at),
            asked: xxh3_64(self.call.model.id.as_bytes()),
            appended: extends && self.first_edit.is_none_or(|block| block >= self.state.blocks),
            added_key: care.cache_key.is_some(),
            clearing: None,
            added_caching: care.basic.is_some(),
            fetched: self.fetched(),
            seen: Seen {
                own_ttl: self.own_ttl(),
                replies: conversation.replies(),
                maskable: self.maskable,
                lifetime: if self.uncached() { 0 } else { self.state.cache.lifetime() },
                edited,
                asks_for_summary: self.compacting(),
                ..Seen::default()
            },
            credited: own_cost - cost,
        }
    }

    /// Adds a call that costs `cost`, and `unmasked` with nothing hidden, to the conversation's account.
    fn book(&mut self, bills: &Bills, cost: f64, unmasked: f64, refetch: bool) {
        let new_blocks = self.conversation.entries().iter().skip(self.state.blocks);
        let replied: Tokens = new_blocks.filter(|e| e.facts.role == Role::Assistant).map(|e| e.facts.tokens).sum();
        let carrying = if self.uncached() { 1.0 } else { self.rates.read };
        let account = &mut self.state.account;
        // Whichever of its first two calls is cached, a conversation pays once to write its opening.
        match self.conversation.replies() {
            0 | 1 => account.plain = self.scale.prefix(bills.own.total()) * self.rates.write_short,
            _ => account.plain += unmasked + replied.as_f64() * self.scale.ratio * self.rates.output,
        }
        account.saved += unmasked - cost;
        account.hiding += (bills.own.total() - bills.sent.total()) * self.scale.ratio * carrying;
        account.refetching += if refetch { cost } else { 0.0 };
    }

    fn send(&self, cache: &mut Cache, matching: Matching, sizes: &Prefixes, breakpoints: &[Breakpoint]) -> Split {
        let mut marks = matching.stored_at(self.conversation, breakpoints);
        marks.retain(|mark| self.scale.prefix(sizes.of(mark.block + 1)) >= self.call.model.min_cacheable.as_f64());
        cache.send(self.conversation, matching, &marks, self.call.now.as_secs())
    }
}
