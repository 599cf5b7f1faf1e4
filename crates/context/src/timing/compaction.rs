//! When a compaction pays.
//!
//! Every call pays to carry the history, and a compaction pays once to shed it. With a history that grows by `g` tokens
//! a call, a token that costs `c` a call to carry and a compaction that costs `K`, the cost per call is least if the
//! agent compacts whenever it can shed `sqrt(2 K g / c)`.

use forge_models::{Model, Tokens, Usage};
use forge_wire::Ttl;

use super::{Course, Pause, Upkeep, course::AFRESH};
use crate::{Call, Habits, REREAD_TOKENS, SUMMARY_TOKENS, State, UNNOTICED_REREADS, habits::Awaited, sizes::Rates};

/// The room that the agent always gets above its tools and system prompt.
pub const LEAST_ROOM: f64 = 100_000.0;
/// In how many calls the agent reads its way back in.
const REREAD_CALLS: f64 = 4.0;
/// The next prompt is taken to have grown by this many calls' worth, when it is held against the agent's limit.
const SAFETY_CALLS: f64 = 3.0;
/// What shedding is worth at the end of a turn or of a piece of work, when less of the history is needed again, and in
/// the midst of one.
const AT_REST: f64 = 1.1;
const AT_WORK: f64 = 0.9;
/// While the agent is debugging, the history may grow to this many times its best size.
const DEBUGGING: f64 = 2.0;
/// The work is counted on to go on for this share of the turns that it has had.
const SURE_SHARE: f64 = 0.25;
/// What a compaction may risk beyond the savings so far, as a share of the cost without Forge.
const STAKE: f64 = 0.04;

/// Whether the agent should compact before its next call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub now: bool,
    /// It would not compact here without Forge.
    pub by_price: bool,
    pub reason: String,
}

/// The figures of one history.
struct Prices {
    rates: Rates,
    write: f64,
    carrying: f64,
    growth: f64,
    preamble: f64,
}

impl Prices {
    fn of(state: &State, call: &Call<'_>) -> Self {
        let upkeep = Upkeep::new(call, &state.pauses, state.keeps_alive(call));
        let lifetime = state.cache.latest().map_or(state.ttl.duration().as_secs(), |(_, lifetime)| lifetime);
        Self {
            rates: upkeep.rates,
            write: upkeep.rates.write(state.ttl),
            carrying: if state.observed.is_uncached() { 1.0 } else { upkeep.carrying(state.ttl, lifetime) },
            growth: state.course.growth(state.turns, call.habits.growth()),
            preamble: state.course.preamble,
        }
    }

    /// The summary, the new history and the re-reading, if the summary's prompt costs `prompt`.
    fn compaction(&self, prompt: f64) -> f64 {
        let rereading = REREAD_CALLS * (self.preamble + AFRESH) * self.rates.read;
        prompt + SUMMARY_TOKENS.as_f64() * self.rates.output + AFRESH * self.write + rereading
    }

    fn best_to_shed(&self, cost: f64) -> f64 {
        (2.0 * cost.max(0.0) * self.growth / self.carrying).sqrt()
    }

    /// The prompt at which to compact on a warm cache.
    fn threshold(&self) -> f64 {
        let cost = self.compaction((self.preamble + LEAST_ROOM) * self.rates.read);
        self.preamble + LEAST_ROOM.max(AFRESH + self.best_to_shed(cost))
    }
}

