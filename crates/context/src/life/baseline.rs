//! What the agent would have paid without Forge, which every saving is measured against.
//!
//! That is the client's own request, but for when the agent compacts. A compaction that Forge chose leaves the history
//! shorter than it would have been. Masks put the agent's own off, so that it can also be longer.

use forge_models::{Price, Tokens, Usage, Usd};
use forge_wire::Ttl;
use serde::{Deserialize, Serialize};

use super::{Agent, Habits};
use crate::CallContext;

/// A prompt that holds little beyond the preamble counts as read if this much of it was not.
const SLACK_TOKENS: f64 = 2048.0;
/// An agent estimates its newest results, so a prompt can pass its limit by this factor.
const OVERSHOOT: f64 = 1.1;
/// Where results are seen, this share of the reading again repeats none of them.
const UNNOTICED_SHARE: f64 = 0.5;
/// The output of a call that only reads something again.
const REREAD_OUTPUT: Tokens = Tokens(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The client's last prompt.
    last: f64,
    /// What the agent's history would hold beyond that.
    pub(super) surplus: f64,
    /// The agent has let a prompt pass its limit, so it has a setting that Forge was not told of.
    unlimited: bool,
}

/// What prices one step of the run without Forge.
pub struct Terms<'a> {
    pub call: &'a CallContext<'a>,
    pub habits: &'a Habits,
    pub price: Price,
    pub preamble: f64,
    /// The lifetime that the agent writes for.
    pub ttl: Ttl,
}

impl Baseline {
    /// For a new history that the agent would have had too, but for Forge's notes.
    pub(super) fn beside(notes: f64) -> Self {
        Self { surplus: -notes, ..Self::default() }
    }

    /// The cost of one more call, with any compaction before it. The client's request would have been billed `own`,
    /// and the provider saw a prompt of `sent`.
    pub fn follow(&mut self, own: Usage, sent: Tokens, terms: &Terms<'_>) -> Usd {
        let (CallContext { abilities, model, .. }, prompt) = (terms.call, own.prompt().as_f64());
        let own_limit = abilities.limit(model);
        self.unlimited |= sent > own_limit.times(OVERSHOOT);
        let limit = if self.unlimited { Agent::Other.limit(model.window_or_assumed()) } else { own_limit };
        // An agent that has just sent a longer prompt has not compacted yet.
        let is_full = prompt + self.surplus > limit.max(sent).as_f64();
        if is_full && self.last == 0.0 {
            // When a history that is first seen would have been compacted is unknown, so it saves nothing yet.
            self.surplus = sent.as_f64() - prompt;
        }
        let (usage, opens) = (self.resized(own, terms), self.last == 0.0);
        self.last = prompt;
        if !is_full || opens {
            return terms.price.cost(&usage);
        }
        let sizes = terms.habits.compaction(abilities.agent);
        let afresh = Tokens(terms.preamble as u64) + sizes.afresh;
        self.surplus = (afresh + sizes.reread).as_f64() - prompt;
        let first = Usage { output: own.output, ..cached(afresh - sizes.rewritten, sizes.rewritten, terms.ttl) };
        terms.price.cost(&Usage { output: sizes.summary, ..usage })
            + terms.price.cost(&first)
            + rereading(afresh, terms)
    }

    /// The same for the first call after a compaction that the agent would not have made, when its history has grown by
    /// `added`. `expired` is what it would have read, had its cache expired.
    ///
    /// The calls that read things again pass for work, and each will be credited, so they are taken off in advance,
    /// but for those that `will_notice`.
    pub(super) fn go_on(
        &mut self,
        own: Usage,
        added: f64,
        expired: Option<Tokens>,
        will_notice: bool,
        terms: &Terms<'_>,
    ) -> Usd {
        let before = Tokens((self.last + self.surplus) as u64);
        let (prompt, read) = (before + Tokens(added as u64), expired.unwrap_or(before));
        self.last = own.prompt().as_f64();
        let share = if will_notice { UNNOTICED_SHARE } else { 1.0 };
        let reread = terms.habits.compaction(terms.call.abilities.agent).reread.times(share);
        self.surplus = (prompt - reread).as_f64() - self.last;
        let usage = Usage { output: own.output, ..cached(read, prompt - read, terms.ttl) };
        terms.price.cost(&usage) - rereading(prompt, terms).times(share)
    }

    /// The same for a call that carries `tokens` which the agent would not have had to fetch again. If it carries nothing
    /// else, the call that asked for them had this `output`, and was credited in this one's place.
    pub(super) fn fetch_again(&mut self, own: Usage, tokens: Tokens, output: Option<Tokens>, terms: &Terms<'_>) -> Usd {
        let mut usage = self.resized(own, terms);
        (self.last, self.surplus) = (own.prompt().as_f64(), self.surplus - tokens.as_f64());
        if let Some(output) = output {
            usage = Usage { output: own.output, ..Usage::default() };
            return terms.price.cost(&usage) - terms.price.output.of(output);
        }
        terms.price.cost(&usage) - terms.price.cost(&cached(Tokens::ZERO, tokens, terms.ttl))
    }

    /// `own`, had its history held the surplus: read if the last prompt was, and otherwise sent again.
    pub(super) fn resized(&self, own: Usage, terms: &Terms<'_>) -> Usage {
        let (mut usage, mut left) = (own, self.surplus);
        let was_read = self.last > 0.0 && reads(own.cache_read, self.last, terms.preamble);
        let Usage { input, cache_read, cache_write_short, cache_write_long, .. } = &mut usage;
        let mut buckets = [cache_write_short, cache_write_long, input, cache_read];
        buckets[..3].sort_by_key(|bucket| std::cmp::Reverse(**bucket));
        buckets.rotate_right(usize::from(was_read));
        for bucket in buckets {
            let moved = left.max(-bucket.as_f64());
            (*bucket, left) = (Tokens((bucket.as_f64() + moved).round() as u64), left - moved);
        }
        usage
    }
}

/// Whether a call found most of the last prompt's history in the cache.
pub(super) fn reads(read: Tokens, last: f64, preamble: f64) -> bool {
    read > Tokens::ZERO && read.as_f64() + ((last - preamble) / 2.0).max(SLACK_TOKENS) >= last
}

/// A prompt of which so much is read, and the rest written.
pub fn cached(cache_read: Tokens, written: Tokens, ttl: Ttl) -> Usage {
    match ttl {
        Ttl::Short => Usage { cache_read, cache_write_short: written, ..Usage::default() },
        Ttl::Long => Usage { cache_read, cache_write_long: written, ..Usage::default() },
    }
}

/// The calls in which the agent reads its way back in, each with a prompt of this size.
fn rereading(prompt: Tokens, terms: &Terms<'_>) -> Usd {
    let sizes = terms.habits.compaction(terms.call.abilities.agent);
    let each = Usage { cache_read: prompt, output: REREAD_OUTPUT, ..Usage::default() };
    terms.price.cost(&each).times(sizes.reread_calls) + terms.price.cost(&cached(Tokens::ZERO, sizes.reread, terms.ttl))
}
