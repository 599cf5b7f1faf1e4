//! The time between two calls of one agent, and the keep-alives in it.

use std::time::Duration;

use forge_models::{Model, Tokens, Usage};

use super::{Upkeep, upkeep::MARGIN};
use crate::{
    Call, Lesson, Levers, Settled, State, Technique,
    habits::{Awaited, LONGEST_WAIT, Wait},
    sizes::Rates,
    surprises::{SHORTFALL, stand_down},
};

/// A conversation that falls silent after this many calls with no pause has likely ended. Beyond a few keep-alives, it
/// risks only its savings and this share of its cost.
const UNBROKEN_CALLS: u32 = 20;
const FEW_KEEP_ALIVES: u32 = 3;
const STAKE: f64 = 0.05;

/// It begins when a call is settled. Give it to the same agent's next call, as [`Call::pause`].
#[derive(Clone, Debug)]
pub struct Pause {
    pub(crate) state: State,
    /// How many more keep-alives are worth their price.
    left: u32,
    pub(crate) sent: u32,
    /// What those sent have cost.
    spent: f64,
}

impl Pause {
    /// The pause after `call`, which left `state`.
    pub fn after(state: &State, call: &Call<'_>) -> Self {
        let course = &state.course;
        // Nothing follows a summary, and a sub-agent that has answered is done.
        let goes_on = !call.compaction && (course.awaits == Awaited::Tool || !call.subagent);
        let upkeep = Upkeep::new(call, &state.pauses, state.keeps_alive(call) && goes_on && state.observed.misses == 0);
        let lapsing = course.prompt - course.shared.max(course.lasting);
        let rebuild = upkeep.rates.write(state.ttl) * (lapsing - course.maskable) - upkeep.rates.read * lapsing;
        // The masks that a cold cache brings for nothing go on to save about as much again.
        let rebuild = (rebuild - upkeep.rates.write(state.ttl) * course.maskable).max(rebuild / 2.0);
        let plan = |lifetime| upkeep.plan(course.awaits, lifetime, course.prompt * upkeep.rates.read, rebuild);
        let left = state.cache.latest().map_or(0, |(_, lifetime)| plan(lifetime).keep_alives);
        let affordable = (state.account.means_to_risk(STAKE) / (course.prompt * upkeep.rates.read)) as u32;
        let likely_ended = state.calls >= UNBROKEN_CALLS && !state.pauses.has_paused();
        let left = if likely_ended { left.min(affordable.max(FEW_KEEP_ALIVES)) } else { left };
        Self { left, ..Self::resumed(state.clone()) }
    }

    /// One that was not watched, and so has no keep-alives.
    pub fn resumed(state: State) -> Self {
        Self { state, left: 0, sent: 0, spent: 0.0 }
    }

    /// The conversation as the last call and the keep-alives since have left it.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// When to send the next keep-alive, since the Unix epoch. With none, the request and its key can be dropped.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.expiry().filter(|_| self.left > 0).map(|expiry| Duration::from_secs(expiry.saturating_sub(MARGIN)))
    }

    /// Whether the cache still holds the last prompt. If it does not, a keep-alive would pay to write it again.
    pub fn is_warm(&self, now: Duration) -> bool {
        self.expiry().is_some_and(|expiry| now.as_secs() < expiry)
    }

    fn expiry(&self) -> Option<u64> {
        self.state.cache.latest().map(|(used, lifetime)| used + lifetime)
    }

    /// What a keep-alive is expected to be billed.
    pub fn usage(&self) -> Usage {
        Usage { cache_read: Tokens(self.state.course.prompt as u64), ..Usage::default() }
    }

    /// Books the keep-alive that was sent at `at`. All that it cost is a loss until the agent comes back.
    pub fn kept_alive(&mut self, at: Duration, model: &Model, usage: &Usage) -> Settled {
        let keep_alive = model.price.map(|price| -price.cost(usage));
        let by = Levers { keep_alive: keep_alive.unwrap_or_default(), ..Levers::default() };
        let mut settled = Settled { saved: keep_alive, by, ..Settled::default() };
        self.spent += Rates::of(model.price.as_ref()).cost(usage);
        (self.sent, self.left) = (self.sent + 1, self.left.saturating_sub(1));
        if usage.cache_read + usage.cache_write() > Tokens::ZERO {
            self.state.cache.renew(at.as_secs());
        }
        if usage.cache_read.as_f64() < SHORTFALL * self.state.course.prompt {
            stand_down(&mut self.state, Technique::KeepAlive, "one found nothing to renew", &mut settled.notices);
            self.stop();
        }
        settled
    }

    /// Asks for no more keep-alives.
    pub fn stop(&mut self) {
        self.left = 0;
    }

    /// When an agent that has not come back is taken to be gone.
    pub fn deadline(&self) -> Duration {
        Duration::from_secs(self.state.at + LONGEST_WAIT)
    }

    /// What it teaches if, by `now`, the agent has exited or the deadline has passed.
    pub fn abandoned(&self, now: Duration) -> Lesson {
        Lesson { wait: Some(self.wait(now, false)), ..Lesson::default() }
    }

    /// Tells the state of the next call what happened since the last one was stored.
    pub(crate) fn hand_over(&self, next: &mut State) {
        if next.id != self.state.id {
            return;
        }
        next.cache.renew_as(&self.state.cache);
        next.account.saved -= self.spent;
        if self.state.observed.stood_down.contains(&Technique::KeepAlive) {
            stand_down(next, Technique::KeepAlive, "", &mut Vec::new());
        }
    }

    pub(crate) fn wait(&self, now: Duration, ended: bool) -> Wait {
        Wait { awaited: self.state.course.awaits, seconds: now.as_secs().saturating_sub(self.state.at), ended }
    }
}
