//! What a call is expected to cost, beyond the prompt that the policy forecasts, and the most that it can.

use std::num::NonZeroUsize;

use forge_models::{Model, Tokens, Usage, Usd};
use lru::LruCache;
use parking_lot::Mutex;

use crate::ledger::Expected;

const PROJECTS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MODELS: NonZeroUsize = NonZeroUsize::new(32).unwrap();
/// Until a model has answered in a project.
const USUAL_OUTPUT: Tokens = Tokens(500);
/// For a request that sets no limit.
const LONGEST_OUTPUT: Tokens = Tokens(128_000);
/// How far a prompt's real size may pass its forecast.
const PROMPT_MARGIN: f64 = 1.25;
/// The weight of the newest call in a running mean.
const NEWEST_WEIGHT: f64 = 0.2;
/// What is left of the dearest call's cost after each later call.
const FADING: f64 = 0.98;

pub struct Expectations(Mutex<LruCache<String, Seen>>);

/// In one project.
struct Seen {
    /// By model: the output, and the input that the forecast missed.
    means: LruCache<String, Usage>,
    /// It covers what no request shows, such as surcharges and the input of the provider's own tools.
    dearest: Usd,
}

impl Default for Expectations {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(PROJECTS)))
    }
}

impl Expectations {
    /// `limit` is the request's own limit on output.
    pub fn cost(&self, project: &str, model: &Model, prompt: Usage, limit: Option<Tokens>) -> Expected {
        let seen = self.0.lock().get_mut(project).map(|seen| (seen.means.get(&model.name).copied(), seen.dearest));
        let ((mean, dearest), longest) = (seen.unwrap_or_default(), limit.unwrap_or(LONGEST_OUTPUT));
        let beyond = mean.unwrap_or(Usage { output: USUAL_OUTPUT.min(longest), ..Usage::default() });
        let (price, whole) = (model.price_or_guess(), (prompt + beyond).prompt().times(PROMPT_MARGIN));
        let rates = price.at(whole);
        let uncached = rates.input.max(rates.cache_write_long).of(whole) + rates.output.of(longest);
        let likely = price.cost(&(prompt + beyond));
        Expected { likely, worst: uncached.max(dearest).max(likely) }
    }

    pub fn learn(&self, project: &str, model: &Model, forecast: &Usage, actual: &Usage) {
        // A prompt of which nothing was known, as a plugin's first, says nothing of what forecasts miss.
        let missed = if forecast.prompt() == Tokens::ZERO { Tokens::ZERO } else { actual.prompt() - forecast.prompt() };
        let newest = Usage { input: missed, output: actual.output, ..Usage::default() };
        let mut all = self.0.lock();
        let seen =
            all.get_or_insert_mut(project.to_owned(), || Seen { means: LruCache::new(MODELS), dearest: Usd::ZERO });
        seen.dearest = seen.dearest.times(FADING).max(model.price_or_guess().cost(actual));
        let mean = seen.means.get_or_insert_mut(model.name.clone(), || newest);
        let blend = |old: Tokens, new: Tokens| old.times(1.0 - NEWEST_WEIGHT) + new.times(NEWEST_WEIGHT);
        (mean.input, mean.output) = (blend(mean.input, newest.input), blend(mean.output, newest.output));
    }
}
