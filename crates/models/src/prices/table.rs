//! A table in the format of `genai-prices`, which covers thousands of models with their history.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use jiff::Timestamp;
use jiff::civil::Date;

use super::Listing;
use super::published::Published;
use crate::name::Name;
use crate::{LongContext, Medium, Price, Tokens, Usd};

/// Ids come from requests, so the memory of answers is bounded.
const MAX_REMEMBERED: usize = 512;
const MAX_ID_BYTES: usize = 256;
/// Prices change with the day or, for off-peak hours, on the half hour.
const STEADY_SECONDS: i64 = 1800;
/// Prompt sizes above which some provider charges more.
const SURCHARGE_STEPS: [u64; 6] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000];
/// They also sell models by whose names the table does not find them.
const MAKERS: [&str; 3] = ["openai", "google", "mistral"];
const PROBE_TOKENS: f64 = 1000.0;

/// A table that was downloaded.
#[derive(Debug)]
pub struct Table {
    pub(super) calculator: Calculator,
    /// That of its content.
    pub date: Date,
    pub(super) answers: Answers,
}

/// Why some bytes are no price table.
#[derive(Debug, thiserror::Error)]
pub enum BadTable {
    #[error("it is not a price table ({0})")]
    Unreadable(#[from] genai_prices::Error),
    #[error("it is not a price table ({0})")]
    NotJson(#[from] serde_json::Error),
    #[error("it holds no prices")]
    Empty,
}

impl Table {
    pub fn parse(json: &[u8], fetched: Date) -> Result<Self, BadTable> {
        let published = Published::parse(json)?;
        let (date, calculator) = (published.date(fetched), published.calculator()?);
        let is_priced = |(provider, model)| {
            let entry =
                Entry { calculator: &calculator, provider: Some(provider), model, at: super::start_of(fetched) };
            entry.price().is_some()
        };
        if !models(&calculator).any(is_priced) {
            return Err(BadTable::Empty);
        }
        Ok(Self { calculator, date, answers: Answers::default() })
    }

    /// How many models it holds.
    pub fn size(&self) -> usize {
        models(&self.calculator).count()
    }
}

/// Each model's provider and id.
pub(super) fn models(calculator: &Calculator) -> impl Iterator<Item = (&str, &str)> {
    calculator.providers().flat_map(|provider| provider.models().map(move |model| (provider.id(), model.id())))
}

/// What one table has said, by id and time.
#[derive(Debug, Default)]
pub(super) struct Answers(Mutex<HashMap<(String, i64), Option<Listing>>>);

impl Answers {
    pub fn listing(&self, calculator: &Calculator, name: &Name<'_>, at: Timestamp) -> Option<Listing> {
        let id = format!("{}{}", name.prefix, name.spelt);
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return None;
        }
        let mut answers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        *answers.entry((id, at.as_second() / STEADY_SECONDS)).or_insert_with_key(|(id, _)| {
            let as_routed = id.split_once('/').map(|(provider, model)| (Some(provider), model));
            let others = [(None, name.spelt.as_str()), (None, name.bare.as_str()), (Some("openrouter"), id.as_str())];
            // Z.ai's home market has lower prices for the same names.
            let abroad = name.bare.starts_with("glm-").then_some((Some("zai"), name.bare.as_str()));
            let at_makers = MAKERS.map(|maker| (Some(maker), name.bare.as_str()));
            as_routed.into_iter().chain(abroad).chain(others).chain(at_makers).find_map(|(provider, model)| {
                let entry = Entry { calculator, provider, model, at };
                Some(Listing { price: entry.price()?, window: entry.window() })
            })
        })
    }
}

/// The library bills usage but does not give its rates, so they are read off trial bills.
struct Entry<'a> {
    calculator: &'a Calculator,
    provider: Option<&'a str>,
    model: &'a str,
    at: Timestamp,
}

