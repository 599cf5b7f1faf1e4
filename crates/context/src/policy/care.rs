//! Cache care: breakpoints, their lifetimes, and the cache key.

use forge_models::Vendor;
use forge_wire::{Breakpoint, Format, Ttl};

use super::Draft;
use crate::{Change, Login, Mask, Technique, cache::Matching};

const MAX_BREAKPOINTS: usize = 4;

/// What cache care adds to a request.
#[derive(Debug, Default)]
pub(super) struct Care {
    /// All of them, the client's included.
    pub breakpoints: Vec<Breakpoint>,
    pub cache_key: Option<String>,
    /// The lifetime to ask of a provider that matches any prefix, in place of the client's.
    pub lifetime: Option<Ttl>,
    /// The client's and the ones that it should have set, if it had none in its messages.
    pub basic: Option<Vec<Breakpoint>>,
}

impl Draft<'_> {
    pub(super) fn care_for_cache(&mut self) -> Care {
        let (conversation, model) = (self.conversation, self.call.model);
        let mut care = Care { breakpoints: conversation.breakpoints.clone(), ..Care::default() };
        let wanted = self.call.settings.observation_masking || self.masks.iter().any(|mask| *mask != Mask::Whole);
        // Nothing is written for a client until it has shown that it comes back.
        let goes_on = conversation.replies() > 0;
        if self.call.observe || conversation.hides_history || conversation.declines_cache || !wanted || !goes_on {
            self.state.marked_results.clear();
            return care;
        }
        let frontier = self.place_frontier().then(|| self.markable(self.state.frontier)).flatten();
        if !self.cacheable(conversation.entries().len()) {
            return care;
        }
        self.choose_lifetime();
        match conversation.format {
            _ if self.matching == Matching::Breakpoints => self.mark_messages(&mut care, frontier),
            Format::Chat | Format::Responses if model.vendor == Vendor::OpenAi => self.mark_openai(&mut care, frontier),
            _ => {}
        }
        care
    }

    /// The lifetime that the client asked for.
    pub(super) fn own_ttl(&self) -> Ttl {
        match self.matching {
            Matching::Breakpoints => self.conversation.breakpoints.last().map(|mark| mark.ttl).unwrap_or_default(),
            prefix => prefix.ttl(),
        }
    }

    /// The client's own is never shortened.
    fn choose_lifetime(&mut self) {
        let offered = self.matching == Matching::Breakpoints
            || self.conversation.format == Format::Responses && self.call.model.cache_breakpoints;
        let is_wanted = self.call.course.lengthens && self.state.ttl == Ttl::Short && !self.compacting();
        if offered && is_wanted && !self.uncached() {
            self.state.ttl = Ttl::Long;
            let detail = "asked for the longer cache lifetime, since this user often pauses";
            self.announce(self.last_ttl != Some(Ttl::Long), "lifetime", detail);
        }
    }

    fn set_lifetime(&self, marks: &mut [Breakpoint]) {
        marks.iter_mut().for_each(|mark| mark.ttl = mark.ttl.max(self.state.ttl));
    }

    pub(super) fn cacheable(&self, blocks: usize) -> bool {
        self.tokens_to(blocks) >= self.call.model.min_cacheable.as_f64()
    }

    /// The last of the first `blocks` blocks that can take a breakpoint, if the prefix is long enough to cache.
    fn markable(&self, blocks: usize) -> Option<usize> {
        let block = self.conversation.entries()[..blocks].iter().rposition(|entry| entry.can_mark)?;
        self.cacheable(block + 1).then_some(block)
    }

    fn mark_openai(&mut self, care: &mut Care, frontier: Option<usize>) {
        care.lifetime = Some(self.state.ttl).filter(|ttl| *ttl != self.own_ttl());
        if !self.conversation.has_cache_key && self.allows(Technique::CacheKey) {
            care.cache_key = Some(format!("forge-{}", self.state.conversation_id()));
            self.announce(self.state.calls == 0, "cache_key", "added a prompt_cache_key for this conversation");
        }
        // Each request's end is a breakpoint already, so one is needed only where a batch has rewritten those.
        // ChatGPT's backend takes none.
        let offered = self.call.model.cache_breakpoints && self.call.abilities.login != Login::Subscription;
        let needed = offered && self.state.swept > 0 && self.allows(Technique::Breakpoints);
        if !needed {
            self.state.marked_results.clear();
        }
        if needed && care.breakpoints.len() + 2 < MAX_BREAKPOINTS {
            frontier.into_iter().for_each(|block| _ = self.add_mark(&mut care.breakpoints, block, None));
            let resumes = self.first_edit.and_then(|_| self.markable(self.state.cache.reach()));
            self.mark_resumption(&mut care.breakpoints, resumes, frontier);
            let results = self.conversation.results();
            let marked =
                care.breakpoints.iter().filter_map(|mark| results.binary_search_by_key(&mark.block, |r| r.block).ok());
            self.state.marked_results.extend(marked);
        }
    }

    /// A retry keeps the breakpoint, since the first attempt may never have reached the cache.
    fn mark_resumption(&mut self, marks: &mut Vec<Breakpoint>, block: Option<usize>, frontier: Option<usize>) {
        let can_mark = |block: &usize| self.conversation.entries().get(*block).is_some_and(|entry| entry.can_mark);
        self.state.resumed = block.or(self.state.resumed.filter(|_| self.repeated)).filter(can_mark);
        if let Some(block) = self.state.resumed {
            self.add_mark(marks, block, frontier);
        }
    }

    fn mark_messages(&mut self, care: &mut Care, frontier: Option<usize>) {
        let (conversation, marks) = (self.conversation, &mut care.breakpoints);
        if !self.allows(Technique::Breakpoints) || marks.len() > MAX_BREAKPOINTS {
            return self.set_lifetime(marks);
        }
        if marks.iter().all(|mark| mark.block < conversation.head()) && !self.compacting() {
            let head = self.markable(conversation.head()).filter(|_| marks.is_empty());
            for block in head.into_iter().chain(self.markable(conversation.entries().len())) {
                self.add_mark(marks, block, None);
            }
            care.basic = (*marks != conversation.breakpoints).then(|| marks.clone());
            let is_new = care.basic.is_some() && self.state.cache.reach() <= conversation.head();
            self.announce(is_new, "breakpoint", "cached the messages, which the client did not");
        }
        self.set_lifetime(marks);
        let frontier = frontier.filter(|block| marks.last().is_some_and(|last| last.block >= *block));
        if let Some(block) = frontier {
            let has_moved = self.add_mark(marks, block, None) && self.first_edit.is_some_and(|edit| edit <= block);
            self.announce(has_moved, "breakpoint", "moved to the end of the masked results");
            let lacks_head = marks[0].block >= conversation.head() && marks.len() < MAX_BREAKPOINTS;
            if let Some(head) = self.markable(conversation.head()).filter(|_| lacks_head) {
                self.add_mark(marks, head, frontier);
            }
        }
        // The provider looks back only so far from a breakpoint, so a batch needs one where the cache is to resume.
        let resumes = self.state.cache.out_of_sight(conversation, marks).filter(|_| self.state.swept > 0);
        self.mark_resumption(marks, resumes, frontier);
    }

    /// Adds a breakpoint, if need be in place of the one that lies closest to a neighbour. Longer lifetimes come first.
    fn add_mark(&self, marks: &mut Vec<Breakpoint>, block: usize, keep: Option<usize>) -> bool {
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
            let others = (0..marks.len())
                .filter(|index| *index != at && ![Some(last_block), keep].contains(&Some(marks[*index].block)));
            let dropped = marks[others.min_by(|a, b| worth(*a).total_cmp(&worth(*b))).unwrap_or(at)].block;
            marks.retain(|mark| mark.block != dropped);
        }
        marks.iter().any(|mark| mark.block == block)
    }

    pub(super) fn announce(&mut self, new: bool, kind: &'static str, detail: &str) {
        if new {
            self.changes.push(Change { kind, detail: detail.to_owned(), reference: None });
        }
    }
}
