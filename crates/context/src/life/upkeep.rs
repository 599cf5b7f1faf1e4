//! Keeping a prompt cached through this user's pauses: how many keep-alives pay, and whether the long lifetime does.
//! Costs are in units of the price of one input token.

use forge_models::{Tokens, Usage, Vendor};
use forge_wire::Ttl;

use super::{
    Habits, Life, Login,
    habits::{Awaited, LONGEST_WAIT},
};
use crate::{Agent, CallContext, Technique, cache::lifetimes, sizes::Rates};

/// A keep-alive goes this many seconds before the cache would expire.
pub(super) const MARGIN: u64 = 10;
/// No cache is kept, and no key held, for a user who has been away this long.
const LONGEST_UPKEEP: u64 = 4 * 3600;
/// What the keep-alives of one pause may risk beyond the savings so far, as a share of the cost: for a tool, for a user
/// who has been back from a pause in this session, and for one who has not.
const TOOL_STAKE: f64 = 0.25;
const RETURNING_STAKE: f64 = 0.10;
const FIRST_STAKE: f64 = 0.01;
/// An unknown client that has never paused may as well have ended.
const UNKNOWN_STAKE: f64 = 0.04;

pub(super) struct Upkeep<'a> {
    habits: &'a Habits,
    pub rates: Rates,
    keeps_warm: bool,
    lifetimes: [u64; 2],
}

impl Upkeep<'_> {
    /// The number of keep-alives that makes one pause cheapest, and its expected cost, if each costs `read` and a cold
    /// cache `rebuild`. Together they never cost more than the rebuild.
    fn plan(&self, awaits: Awaited, lifetime: u64, read: f64, rebuild: f64) -> (u32, f64) {
        let lasts = |seconds: u64| self.habits.outlasts(awaits, seconds);
        let rebuilding = |expiry: u64| rebuild * (lasts(expiry) - lasts(LONGEST_WAIT)).max(0.0);
        let (mut best, mut spent) = ((0, rebuilding(lifetime)), 0.0);
        let step = lifetime.saturating_sub(MARGIN).max(MARGIN);
        let affordable = |count: &u32| self.keeps_warm && f64::from(*count) * read <= rebuild;
        for count in (1..=(LONGEST_UPKEEP.saturating_sub(lifetime) / step) as u32).take_while(affordable) {
            let at = u64::from(count) * step;
            spent += read * lasts(at);
            let cost = spent + rebuilding(at + lifetime);
            if cost < best.1 {
                best = (count, cost);
            }
        }
        best
    }

    /// What each call pays for one token of history: its read, and its share of the pauses.
    pub fn carrying(&self, ttl: Ttl) -> f64 {
        let (read, lifetime) = (self.rates.read, self.lifetimes[ttl as usize]);
        let pauses = |awaits| {
            self.habits.waits_per_call(awaits) * self.plan(awaits, lifetime, read, self.rates.write(ttl) - read).1
        };
        read + pauses(Awaited::Tool) + pauses(Awaited::User)
    }
}

impl Life {
    pub(super) fn upkeep<'a>(&self, call: &CallContext<'_>, habits: &'a Habits) -> Upkeep<'a> {
        let CallContext { abilities, model, .. } = call;
        // Only Claude is known to renew an entry for a request with no output.
        let can = abilities.keeps_warm && model.vendor == Vendor::Anthropic && model.price.is_some();
        let keeps_warm = can && call.settings.keep_alive && self.may(Technique::KeepAlive, call);
        Upkeep { habits, rates: Rates::of(model.price.as_ref()), keeps_warm, lifetimes: lifetimes(model) }
    }

    fn may(&self, technique: Technique, call: &CallContext<'_>) -> bool {
        let refused = call.refused.iter().chain(&self.stood_down).any(|other| *other == technique);
        call.abilities.login == Login::Key && !call.observe && !refused
    }

    /// How many keep-alives the pause after the last call is worth.
    pub(super) fn keep_alives(&self, call: &CallContext<'_>, habits: &Habits) -> u32 {
        // A client shows that it comes back by a history with a reply in it.
        let Some(awaits) = self.awaits.filter(|_| self.calls > 1 && self.lifetime > 0) else { return 0 };
        let (upkeep, lapsing) = (self.upkeep(call, habits), self.prompt - self.shared);
        let read = self.prompt * upkeep.rates.read;
        let write = upkeep.rates.write(self.ttl);
        // A cold cache brings masks for nothing, and they go on to save about as much again.
        let rebuild = write * (lapsing - self.maskable) - upkeep.rates.read * lapsing;
        let rebuild = (rebuild - write * self.maskable).max(rebuild / 2.0);
        let stake = match awaits {
            Awaited::Tool if self.has_returned || call.abilities.agent != Agent::Other => TOOL_STAKE,
            Awaited::Tool => UNKNOWN_STAKE,
            Awaited::User if self.has_returned => RETURNING_STAKE,
            Awaited::User => FIRST_STAKE,
        };
        upkeep.plan(awaits, self.lifetime, read, rebuild).0.min((self.means(stake, call) / read) as u32)
    }

    /// Whether the next call should ask for the long lifetime. An entry lives no longer than the one that it extends,
    /// so that can begin only on a cold cache.
    pub(super) fn lengthens(&self, call: &CallContext<'_>, habits: &Habits) -> bool {
        let comes_back = self.calls > 0 || call.abilities.agent != Agent::Other;
        if !call.abilities.sets_lifetime || !comes_back || !self.may(Technique::Lifetime, call) {
            return false;
        }
        if self.is_warm(call.now) {
            return self.lengthened;
        }
        let upkeep = self.upkeep(call, habits);
        let gain = (upkeep.carrying(Ttl::Short) - upkeep.carrying(Ttl::Long)) * habits.calls_per_write();
        gain > upkeep.rates.write_long - upkeep.rates.write_short
    }

    /// What a keep-alive is expected to be billed, and the least that the next call is.
    pub fn usage(&self) -> Usage {
        Usage { cache_read: Tokens(self.prompt as u64), ..Usage::default() }
    }
}
