//! Adds up played calls, counting each reply once.
//!
//! A [`Tally`] takes the calls and gives a [`Summary`], made of [`Totals`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use derive_more::AddAssign;
use forge_context::{Levers, Login};
use forge_models::{Effort, Tokens, Usage, Usd};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::{Breakdown, Played, Record, Thread};

/// How many of the dearest conversations keep the size of each call, and the most sizes that one keeps.
const CHARTED: usize = 6;
const MOST_SIZES: usize = 600;
/// The most effort at which routing starts a turn.
pub const EFFORT_CAP: Effort = Effort::High;

/// The sum of some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign)]
pub struct Totals {
    pub calls: u64,
    pub unpriced_calls: u64,
    pub usage: Usage,
    pub refetches: u64,
    pub compactions: u64,
    pub keep_alives: u64,
    pub saved_by: Levers,
    cost: Usd,
}

impl Totals {
    pub(crate) fn of_call(usage: Usage, cost: Option<Usd>) -> Self {
        let (unpriced_calls, cost) = (cost.is_none().into(), cost.unwrap_or_default());
        Self { calls: 1, unpriced_calls, usage, cost, ..Self::default() }
    }

    /// What the priced calls cost, if there were any.
    pub fn cost(&self) -> Option<Usd> {
        (self.calls > self.unpriced_calls).then_some(self.cost)
    }

    pub fn with_forge(&self) -> Option<Usd> {
        self.cost().map(|cost| cost - self.saved_by.total())
    }

    pub fn saved(&self) -> Option<Usd> {
        self.cost().map(|_| self.saved_by.total())
    }
}

/// The prompt of one call, which is counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub call: u64,
    pub direct: Tokens,
    pub with_forge: Tokens,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    /// The number that the caller gave its file.
    pub file: usize,
    pub thread: Arc<Thread>,
    pub started: Timestamp,
    pub models: Vec<Arc<str>>,
    pub totals: Totals,
    /// Kept for the dearest conversations only, and sampled evenly in a long one.
    pub sizes: Vec<Size>,
}

impl Conversation {
    fn add(&mut self, Played { call, totals, model, forge_prompt, .. }: &Played) {
        self.sizes.push(Size { call: self.totals.calls + 1, direct: call.usage.prompt(), with_forge: *forge_prompt });
        self.totals += *totals;
        self.thread = call.thread.clone();
        if !self.models.contains(model) {
            self.models.push(model.clone());
        }
    }
}

/// How many calls were played as on each kind of login.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Logins {
    pub key: u64,
    pub subscription: u64,
    /// With no sign of either, a call gets only what a subscription would.
    pub unknown: u64,
}

/// The calls that ran above [`EFFORT_CAP`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AboveCap {
    pub totals: Totals,
    /// The part of their cost that effort bears on most.
    pub output_cost: Usd,
    /// Among this many whose effort is recorded.
    pub of_calls: u64,
}

/// All that a replay found.
#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub totals: Totals,
    pub refetch_cost: Usd,
    /// Calls whose usage was estimated from their size.
    pub estimated_calls: u64,
    pub repeated_replies: u64,
    pub breakdown: Breakdown,
    /// What it cost to keep sending old results, by tool.
    pub stale: BTreeMap<Arc<str>, Usd>,
    pub models: BTreeMap<Arc<str>, Totals>,
    pub agents: BTreeMap<String, Totals>,
    /// By the folder that the agent worked in.
    pub projects: BTreeMap<String, Totals>,
    pub logins: Logins,
    pub above_cap: AboveCap,
    /// Calls of histories that Forge or the agent had shortened already.
    pub already_shortened: u64,
    /// What the tools and system prompts cost, and their sum over the priced calls.
    pub preamble_cost: Usd,
    pub preamble_tokens: Tokens,
    /// What misses that no pause explains would still cost with Forge.
    pub misses_left: Usd,
    /// By the local hour.
    pub hours: BTreeMap<DateTime, Totals>,
    /// The dearest first.
    pub conversations: Vec<Conversation>,
}

impl Summary {
    /// The size of the tools and the system prompt in a priced call.
    pub fn mean_preamble(&self) -> Tokens {
        Tokens(self.preamble_tokens.0 / (self.totals.calls - self.totals.unpriced_calls).max(1))
    }
}

