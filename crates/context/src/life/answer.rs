//! What a call's usage does to a [`Life`]: the history that it shows, what it saved, and what it teaches.

use forge_models::{Tokens, Usage, Usd};
use forge_wire::Ttl;

use super::{
    Actions, Agent, Baseline, Fetched, Habits, Life, Phase, Steering, Terms,
    baseline::{cached, reads},
    habits::Awaited,
};
use crate::{CallContext, Levers, Settled, Technique, cache::lifetimes, surprises::PATIENCE};

/// A history was replaced if it has lost this share of its size, and at least this many tokens.
const LOST_SHARE: f64 = 0.25;
const LOST_TOKENS: f64 = 10_000.0;
/// The words that ask for a summary, which the history would not have held. Codex has the provider add its own.
const ASKING_TOKENS: f64 = 2_500.0;
/// An agent counts its last results too, so it reaches a threshold with a prompt that is this share of it.
const THRESHOLD_SHARE: f64 = 0.8;
/// A history's first calls read more than the rest. After a compaction, that is this share of the reading again.
const OPENING_CALLS: u32 = 16;
const EARLY_SHARE: f64 = 0.6;

/// One call, as the provider billed it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer<'a> {
    pub purpose: Purpose,
    pub usage: Usage,
    /// The reply calls a tool, so the agent's turn goes on.
    pub calls_tool: bool,
    /// The results that it was the first to carry, if the way in sees them and `settled` does not tell.
    pub fetched: &'a [Fetched],
    /// What [`settle`](crate::settle) made of it, if Forge saw the request.
    pub settled: Option<&'a Settled>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Work,
    /// It asks for a summary to replace the history.
    Summary,
    /// A title or the like.
    Aside,
}

/// What only the request shows of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    /// What the client's own request would have been billed. None if it only fetched hidden results again.
    pub own: Option<Usage>,
    pub own_ttl: Ttl,
    pub hidden: f64,
    pub maskable: f64,
    pub preamble: f64,
    /// How much of that is read even from a cold cache.
    pub shared: f64,
    pub replies: u32,
    /// For how many seconds the prompt is cached.
    pub lifetime: u64,
    /// Forge changed something that the last prompt had.
    pub edited: bool,
    pub asks_for_summary: bool,
}

impl Life {
    pub(super) fn answered(
        &mut self,
        answer: &Answer<'_>,
        call: &CallContext<'_>,
        habits: &mut Habits,
        out: &mut Actions,
    ) {
        let (usage, price) = (answer.usage, call.model.price_or_guess());
        let seen = answer.settled.map_or_else(|| self.infer(usage, call, habits), |settled| settled.seen);
        let (cost, own_cost) = (price.cost(&usage), seen.own.map_or(Usd::ZERO, |own| price.cost(&own)));
        out.saved = answer.settled.map_or(Levers { cache: own_cost - cost, ..Levers::default() }, |settled| settled.by);
        let is_summary = match answer.purpose {
            Purpose::Aside => call.abilities.summarises_apart && matches!(self.phase, Phase::Begun { .. }),
            purpose => purpose == Purpose::Summary || seen.asks_for_summary,
        };
        if usage.prompt() == Tokens::ZERO || answer.purpose == Purpose::Aside && !is_summary {
            return;
        }
        if !is_summary {
            self.preamble = seen.preamble;
        }
        let known = *habits;
        let terms = Terms { call, habits: &known, price, preamble: self.preamble, ttl: seen.own_ttl };
        let plain = if is_summary {
            habits.summary.add(usage.output.as_f64());
            let extra = self.is_extra(call);
            let asking = if call.abilities.agent == Agent::Codex { 0.0 } else { ASKING_TOKENS };
            let added = (usage.prompt().as_f64() + seen.hidden - self.prompt - self.hidden - asking).max(self.reply);
            let missed = !call.abilities.summarises_apart && !reads(usage.cache_read, self.prompt, self.preamble);
            (self.phase, self.keep_alives) = (Phase::Summarised { extra, added, missed }, 0);
            if extra {
                out.saved = Levers { compaction: -cost, ..Levers::default() };
            }
            seen.own.filter(|_| !extra).map(|own| price.cost(&self.baseline.resized(own, &terms)))
        } else {
            let plain = self.follow_history(answer, &seen, &terms, habits);
            self.begin_pause(answer, &seen, call, habits, out);
            plain
        };
        // Until Forge has chosen a compaction, the two histories differ only because masks put the agent's own off.
        *if self.compactions > 0 { &mut out.saved.compaction } else { &mut out.saved.masking } +=
            plain.map_or(Usd::ZERO, |plain| plain - own_cost);
        (self.spent, self.saved) = (self.spent + cost, self.saved + out.saved.total());
        if !is_summary {
            self.keep_alives = self.keep_alives(call, habits);
            self.awaits.into_iter().for_each(|awaits| habits.begin_wait(awaits));
        }
    }

