//! Turns a finished draft into a plan: the forecast, the account, the explanation and the next state.

use forge_models::{Tokens, Usage};
use forge_wire::{Breakpoint, Role, Ttl};

use super::{Draft, care::Care};
use crate::{
    Change, Forecast, Mask, Plan, State, Technique,
    cache::{Cache, Matching},
    mask::Masks,
    sizes::{Bill, Prefixes},
    text,
};

const SUBJECT_CHARS: usize = 160;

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
        (kept.0.reach() > state.cache.reach()).then_some(kept)
    }

    pub(super) fn conclude(
        mut self,
        prior: Option<&State>,
        care: Care,
        unexpired: Option<Unexpired>,
        extra_call: bool,
    ) -> Plan {
        let conversation = self.conversation;
        let clearing = self.clearing_edit();
        let mut forecast = self.forecast(&care, unexpired, extra_call);
        forecast.clearing = clearing.as_ref().map(|(_, expected)| *expected);
        let changed: Vec<_> = (0..self.masks.len()).filter(|n| self.masks[*n] != self.was(*n)).collect();
        let mut changes: Vec<_> = changed.iter().filter_map(|number| self.describe(*number)).collect();
        changes.append(&mut self.changes);

        let lengthened = care.breakpoints.iter().any(|mark| mark.ttl == Ttl::Long) && self.state.lengthened;
        let used = [
            (Technique::Clearing, clearing.is_some()),
            (Technique::CacheKey, care.cache_key.is_some()),
            (Technique::Lifetime, lengthened),
            (Technique::Breakpoints, care.breakpoints != conversation.breakpoints),
            (Technique::Masks, self.masks.iter().any(|mask| !matches!(mask, Mask::Whole | Mask::Cleared))),
        ];
        let setting = conversation.setting(&self.call.model.id);
        let loose = !changed.is_empty() || prior.is_none_or(|prior| prior.setting != setting);
        let whole = Prefixes::masked(conversation, &[]).total();
        Plan {
            keys: conversation
                .keys(&self.call.model.id)
                .take(1)
                .chain(conversation.loose_key().filter(|_| loose))
                .collect(),
            must_persist: !changed.is_empty(),
            breakpoints: care.breakpoints,
            clearing: clearing.map(|(edit, _)| edit),
            cache_key: care.cache_key,
            techniques: used.into_iter().filter_map(|(technique, used)| used.then_some(technique)).collect(),
            changes,
            gap: self.gap,
            removed_tokens: Tokens(((whole - self.sizes.total()) * self.scale.ratio) as u64),
            forecast,
            newly_hidden: changed.into_iter().filter(|number| self.masks[*number].hides()).collect(),
            state: State {
                calls: self.state.calls + 1,
                at: self.call.now.as_secs(),
                setting,
                blocks: conversation.entries().len(),
                prefix: conversation.entries().last().map_or(0, |last| last.prefix),
                turns: conversation.turns(),
                masks: Masks(self.masks.clone()),
                ..self.state
            },
            masks: self.masks,
            reasons: self.reasons,
        }
    }

    fn was(&self, number: usize) -> Mask {
        self.before.get(number).copied().unwrap_or_default()
    }

    /// Sends the prompt through both caches, and books the difference.
    fn forecast(&mut self, care: &Care, unexpired: Option<Unexpired>, extra_call: bool) -> Forecast {
        let conversation = self.conversation;
        let plain_sizes = Prefixes::plain(conversation, &self.state.refetched);
        let bills = |Unexpired(cache, plain_cache): &mut Unexpired| {
            (
                self.send(cache, &self.sizes, &care.breakpoints),
                self.send(plain_cache, &plain_sizes, care.basic.as_ref().unwrap_or(&conversation.breakpoints)),
            )
        };
        // The account leaves out what caching for the client saves, which says nothing of whether masking pays.
        let own = conversation.breakpoints.last().map_or(0.0, |mark| plain_sizes.of(mark.block + 1));
        let as_client_marked = |bill: Bill| if care.basic.is_some() { bill.cached_up_to(own) } else { bill };
        let if_warm = unexpired.map(|mut caches| {
            self.first_edit.into_iter().for_each(|block| caches.0.edit(conversation, self.matching, block));
            let (sent, plain) = bills(&mut caches);
            (sent, as_client_marked(plain))
        });
        let mut caches = Unexpired(self.state.cache.clone(), self.state.plain_cache.clone());
        let (sent, unmasked) = bills(&mut caches);
        let plain = as_client_marked(unmasked);
        Unexpired(self.state.cache, self.state.plain_cache) = caches;

        let billed =
            |bill: Bill| if self.uncached() { Bill([0.0, 0.0, 0.0, bill.total()]) } else { bill }.usage(self.scale);
        let without = |bill: Bill| if extra_call { Usage::default() } else { billed(bill) };
        let (usage, plain_usage) = (billed(sent), without(plain));
        let (cost, plain_cost) = (self.rates.cost(&usage), self.rates.cost(&without(unmasked)));
        let new_blocks = conversation.entries().iter().skip(self.state.blocks);
        let replied: Tokens = new_blocks.filter(|e| e.facts.role == Role::Assistant).map(|e| e.facts.tokens).sum();
        let carrying = if self.uncached() { 1.0 } else { self.rates.read };
        let account = &mut self.state.account;
        // Whichever of its first two calls is cached, a conversation pays once to write its opening.
        match conversation.turns() {
            0 | 1 => account.plain = self.scale.prefix(plain.total()) * self.rates.write_short,
            _ => account.plain += plain_cost + replied.as_f64() * self.scale.ratio * self.rates.output,
        }
        account.saved += plain_cost - cost;
        account.hiding += (plain.total() - sent.total()) * self.scale.ratio * carrying;
        account.refetching += if extra_call { cost } else { 0.0 };
        let extends = conversation.starts_with(self.state.blocks, self.state.prefix);
        Forecast {
            usage,
            plain_usage,
            extra_call,
            sent,
            plain,
            if_warm,
            head: self.sizes.of(conversation.head()),
            gap: self.call.now.as_secs().saturating_sub(self.state.at),
            appended: extends && self.first_edit.is_none_or(|block| block >= self.state.blocks),
            edited: self.first_edit.is_some_and(|block| block < self.state.blocks),
            added_key: care.cache_key.is_some(),
            clearing: None,
            added_caching: care.basic.is_some(),
            credited: self.rates.cost(&plain_usage) - cost,
        }
    }

    fn send(&self, cache: &mut Cache, sizes: &Prefixes, breakpoints: &[Breakpoint]) -> Bill {
        let blocks = self.conversation.entries().len();
        let mut marks = match self.matching {
            Matching::Breakpoints => breakpoints.to_vec(),
            // The end of the last reply stands for every shorter prefix, in case the client replaces what follows it.
            Matching::Prefix { .. } => [blocks - self.conversation.tail().len(), blocks]
                .into_iter()
                .filter_map(|blocks| Some(Breakpoint { block: blocks.checked_sub(1)?, ttl: Ttl::Short }))
                .collect(),
        };
        marks.retain(|mark| self.scale.prefix(sizes.of(mark.block + 1)) >= self.call.model.min_cacheable.as_f64());
        sizes.bill(cache.send(self.conversation, self.matching, &marks, self.call.now.as_secs()))
    }

    fn describe(&self, number: usize) -> Option<Change> {
        let results = self.conversation.results();
        let result = &results[number];
        let source =
            result.stands_for.filter(|_| self.masks[number] != Mask::Cleared).map_or(result, |read| &results[read]);
        let (kind, what) = match self.masks[number] {
            Mask::Whole => return None,
            Mask::Stub { .. } => ("mask", "became a stub"),
            Mask::Pointer { .. } => ("pointer", "repeat a result that is still in sight"),
            Mask::Trimmed { .. } => ("trim", "were trimmed"),
            Mask::Restored => ("restore", "were put back for a \"file unchanged\" reply"),
            Mask::Cleared => ("clear", "are cleared by the provider"),
        };
        let call = format!("{} {}", result.call.tool, text::shorten(&result.call.subject, SUBJECT_CHARS));
        Some(Change {
            kind,
            detail: format!("{} (turn {}): {} characters {what}", call.trim(), result.turn, source.output().chars),
            reference: self.masks[number].hides().then_some(source.output().reference),
        })
    }
}
