//! Describing a model from its id.
//!
//! A [`Catalog`] gives the [`Model`], with any [`ModelOverride`] of the user's applied.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::name::{Family, LOCAL_PREFIX, Name};
use crate::prices::start_of;
use crate::{Effort, Price, PriceOverride, PriceSource, Prices, Scores, Skill, Tier, Tokens, builtin};

/// Whose classes apply when no model is known.
const DEFAULT_LINE: &str = "claude-sonnet-5-6";
const ASSUMED_WINDOW: Tokens = Tokens(200_000);
const UNKNOWN_SCORES: Scores = [50; _];
const ADAPTIVE_THINKING_SINCE: (u8, u8) = (4, 6);

/// Who makes a model. Who serves it is [`Model::provider`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vendor {
    Anthropic,
    OpenAi,
    Other,
}

/// All that is known of one model id. Any id has a description, however little it says.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// As it was given.
    pub id: String,
    /// With no prefix, date or suffix: ids of the same model have the same name.
    pub name: String,
    /// The first part of the id's prefix, else `anthropic` or `openai` by vendor, else empty.
    pub provider: String,
    pub vendor: Vendor,
    /// Its line, which keeps its place from one version to the next: `opus`, `sol`, or `gpt` for a GPT with no size.
    pub family: Option<&'static str>,
    /// Major and minor.
    pub version: Option<(u8, u8)>,
    /// The tier whose usual model this is.
    pub class: Option<Tier>,
    /// Orders families, weakest first: Haiku, terra, Sonnet, Opus, Fable.
    pub strength: Option<u8>,
    /// `None` is unpriced, which is never the same as free.
    pub price: Option<Price>,
    pub price_source: Option<PriceSource>,
    /// The longest prompt that it takes.
    pub window: Option<Tokens>,
    /// Its thinking is signed over the history before it, so that history must not be edited.
    pub binds_thinking: bool,
    /// It drops the reasoning that follows an edit, so nothing that was sent may be edited.
    pub drops_reasoning: bool,
    /// The levels that it takes, from `low` up. Empty if it takes none, or none is known.
    pub efforts: &'static [Effort],
    /// Its effort can change midway through an appended message, which keeps the cache.
    pub effort_keeps_cache: bool,
    /// A Claude model that accepts adaptive thinking and an effort level.
    pub adaptive_thinking: bool,
    /// Its cache is matched at breakpoints, and writing to it costs extra.
    pub cache_breakpoints: bool,
    /// The shortest prefix that the provider caches.
    pub min_cacheable: Tokens,
    /// Its token count over that of [`count_tokens`](crate::count_tokens), until reported usage says better.
    pub token_ratio: f64,
    pub scores: Scores,
}

impl Model {
    /// The context window, or a cautious guess.
    pub fn window_or_assumed(&self) -> Tokens {
        self.window.unwrap_or(ASSUMED_WINDOW)
    }

    /// What it counts at against a ceiling.
    pub fn price_or_guess(&self) -> Price {
        self.price.unwrap_or_else(Price::guess)
    }
}

/// What a user set for one model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModelOverride {
    pub price: PriceOverride,
    pub window: Option<Tokens>,
    pub scores: BTreeMap<Skill, u8>,
}

/// By model id. An id with no prefix applies to that model under any prefix, date or suffix.
pub type Overrides = BTreeMap<String, ModelOverride>;

/// Built-in facts, list prices, and the user's overrides on top.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    overrides: Overrides,
    prices: Prices,
}

impl Catalog {
    pub fn new(overrides: Overrides) -> Self {
        Self { overrides, prices: Prices::default() }
    }

    #[must_use]
    pub fn with_prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Priced as on the day of the newest prices, which serves to weigh choices. A call's cost is [`Self::bill`].
    pub fn model(&self, id: &str) -> Model {
        self.model_at(id, start_of(self.prices.date()))
    }

    /// For a model that its agent finds at a local address and prices at nothing. That is also how a relay looks whose
    /// prices nobody has filled in, so a current model of a large provider keeps its own.
    pub fn local_model(&self, id: &str) -> Model {
        let model = self.model(id);
        let is_sold = model.vendor != Vendor::Other
            || model.name.starts_with("gemini")
            || Prices::current_ids().contains(&model.name);
        if is_sold || model.price_source == Some(PriceSource::User) {
            model
        } else {
            self.model(&format!("{LOCAL_PREFIX}{id}"))
        }
    }