    /// What the usage alone tells. Without Forge's lifetime and keep-alives, the cache may have expired.
    fn infer(&self, usage: Usage, call: &CallContext<'_>, habits: &Habits) -> Seen {
        let ttl = written_for(&usage).unwrap_or(self.ttl);
        let (own_ttl, lifetimes) = (if self.lengthens(call, habits) { Ttl::Short } else { ttl }, lifetimes(call.model));
        let was_kept = self.is_warm(call.now) && call.now.as_secs() > self.at + lifetimes[own_ttl as usize];
        let read = if was_kept { usage.cache_read.min(Tokens(self.shared as u64)) } else { usage.cache_read };
        let written = cached(read, usage.cache_read + usage.cache_write() - read, own_ttl);
        let rebilled = Usage { input: usage.input, output: usage.output, ..written };
        let preamble = if self.calls == 0 { usage.prompt().as_f64() } else { self.preamble };
        let is_cold = self.calls == 0 || !self.is_warm(call.now) && !reads(usage.cache_read, self.prompt, preamble);
        Seen {
            own: Some(if was_kept || own_ttl != ttl { rebilled } else { usage }),
            own_ttl,
            preamble,
            shared: if is_cold { usage.cache_read.as_f64().min(preamble) } else { self.shared },
            lifetime: lifetimes[ttl as usize],
            ..Seen::default()
        }
    }

    /// Whether the agent would not make the compaction that is under way without Forge.
    pub(super) fn is_extra(&self, call: &CallContext<'_>) -> bool {
        match (self.phase, call.abilities.steering) {
            (Phase::Begun { extra } | Phase::Summarised { extra, .. }, _) => extra,
            (Phase::Working, Steering::Threshold(least)) if self.size() >= THRESHOLD_SHARE * least.as_f64() => true,
            // Without masks it would have compacted already.
            (phase, _) => phase == Phase::Due || self.hidden > 0.0 && self.baseline.surplus < -LOST_TOKENS,
        }
    }

