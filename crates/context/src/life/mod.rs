//! The levers that edit no history: when an agent compacts, and how its cache is kept through a pause.
//!
//! A [`Life`] is one agent's conversation, through all its compactions. An [`Event`] goes in and [`Actions`] come out.
//! It needs only each call's usage, so the gateway, the plugins, transcripts and `replay` drive it alike. It sets no
//! timer, and all that it knows is in its serialised form and in the user's [`Habits`].

mod abilities;
mod answer;
mod baseline;
mod compaction;
mod habits;
mod rereads;
mod upkeep;

use std::time::Duration;

pub use abilities::{Abilities, Agent, CLAUDE_CODE_WINDOW, Login, Steering};
pub(crate) use answer::Seen;
pub use answer::{Answer, Purpose, written_for};
pub use baseline::{Baseline, Terms, cached};
pub use compaction::Thresholds;
use forge_models::{Tokens, Usage, Usd};
use forge_wire::Ttl;
pub use habits::{Compaction, Habits};
pub use rereads::Fetched;
use serde::{Deserialize, Serialize};

use self::{habits::Awaited, upkeep::MARGIN};
use crate::{CallContext, Levers, Technique, surprises::SHORTFALL};

/// A keep-alive that is billed more output than this was taken for a request to reply.
const SILENT_OUTPUT: Tokens = Tokens(16);
/// An agent's own count that is lower by this share is of another history than the one that Forge knows.
const TOLERANCE: f64 = 0.1;

/// Sizes are the provider's counts, and times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Life {
    /// The calls of its work, and when the last was made.
    calls: u32,
    at: u64,
    /// That call's prompt and reply, and what masks took out of the prompt.
    prompt: f64,
    reply: f64,
    hidden: f64,
    /// What they would take out if that cost no rewrite.
    maskable: f64,
    /// The tools and the system prompt, and how much of them the user's other sessions keep cached.
    preamble: f64,
    shared: f64,
    /// The calls of this history, and its first prompt if that came from a summary.
    opening: (u32, Option<f64>),
    phase: Phase,
    /// What Forge has added to the new history.
    notes: f64,
    /// Those that Forge chose.
    compactions: u32,

    /// None if no call is to come.
    awaits: Option<Awaited>,
    /// It has gone on after a pause that the short lifetime does not outlast.
    has_returned: bool,
    /// The prompt is cached for `lifetime` from `renewed`.
    ttl: Ttl,
    lifetime: u64,
    renewed: u64,
    /// Forge asked for that lifetime.
    lengthened: bool,
    /// How many more this pause is worth.
    keep_alives: u32,
    /// The moment before the cache expires is yet to be weighed for a compaction.
    may_compact_idle: bool,
    /// The last keep-alive found nothing to renew.
    renewal_missed: bool,
    /// Pauses in a row after which the cache missed in spite of Forge.
    vain_pauses: u32,
    stood_down: Vec<Technique>,

    baseline: Baseline,
    rereads: rereads::Rereads,
    spent: Usd,
    saved: Usd,
}

