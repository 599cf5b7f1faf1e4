//! What a provider bills for one call.
//!
//! A call as it was [`Served`] becomes a [`Bill`], which gives its cost by model.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, date};

use crate::name::{Name, Version};
use crate::prices::day_of;
use crate::{Catalog, Medium, Model, Price, PriceSource, Tokens, Usage, Usd};

/// A call that stays in one region costs this much more, on Claude 4.5 and later.
const REGIONAL_FACTOR: f64 = 1.1;
const REGIONAL_SINCE: Version = (4, 5);
/// Claude's fast mode cost six times the standard rates before this version, and costs twice since.
const CHEAPER_FAST_MODE_SINCE: Version = (4, 8);
/// OpenAI's fastest tier costs three times the standard rates until this day, and six times from it.
const DEARER_ULTRAFAST_SINCE: Date = date(2027, 3, 1);

/// A call, as its provider reported it.
#[derive(Clone, Copy, Debug)]
pub struct Served<'a> {
    /// Empty if it is not known.
    pub requested: &'a str,
    pub answered: Option<&'a str>,
    pub usage: Usage,
    pub extras: &'a Extras,
    pub at: Timestamp,
}

impl<'a> Served<'a> {
    /// A call of which only the tokens are known.
    pub fn plain(model: &'a str, usage: Usage, at: Timestamp) -> Self {
        static NONE: LazyLock<Extras> = LazyLock::new(Extras::default);
        Self { requested: model, answered: None, usage, extras: &NONE, at }
    }
}

/// What bears on a call's cost beside its model and its tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// The provider's own figure for the whole call.
    pub cost: Option<Usd>,
    /// If there are any, they are billed in place of the call's usage.
    pub passes: Vec<Pass>,
    pub service: Service,
    /// It was kept within one region.
    pub regional: bool,
    /// Web searches that the provider ran.
    pub searches: u64,
    /// Those of its tokens that are not text.
    pub media: Vec<(Medium, Tokens)>,
}

/// One run of a model within a call: the reply, a compaction, an advisor's answer or an attempt that was declined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pass {
    /// Absent if it is the model that answered.
    pub model: Option<String>,
    pub usage: Usage,
    /// A refusal that the provider does not bill.
    pub free: bool,
}

/// The speed at which a call was served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Service {
    #[default]
    Standard,
    /// Batch or flex.
    Slow,
    /// Claude's fast mode, or the priority tier of another model.
    Fast,
    Ultrafast,
}

impl Service {
    /// From OpenAI's `service_tier` or Anthropic's `speed`.
    pub fn named(name: &str) -> Self {
        match name {
            "priority" | "fast" => Self::Fast,
            "ultrafast" => Self::Ultrafast,
            "flex" => Self::Slow,
            _ => Self::Standard,
        }
    }
}

/// A call's cost, by model.
#[derive(Clone, Debug, PartialEq)]
pub struct Bill {
    /// The model that the reply is booked to. Its price is that day's, with the call's surcharges.
    pub model: Model,
    /// One for each model that ran. The first is `model`'s.
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub model: String,
    pub usage: Usage,
    /// `None` for a model with no known price.
    pub cost: Option<Usd>,
}

impl Bill {
    /// `None` if the model that answered has no price. Another model with none adds nothing.
    pub fn cost(&self) -> Option<Usd> {
        self.lines[0].cost.map(|_| self.lines.iter().filter_map(|line| line.cost).sum())
    }

    pub fn usage(&self) -> Usage {
        self.lines.iter().map(|line| line.usage).sum()
    }
}

impl Catalog {
    /// The provider's own figure if it gave one. Else each pass at its own model's price on the day, with surcharges.
    pub fn bill(&self, call: &Served<'_>) -> Bill {
        let (extras, model) = (call.extras, self.answering(call));
        let whole = [Pass { usage: call.usage, ..Pass::default() }];
        let passes = if extras.passes.is_empty() { &whole[..] } else { &extras.passes };
        if extras.cost.is_some() {
            let usage = passes.iter().map(|pass| pass.usage).sum();
            return Bill { lines: vec![Line { model: model.id.clone(), usage, cost: extras.cost }], model };
        }
        let fees = model.price.map_or(Usd::ZERO, |price| {
            let media = extras.media.iter().map(|(medium, tokens)| price.beyond_text(&call.usage, *medium, *tokens));
            price.search.times(extras.searches as f64) + media.sum()
        });
        let mut lines = vec![Line { model: model.id.clone(), usage: Usage::default(), cost: Some(fees) }];
        for pass in passes {
            let other = pass.model.as_deref().map(|id| self.as_served(id, call));
            let ran = other.as_ref().filter(|other| other.name != model.name).unwrap_or(&model);
            let cost = if pass.free { Some(Usd::ZERO) } else { ran.price.map(|price| price.cost(&pass.usage)) };
            match lines.iter_mut().find(|line| line.model == ran.id) {
                Some(line) => {
                    line.usage += pass.usage;
                    line.cost = line.cost.zip(cost).map(|(before, cost)| before + cost);
                }
                None => lines.push(Line { model: ran.id.clone(), usage: pass.usage, cost }),
            }
        }
        let is_free = passes.last().is_some_and(|reply| reply.free);
        let price = model.price.map(|price| if is_free { price.times(0.0) } else { price });
        Bill { model: Model { price, ..model }, lines }
    }

    /// The model at the price that a call pays if it is served with these extras.
    pub fn surcharged(&self, id: &str, extras: &Extras, at: Timestamp) -> Model {
        self.as_served(id, &Served { extras, ..Served::plain(id, Usage::default(), at) })
    }

    /// The requested id stands for the same model, since its prefix says whose prices apply, and for one with no price.
    /// So does a name of the user's own to which they have given a price.
    fn answering(&self, call: &Served<'_>) -> Model {
        let requested = self.as_served(call.requested, call);
        let answered = call.answered.filter(|id| *id != call.requested).map(|id| self.as_served(id, call));
        let stands = |answered: &Model| match (answered.price, requested.price) {
            _ if requested.id.is_empty() => true,
            (None, _) => false,
            _ if Name::parse(call.requested).is_free() => false,
            (Some(_), None) => true,
            _ if requested.price_source == Some(PriceSource::User) && requested.family.is_none() => false,
            (Some(_), Some(_)) => answered.name != requested.name,
        };
        answered.filter(stands).unwrap_or(requested)
    }

    fn as_served(&self, id: &str, call: &Served<'_>) -> Model {
        let model = self.model_at(id, call.at);
        Model { price: model.price.map(|price| price.times(surcharge(&price, id, call))), ..model }
    }
}

/// The factor on every rate, for the call's speed and region.
fn surcharge(price: &Price, id: &str, call: &Served<'_>) -> f64 {
    let (name, requested) = (Name::parse(id), Name::parse(call.requested));
    let is_before = |version| name.is_claude() && name.version.is_some_and(|own| own < version);
    let speed = match if name.fast { Service::Fast } else { call.extras.service } {
        Service::Standard => 1.0,
        Service::Slow => 0.5,
        Service::Fast if is_before(CHEAPER_FAST_MODE_SINCE) => 6.0,
        Service::Fast => price.priority_factor,
        Service::Ultrafast if day_of(call.at) < DEARER_ULTRAFAST_SINCE => 3.0,
        Service::Ultrafast => 6.0,
    };
    let regional = (call.extras.regional || requested.regional) && name.is_claude() && !is_before(REGIONAL_SINCE);
    if regional { speed * REGIONAL_FACTOR } else { speed }
}