    /// Returns what the call would have cost without Forge, if it would have been made.
    fn follow_history(&mut self, answer: &Answer, seen: &Seen, terms: &Terms, habits: &mut Habits) -> Option<Usd> {
        let (call, phase, usage) = (terms.call, self.phase, answer.usage);
        let (before, whole) = (self.prompt + self.hidden, usage.prompt().as_f64() + seen.hidden);
        let is_new = before - whole > LOST_TOKENS.max(LOST_SHARE * (before - self.preamble));
        let extra = is_new && self.is_extra(call);
        let is_summarised = extra || is_new && phase != Phase::Working;
        self.phase = Phase::Working;
        if is_new || self.calls == 0 {
            self.opening = (0, is_summarised.then_some(whole));
        }
        self.opening.0 += 1;
        let grown = (self.opening.0 > OPENING_CALLS).then_some((whole - before).max(0.0));
        let written = self.is_warm(call.now).then(|| (usage.prompt() - usage.cache_read).as_f64());
        habits.called(grown, written, usage.prompt().as_f64() - self.shared, self.preamble);
        if let (OPENING_CALLS, Some(first)) = self.opening {
            habits.reread.add((whole - first - f64::from(OPENING_CALLS - 1) * habits.growth()) / EARLY_SHARE);
        }
        let notes = std::mem::take(&mut self.notes);
        if is_summarised {
            habits.afresh.add((whole - self.preamble - notes).max(0.0));
            habits.rewritten.add((usage.prompt() - usage.cache_read).as_f64() - notes);
        }

        match (is_new, extra) {
            (true, true) => self.rereads.summarise(),
            (true, false) => self.rereads = Default::default(),
            _ => {}
        }
        let fetched = answer.settled.map_or(answer.fetched, |settled| &settled.fetched);
        let is_steered = call.abilities.steering != Steering::Own || self.rereads.are_seen();
        let again: Vec<_> = fetched.iter().filter(|it| is_steered && !is_new && self.rereads.is_again(it)).collect();

        let own = seen.own?;
        if !again.is_empty() {
            let output = (again.len() == fetched.len() && self.is_warm(call.now)).then_some(Tokens(self.reply as u64));
            return Some(self.baseline.fetch_again(own, again.iter().map(|it| it.tokens).sum(), output, terms));
        }
        if !extra {
            if is_new {
                self.baseline = Baseline::beside(notes);
            }
            return Some(self.baseline.follow(own, usage.prompt(), terms));
        }
        self.compactions += u32::from(call.abilities.steering != Steering::Own || self.baseline.surplus >= 0.0);
        let (added, missed, unreported) = match phase {
            Phase::Summarised { added, missed, .. } => (added, missed, Usd::ZERO),
            _ => {
                let output = habits.compaction(call.abilities.agent).summary;
                (self.reply, false, terms.price.cost(&Usage { output, ..self.usage() }))
            }
        };
        let has_expired = missed || call.now.as_secs() > self.at + lifetimes(call.model)[seen.own_ttl as usize];
        let expired = has_expired.then_some(Tokens(self.shared as u64));
        Some(self.baseline.go_on(own, added, expired, self.rereads.are_seen(), terms) - unreported)
    }

    /// Ends the last pause, and begins the next.
    fn begin_pause(
        &mut self,
        answer: &Answer,
        seen: &Seen,
        call: &CallContext,
        habits: &mut Habits,
        out: &mut Actions,
    ) {
        let (usage, now) = (answer.usage, call.now.as_secs());
        let expected = self.is_warm(call.now) && self.opening.0 > 1 && !seen.edited;
        let found = reads(usage.cache_read, self.prompt, self.preamble);
        out.cache_held = expected.then_some(found);
        (self.shared, self.maskable) = (seen.shared, seen.maskable);
        if expected && now > self.at + lifetimes(call.model)[seen.own_ttl as usize] {
            self.vain_pauses = if found { 0 } else { self.vain_pauses + 1 };
            if self.vain_pauses >= PATIENCE {
                let technique = if self.lengthened { Technique::Lifetime } else { Technique::KeepAlive };
                self.stand_down(technique, "the cache misses all the same", out);
            }
        }
        self.has_returned |= self.calls > 0 && now > self.at + Ttl::Short.duration().as_secs();
        self.end_wait(call, habits, true);
        // A sub-agent that has answered is done.
        let for_user = (!call.abilities.subagent).then_some(Awaited::User);
        self.awaits = if answer.calls_tool { Some(Awaited::Tool) } else { for_user };
        self.ttl = written_for(&usage).unwrap_or(self.ttl);
        (self.lengthened, self.lifetime) = (self.ttl > seen.own_ttl, seen.lifetime);
        (self.at, self.renewed, self.calls) = (now, now, self.calls.max(seen.replies) + 1);
        (self.prompt, self.reply, self.hidden) = (usage.prompt().as_f64(), usage.output.as_f64(), seen.hidden);
    }
}

/// The lifetime that most of a call's writes to the cache had, if it made any.
pub fn written_for(usage: &Usage) -> Option<Ttl> {
    let ttl = if usage.cache_write_long > usage.cache_write_short { Ttl::Long } else { Ttl::Short };
    (usage.cache_write() > Tokens::ZERO).then_some(ttl)
}
