//! Adds up played calls, counting each reply once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use forge_context::Levers;
use forge_models::{Tokens, Usage, Usd};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::{Breakdown, Played, Thread};

/// How many of the dearest conversations keep the size of each call, and the most sizes that one keeps.
const CHARTED: usize = 6;
const MOST_SIZES: usize = 600;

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

impl Totals {
    fn add(&mut self, call: &Played) {
        self.calls += 1;
        self.usage += call.usage;
        self.refetches += u64::from(call.refetched);
        self.compactions += u64::from(call.compacted);
        self.keep_alives += call.keep_alives;
        match &call.money {
            Some(money) => {
                self.cost += money.cost;
                self.saved_by += money.saved;
            }
            None => self.unpriced_calls += 1,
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
            let size = Size { call: self.totals.calls + 1, direct: call.usage.prompt(), with_forge: call.forge_prompt };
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
    /// The calls that were played as on an API key, on a subscription, and on neither for want of a sign.
    pub logins: [u64; 3],
    /// Calls whose old results had been hidden already.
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

/// Takes calls file by file. A reply that is in several files belongs to the first.
pub struct Tally {
    zone: TimeZone,
    since: Timestamp,
    summary: Summary,
    seen: HashSet<u64>,
    /// Each conversation's place in the summary, by file and thread.
    places: HashMap<(usize, usize), usize>,
}

impl Tally {
    /// Calls before `since` are left out.
    pub fn new(zone: TimeZone, since: Option<Timestamp>) -> Self {
        Self { zone, since: since.unwrap_or(Timestamp::MIN), summary: Summary::default(), seen: HashSet::new(), places: HashMap::new() }
    }

    pub fn add(&mut self, file: usize, call: &Played) {
        let summary = &mut self.summary;
        if call.at < self.since {
            return;
        }
        if !self.seen.insert(call.identity) {
            summary.repeated_replies += 1;
            return;
        }
        summary.totals.add(call);
        summary.estimated_calls += u64::from(call.estimated);
        summary.models.entry(call.model.clone()).or_default().add(call);
        summary.agents.entry(call.thread.agent.clone()).or_default().add(call);
        summary.projects.entry(call.thread.folder.clone()).or_default().add(call);
        summary.logins[call.login as usize] += 1;
        summary.already_shortened += u64::from(call.already_shortened);
        if let Some(money) = &call.money {
            summary.preamble_cost += money.preamble;
            summary.preamble_tokens += call.preamble;
            let left = call.forge_prompt.as_f64() / call.usage.prompt().as_f64().max(1.0);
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
        self.summary.conversations.sort_by_key(Conversation::rank);
        for conversation in self.summary.conversations.iter_mut().skip(CHARTED) {
            conversation.sizes = Vec::new();
        }
        self.summary
    }
}
