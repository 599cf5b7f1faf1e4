//! What a call is expected to cost, beyond the prompt that the policy forecasts.

use std::num::NonZeroUsize;

use forge_models::{Model, Tokens, Usage, Usd};
use lru::LruCache;
use parking_lot::Mutex;

const MODELS: NonZeroUsize = NonZeroUsize::new(512).unwrap();
/// Until a model has answered in a project.
const USUAL_OUTPUT: Tokens = Tokens(500);
/// The weight of the newest call in a running mean.
const NEWEST_WEIGHT: f64 = 0.2;

/// Running means by project and model: the output, and the input that the forecast missed.
pub struct Expectations(Mutex<LruCache<(String, String), Usage>>);

impl Default for Expectations {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MODELS)))
    }
}

impl Expectations {
    /// Nothing for a model with no price. `limit` is the request's own limit on output.
    pub fn cost(&self, project: &str, model: &Model, prompt: Usage, limit: Option<Tokens>) -> Usd {
        let known = self.0.lock().get(&(project.to_owned(), model.name.clone())).copied();
        let beyond =
            known.unwrap_or(Usage { output: USUAL_OUTPUT.min(limit.unwrap_or(USUAL_OUTPUT)), ..Usage::default() });
        model.price.map(|price| price.cost(&(prompt + beyond))).unwrap_or_default()
    }

    pub fn learn(&self, project: &str, model: &Model, forecast: &Usage, actual: &Usage) {
        let newest = Usage { input: actual.prompt() - forecast.prompt(), output: actual.output, ..Usage::default() };
        let mut means = self.0.lock();
        let mean = means.get_or_insert_mut((project.to_owned(), model.name.clone()), || newest);
        let blend = |old: Tokens, new: Tokens| old.times(1.0 - NEWEST_WEIGHT) + new.times(NEWEST_WEIGHT);
        (mean.input, mean.output) = (blend(mean.input, newest.input), blend(mean.output, newest.output));
    }
}
