//! How a user works: how often and how long they pause, and how fast their histories grow.
//!
//! [`Habits`] learns from one [`Lesson`] at a time.

use std::time::Duration;

use forge_wire::Ttl;
use serde::{Deserialize, Serialize};

/// About how many calls are remembered.
const MEMORY_CALLS: f64 = 2000.0;
const FADE: f64 = 1.0 - 1.0 / MEMORY_CALLS;
/// Waits are counted from this many seconds on, in spans that each end at twice the time that they begin.
const SHORTEST_WAIT: u64 = 290;
const SPANS: usize = 7;
pub(crate) const LONGEST_WAIT: u64 = SHORTEST_WAIT << SPANS;

/// What is assumed of a user who is not yet known, and how many observations that weighs.
#[derive(Clone, Copy)]
struct Prior(f64, f64);

impl Prior {
    fn mean(self, sum: f64, count: f64) -> f64 {
        (sum + self.0 * self.1) / (count + self.1)
    }
}

const PAUSES_PER_CALL: Prior = Prior(0.02, 100.0);
/// The chance that a wait ends before it has lasted twice as long. A tool comes back, and a user may not.
const TOOL_RETURNS: Prior = Prior(0.5, 8.0);
const USER_RETURNS: Prior = Prior(0.25, 8.0);
/// The chance that a call misses a cache that should be warm.
const MISSES: Prior = Prior(0.01, 50.0);
/// How many pauses the chance of that after any wait weighs against the pauses' own.
const PAUSES_WEIGHT: f64 = 8.0;
/// Tokens a call: added to the history, written to the cache, and carried.
const GROWN: Prior = Prior(2_000.0, 100.0);
const WRITTEN: Prior = Prior(3_000.0, 100.0);
const CARRIED: Prior = Prior(80_000.0, 100.0);
const USUAL_PREAMBLE: f64 = 40_000.0;
/// How many calls the user's pauses weigh against one conversation's own.
const USER_WEIGHT: f64 = 50.0;

/// What the agent's next call waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Awaited {
    Tool,
    #[default]
    User,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Wait {
    pub awaited: Awaited,
    pub seconds: u64,
    /// The agent came back. Otherwise it is only known to have lasted this long.
    pub ended: bool,
}

/// What one call, or a pause that no call ended, shows of the user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lesson {
    pub(crate) wait: Option<Wait>,
    /// Whether it missed, if the cache should have been warm.
    pub(crate) missed: Option<bool>,
    pub(crate) sizes: Option<Sizes>,
}

/// The provider's counts for one call, or fading sums of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sizes {
    pub grown: f64,
    /// But for what a pause had let expire.
    pub written: f64,
    /// What would have to be written again if the cache expired.
    pub carried: f64,
    /// Of several, the largest.
    pub preamble: f64,
}

/// Fading counts, for one user or one conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    calls: f64,
    /// Gaps that the one-hour cache outlives and the five-minute cache does not.
    pauses: f64,
    #[serde(skip_serializing_if = "Learned::is_empty")]
    learned: Learned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Learned {
    /// By [`Awaited`].
    waits: [Waits; 2],
    sized: f64,
    sizes: Sizes,
}

impl Learned {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Waits {
    /// For each span, the waits that were watched in it and those that ended in it.
    reached: [f64; SPANS],
    ended: [f64; SPANS],
    warm: f64,
    missed: f64,
    /// The same, of the waits that reached the first span.
    long_warm: f64,
    long_missed: f64,
}

/// How many spans lie before this time, with the share of the one that it is in.
fn spans(seconds: u64) -> f64 {
    (seconds as f64 / SHORTEST_WAIT as f64).log2().max(0.0)
}

impl Habits {
    /// Adds the gap between two calls of one conversation.
    pub fn record(&mut self, gap: Duration) {
        let paused = gap > Ttl::Short.duration() && gap <= Ttl::Long.duration();
        self.calls = self.calls * FADE + 1.0;
        self.pauses = self.pauses * FADE + f64::from(u8::from(paused));
    }

