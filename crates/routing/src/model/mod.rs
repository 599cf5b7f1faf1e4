//! From a tier to a model.

mod ceiling;
mod ladder;

use forge_models::{Model, Tier};
use forge_sf::{Phase, Tag};

use crate::Inputs;
use crate::capability::{Needs, blended_price};

pub(crate) struct Choice {
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    pub reasons: Vec<String>,
}

/// A model, and how it came to be picked.
#[derive(Clone, Debug)]
struct Pick {
    model: Model,
    /// Completes "the model is X, …".
    origin: String,
    /// A file names it, as against a profile, a class or the session.
    is_written: bool,
    /// Other models that would do.
    fallbacks: Vec<String>,
    /// How it won over other candidates.
    scoring: Option<String>,
}

pub(crate) struct Chooser<'a> {
    inputs: &'a Inputs<'a>,
    needs: Needs,
    session: Option<Model>,
}

impl<'a> Chooser<'a> {
    pub fn new(inputs: &'a Inputs<'a>, tags: &[Tag]) -> Self {
        let session =
            inputs.session_model.map(str::trim).filter(|id| !id.is_empty()).map(|id| inputs.catalog.model(id));
        Self { inputs, needs: Needs::of(&inputs.unit.kind, tags), session }
    }

    /// With routing off: the phase's model, or `execution_simple` for a light task.
    pub fn unrouted(&self, tier: Tier) -> Choice {
        let is_light_task = tier == Tier::Light && self.inputs.unit.kind.is_task();
        let simple = is_light_task.then(|| self.model_of(Phase::ExecutionSimple)).flatten();
        let pick = simple.filter(|pick| self.fits(&pick.model)).or_else(|| self.ceiling());
        let off = "routing is off, so nothing is learned. To turn it on, set `dynamic_routing.enabled: true`";
        self.choice(pick, Vec::new(), vec![off.to_owned()])
    }

    /// With routing on: the tier's model, which falls back to the ceiling.
    pub fn routed(&self, tier: Tier, lowered_from_heavy: bool) -> Choice {
        let ceiling = self.ceiling();
        let (pick, reasons) = ladder::climb(self, ceiling.as_ref(), tier, lowered_from_heavy);
        let last_resorts = match ceiling {
            Some(ceiling) => [vec![ceiling.model.id], ceiling.fallbacks].concat(),
            None => self.phase_fallbacks(),
        };
        self.choice(pick, last_resorts, reasons)
    }

    fn choice(&self, pick: Option<Pick>, last_resorts: Vec<String>, mut reasons: Vec<String>) -> Choice {
        let Some(Pick { model, origin, fallbacks: own, scoring, .. }) = pick else {
            reasons.push(
                "no model is known for this unit, so the session's model stays. To name it, pass --model".to_owned(),
            );
            return Choice { model: None, fallbacks: self.phase_fallbacks(), reasons };
        };
        reasons.extend(scoring);
        reasons.push(format!("the model is {}, {origin}", model.id));
        if !self.fits(&model) {
            reasons.push(format!(
                "the prompt does not fit the context window of {}, and no larger one is allowed",
                model.id
            ));
        }
        let mut fallbacks = Vec::new();
        for id in own.into_iter().chain(last_resorts) {
            if id != model.id && !fallbacks.contains(&id) {
                fallbacks.push(id);
            }
        }
        Choice { model: Some(model.id), fallbacks, reasons }
    }

    fn fits(&self, model: &Model) -> bool {
        self.inputs.prompt_tokens.zip(model.window).is_none_or(|(prompt, window)| prompt <= window)
    }

    /// The best of some candidates, or with capability routing off the first.
    fn best(&self, mut models: Vec<Model>, origin: String, is_written: bool) -> Option<Pick> {
        let scoring = self
            .inputs
            .preferences
            .routing
            .capability_routing
            .then(|| self.needs.put_best_first(&mut models))
            .flatten();
        let mut models = models.into_iter();
        let model = models.next()?;
        let fallbacks = models.filter(|_| is_written).map(|model| model.id).collect();
        Some(Pick { model, origin, is_written, fallbacks, scoring })
    }
}

/// By family, or for a model of no known family by price. Where neither is known, no model is above another.
fn is_above(model: &Model, other: &Model) -> bool {
    match model.strength.zip(other.strength) {
        Some((strength, other)) => strength > other,
        None => blended_price(model).zip(blended_price(other)).is_some_and(|(price, other)| price > other),
    }
}
