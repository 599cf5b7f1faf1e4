//! Plays each recorded call again, through the gateway's policy.

mod baseline;
mod bill;
mod blocks;
mod history;
mod sight;
mod spend;

use std::{collections::HashMap, io::Read, ops::ControlFlow, sync::Arc, time::Duration};

use forge_context::{Habits, Settings};
use forge_models::{Catalog, Model, Tokens, Usage, Usd};
use jiff::Timestamp;

use self::{baseline::Baseline, history::History};
use crate::transcript::{self, Call, Measure, Reading, Thread, Tree};
pub use spend::Breakdown;

/// The model that a recording is billed as, unless the caller names another.
pub const RECORDING_MODEL: &str = "claude-sonnet-4-6";
const UNNAMED_MODEL: &str = "(unknown)";
/// Threads of one file that are followed at once. One that has been idle for longer starts afresh.
const LIVE_THREADS: usize = 32;

/// One call, as it was and as it would have been.
#[derive(Clone, Debug)]
pub struct Played {
    pub thread: Arc<Thread>,
    /// The same for every copy of this reply, in any file.
    pub identity: u64,
    pub at: Timestamp,
    pub model: Arc<str>,
    pub usage: Usage,
    /// The transcript has no usage, so `usage` comes from the size of its text.
    pub estimated: bool,
    pub forge_prompt: Tokens,
    /// The reply used something that Forge had hidden, so an extra call is charged.
    pub refetched: bool,
    /// None for a model with no known price.
    pub money: Option<Money>,
}

#[derive(Clone, Debug)]
pub struct Money {
    pub cost: Usd,
    /// With `refetch` included.
    pub with_forge: Usd,
    pub refetch: Usd,
    pub breakdown: Breakdown,
    /// The part of `cost` that went on old results, by tool.
    pub stale: Vec<(Arc<str>, Usd)>,
}

struct Live {
    thread: usize,
    history: History,
    baseline: Baseline,
}

/// Stands for one user's gateway: what it learns of their pauses carries over from file to file.
pub struct Player<'a> {
    settings: &'a Settings,
    catalog: &'a Catalog,
    recording_model: &'a str,
    habits: Habits,
    models: HashMap<Arc<str>, Known>,
}

/// A model, as the policy is told of it.
struct Known {
    id: Arc<str>,
    /// Its `token_ratio` is 1, because the policy is handed counts that are the provider's already.
    model: Model,
    token_ratio: f64,
}

impl<'a> Player<'a> {
    pub fn new(settings: &'a Settings, catalog: &'a Catalog, recording_model: &'a str) -> Self {
        Self { settings, catalog, recording_model, habits: Habits::default(), models: HashMap::new() }
    }

    /// Plays one file, plain or compressed, handing each call to `visit` until it breaks.
    pub fn play(&mut self, input: impl Read, mut visit: impl FnMut(Played) -> ControlFlow<()>) -> Reading {
        let mut threads: Vec<Live> = Vec::new();
        transcript::read(input, |tree, call| {
            let thread = call.thread.number;
            let mut live = match threads.iter().rposition(|live| live.thread == thread) {
                Some(at) => threads.remove(at),
                None => Live { thread, history: History::default(), baseline: Baseline::default() },
            };
            let played = self.call(&mut live, tree, call);
            threads.drain(..threads.len().saturating_sub(LIVE_THREADS));
            threads.push(live);
            visit(played)
        })
    }

    fn call(&mut self, live: &mut Live, tree: &Tree, call: Call) -> Played {
        let id = match (call.measure, call.model.trim()) {
            (Measure::Unreported { .. }, _) => self.recording_model,
            (_, "") => UNNAMED_MODEL,
            (_, id) => id,
        };
        if !self.models.contains_key(id) {
            let model = self.catalog.model(id);
            let known =
                Known { id: id.into(), token_ratio: model.token_ratio, model: Model { token_ratio: 1.0, ..model } };
            self.models.insert(id.into(), known);
        }
        let Known { id, model, token_ratio } = &self.models[id];
        let now = Duration::from_secs(call.at.as_second().try_into().unwrap_or(0));
        let context = forge_context::Call {
            habits: self.habits,
            recall_tool: true,
            ..forge_context::Call::new(self.settings, model, now)
        };
        let usage = match call.measure {
            Measure::Reported(usage) => usage,
            Measure::Unreported { preamble } => live.baseline.usage(tree, &call, preamble, *token_ratio, &context),
        };
        let outcome = live.history.play(tree, &call, usage, *token_ratio, &context);
        outcome.gap.into_iter().for_each(|gap| self.habits.record(gap));
        let money = model.price.map(|price| {
            let refetch = outcome.refetch.map_or(Usd::ZERO, |usage| price.cost(&usage));
            Money {
                cost: price.cost(&usage),
                with_forge: price.cost(&outcome.usage) + refetch,
                refetch,
                breakdown: Breakdown::of(&price, &usage, outcome.resent),
                stale: outcome.stale.into_iter().map(|stale| stale.priced(&price, &usage)).collect(),
            }
        });
        Played {
            thread: call.thread,
            identity: call.identity,
            at: call.at,
            model: id.clone(),
            usage,
            estimated: matches!(call.measure, Measure::Unreported { .. }),
            forge_prompt: outcome.usage.prompt(),
            refetched: outcome.refetch.is_some(),
            money,
        }
    }
}
