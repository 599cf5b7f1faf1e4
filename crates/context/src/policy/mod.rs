//! The decision for one call: carry the earlier masks over, treat the new results, make a batch if it pays, and
//! place the breakpoints.
//!
//! [`decide`] takes a [`Draft`] through those steps.

mod batch;
mod care;
mod clearing;
mod conclude;
mod forecast;
mod fresh;
mod frontier;
mod means;
mod protect;
mod schedule;

use forge_wire::{Kind, Ttl};

use self::means::Means;
use crate::{
    CallContext, Change, Conversation, Mask, Plan, State,
    cache::Matching,
    sizes::{Prefixes, Rates, Scale},
    state::Binding,
};

/// A decision being made.
struct Draft<'a> {
    conversation: &'a Conversation,
    call: &'a CallContext<'a>,
    state: State,
    /// The masks of the last call, for the results that it had.
    before: Vec<Mask>,
    /// The masks of this one, for every result.
    masks: Vec<Mask>,
    sizes: Prefixes,
    means: Means,
    matching: Matching,
    scale: Scale,
    rates: Rates,
    recall_tool: bool,
    /// The last call's cache lifetime, if there was a last call.
    last_ttl: Option<Ttl>,
    /// How many blocks were cached before this call's edits.
    held: usize,
    /// This request has no reply that the last one lacked: a retry, or a side call.
    repeated: bool,
    /// The first block that this call shows differently from the last.
    first_edit: Option<usize>,
    /// What a batch that has to wait would free.
    maskable: f64,
    changes: Vec<Change>,
    reasons: Vec<String>,
}

/// Decides how to send one request. `prior` is the state under the first of [`Conversation::keys`] that has one.
pub fn decide(conversation: &Conversation, prior: Option<&State>, call: &CallContext<'_>) -> Plan {
    let mut draft = Draft::new(conversation, prior, call);
    let unexpired = draft.age_caches();
    draft.carry_over();
    let refetch = draft.note_refetches();
    draft.restore_unchanged();
    match draft.obstacle() {
        Some(reason) => draft.reasons.push(reason.to_owned()),
        None => {
            draft.shorten_fresh();
            draft.consider_batch();
        }
    }
    let care = draft.care_for_cache();
    draft.conclude(prior, care, unexpired, refetch)
}

impl<'a> Draft<'a> {
    fn new(conversation: &'a Conversation, prior: Option<&State>, call: &'a CallContext<'a>) -> Self {
        let setting = conversation.setting(&call.model.id);
        let new = || State { id: setting ^ conversation.opening(), setting, ..State::default() };
        let mut state = prior.cloned().unwrap_or_else(new);
        if state.setting != setting {
            (state.cache, state.plain_cache, state.calibration) = Default::default();
        }
        let repeated = prior.is_some() && state.replies == conversation.replies();
        let last_ttl = prior.map(|prior| prior.ttl);
        state.cache.renew(call.course.renewal);

        let mut before = std::mem::take(&mut state.masks.0);
        // The key vouches for the history up to the last reply. What followed it may have been replaced.
        if !conversation.starts_with(state.blocks, state.prefix) {
            before.truncate(conversation.results().partition_point(|result| result.reply < state.replies));
        }
        before.truncate(conversation.results().len());
        for (mask, result) in before.iter_mut().zip(conversation.results()) {
            if *mask == Mask::Cleared && result.call_number >= Some(state.clearing.calls) {
                *mask = Mask::Whole;
            }
        }
        state.refetched.retain(|number| (*number as usize) < before.len());
        state.marked_results.retain(|number| *number < before.len());
        let mut masks = before.clone();
        masks.resize(conversation.results().len(), Mask::Whole);

        let head = conversation.entries()[..conversation.head()].iter();
        let scale = state.calibration.scale(call.model);
        let sizes = Prefixes::masked(conversation, &masks);
        let mut draft = Self {
            conversation,
            call,
            before,
            masks,
            sizes,
            means: Means::Stubs,
            matching: Matching::of(conversation, call.model),
            scale,
            rates: Rates::of(call.model.price.as_ref()),
            recall_tool: call.recall_tool
                || head.into_iter().any(|e| e.facts.kind == Kind::ToolDefinition && e.facts.recalls),
            last_ttl,
            held: 0,
            repeated,
            first_edit: None,
            maskable: 0.0,
            changes: Vec::new(),
            reasons: Vec::new(),
            state,
        };
        draft.means = draft.means();
        draft.state.ttl = draft.own_ttl();
        draft
    }

    /// The provider caches nothing, or has read nothing for several calls, so an edit costs nothing.
    fn uncached(&self) -> bool {
        self.call.uncached || self.conversation.declines_cache || self.state.observed.is_uncached()
    }

    /// Drops the earlier masks that can no longer be used, or that the user has turned off and are free to drop.
    fn carry_over(&mut self) {
        let is_cold = self.state.cache.reach() <= self.conversation.head();
        let is_free = is_cold && (self.means == Means::Clearing || self.binding() == Binding::Accepts);
        let turned_off = !self.call.settings.observation_masking && is_free && !self.fills(self.raw_tokens());
        let usable = |mask: Mask| match mask {
            Mask::Whole => true,
            Mask::Cleared => self.means == Means::Clearing && !turned_off,
            _ => self.means == Means::Stubs && !turned_off,
        };
        let dropped: Vec<_> =
            (0..self.masks.len()).filter(|n| !usable(self.masks[*n])).map(|n| (n, Mask::Whole)).collect();
        if !dropped.is_empty() {
            self.reasons.push(format!("{} earlier masks no longer apply and were dropped.", dropped.len()));
            (self.state.swept, self.state.clearing) = Default::default();
            self.set_masks(&dropped);
        }
    }

    /// Changes masks, and forgets what that takes from the cache.
    fn set_masks(&mut self, masks: &[(usize, Mask)]) {
        let Some(first) = masks.iter().map(|(number, _)| self.conversation.results()[*number].block).min() else {
            return;
        };
        masks.iter().for_each(|(number, mask)| self.masks[*number] = *mask);
        self.sizes = Prefixes::masked(self.conversation, &self.masks);
        // A fresh result was never cached. Any other edit is taken to cost what it would with breakpoints.
        let kept = if first < self.state.blocks && self.matching != Matching::Breakpoints {
            self.resume_point(first)
        } else {
            first
        };
        self.state.cache.edit(self.conversation, self.matching, kept);
        self.first_edit = Some(self.first_edit.map_or(first, |earlier| earlier.min(first)));
    }

    /// How many blocks are cached up to the last breakpoint before `block`. Every format is costed as if it had
    /// Forge's breakpoints, so that all of them get the same masks.
    fn resume_point(&self, block: usize) -> usize {
        let at_frontier = self.state.frontier_marked && block >= self.state.frontier;
        let breakpoint = if at_frontier { self.state.frontier } else { 0 }.max(self.conversation.head());
        if self.cacheable(breakpoint) { self.state.cache.reach_before(self.matching, block).min(breakpoint) } else { 0 }
    }

    /// The provider's count of the first `blocks` blocks as they now stand.
    fn tokens_to(&self, blocks: usize) -> f64 {
        self.scale.prefix(self.sizes.of(blocks))
    }

    fn tokens(&self) -> f64 {
        self.scale.prefix(self.sizes.total())
    }

    /// The provider's count of the request with nothing hidden.
    fn raw_tokens(&self) -> f64 {
        self.scale.prefix(self.conversation.tokens().as_f64())
    }
}