impl Pause {
    /// `call` stands for the agent's next one. Without [`Call::times_compaction`], only the agent's limit counts.
    pub fn weigh_compaction(&self, call: &Call<'_>) -> Verdict {
        let (state, course, prices) = (&self.state, &self.state.course, Prices::of(&self.state, call));
        let wait = |reason: String| Verdict { now: false, by_price: false, reason };
        // What masks hide counts here, so that the session can go on without Forge.
        let whole = state.raw_tokens.as_f64().max(course.prompt) + course.reply;
        if whole + SAFETY_CALLS * prices.growth >= call.compaction_limit().as_f64() {
            return Verdict { now: true, ..wait("The history is near the model's limit.".to_owned()) };
        }
        if !call.times_compaction {
            return wait("The history is far from the model's limit, and compact_by_price is off.".to_owned());
        }
        let room = course.size() - course.preamble;
        if room < LEAST_ROOM {
            return wait(format!("The history has used {room:.0} of the {LEAST_ROOM:.0} tokens that it always gets."));
        }

        let warm = self.is_warm(call.now);
        let (cost, shed) = appraise(course, &prices, call, warm);
        let (gain, turns) = (shed * prices.carrying, f64::from(course.earlier_turns + state.turns));
        let price =
            format!("shedding {shed:.0} tokens pays for itself in about {:.0} calls", (cost / gain).ceil().max(1.0));
        let rests = course.awaits == Awaited::User || course.finished;
        let worth = if rests { AT_REST } else { AT_WORK };
        let best = prices.best_to_shed(cost);
        let objection = if gain <= 0.0 {
            return wait("Masks will take out as much as a summary would.".to_owned());
        } else if shed * worth < best {
            "but a later compaction costs less per call"
        } else if cost > gain * worth * turns {
            "which is more than this work is expected to take"
        } else if cost > gain * worth * SURE_SHARE * turns + state.account.means_to_risk(STAKE).max(0.0) {
            "but this session has not saved enough to risk it"
        } else if course.debugging && !rests && shed < DEBUGGING * best.max(LEAST_ROOM - AFRESH) {
            "but the agent is debugging"
        } else {
            let moment = if warm { "" } else { ", since the cache has expired anyway" };
            return Verdict { now: true, by_price: true, reason: format!("Compacting now: {price}{moment}.") };
        };
        wait(format!("Not compacting yet: {price}, {objection}."))
    }
}

/// What compacting now costs beyond going on, and the tokens that it sheds, weighted by their price.
fn appraise(course: &Course, prices: &Prices, call: &Call<'_>, warm: bool) -> (f64, f64) {
    // Going on from a cold cache rewrites the history, less what masks then take out for nothing.
    let size = course.size() - if warm { 0.0 } else { course.maskable };
    let rebuild = if warm { 0.0 } else { (size - course.preamble).max(0.0) * prices.write };
    let prompt = match warm && !call.summarises_apart {
        true => course.size() * prices.rates.read,
        false => course.size() - course.preamble,
    };
    let (factor, afresh) = (|tokens| surcharge(call.model, tokens), course.preamble + AFRESH);
    (prices.compaction((prompt - rebuild) * factor(size)), size * factor(size) - afresh * factor(afresh))
}

/// What a long prompt multiplies the price of input by.
fn surcharge(model: &Model, prompt: f64) -> f64 {
    let step = model.price.and_then(|price| price.long_context);
    step.filter(|step| prompt > step.above.as_f64()).map_or(1.0, |step| step.input_factor)
}

/// What an agent is expected to spend on reading its way back in, after a summary. Calls that pass for its work will each
/// be credited with a prompt of `size`, which it would have sent without Forge, so that is taken off in advance.
pub(crate) fn rereading(size: Tokens, ttl: Ttl) -> Usage {
    let (short, long) = if ttl == Ttl::Long { (Tokens::ZERO, REREAD_TOKENS) } else { (REREAD_TOKENS, Tokens::ZERO) };
    Usage {
        cache_read: size.times(UNNOTICED_REREADS),
        cache_write_short: short,
        cache_write_long: long,
        ..Usage::default()
    }
}

/// How many calls a prompt of this size is from its compaction.
pub(crate) fn calls_until_compaction(state: &State, call: &Call<'_>, size: f64) -> f64 {
    let prices = Prices::of(state, call);
    ((prices.threshold() - size) / prices.growth).max(0.0)
}

/// The prompt at which to compact, for an agent that can only be given a threshold when it starts.
pub fn compaction_threshold(call: &Call<'_>) -> Tokens {
    let habits = &call.habits;
    let upkeep = Upkeep::new(call, &Habits::default(), false);
    let (rates, ttl) = (upkeep.rates, Ttl::Short);
    let carrying = upkeep.carrying(ttl, crate::cache::lifetimes(call.model)[0]);
    let prices =
        Prices { rates, write: rates.write(ttl), carrying, growth: habits.growth(), preamble: habits.preamble() };
    let step = call.model.price.and_then(|price| price.long_context).map(|step| step.above.as_f64());
    let below_step =
        step.map(|above| above - SAFETY_CALLS * prices.growth).filter(|at| *at >= prices.preamble + LEAST_ROOM);
    Tokens(prices.threshold().min(below_step.unwrap_or(f64::MAX)) as u64)
}