    pub fn learn(&mut self, lesson: &Lesson) {
        let Learned { waits, sized, sizes } = &mut self.learned;
        if let Some(new) = lesson.sizes {
            for Waits { reached, ended, warm, missed, long_warm, long_missed } in &mut *waits {
                let counts = reached.iter_mut().chain(ended).chain([warm, missed, long_warm, long_missed]);
                counts.for_each(|count| *count *= FADE);
            }
            *sized = *sized * FADE + 1.0;
            *sizes = Sizes {
                grown: sizes.grown * FADE + new.grown,
                written: sizes.written * FADE + new.written,
                carried: sizes.carried * FADE + new.carried,
                preamble: new.preamble.max(sizes.preamble * FADE),
            };
        }
        let Some(Wait { awaited, seconds, ended }) = lesson.wait else { return };
        let (waits, lasted) = (&mut waits[awaited as usize], spans(seconds));
        for span in 0..SPANS.min(lasted.ceil() as usize) {
            let ends_here = ended && lasted <= (span + 1) as f64;
            waits.reached[span] += if ends_here { 1.0 } else { (lasted - span as f64).min(1.0) };
            waits.ended[span] += f64::from(u8::from(ends_here));
        }
        if let Some(missed) = lesson.missed.map(|missed| f64::from(u8::from(missed))) {
            (waits.warm, waits.missed) = (waits.warm + 1.0, waits.missed + missed);
            if lasted > 0.0 {
                (waits.long_warm, waits.long_missed) = (waits.long_warm + 1.0, waits.long_missed + missed);
            }
        }
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.pauses > 0.0
    }

    /// Pauses per call in this conversation of `user`.
    pub(crate) fn pause_rate_beside(&self, user: &Self) -> f64 {
        Prior(PAUSES_PER_CALL.mean(user.pauses, user.calls), USER_WEIGHT).mean(self.pauses, self.calls)
    }

    /// The chance that a wait which has reached the first span lasts this long.
    pub(crate) fn outlasts(&self, awaited: Awaited, seconds: u64) -> f64 {
        let (waits, lasted) = (&self.learned.waits[awaited as usize], spans(seconds));
        let prior = if awaited == Awaited::Tool { TOOL_RETURNS } else { USER_RETURNS };
        let stays = |span: usize| 1.0 - prior.mean(waits.ended[span], waits.reached[span]);
        (0..SPANS.min(lasted.ceil() as usize)).map(|span| stays(span).powf((lasted - span as f64).min(1.0))).product()
    }

    /// A weight for how many of the long waits are of this kind.
    pub(crate) fn pauses_awaiting(&self, awaited: Awaited) -> f64 {
        self.learned.waits[awaited as usize].reached[0] + 1.0
    }

    /// The chance that a call misses a cache that should be warm.
    pub(crate) fn miss_chance(&self) -> f64 {
        let [tool, user] = &self.learned.waits;
        MISSES.mean(tool.missed + user.missed, tool.warm + user.warm)
    }

    /// The same after a pause of this kind, in which a user may well have changed something that the cache depends on.
    pub(crate) fn miss_chance_after(&self, awaited: Awaited) -> f64 {
        let waits = &self.learned.waits[awaited as usize];
        Prior(MISSES.mean(waits.missed, waits.warm), PAUSES_WEIGHT).mean(waits.long_missed, waits.long_warm)
    }

    pub(crate) fn growth(&self) -> f64 {
        GROWN.mean(self.learned.sizes.grown, self.learned.sized)
    }

    /// For how many calls a token is carried each time that it is written.
    pub(crate) fn calls_per_write(&self) -> f64 {
        let Learned { sizes, sized, .. } = self.learned;
        CARRIED.mean(sizes.carried, sized) / WRITTEN.mean(sizes.written, sized)
    }

    pub(crate) fn preamble(&self) -> f64 {
        self.learned.sizes.preamble.max(USUAL_PREAMBLE)
    }
}