/// Takes calls file by file. A reply that is in several files belongs to the first that has its own record of it.
pub struct Tally {
    zone: TimeZone,
    since: Timestamp,
    summary: Summary,
    seen: HashSet<u64>,
    /// By file and thread: echoes whose own record may yet come, and the calls that follow them.
    waiting: BTreeMap<(usize, usize), Vec<Played>>,
    conversations: BTreeMap<(usize, usize), Conversation>,
}

impl Tally {
    /// Calls before `since` are left out.
    pub fn new(zone: TimeZone, since: Option<Timestamp>) -> Self {
        let (summary, seen, waiting, conversations) = Default::default();
        Self { zone, since: since.unwrap_or(Timestamp::MIN), summary, seen, waiting, conversations }
    }

    pub fn add(&mut self, file: usize, played: &Played) {
        let (call, thread) = (&played.call, (file, played.call.thread.number));
        let is_new = match call.record {
            _ if call.at < self.since => return,
            Record::Own => self.seen.insert(call.identity),
            Record::Echo => !self.seen.contains(&call.identity),
            Record::Inherited => false,
        };
        if !is_new {
            self.summary.repeated_replies += 1;
        } else if call.record == Record::Echo || self.waiting.contains_key(&thread) {
            self.waiting.entry(thread).or_default().push(played.clone());
        } else {
            self.count(file, played);
        }
    }

    fn count(&mut self, file: usize, played: &Played) {
        let (summary, Played { call, totals, breakdown, .. }) = (&mut self.summary, played);
        summary.totals += *totals;
        let mut own = Totals { usage: played.lines[0].usage, ..*totals };
        for other in &played.lines[1..] {
            let its = Totals::of_call(other.usage, totals.cost().and(other.cost));
            *summary.models.entry(other.model.as_str().into()).or_default() += its;
            own.cost -= its.cost;
        }
        *summary.models.entry(played.model.clone()).or_default() += own;
        *summary.agents.entry(call.thread.agent.clone()).or_default() += *totals;
        *summary.projects.entry(call.thread.folder.clone()).or_default() += *totals;
        if totals.cost().is_some() {
            let time = self.zone.to_datetime(call.at);
            *summary.hours.entry(time.date().at(time.hour(), 0, 0, 0)).or_default() += *totals;
        }
        *match played.login {
            Login::Key => &mut summary.logins.key,
            Login::Subscription => &mut summary.logins.subscription,
            Login::Unknown => &mut summary.logins.unknown,
        } += 1;
        summary.above_cap.of_calls += u64::from(call.effort.is_some());
        if call.effort > Some(EFFORT_CAP) {
            summary.above_cap.totals += *totals;
            summary.above_cap.output_cost += breakdown.output;
        }
        summary.estimated_calls += u64::from(call.left_out.is_some());
        summary.already_shortened += u64::from(played.already_shortened);
        summary.preamble_tokens += played.preamble.0;
        summary.preamble_cost += played.preamble.1;
        let left = played.forge_prompt.as_f64() / call.usage.prompt().as_f64().max(1.0);
        summary.misses_left += breakdown.other_rebuilds.times(left.min(1.0));
        summary.refetch_cost += played.refetch;
        summary.breakdown += *breakdown;
        for (tool, cost) in &played.stale {
            *summary.stale.entry(tool.clone()).or_default() += *cost;
        }
        let new = || Conversation { file, started: call.at, ..Conversation::default() };
        self.conversations.entry((file, call.thread.number)).or_insert_with(new).add(played);
    }

    pub fn finish(mut self) -> Summary {
        for ((file, _), calls) in std::mem::take(&mut self.waiting) {
            for played in calls {
                match played.call.record == Record::Own || self.seen.insert(played.call.identity) {
                    true => self.count(file, &played),
                    false => self.summary.repeated_replies += 1,
                }
            }
        }
        let mut conversations = Vec::from_iter(self.conversations.into_values());
        conversations.sort_by_key(|Conversation { totals, .. }| Reverse((totals.cost, totals.usage.total())));
        for (rank, Conversation { sizes, .. }) in conversations.iter_mut().enumerate() {
            let stride = sizes.len().div_ceil(MOST_SIZES).next_power_of_two();
            *sizes = sizes.iter().step_by(stride).filter(|_| rank < CHARTED).copied().collect();
        }
        Summary { conversations, ..self.summary }
    }
}
