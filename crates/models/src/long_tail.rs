//! Prices and windows of all other models, from the data that `genai-prices` bundles.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};

use crate::name::Name;
use crate::{LongContext, Price, Tokens};

type Listing = (Option<Price>, Option<Tokens>);

/// Ids come from requests, so the memory of answers is bounded.
const MAX_REMEMBERED: usize = 512;
const MAX_ID_BYTES: usize = 256;
/// Prompt sizes above which some provider charges more.
const SURCHARGE_STEPS: [u64; 6] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000];
const PROBE_TOKENS: f64 = 1000.0;

pub(crate) fn listing(id: &str, name: &Name<'_>) -> Listing {
    static ANSWERS: LazyLock<Mutex<HashMap<String, Listing>>> = LazyLock::new(Mutex::default);
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        return (None, None);
    }
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    if answers.len() >= MAX_REMEMBERED {
        answers.clear();
    }
    *answers.entry(id.to_owned()).or_insert_with(|| {
        let as_routed = id.split_once('/').map(|(provider, model)| Entry { provider: Some(provider), model });
        let by_name = Entry { provider: None, model: &name.bare };
        let mut entries = as_routed.into_iter().chain([by_name]);
        entries.find_map(|entry| Some((Some(entry.price()?), entry.window()))).unwrap_or_default()
    })
}

/// The library bills usage but does not give its rates, so they are read off trial bills.
struct Entry<'a> {
    provider: Option<&'a str>,
    model: &'a str,
}

impl Entry<'_> {
    fn bill(&self, prompt: f64, parts: &[UsageKey]) -> Option<PriceCalculation> {
        let mut usage =
            genai_prices::Usage::from([(UsageKey::INPUT_TOKENS, prompt), (UsageKey::OUTPUT_TOKENS, prompt)]);
        usage.extend(parts.iter().map(|key| (key.clone(), prompt)));
        let mut request = PriceRequest::new(self.model, &usage);
        request.provider_id = self.provider;
        Calculator::bundled().calculate(&request).ok()
    }

    /// Dollars per million input and output tokens.
    fn rates(&self, prompt: f64, parts: &[UsageKey]) -> Option<(f64, f64)> {
        self.bill(prompt, parts).map(|bill| (bill.input_price / prompt * 1e6, bill.output_price / prompt * 1e6))
    }

    fn price(&self) -> Option<Price> {
        let (input, output) = self.rates(PROBE_TOKENS, &[])?;
        // An entry with no token rates is not known to be free.
        if input == 0.0 && output == 0.0 && !self.model.ends_with(":free") {
            return None;
        }
        let cached = |parts: &[UsageKey]| self.rates(PROBE_TOKENS, parts).map_or(input, |(rate, _)| rate);
        let read = cached(&[UsageKey::CACHE_READ_TOKENS]);
        let short = cached(&[UsageKey::CACHE_WRITE_TOKENS]);
        let long = cached(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS]);
        let long_context = SURCHARGE_STEPS.into_iter().find_map(|above| {
            let (long_input, long_output) = self.rates(above as f64 + PROBE_TOKENS, &[])?;
            let (input_factor, output_factor) = (long_input / input, long_output / output);
            (input_factor > 1.001).then_some(LongContext { above: Tokens(above), input_factor, output_factor })
        });
        Some(Price { long_context, ..Price::per_million(input, output, read, short, long) })
    }

    fn window(&self) -> Option<Tokens> {
        let bill = self.bill(PROBE_TOKENS, &[])?;
        let provider = Calculator::bundled().providers().find(|provider| provider.id() == bill.provider_id)?;
        provider.models().find(|model| model.id() == bill.model_id)?.context_window().map(Tokens)
    }
}
