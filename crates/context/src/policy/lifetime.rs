//! Which cache lifetime to ask for. The long one costs more for each token written, and less for each pause.

use forge_wire::{Breakpoint, Format, Ttl};

use super::Draft;
use crate::{
    Login, Technique,
    cache::{Matching, lifetimes},
    timing::Upkeep,
};

/// How many calls a prefix behind the frontier is expected to serve.
const PREFIX_CALLS: f64 = 40.0;
/// What the longer lifetime may risk beyond the savings so far, as a share of the conversation's cost without Forge.
const LIFETIME_STAKE: f64 = 0.15;
/// A change of lifetime takes a case that is clearer by this factor than staying.
const RELUCTANCE: f64 = 1.2;

impl Draft<'_> {
    /// The lifetime that the client asked for.
    pub(super) fn own_ttl(&self) -> Ttl {
        match self.matching {
            Matching::Breakpoints => self.conversation.breakpoints.last().map(|mark| mark.ttl).unwrap_or_default(),
            prefix => prefix.ttl(),
        }
    }

    fn may_choose_lifetime(&self) -> bool {
        self.call.login != Login::Subscription && !self.uncached() && self.allows(Technique::Lifetime)
    }

    /// What the long lifetime saves in each call, and what it adds to each write, for one token.
    fn long_lifetime(&self) -> (f64, f64) {
        let upkeep = Upkeep::new(self.call, &self.state.pauses, self.state.keeps_alive(self.call));
        let [short, long] = lifetimes(self.call.model);
        let gain = upkeep.per_call(Ttl::Short, short) - upkeep.per_call(Ttl::Long, long);
        (gain, self.rates.write_long - self.rates.write_short)
    }

    fn affords(&self, cost: f64) -> bool {
        let has_paused = self.call.habits.has_paused() || self.state.pauses.has_paused();
        has_paused
            && self.gap.is_some()
            && !self.compacting()
            && cost <= self.state.account.means_to_risk(LIFETIME_STAKE)
    }

    /// Chooses the lifetime of the whole prompt. It can be shortened at any call, but lengthened only from a cold cache.
    pub(super) fn choose_lifetime(&mut self) {
        let (own, last, conversation) = (self.own_ttl(), self.last_ttl, self.conversation);
        let offered = self.matching == Matching::Breakpoints
            || conversation.format == Format::Responses && self.call.model.cache_breakpoints;
        if !offered || self.call.login != Login::Key || !self.may_choose_lifetime() {
            return;
        }
        let (per_call, premium) = self.long_lifetime();
        let gain = per_call * self.call.habits.calls_per_write();
        let is_cold = self.state.cache.reach() <= conversation.head() && self.state.cache.can_extend_long();
        let pays =
            gain > premium * RELUCTANCE && is_cold && (own == Ttl::Long || self.affords(premium * self.tokens()));
        // An unknown client may know of pauses or readers that Forge does not, so it has to have earned a rebuild first.
        let rebuild = self.rates.write_short * self.tokens();
        let knows_better = self.call.unknown_client && rebuild > self.state.account.means_to_risk(LIFETIME_STAKE);
        self.state.ttl = match last {
            None | Some(Ttl::Long) if own == Ttl::Long && knows_better => Ttl::Long,
            None if own == Ttl::Long && gain >= premium => Ttl::Long,
            Some(Ttl::Long) if gain * RELUCTANCE >= premium => Ttl::Long,
            _ if pays => Ttl::Long,
            _ => Ttl::Short,
        };
        let detail = match self.state.ttl {
            Ttl::Short => "asked for the shorter cache lifetime, which costs less for the way that this user pauses",
            Ttl::Long => "asked for the longer cache lifetime, since this user often pauses",
        };
        self.announce(self.state.ttl != last.unwrap_or(own), "lifetime", detail);
    }

    /// Gives the client's breakpoints the chosen lifetime. What comes before the first may be shared with the user's
    /// other sessions, so that is never shortened.
    pub(super) fn set_lifetime(&self, marks: &mut [Breakpoint]) {
        let (ttl, head) = (self.state.ttl, self.conversation.head());
        let shared = usize::from(ttl == Ttl::Short && marks.first().is_some_and(|first| first.block < head));
        if ttl != self.own_ttl() {
            marks[shared..].iter_mut().for_each(|mark| mark.ttl = ttl);
        }
    }

    /// Whether to keep the prefix behind the frontier for an hour. That can begin only when the cache is cold.
    pub(super) fn lengthens(&self, marks: &[Breakpoint]) -> bool {
        // If the client asked for an hour, that has just been judged not to pay.
        let is_decided = self.own_ttl() == Ttl::Long || marks.last().is_none_or(|mark| mark.ttl == Ttl::Long);
        if is_decided || !self.may_choose_lifetime() {
            return false;
        }
        let reach = self.state.cache.reach();
        if reach >= self.state.frontier {
            return self.state.lengthened;
        }
        let (per_call, premium) = self.long_lifetime();
        let gain = per_call * PREFIX_CALLS;
        let cost = premium * (self.tokens_to(self.state.frontier) - self.tokens_to(reach));
        // Stopping lets the whole prefix lapse, so it takes a clearer case than starting.
        let continues = self.state.lengthened && reach > 0 && gain > premium / 2.0;
        self.state.cache.can_extend_long() && (continues || gain > premium && self.affords(cost))
    }

    /// No later call extends a request for a summary, so it reads what is cached and writes nothing.
    /// This says whether the cache is known well enough for that.
    pub(super) fn write_nothing(&self, marks: &mut Vec<Breakpoint>) -> bool {
        let (reach, head) = (self.state.cache.reach(), self.conversation.head());
        let known = if reach > head { self.conversation.entries()[reach - 1].can_mark } else { self.expired };
        let Some(ttl) = marks.last().filter(|last| known && last.block >= head).map(|last| last.ttl) else {
            return false;
        };
        marks.retain(|mark| mark.block < head);
        marks.extend((reach > head).then(|| Breakpoint { block: reach - 1, ttl }));
        true
    }
}
