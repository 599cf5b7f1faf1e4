//! The journal's calls, by session. An [`Activity`] is what one session has been doing.

use std::collections::HashMap;
use std::sync::Arc;

use forge_models::{Tokens, Usd};
use jiff::{SignedDuration, Timestamp};

use crate::calls::{Call, CallStatus, Calls};
use crate::web::html::*;

/// An agent that Forge did not start is taken to be gone after this much silence.
const SILENCE: SignedDuration = SignedDuration::from_mins(30);

pub struct Activity {
    /// The oldest first, and never none.
    pub calls: Vec<Arc<Call>>,
}

/// What the provider holds of a session's own conversation.
#[derive(Debug, PartialEq)]
pub enum Cache {
    Warm { left: SignedDuration, kept_alive: bool },
    Expired,
    Unused,
}

/// `None` until a call has been billed for one.
pub fn prompt(call: &Call) -> Option<Tokens> {
    call.charge.as_ref().map(|charge| charge.usage.prompt()).filter(|prompt| *prompt > Tokens::ZERO)
}

pub fn cost(call: &Call) -> Option<Usd> {
    call.charge.as_ref()?.cost
}

impl Activity {
    /// The latest to call first.
    pub fn all(calls: &Calls, wanted: impl Fn(&Call) -> bool) -> Vec<Self> {
        let (calls, mut places, mut all) = (calls.journal.latest(usize::MAX, wanted), HashMap::new(), Vec::new());
        for call in &calls {
            let place = *places.entry(call.session()).or_insert(all.len());
            all.resize_with(places.len(), || Self { calls: Vec::new() });
            all[place].calls.push(Arc::clone(call));
        }
        // A transcript's calls may be booked long after they were made.
        all.iter_mut().for_each(|activity| activity.calls.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id))));
        all.sort_by_key(|activity| std::cmp::Reverse(activity.last().time));
        all
    }

    pub fn last(&self) -> &Call {
        &self.calls[self.calls.len() - 1]
    }

    /// The billed calls of its own conversation or, if it has had none yet, all that were billed.
    pub fn main(&self) -> impl DoubleEndedIterator<Item = &Call> {
        let billed =
            || self.calls.iter().map(|call| &**call).filter(|call| prompt(call).is_some() && !call.hints.compaction);
        let has_main = billed().any(|call| call.is_main);
        billed().filter(move |call| call.is_main || !has_main)
    }

    pub fn is_working(&self) -> bool {
        self.calls.iter().any(|call| call.outcome == CallStatus::Pending)
    }

    pub fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.last().time) < SILENCE
    }

    pub fn context(&self) -> Option<Tokens> {
        self.main().next_back().and_then(prompt)
    }

    pub fn cache(&self, now: Timestamp) -> Cache {
        let Some((last, lifetime)) = self.main().next_back().and_then(|call| Some((call, call.cached_for?))) else {
            return Cache::Unused;
        };
        let renews = |call: &&Arc<Call>| call.hints.keep_alive && call.conversation == last.conversation;
        let renewed =
            self.calls.iter().filter(renews).rfind(|call| call.outcome == CallStatus::Ok && call.time >= last.time);
        match lifetime - now.duration_since(renewed.map_or(last.time, |call| call.time)) {
            left if left.is_positive() => Cache::Warm { left: left.min(lifetime), kept_alive: renewed.is_some() },
            _ => Cache::Expired,
        }
    }

    /// The mean cost of a turn and of a call, if any has a price. A turn ends with a reply that asks for no tool.
    pub fn means(&self) -> Option<(Usd, Usd)> {
        let costs: Vec<_> = self.calls.iter().filter_map(|call| cost(call)).collect();
        let is_mid_turn = self.main().next_back()?.calls_tool;
        let turns = self.main().filter(|call| !call.calls_tool).count() + usize::from(is_mid_turn);
        let per = |count: usize| costs.iter().copied().sum::<Usd>().times(1.0 / count as f64);
        (!costs.is_empty()).then(|| (per(turns), per(costs.len())))
    }

    pub fn series(&self) -> Series {
        let size = |call: &Call| prompt(call).map(|forge| Pair { direct: forge + call.removed_tokens, forge });
        Series { calls: (1..).zip(self.main().filter_map(size)).collect(), ..Series::default() }
    }
}
