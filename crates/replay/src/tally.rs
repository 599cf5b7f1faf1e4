//! Adds up played calls, counting each reply once.
//!
//! A [`Tally`] takes the calls and gives a [`Summary`], made of [`Totals`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    ops::AddAssign,
    sync::Arc,
};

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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.unpriced_calls += other.unpriced_calls;
        self.usage += other.usage;
        self.refetches += other.refetches;
        self.compactions += other.compactions;
        self.keep_alives += other.keep_alives;
        self.saved_by += other.saved_by;
        self.cost += other.cost;
    }
}

impl Totals {
    fn add(&mut self, call: &Played) {
        *self += Self::of(call);
    }

    fn of(call: &Played) -> Self {
        let (cost, saved_by) = call.money.as_ref().map(|money| (money.cost, money.saved)).unwrap_or_default();
        Self {
            calls: 1,
            unpriced_calls: call.money.is_none().into(),
            usage: call.usage + call.others.iter().map(|other| other.usage).sum(),
            refetches: call.refetched.into(),
            compactions: call.compacted.into(),
            keep_alives: call.keep_alives,
            saved_by,
            cost,
        }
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

#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    /// The number that the caller gave its file.
    pub file: usize,
    pub thread: Arc<Thread>,
    pub started: Timestamp,
    pub models: Vec<Arc<str>>,
    pub totals: Totals,
    /// Kept for the dearest conversations only, and sampled evenly in a long one.
    pub sizes: Vec<Size>,
    stride: u64,
}

impl Conversation {
    fn add(&mut self, call: &Played) {
        if self.totals.calls.is_multiple_of(self.stride) {
            let size = Size { call: self.totals.calls + 1, direct: call.prompt, with_forge: call.forge_prompt };
            self.sizes.push(size);
        }
        if self.sizes.len() > MOST_SIZES {
            self.stride *= 2;
            self.sizes.retain(|size| (size.call - 1).is_multiple_of(self.stride));
        }
        self.totals.add(call);
        self.thread = call.thread.clone();
        if !self.models.contains(&call.model) {
            self.models.push(call.model.clone());
        }
    }

    fn rank(&self) -> Reverse<(Usd, Tokens)> {
        Reverse((self.totals.cost, self.totals.usage.total()))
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
    /// Each conversation's place in the summary, by file and thread.
    places: HashMap<(usize, usize), usize>,
}

impl Tally {
    /// Calls before `since` are left out.
    pub fn new(zone: TimeZone, since: Option<Timestamp>) -> Self {
        Self {
            zone,
            since: since.unwrap_or(Timestamp::MIN),
            summary: Summary::default(),
            seen: HashSet::new(),
            waiting: BTreeMap::new(),
            places: HashMap::new(),
        }
    }

    pub fn add(&mut self, file: usize, call: &Played) {
        if call.at < self.since {
            return;
        }
        let is_new = match call.record {
            Record::Own => self.seen.insert(call.identity),
            Record::Echo => !self.seen.contains(&call.identity),
            Record::Inherited => false,
        };
        let thread = (file, call.thread.number);
        if !is_new {
            self.summary.repeated_replies += 1;
        } else if call.record == Record::Echo || self.waiting.contains_key(&thread) {
            self.waiting.entry(thread).or_default().push(call.clone());
        } else {
            self.count(file, call);
        }
    }

    fn count(&mut self, file: usize, call: &Played) {
        let summary = &mut self.summary;
        summary.totals.add(call);
        summary.estimated_calls += u64::from(call.estimated);
        let mut own = Totals { usage: call.usage, ..Totals::of(call) };
        for other in &call.others {
            let cost = call.money.as_ref().and(other.cost);
            let (usage, unpriced_calls, cost) = (other.usage, cost.is_none().into(), cost.unwrap_or_default());
            *summary.models.entry(other.model.as_str().into()).or_default() +=
                Totals { calls: 1, unpriced_calls, usage, cost, ..Totals::default() };
            own.cost -= cost;
        }
        *summary.models.entry(call.model.clone()).or_default() += own;
        summary.agents.entry(call.thread.agent.clone()).or_default().add(call);
        summary.projects.entry(call.thread.folder.clone()).or_default().add(call);
        *match call.login {
            Login::Key => &mut summary.logins.key,
            Login::Subscription => &mut summary.logins.subscription,
            Login::Unknown => &mut summary.logins.unknown,
        } += 1;
        summary.above_cap.of_calls += u64::from(call.effort.is_some());
        if call.effort > Some(EFFORT_CAP) {
            summary.above_cap.totals.add(call);
            summary.above_cap.output_cost += call.money.as_ref().map_or(Usd::ZERO, |money| money.breakdown.output);
        }
        summary.already_shortened += u64::from(call.already_shortened);
        if let Some(money) = &call.money {
            summary.preamble_cost += money.preamble;
            summary.preamble_tokens += call.preamble;
            let left = call.forge_prompt.as_f64() / call.prompt.as_f64().max(1.0);
            summary.misses_left += money.breakdown.other_rebuilds.times(left.min(1.0));
            summary.refetch_cost += money.refetch;
            summary.breakdown += money.breakdown;
            for (tool, cost) in &money.stale {
                *summary.stale.entry(tool.clone()).or_default() += *cost;
            }
            let time = self.zone.to_datetime(call.at);
            summary.hours.entry(time.date().at(time.hour(), 0, 0, 0)).or_default().add(call);
        }
        let place = *self.places.entry((file, call.thread.number)).or_insert_with(|| {
            summary.conversations.push(Conversation {
                file,
                thread: call.thread.clone(),
                started: call.at,
                models: Vec::new(),
                totals: Totals::default(),
                sizes: Vec::new(),
                stride: 1,
            });
            summary.conversations.len() - 1
        });
        summary.conversations[place].add(call);
    }

    pub fn finish(mut self) -> Summary {
        for ((file, _), calls) in std::mem::take(&mut self.waiting) {
            for call in calls {
                if call.record == Record::Own || self.seen.insert(call.identity) {
                    self.count(file, &call);
                } else {
                    self.summary.repeated_replies += 1;
                }
            }
        }
        self.summary.conversations.sort_by_key(Conversation::rank);
        for conversation in self.summary.conversations.iter_mut().skip(CHARTED) {
            conversation.sizes = Vec::new();
        }
        self.summary
    }
}