    /// When to price a recorded call that is played again: nobody bills it at a price that has been withdrawn.
    pub fn no_earlier_than_current(&self, recorded: Timestamp) -> Timestamp {
        recorded.max(start_of(self.prices.date()))
    }

    /// With the list price at that time.
    pub fn model_at(&self, id: &str, at: Timestamp) -> Model {
        let name = Name::parse(id);
        let (listing, source) = self.prices.listing(&name, at).unzip();
        let (vendor, own_provider) = match name.family {
            _ if name.is_claude() => (Vendor::Anthropic, "anthropic"),
            Some(_) => (Vendor::OpenAi, "openai"),
            None => (Vendor::Other, ""),
        };
        let standing = name.family.map(builtin::standing);
        let scores = standing.map_or(UNKNOWN_SCORES, |(.., scores)| scores);
        let own = self.override_for(id, &name).cloned().unwrap_or_default();
        let price = own.price.over(listing.map(|listing| listing.price));
        Model {
            id: id.to_owned(),
            provider: name.prefix.split_once('/').map_or(own_provider, |(first, _)| first).to_ascii_lowercase(),
            vendor,
            family: name.family.map(Family::as_str),
            version: name.version,
            class: standing.map(|(class, ..)| class),
            strength: standing.map(|(_, strength, _)| strength),
            price,
            price_source: if own.price == PriceOverride::default() { source } else { price.map(|_| PriceSource::User) },
            window: own.window.or_else(|| Some(builtin::input_limit(&name, listing?.window?))),
            binds_thinking: builtin::binds_thinking(&name),
            drops_reasoning: builtin::drops_reasoning(&name),
            efforts: builtin::efforts(&name),
            effort_keeps_cache: builtin::effort_keeps_cache(&name),
            adaptive_thinking: vendor == Vendor::Anthropic && name.is_since(ADAPTIVE_THINKING_SINCE),
            cache_breakpoints: match vendor {
                Vendor::Anthropic => true,
                Vendor::OpenAi => name.is_since(builtin::GPT_BREAKPOINTS_SINCE),
                Vendor::Other => false,
            },
            min_cacheable: builtin::min_cacheable(&name),
            token_ratio: builtin::token_ratio(&name),
            scores: Skill::ALL.map(|skill| own.scores.get(&skill).copied().unwrap_or(scores[skill as usize])),
            name: name.bare,
        }
    }

    /// The newest models of a tier's class that take the same requests as `like`, spelt as its provider spells
    /// them. They are Claude models when `like` is `None`, and there are none for a model of no known family.
    /// They may be stronger than `like`.
    pub fn class(&self, tier: Tier, like: Option<&str>) -> Vec<Model> {
        let like = Name::parse(like.unwrap_or(DEFAULT_LINE));
        builtin::class_members(&like, tier).iter().map(|member| self.model(&like.spell(member))).collect()
    }

    /// The models that are on sale at the large providers, and those that the user has described.
    pub fn current(&self, at: Timestamp) -> Vec<Model> {
        let mut ids = Prices::current_ids();
        ids.extend(self.overrides.keys().cloned());
        ids.iter().map(|id| self.model_at(id, at)).collect()
    }

    /// The model that `text` is an id of, then each priced one whose id holds it. With neither, `text` as unpriced.
    pub fn search(&self, text: &str, at: Timestamp) -> Vec<Model> {
        let (mut ids, part) = (self.prices.ids(), text.to_lowercase());
        ids.extend(self.overrides.keys().cloned());
        let others = ids.iter().map(String::as_str).filter(|id| *id != text && id.to_lowercase().contains(&part));
        let all = [text].into_iter().chain(others).map(|id| self.model_at(id, at));
        let priced: Vec<_> = all.filter(|model| model.price.is_some()).collect();
        if priced.is_empty() { vec![self.model_at(text, at)] } else { priced }
    }

    fn override_for(&self, id: &str, name: &Name<'_>) -> Option<&ModelOverride> {
        let exact = self.overrides.iter().find(|(key, _)| key.eq_ignore_ascii_case(id));
        let by_name =
            || self.overrides.iter().find(|(key, _)| !key.contains('/') && Name::parse(key).bare == name.bare);
        exact.or_else(by_name).map(|(_, own)| own)
    }
}
