//! From a tier to a model and an effort.
//!
//! A [`Chooser`] decides for a tier, or gives each [`Candidate`] that a unit may run on.

mod ceiling;
mod ladder;

use forge_config::Profile;
use forge_models::{Effort, Model, Tier};
use forge_sf::{Phase, Tag};
use itertools::Itertools;

use crate::capability::{Needs, blended_price};
use crate::measured::Candidate;
use crate::{Choice, Decision, Inputs};

/// A model, and how it came to be picked.
#[derive(Clone, Debug)]
struct Pick {
    model: Model,
    /// Written beside it.
    effort: Option<Effort>,
    /// Completes "the model is X, …".
    origin: String,
    /// A file names it, as against a profile, a class or the session.
    is_written: bool,
    /// Other models that would do.
    fallbacks: Vec<Choice>,
    /// How it won over other candidates.
    scoring: Option<String>,
}

pub(crate) struct Chooser<'a> {
    inputs: &'a Inputs<'a>,
    needs: Needs,
    session: Option<Model>,
    /// The phase's model, else the session's.
    ceiling: Option<Pick>,
}

impl<'a> Chooser<'a> {
    pub fn new(inputs: &'a Inputs<'a>, tags: &[Tag]) -> Self {
        let session =
            inputs.session_model.map(str::trim).filter(|id| !id.is_empty()).map(|id| inputs.catalog.model(id));
        let chooser = Self { inputs, needs: Needs::of(&inputs.unit.kind, tags), session, ceiling: None };
        Self { ceiling: chooser.find_ceiling(), ..chooser }
    }

    /// With routing off: the phase's model, or `execution_simple` for a light task.
    pub fn unrouted(&self, tier: Tier) -> Decision {
        let is_light_task = tier == Tier::Light && self.inputs.unit.kind.is_task();
        let simple = is_light_task.then(|| self.model_of(Phase::ExecutionSimple)).flatten();
        let pick = simple.filter(|pick| self.fits(&pick.model)).or_else(|| self.ceiling.clone());
        let off = format!("routing is off, so nothing is learned. To turn it on, {}", crate::TURN_ON);
        self.chosen(pick, Vec::new(), vec![off])
    }

    /// With routing on: the tier's model, which falls back to the ceiling.
    pub fn routed(&self, tier: Tier, lowered_from_heavy: bool) -> Decision {
        let (picks, notes) = self.ladder(lowered_from_heavy);
        self.chosen(picks[tier as usize].clone(), self.last_resorts(), notes[tier as usize].clone())
    }

    /// What the unit would run on without routing.
    pub fn own(&self) -> Option<Choice> {
        self.ceiling.as_ref().map(|pick| self.choice_of(pick))
    }

    /// The tiers' models, weakest first, and last the ceiling, each at every effort that it may have. There are none if
    /// no ceiling is known.
    pub fn candidates(&self) -> Vec<Candidate> {
        let Some(ceiling) = &self.ceiling else { return Vec::new() };
        let is_quality = self.inputs.preferences.profile == Profile::Quality;
        let mut picks: Vec<_> = self.ladder(true).0.into_iter().flatten().collect();
        if self.inputs.preferences.routing.tier_models.is_empty() && !is_quality {
            let heavy = self.class(Tier::Heavy, Some(&ceiling.model), Some(&ceiling.model));
            picks.extend(self.best(heavy, String::new(), false));
        }
        // A written `tier_models.heavy` may be above a ceiling that only the profile supplies.
        let top = picks.iter().rfind(|pick| is_above(&pick.model, &ceiling.model)).unwrap_or(ceiling).clone();
        let is_offered = |pick: &Pick| is_quality && self.choice_of(pick) != self.choice_of(&top);
        picks.retain(|pick| pick.model.name != top.model.name || is_offered(pick));
        picks.sort_by_key(|pick| pick.model.strength);
        picks.dedup_by(|a, b| a.model.name == b.model.name && a.effort == b.effort);
        let efforts = |(index, pick): (usize, &Pick)| {
            let is_fixed = is_quality || (pick.effort.is_some() && index < picks.len());
            Candidate::each(&pick.model, self.choice_of(pick).effort, is_fixed, &top.model, index)
        };
        picks.iter().chain([&top]).enumerate().flat_map(efforts).collect()
    }

    /// What to try if `choice` is unavailable.
    pub fn fallbacks(&self, choice: &Choice) -> Vec<Choice> {
        self.without(choice, self.last_resorts())
    }

    fn last_resorts(&self) -> Vec<Choice> {
        self.own().into_iter().chain(self.phase_fallbacks()).collect()
    }

    /// The effort that is written beside a model, up to the ceiling's; else the ceiling's.
    fn choice_of(&self, pick: &Pick) -> Choice {
        Choice::of(&pick.model, pick.effort.into_iter().chain(self.top_effort()).min())
    }

    fn chosen(&self, pick: Option<Pick>, last_resorts: Vec<Choice>, mut reasons: Vec<String>) -> Decision {
        let Some(pick) = pick else {
            reasons
                .push("no model is known for this unit, so the session's model stays. To name it, pass --model".into());
            return Decision {
                effort: self.top_effort(),
                fallbacks: self.phase_fallbacks(),
                reasons,
                ..Decision::default()
            };
        };
        let choice = self.choice_of(&pick);
        reasons.extend(pick.scoring);
        reasons.push(format!("the model is {choice}, {}", pick.origin));
        if !self.fits(&pick.model) {
            let model = &choice.model;
            reasons
                .push(format!("the prompt does not fit the context window of {model}, and no larger one is allowed"));
        }
        let fallbacks = self.without(&choice, [pick.fallbacks, last_resorts].concat());
        Decision::of(choice, fallbacks, reasons)
    }

    /// Each model of `others` once, but for that of `choice`.
    fn without(&self, choice: &Choice, others: Vec<Choice>) -> Vec<Choice> {
        let others = others.iter().filter(|other| other.model != choice.model).unique_by(|other| &other.model);
        let effort = |other: &Choice| other.effort.into_iter().chain(self.top_effort()).min();
        others.map(|other| Choice::of(&self.inputs.catalog.model(&other.model), effort(other))).collect()
    }

    fn fits(&self, model: &Model) -> bool {
        self.inputs.prompt_tokens.zip(model.window).is_none_or(|(prompt, window)| prompt <= window)
    }

    /// The best of some candidates, or with capability routing off the first.
    fn best(&self, mut models: Vec<Model>, origin: String, is_written: bool) -> Option<Pick> {
        let is_scored = self.inputs.preferences.routing.capability_routing;
        let scoring = is_scored.then(|| self.needs.put_best_first(&mut models)).flatten();
        let mut models = models.into_iter();
        let model = models.next()?;
        let fallbacks = models.filter(|_| is_written).map(|model| Choice::of(&model, None)).collect();
        Some(Pick { model, effort: None, origin, is_written, fallbacks, scoring })
    }
}

/// By family, or for a model of no known family by price. Where neither is known, no model is above another.
fn is_above(model: &Model, other: &Model) -> bool {
    match model.strength.zip(other.strength) {
        Some((strength, other)) => strength > other,
        None => blended_price(model).zip(blended_price(other)).is_some_and(|(price, other)| price > other),
    }
}
