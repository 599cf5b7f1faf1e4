//! Where an agent's work stands, in the few figures that its pauses and its next compaction are priced by.

use serde::{Deserialize, Serialize};

use crate::{NEW_HISTORY_TOKENS, REREAD_TOKENS, habits::Awaited};

/// The history that an agent is back at soon after a compaction.
pub(super) const AFRESH: f64 = (NEW_HISTORY_TOKENS.0 + REREAD_TOKENS.0) as f64;
/// How many calls the user's usual growth weighs against this history's own.
const USUAL_GROWTH_CALLS: f64 = 5.0;

/// Sizes are the provider's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Course {
    /// The turns that summaries stand for.
    pub earlier_turns: u32,
    /// The tools and the system prompt, and Forge's own count of them.
    pub preamble: f64,
    pub head: f64,
    /// What was read even from a cold cache, because the user's other sessions keep it.
    pub shared: f64,
    /// What is cached for longer than the rest of the prompt.
    pub lasting: f64,
    /// The last prompt, and the reply to it.
    pub prompt: f64,
    pub reply: f64,
    /// What masks would take out if that cost no rewrite.
    pub maskable: f64,
    pub awaits: Awaited,
    pub debugging: bool,
    /// The last call committed or published its work.
    pub finished: bool,
    /// Pauses in a row after which the cache missed in spite of keep-alives.
    pub vain_pauses: u32,
}

impl Course {
    /// What the next prompt holds at the least.
    pub fn size(&self) -> f64 {
        self.prompt + self.reply
    }

    /// Tokens a call, less what masks take out again.
    pub fn growth(&self, turns: u32, usual: f64) -> f64 {
        let start = self.preamble + if self.earlier_turns > 0 { AFRESH } else { 0.0 };
        ((self.prompt - start).max(0.0) + usual * USUAL_GROWTH_CALLS) / (f64::from(turns) + USUAL_GROWTH_CALLS)
    }

    /// The preamble is best measured beside few messages, so after the first call only its changes are added.
    pub fn measure_preamble(&mut self, head: f64, measured: f64, ratio: f64) {
        let known = if self.preamble > 0.0 { self.preamble + (head - self.head) * ratio } else { measured };
        (self.preamble, self.head) = (known.max(0.0).round(), head);
    }
}
