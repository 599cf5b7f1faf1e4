//! How a user works with one agent: how long they pause, how fast their histories grow, and what a compaction takes.
//!
//! [`Habits`] holds fading sums, and answers with a prior until there are enough of them.

use forge_models::Tokens;
use serde::{Deserialize, Serialize};

use super::Agent;

/// About 2,000 calls are remembered, and 50 compactions.
const FADE: f64 = 1.0 - 1.0 / 2000.0;
const COMPACTION_FADE: f64 = 1.0 - 1.0 / 50.0;
/// Waits are counted from this many seconds on, in spans that each end at twice the time that they begin.
const SHORTEST_WAIT: u64 = 290;
const SPANS: usize = 7;
pub(super) const LONGEST_WAIT: u64 = SHORTEST_WAIT << SPANS;

/// What is assumed of a user who is not yet known, and how many observations that weighs.
#[derive(Clone, Copy)]
struct Prior(f64, f64);

impl Prior {
    fn mean(self, sum: f64, count: f64) -> f64 {
        (sum + self.0 * self.1) / (count + self.1)
    }
}

/// By [`Awaited`]: the waits per call that reach the first span, and the chance that one ends within a span.
const WAITS: [Prior; 2] = [Prior(0.01, 100.0), Prior(0.03, 100.0)];
const RETURNS: [Prior; 2] = [Prior(0.5, 8.0), Prior(0.25, 8.0)];
/// Tokens a call: added to a history that is under way, written to the cache, and carried.
const GROWN: Prior = Prior(2_000.0, 100.0);
const WRITTEN: Prior = Prior(3_000.0, 100.0);
const CARRIED: Prior = Prior(80_000.0, 100.0);
/// How many of the user's own compactions the usual sizes weigh. Reading again is hard to tell from work.
const USUAL_WEIGHT: f64 = 2.0;
const REREAD: Prior = Prior(13_000.0, 16.0);
/// In how many calls that is done. Usage does not show it.
const REREAD_CALLS: f64 = 4.5;

/// What the agent's next call waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Awaited {
    Tool,
    #[default]
    User,
}

/// What a compaction takes.
#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// The model's output.
    pub summary: Tokens,
    /// The new history, and what its first call finds uncached, which may be some of the preamble too.
    pub afresh: Tokens,
    pub rewritten: Tokens,
    /// What the agent then reads again, and in how many calls.
    pub reread: Tokens,
    pub reread_calls: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    /// By [`Awaited`].
    waits: [Waits; 2],
    /// The calls that `waits` is of, and three sums over them: what they added to the history, what they wrote but for
    /// what a pause had let expire, and what they would have had to write again had the cache expired.
    calls: f64,
    grown: f64,
    written: f64,
    carried: f64,
    /// The largest of late.
    preamble: f64,
    pub(super) summary: Mean,
    pub(super) afresh: Mean,
    pub(super) rewritten: Mean,
    pub(super) reread: Mean,
}

/// For each span, the waits that were watched in it and those that ended in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Waits {
    reached: [f64; SPANS],
    ended: [f64; SPANS],
}

/// A sum over compactions, and their count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mean(f64, f64);

impl Mean {
    pub fn add(&mut self, tokens: f64) {
        *self = Self(self.0 * COMPACTION_FADE + tokens, self.1 * COMPACTION_FADE + 1.0);
    }

    fn beside(self, prior: Prior) -> Tokens {
        Tokens(prior.mean(self.0, self.1) as u64)
    }
}

/// How many spans lie before this time, with the share of the one that it is in.
fn spans(seconds: u64) -> f64 {
    (seconds as f64 / SHORTEST_WAIT as f64).log2().max(0.0)
}

impl Habits {
    /// A call has been answered. `grown` is what it added, if its history is past its opening, and `written` what it
    /// did not read, if its cache should have been warm.
    pub(super) fn called(&mut self, grown: Option<f64>, written: Option<f64>, carried: f64, preamble: f64) {
        let grown = grown.unwrap_or(self.growth());
        self.grown = self.grown * FADE + grown;
        self.written = self.written * FADE + written.unwrap_or(grown);
        self.carried = self.carried * FADE + carried;
        self.preamble = preamble.max(self.preamble * FADE);
        self.calls = self.calls * FADE + 1.0;
        let counts = self.waits.iter_mut().flat_map(|waits| waits.reached.iter_mut().chain(&mut waits.ended));
        counts.for_each(|count| *count *= FADE);
    }

    /// A wait counts as endless until its end is seen, so that nothing has to watch it.
    pub(super) fn begin_wait(&mut self, awaited: Awaited) {
        self.waits[awaited as usize].reached.iter_mut().for_each(|count| *count += 1.0);
    }

    /// The agent came back after so many seconds, or else it exited.
    pub(super) fn end_wait(&mut self, awaited: Awaited, seconds: u64, came_back: bool) {
        let Waits { reached, ended } = &mut self.waits[awaited as usize];
        for span in 0..SPANS {
            let watched = (spans(seconds) - span as f64).clamp(0.0, 1.0);
            let ends_here = came_back && watched > 0.0 && watched < 1.0;
            ended[span] += f64::from(u8::from(ends_here));
            reached[span] = (reached[span] - if ends_here { 0.0 } else { 1.0 - watched }).max(ended[span]);
        }
    }

    /// Per call, the waits of this kind that reach the first span.
    pub(super) fn waits_per_call(&self, awaited: Awaited) -> f64 {
        WAITS[awaited as usize].mean(self.waits[awaited as usize].reached[0], self.calls)
    }

    /// The chance that such a wait lasts this long.
    pub(super) fn outlasts(&self, awaited: Awaited, seconds: u64) -> f64 {
        let (waits, lasted) = (&self.waits[awaited as usize], spans(seconds));
        let stays = |span: usize| 1.0 - RETURNS[awaited as usize].mean(waits.ended[span], waits.reached[span]);
        (0..SPANS.min(lasted.ceil() as usize)).map(|span| stays(span).powf((lasted - span as f64).min(1.0))).product()
    }

    pub(super) fn growth(&self) -> f64 {
        GROWN.mean(self.grown, self.calls)
    }

    /// For how many calls a token is carried each time that it is written.
    pub(super) fn calls_per_write(&self) -> f64 {
        CARRIED.mean(self.carried, self.calls) / WRITTEN.mean(self.written, self.calls)
    }

    /// The tools and the system prompt of a session that is yet to be seen.
    pub(super) fn preamble(&self, agent: Agent) -> f64 {
        self.preamble.max(if agent == Agent::Codex { 19_000.0 } else { 40_000.0 })
    }

    pub fn compaction(&self, agent: Agent) -> Compaction {
        let [summary, afresh] = if agent == Agent::Codex { [2_500.0, 22_000.0] } else { [6_500.0, 13_000.0] };
        Compaction {
            summary: self.summary.beside(Prior(summary, USUAL_WEIGHT)),
            afresh: self.afresh.beside(Prior(afresh, USUAL_WEIGHT)),
            rewritten: self.rewritten.beside(Prior(afresh, USUAL_WEIGHT)),
            reread: self.reread.beside(REREAD),
            reread_calls: REREAD_CALLS,
        }
    }
}
