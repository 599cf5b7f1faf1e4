//! What it costs to keep a prompt cached through this user's pauses.

use forge_wire::Ttl;

use crate::{
    Call, Habits,
    habits::{Awaited, LONGEST_WAIT},
    sizes::Rates,
};

/// A keep-alive goes this many seconds before the cache would expire.
pub(super) const MARGIN: u64 = 10;
/// No cache is kept, and no key held, for a user who has been away this long.
const LONGEST_UPKEEP: u64 = 4 * 3600;

/// The prices and habits of one conversation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Upkeep<'a> {
    pub habits: &'a Habits,
    pub rates: Rates,
    pub keeps_alive: bool,
    /// Pauses per call that last from five minutes to an hour.
    pub pause_rate: f64,
}

/// The best way through one pause.
#[derive(Clone, Copy, Debug)]
pub(super) struct Way {
    pub keep_alives: u32,
    /// What the pause is expected to cost, its chance of getting that far included.
    pub cost: f64,
}

impl<'a> Upkeep<'a> {
    /// `own` are the conversation's own pauses.
    pub fn new(call: &'a Call<'_>, own: &Habits, keeps_alive: bool) -> Self {
        let (habits, rates) = (&call.habits, Rates::of(call.model.price.as_ref()));
        Self { habits, rates, keeps_alive, pause_rate: own.pause_rate_beside(habits) }
    }

    /// How many keep-alives to send at most, if each costs `read` and a cold cache costs `rebuild`. All of them
    /// together never cost more than the rebuild.
    pub(super) fn plan(&self, awaits: Awaited, lifetime: u64, read: f64, rebuild: f64) -> Way {
        let lasts = |seconds: u64| self.habits.outlasts(awaits, seconds);
        let worth = rebuild * (1.0 - self.habits.miss_chance_after(awaits));
        let rebuilding = |expiry: u64| worth * (lasts(expiry) - lasts(LONGEST_WAIT)).max(0.0);
        let (mut best, mut spent) = (Way { keep_alives: 0, cost: rebuilding(lifetime) }, 0.0);
        let step = lifetime.saturating_sub(MARGIN).max(MARGIN);
        let affordable = |count: &u32| self.keeps_alive && f64::from(*count) * read <= rebuild;
        for keep_alives in (1..=(LONGEST_UPKEEP.saturating_sub(lifetime) / step) as u32).take_while(affordable) {
            let at = u64::from(keep_alives) * step;
            spent += read * lasts(at);
            let cost = spent + rebuilding(at + lifetime);
            if cost < best.cost {
                best = Way { keep_alives, cost };
            }
        }
        best
    }

    /// What pauses add to each call for each token of the prompt, on a cache of this kind and lifetime.
    pub fn per_call(&self, ttl: Ttl, lifetime: u64) -> f64 {
        let rebuild = self.rates.write(ttl) - self.rates.read;
        let each = |awaits| {
            let paused = self.habits.outlasts(awaits, Ttl::Short.duration().as_secs())
                - self.habits.outlasts(awaits, Ttl::Long.duration().as_secs());
            let weight = self.habits.pauses_awaiting(awaits);
            (weight * self.plan(awaits, lifetime, self.rates.read, rebuild).cost, weight * paused)
        };
        let [(for_tool, tool_pauses), (for_user, user_pauses)] = [Awaited::Tool, Awaited::User].map(each);
        self.pause_rate * (for_tool + for_user) / (tool_pauses + user_pauses)
    }

    /// All that one token of history adds to each call: its read, the pauses, and the misses that no pause explains.
    pub fn carrying(&self, ttl: Ttl, lifetime: u64) -> f64 {
        let misses = self.habits.miss_chance() * (self.rates.write(ttl) - self.rates.read);
        self.rates.read + misses + self.per_call(ttl, lifetime)
    }
}
