//! Cache care: breakpoints, their lifetimes, and the cache key.

use forge_models::Vendor;
use forge_wire::{Breakpoint, Format, Kind, Ttl};

use super::{Draft, Means, protect::Standing};
use crate::{Change, Mask, Technique, cache::Matching};

const MAX_BREAKPOINTS: usize = 4;
/// Pauses per call assumed of a user who is not yet known, and how many calls that guess weighs.
const USUAL_PAUSE_RATE: f64 = 0.02;
const USUAL_WEIGHT: f64 = 100.0;
/// How many calls the user's habits weigh against the conversation's own.
const USER_WEIGHT: f64 = 50.0;
/// How many calls a prefix behind the frontier is expected to serve.
const PREFIX_CALLS: f64 = 40.0;

/// What cache care adds to a request.
#[derive(Debug, Default)]
pub(super) struct Care {
    /// All of them, the client's included.
    pub breakpoints: Vec<Breakpoint>,
    pub cache_key: Option<String>,
    /// The client had no breakpoint in its messages.
    pub added_caching: bool,
}

impl Draft<'_> {
    pub(super) fn care_for_cache(&mut self) -> Care {
        let (conversation, model) = (self.conversation, self.call.model);
        let mut care = Care { breakpoints: conversation.breakpoints.clone(), ..Care::default() };
        let wanted = self.call.settings.observation_masking || self.masks.iter().any(|mask| *mask != Mask::Whole);
        // A lone question with no tools is seldom followed up, and caching it would only cost.
        let goes_on =
            conversation.turns() > 0 || conversation.entries().iter().any(|e| e.facts.kind == Kind::ToolDefinition);
        if self.call.observe || conversation.hides_history || !wanted || !goes_on {
            return care;
        }
        let frontier = self.place_frontier();
        if !self.cacheable(conversation.entries().len()) {
            return care;
        }
        match conversation.format {
            Format::Anthropic if self.matching == Matching::Breakpoints => self.mark_messages(&mut care, frontier),
            Format::Chat | Format::Responses if model.vendor == Vendor::OpenAi => self.mark_openai(&mut care, frontier),
            _ => {}
        }
        care
    }

    pub(super) fn cacheable(&self, blocks: usize) -> bool {
        self.tokens_to(blocks) >= self.call.model.min_cacheable.as_f64()
    }

    /// Moves the frontier to just before the first result that the next batch could hide, and gives the block to mark
    /// there once a batch is near.
    fn place_frontier(&mut self) -> Option<usize> {
        let (results, blocks) = (self.conversation.results(), self.conversation.entries().len());
        let standings = self.standings(self.call.settings.observation_mask_turns);
        let pending = (0..results.len()).find(|number| match self.means {
            Means::Stubs => {
                *number >= self.state.swept && self.is_long(*number) && standings[*number] != Standing::Protected
            }
            Means::Clearing => results[*number].call_number.is_some_and(|call| call >= self.state.clearing.calls),
            Means::None => false,
        });
        // A one-hour entry at the frontier is renewed only while the breakpoint stays on it.
        let rewriting = self.state.cache.reach() <= self.state.frontier;
        if !self.state.lengthened || rewriting || self.state.frontier > blocks {
            self.state.frontier = pending.map_or(blocks, |number| results[number].block);
        }
        let near = pending.is_some_and(|number| !matches!(standings[number], Standing::Recent(2..)));
        (near || self.state.swept > 0 || self.state.lengthened).then(|| self.markable(self.state.frontier)).flatten()
    }

    /// The last of the first `blocks` blocks that can take a breakpoint, if the prefix is long enough to cache.
    fn markable(&self, blocks: usize) -> Option<usize> {
        let block = self.conversation.entries()[..blocks].iter().rposition(|entry| entry.can_mark)?;
        self.cacheable(block + 1).then_some(block)
    }

    fn mark_openai(&mut self, care: &mut Care, frontier: Option<usize>) {
        if !self.conversation.has_cache_key && self.allows(Technique::CacheKey) {
            care.cache_key = Some(format!("forge-{}", self.state.conversation_id()));
            self.announce(self.state.calls == 0, "cache_key", "added a prompt_cache_key for this conversation");
        }
        // Each request's end is a breakpoint already, so one is needed only where a batch has rewritten those.
        let needed = self.call.model.cache_breakpoints && self.state.swept > 0 && self.allows(Technique::Breakpoints);
        if let Some(block) = frontier.filter(|_| needed && care.breakpoints.len() < MAX_BREAKPOINTS - 1) {
            self.add_mark(&mut care.breakpoints, block);
        }
    }

    fn mark_messages(&mut self, care: &mut Care, frontier: Option<usize>) {
        let (conversation, marks) = (self.conversation, &mut care.breakpoints);
        if !self.allows(Technique::Breakpoints) || marks.len() > MAX_BREAKPOINTS {
            return;
        }
        if marks.iter().all(|mark| mark.block < conversation.head()) && !self.compacting() {
            let head = self.markable(conversation.head()).filter(|_| marks.is_empty());
            for block in head.into_iter().chain(self.markable(conversation.entries().len())) {
                care.added_caching |= self.add_mark(marks, block);
            }
            self.announce(
                self.state.calls == 0 && care.added_caching,
                "breakpoint",
                "cached the messages, which the client did not",
            );
        }
        let was_lengthened = self.state.lengthened;
        self.state.lengthened = self.lengthens(marks);
        self.announce(
            self.state.lengthened && !was_lengthened,
            "lifetime",
            "asked for the one-hour cache, since this user pauses",
        );
        let frontier = if self.state.lengthened { self.markable(self.state.frontier) } else { frontier };
        let Some(frontier) = frontier.filter(|block| marks.last().is_some_and(|last| last.block >= *block)) else {
            return;
        };
        let added = self.add_mark(marks, frontier);
        self.announce(
            added && self.first_edit.is_some_and(|block| block <= frontier),
            "breakpoint",
            "moved to the masked frontier",
        );
        if self.state.lengthened {
            marks.iter_mut().filter(|mark| mark.block <= frontier).for_each(|mark| mark.ttl = Ttl::Long);
        }
    }

    /// Whether to keep the prefix behind the frontier for an hour. That can begin only when the cache is cold.
    fn lengthens(&self, marks: &[Breakpoint]) -> bool {
        let user = self.call.habits.pause_rate(USUAL_PAUSE_RATE, USUAL_WEIGHT);
        let pauses = self.state.pauses.pause_rate(user, USER_WEIGHT) * PREFIX_CALLS;
        let premium = self.rates.write_long - self.rates.write_short;
        let pays = pauses * (self.rates.write_short - self.rates.read) > premium;
        let client_did = marks.last().is_none_or(|mark| mark.ttl == Ttl::Long);
        if client_did || self.uncached() || !self.allows(Technique::Lifetime) || !self.state.cache.can_extend_long() {
            return false;
        }
        let reach = self.state.cache.reach();
        if self.state.lengthened && reach > 0 {
            return true;
        }
        pays && self.gap.is_some()
            && !self.compacting()
            && self.affords(premium * (self.tokens_to(self.state.frontier) - self.tokens_to(reach)))
    }

    /// Adds a breakpoint, if need be in place of the one that lies closest to a neighbour. Longer lifetimes come first.
    fn add_mark(&self, marks: &mut Vec<Breakpoint>, block: usize) -> bool {
        if marks.iter().any(|mark| mark.block == block) {
            return false;
        }
        let at = marks.partition_point(|mark| mark.block < block);
        marks.insert(at, Breakpoint { block, ttl: marks.get(at).map_or(Ttl::Short, |later| later.ttl) });
        if marks.len() > MAX_BREAKPOINTS {
            let end = |index: usize| self.tokens_to(marks[index].block + 1);
            let worth =
                |index: usize| (end(index) - index.checked_sub(1).map_or(0.0, end)).min(end(index + 1) - end(index));
            let last_block = marks[marks.len() - 1].block;
            let others = (0..marks.len()).filter(|index| *index != at && marks[*index].block != last_block);
            let dropped = marks[others.min_by(|a, b| worth(*a).total_cmp(&worth(*b))).unwrap_or(at)].block;
            marks.retain(|mark| mark.block != dropped);
        }
        marks.iter().any(|mark| mark.block == block)
    }

    fn announce(&mut self, new: bool, kind: &'static str, detail: &str) {
        if new {
            self.changes.push(Change { kind, detail: detail.to_owned(), reference: None });
        }
    }
}