/// How a compaction stands. It is `extra` if the agent would not make it without Forge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Working,
    /// Forge has asked for one.
    Due,
    Begun {
        extra: bool,
    },
    /// The summary's prompt had `added` beyond the last call's, and `missed` the cache.
    Summarised {
        extra: bool,
        added: f64,
        missed: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The agent is about to call, and can compact first. `tokens` is the size of its history by its own count.
    Asked { tokens: Option<Tokens> },
    /// A call is on its way.
    Calling,
    /// [`CallContext::now`] is when the request was sent.
    Answered(Answer<'a>),
    /// [`Actions::wake_at`] has come.
    Woken,
    /// The keep-alive was billed this, or was not answered.
    KeptWarm(Option<Usage>),
    /// The agent has begun to compact.
    Compacting { by_user: bool },
    /// Its history now starts from a summary.
    Compacted,
    /// It has been given notes of this size.
    Noted(Tokens),
    /// It has exited, or cleared its history.
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Actions {
    /// Have the agent compact now.
    pub compact: bool,
    /// Send a keep-alive now.
    pub keep_warm: bool,
    /// Give the agent its notes.
    pub notes: bool,
    /// The cache lifetime for the next call, in place of the agent's own.
    pub lifetime: Option<Ttl>,
    /// In place of any earlier time. With none, a request that is held for keep-alives can be dropped.
    pub wake_at: Option<Duration>,
    /// Why the agent should compact, or why not.
    pub reason: Option<String>,
    /// What this event saved, against the agent without Forge.
    pub saved: Levers,
    /// Whether the call read the last prompt from the cache, if it should have.
    pub cache_held: Option<bool>,
    /// What stood down and why, for the user.
    pub notices: Vec<String>,
}

/// What the edits to a request must know of the life that it is part of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Course {
    pub(crate) lengthens: bool,
    /// When the last prompt was sent, and when it was last renewed.
    pub(crate) renewal: (u64, u64),
}

impl Life {
    pub fn handle(&mut self, event: Event<'_>, call: &CallContext<'_>, habits: &mut Habits) -> Actions {
        let mut out = Actions::default();
        match event {
            Event::Asked { tokens } => self.asked(tokens, call, habits, &mut out),
            Event::Calling => self.stop_waking(),
            Event::Answered(answer) => {
                self.answered(&answer, call, habits, &mut out);
                let is_long = self.size() >= self.preamble + call.settings.least_room.as_f64();
                let rests = self.awaits == Some(Awaited::User) && self.phase == Phase::Working;
                self.may_compact_idle = is_long && rests && call.abilities.steering == Steering::Obeys;
            }
            // After the machine has slept, a keep-alive would pay to write the prompt again.
            Event::Woken if !self.is_warm(call.now) => self.stop_waking(),
            Event::Woken if self.wake_at().is_none_or(|due| call.now < due) => {}
            Event::Woken if self.keep_alives > 0 && self.keep_alives(call, habits) > 0 => out.keep_warm = true,
            Event::Woken => {
                if self.may_compact_idle {
                    self.decide(self.weigh(call, habits, true), &mut out);
                }
                self.stop_waking();
            }
            Event::KeptWarm(usage) => self.kept_warm(usage, call, &mut out),
            Event::Compacting { .. } if matches!(self.phase, Phase::Summarised { .. }) => {}
            Event::Compacting { by_user } => {
                self.phase = Phase::Begun { extra: self.phase == Phase::Due || !by_user && self.is_extra(call) };
                self.stop_waking();
            }
            Event::Compacted => {
                if matches!(self.phase, Phase::Working | Phase::Due) {
                    self.phase = Phase::Begun { extra: self.is_extra(call) };
                }
                self.stop_waking();
                out.notes = true;
            }
            Event::Noted(tokens) => self.notes = tokens.as_f64(),
            Event::Ended => {
                self.end_wait(call, habits, false);
                self.stop_waking();
            }
        }
        (out.lifetime, out.wake_at) = (self.lengthens(call, habits).then_some(Ttl::Long), self.wake_at());
        out
    }

    fn asked(&mut self, tokens: Option<Tokens>, call: &CallContext<'_>, habits: &Habits, out: &mut Actions) {
        let size = tokens.map_or(self.size(), Tokens::as_f64);
        if matches!(self.phase, Phase::Summarised { .. }) || size < self.size() * (1.0 - TOLERANCE) {
            out.reason = Some("Forge has not seen a call with this history.".to_owned());
        } else if matches!(self.phase, Phase::Begun { .. }) {
            out.reason = Some("The agent has just compacted.".to_owned());
        } else if call.abilities.steering == Steering::Asks && self.is_full(size, call, habits) {
            (out.compact, out.reason) = (true, Some("The history is near the agent's limit.".to_owned()));
        } else {
            self.decide(self.weigh(call, habits, false), out);
        }
    }

    fn decide(&mut self, reason: Result<String, String>, out: &mut Actions) {
        (out.compact, self.phase) = if reason.is_ok() { (true, Phase::Due) } else { (false, Phase::Working) };
        if out.compact {
            self.stop_waking();
        }
        out.reason = Some(reason.unwrap_or_else(|objection| objection));
    }

    /// All that a keep-alive cost is a loss until the agent comes back.
    fn kept_warm(&mut self, usage: Option<Usage>, call: &CallContext<'_>, out: &mut Actions) {
        let Some(usage) = usage else { return self.stop_waking() };
        let cost = call.model.price_or_guess().cost(&usage);
        (out.saved.keep_alive, self.spent, self.saved) = (-cost, self.spent + cost, self.saved - cost);
        // The agent may have come back meanwhile.
        if self.wake_at().is_some_and(|due| due <= call.now) {
            (self.renewed, self.keep_alives) = (call.now.as_secs(), self.keep_alives.saturating_sub(1));
            // Any call may miss, and one that does has written the prompt again.
            let missed = usage.cache_read.as_f64() < SHORTFALL * self.prompt;
            if std::mem::replace(&mut self.renewal_missed, missed) && missed {
                self.stand_down(Technique::KeepAlive, "two in a row found nothing to renew", out);
            } else if usage.output > SILENT_OUTPUT {
                self.stand_down(Technique::KeepAlive, "one was answered in full", out);
            }
        }
    }

    fn stand_down(&mut self, technique: Technique, why: &str, out: &mut Actions) {
        out.notices.extend(technique.stand_down(&mut self.stood_down, why));
        self.keep_alives = 0;
    }

    fn end_wait(&mut self, call: &CallContext<'_>, habits: &mut Habits, came_back: bool) {
        if let Some(awaited) = self.awaits.take() {
            habits.end_wait(awaited, call.now.as_secs().saturating_sub(self.at), came_back);
        }
    }

    fn stop_waking(&mut self) {
        (self.keep_alives, self.may_compact_idle) = (0, false);
    }

    fn wake_at(&self) -> Option<Duration> {
        let due = Duration::from_secs((self.renewed + self.lifetime).saturating_sub(MARGIN));
        (self.keep_alives > 0 || self.may_compact_idle).then_some(due)
    }

    /// What may be spent on a saving that may never come, in input tokens: the savings so far, and `stake` of the cost.
    fn means(&self, stake: f64, call: &CallContext<'_>) -> f64 {
        let million = call.model.price_or_guess().input.of(Tokens(1_000_000));
        1e6 * (self.saved.max(Usd::ZERO) + self.spent.times(stake)).dollars() / million.dollars()
    }

    /// What the next prompt holds at the least.
    fn size(&self) -> f64 {
        self.prompt + self.reply
    }

    pub fn is_warm(&self, now: Duration) -> bool {
        self.calls > 0 && now.as_secs() <= self.renewed + self.lifetime
    }

    pub fn course(&self, call: &CallContext<'_>, habits: &Habits) -> Course {
        Course { lengthens: self.lengthens(call, habits), renewal: (self.at, self.renewed) }
    }

    pub fn calls(&self) -> u32 {
        self.calls
    }

    /// Against the agent without Forge.
    pub fn saved(&self) -> Usd {
        self.saved
    }

    /// How many compactions Forge has chosen.
    pub fn compactions(&self) -> u32 {
        self.compactions
    }

    /// How long the provider is taken to keep the last prompt, if it does.
    pub fn cache_lifetime(&self) -> Option<Duration> {
        (self.lifetime > 0).then(|| Duration::from_secs(self.lifetime))
    }
}