impl Entry<'_> {
    fn bill(&self, count: f64, parts: &[UsageKey], tier: Option<&str>) -> Option<PriceCalculation> {
        let mut usage = genai_prices::Usage::from([(UsageKey::INPUT_TOKENS, count), (UsageKey::OUTPUT_TOKENS, count)]);
        usage.extend(parts.iter().map(|key| (key.clone(), count)));
        let mut request = PriceRequest::new(self.model, &usage).with_timestamp(SystemTime::try_from(self.at).ok()?);
        request.provider_id = self.provider;
        if let Some(tier) = tier {
            request = request.with_price_context("service_tier", tier);
        }
        self.calculator.calculate(&request).ok()
    }

    /// Dollars per million input and output tokens.
    fn rates(&self, prompt: f64, parts: &[UsageKey]) -> Option<(f64, f64)> {
        self.bill(prompt, parts, None).map(|bill| (bill.input_price / prompt * 1e6, bill.output_price / prompt * 1e6))
    }

    fn price(&self) -> Option<Price> {
        // An entry with no token rates is not known to be free.
        let (input, output) = self.rates(PROBE_TOKENS, &[]).filter(|(input, output)| input + output > 0.0)?;
        let cached = |parts: &[UsageKey]| self.rates(PROBE_TOKENS, parts).map_or(input, |(rate, _)| rate);
        let read = cached(&[UsageKey::CACHE_READ_TOKENS]);
        let short = cached(&[UsageKey::CACHE_WRITE_TOKENS]);
        let long = cached(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS]);
        // The table has no rate for OpenAI's extended lifetime.
        let long = if short > input * 1.001 { long.max(2.0 * input) } else { long };
        let long_context = SURCHARGE_STEPS.into_iter().find_map(|above| {
            let (long_input, long_output) = self.rates(above as f64 + PROBE_TOKENS, &[])?;
            let (input_factor, output_factor) = (long_input / input, long_output / output);
            (input_factor > 1.001).then_some(LongContext { above: Tokens(above), input_factor, output_factor })
        });
        let total = |parts: &[UsageKey], tier| self.bill(PROBE_TOKENS, parts, tier).map(|bill| bill.total_price);
        let (plain, usual) = (total(&[], None)?, Price::per_million(input, output, read, short, long));
        let dearer = |parts: &[UsageKey], tier| total(parts, tier).filter(|total| *total > plain * 1.001);
        let search = dearer(&[UsageKey::WEB_SEARCHES], None).map(|total| (total - plain) / PROBE_TOKENS);
        let factor = |medium: Medium| {
            let of_input = |parts: &[UsageKey], usual: f64| Some(self.rates(PROBE_TOKENS, parts)?.0 / usual);
            let of_output = |part| Some(self.rates(PROBE_TOKENS, &[part])?.1 / output);
            let cached_audio =
                [UsageKey::INPUT_AUDIO_TOKENS, UsageKey::CACHE_READ_TOKENS, UsageKey::CACHE_AUDIO_READ_TOKENS];
            let factor = match medium {
                Medium::InputAudio => of_input(&[UsageKey::INPUT_AUDIO_TOKENS], input),
                Medium::InputImage => of_input(&[UsageKey::INPUT_IMAGE_TOKENS], input),
                Medium::InputVideo => of_input(&[UsageKey::INPUT_VIDEO_TOKENS], input),
                Medium::CachedAudio => of_input(&cached_audio, read),
                Medium::OutputAudio => of_output(UsageKey::OUTPUT_AUDIO_TOKENS),
                Medium::OutputImage => of_output(UsageKey::OUTPUT_IMAGE_TOKENS),
            };
            factor.filter(|factor| factor.is_finite()).unwrap_or(1.0)
        };
        Some(Price {
            media: Medium::ALL.map(factor),
            long_context,
            priority_factor: dearer(&[], Some("priority")).map_or(usual.priority_factor, |total| total / plain),
            search: search.map_or(usual.search, Usd::from_dollars),
            ..usual
        })
    }

    fn window(&self) -> Option<Tokens> {
        let bill = self.bill(PROBE_TOKENS, &[], None)?;
        let provider = self.calculator.providers().find(|provider| provider.id() == bill.provider_id)?;
        provider.models().find(|model| model.id() == bill.model_id)?.context_window().map(Tokens)
    }
}
