//! The model for each tier: never above the ceiling, and never weaker than the tier below.

use forge_config::Profile;
use forge_models::{Model, Tier};
use forge_sf::Phase;

use super::{Chooser, Pick, is_above};
use crate::Choice;

impl Chooser<'_> {
    /// The pick for each tier, and what was passed over on the way to it. `None` leaves the session's model.
    pub(super) fn ladder(&self, lowered_from_heavy: bool) -> ([Option<Pick>; 3], [Vec<String>; 3]) {
        let mut notes = [const { Vec::new() }; 3];
        let mut rungs = Tier::ALL.map(|tier| self.rung(tier, lowered_from_heavy, &mut notes[tier as usize]));
        // Where a lower tier has the stronger model, a written one holds against a class, and otherwise the stronger does.
        let (light, standard, heavy) = (Tier::Light as usize, Tier::Standard as usize, Tier::Heavy as usize);
        let since = |pick: &Pick, rule| Some(Pick { origin: format!("{}, since {rule}", pick.origin), ..pick.clone() });
        for (low, high) in [(standard, heavy), (light, heavy), (light, standard)] {
            let (Some(lower), Some(higher)) = (&rungs[low], &rungs[high]) else { continue };
            if is_above(&lower.model, &higher.model) && higher.is_written && !lower.is_written {
                rungs[low] = since(higher, "a lower tier gets no stronger model");
            }
        }
        for (low, high) in [(light, standard), (light, heavy), (standard, heavy)] {
            let (Some(lower), Some(higher)) = (&rungs[low], &rungs[high]) else { continue };
            if is_above(&lower.model, &higher.model) {
                rungs[high] = since(lower, "a higher tier gets no weaker model");
            }
        }
        (rungs, notes)
    }

    fn rung(&self, tier: Tier, lowered_from_heavy: bool, notes: &mut Vec<String>) -> Option<Pick> {
        let written = match tier {
            Tier::Light => (self.inputs.unit.kind.is_task().then(|| self.of_phase(Phase::ExecutionSimple, notes)))
                .flatten()
                .or_else(|| self.of_tier(tier, notes))
                .or_else(|| self.of_phase(Phase::Completion, notes)),
            Tier::Standard => self
                .of_tier(tier, notes)
                .or_else(|| self.ceiling.clone().filter(|ceiling| ceiling.is_written && !lowered_from_heavy)),
            Tier::Heavy => return self.of_tier(tier, notes).or_else(|| self.ceiling.clone()),
        };
        written.or_else(|| self.of_class(tier, lowered_from_heavy, notes))
    }

    fn of_phase(&self, phase: Phase, notes: &mut Vec<String>) -> Option<Pick> {
        let id = self.inputs.preferences.models[&phase].model.as_ref()?;
        let pick = self.of_written(std::slice::from_ref(id), &format!("models.{phase}"), notes)?;
        Some(Pick { effort: self.effort_of(phase), fallbacks: self.fallbacks_of(phase), ..pick })
    }

    fn of_tier(&self, tier: Tier, notes: &mut Vec<String>) -> Option<Pick> {
        let ids = self.inputs.preferences.routing.tier_models.get(&tier)?;
        self.of_written(ids, &format!("tier_models.{tier}"), notes)
    }

    /// The best of the models under one key that may be used. If they are only too strong, the limit.
    fn of_written(&self, ids: &[String], key: &str, notes: &mut Vec<String>) -> Option<Pick> {
        // What the user wrote beats what a profile supplies, so a profile's class does not hold a written model down.
        let written = self.ceiling.as_ref().filter(|ceiling| ceiling.is_written);
        let limit = written.map(|ceiling| &ceiling.model).or(self.session.as_ref());
        let (mut usable, mut is_capped) = (Vec::new(), false);
        for model in ids.iter().map(|id| self.written(id)) {
            let why = match limit {
                Some(limit) if !self.may_switch(limit, &model) => {
                    format!("its provider is not that of {}, and `cross_provider` is off", limit.id)
                }
                Some(limit) if is_above(&model, limit) => {
                    is_capped = true;
                    format!("it is above the ceiling, {}", limit.id)
                }
                _ if !self.fits(&model) => "the prompt does not fit its context window".to_owned(),
                _ => {
                    usable.push(model);
                    continue;
                }
            };
            notes.push(format!("{} from `{key}` is passed over: {why}", model.id));
        }
        let capped = || self.best(vec![limit.filter(|_| is_capped)?.clone()], "the ceiling".to_owned(), true);
        let mut pick = self.best(usable, format!("from `{key}`"), true).or_else(capped)?;
        let beside = |model: &str| ids.iter().map(|id| Choice::parse(id)).find(|choice| choice.model == model)?.effort;
        pick.effort = beside(&pick.model.id);
        pick.fallbacks.iter_mut().for_each(|fallback| fallback.effort = beside(&fallback.model));
        Some(pick)
    }

    /// An id that names no provider is taken to be served by the one in use.
    fn may_switch(&self, from: &Model, to: &Model) -> bool {
        self.inputs.preferences.routing.cross_provider || to.provider.is_empty() || to.provider == from.provider
    }

    fn of_class(&self, tier: Tier, lowered_from_heavy: bool, notes: &mut Vec<String>) -> Option<Pick> {
        let (preferences, ceiling) = (self.inputs.preferences, self.ceiling.as_ref().map(|ceiling| &ceiling.model));
        if preferences.profile == Profile::Quality {
            notes.push("under the quality profile, only a model that you name goes below the ceiling".to_owned());
            return self.ceiling.clone();
        }
        let like = ceiling.cloned().or_else(|| self.written_example())?;
        let mut members = self.class(tier, Some(&like), ceiling);
        if preferences.routing.cross_provider && like.class.is_some() {
            // Only a provider that the user has named is known to be within reach.
            for other in self.written_models().chain(self.session.clone()) {
                if other.provider != like.provider && members.iter().all(|member| member.provider != other.provider) {
                    members.extend(self.class(tier, Some(&other), ceiling));
                }
            }
        }
        self.best(members, format!("from the {tier} class"), false).or_else(|| {
            if self.inputs.catalog.class(tier, Some(&like.id)).iter().any(|member| !self.fits(member)) {
                notes.push(format!("the prompt does not fit the context window of the {tier} class"));
                return self.rung(tier.above()?, lowered_from_heavy, notes);
            }
            if like.class.is_none() {
                notes.push(format!("{} is of no known family, so no class stands in for it", like.id));
            }
            self.ceiling.clone()
        })
    }
}
