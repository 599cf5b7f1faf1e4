//! The model that a unit's phase has before routing, and how a class becomes a model.

use forge_models::{Effort, Model, Tier};
use forge_sf::Phase;

use super::{Chooser, Pick, is_above};
use crate::Choice;

impl Chooser<'_> {
    /// The unit's phase, then the one that it falls back to.
    fn phases(&self) -> impl Iterator<Item = Phase> {
        std::iter::successors(self.inputs.unit.kind.phase(), |phase| phase.fallback())
    }

    pub(super) fn find_ceiling(&self) -> Option<Pick> {
        let of_session = || self.best(self.session.iter().cloned().collect(), "the session's own".to_owned(), false);
        let pick = self.phases().find_map(|phase| self.model_of(phase)).or_else(of_session)?;
        Some(Pick { fallbacks: self.phase_fallbacks(), ..pick })
    }

    /// The phase's effort, else the session's.
    pub(super) fn top_effort(&self) -> Option<Effort> {
        self.phases().find_map(|phase| self.effort_of(phase)).or(self.inputs.session_effort)
    }

    pub(super) fn effort_of(&self, phase: Phase) -> Option<Effort> {
        let written = &self.inputs.preferences.models[&phase];
        written.effort.or_else(|| Choice::parse(written.model.as_ref()?).effort)
    }

    /// The model of an id in the preferences.
    pub(super) fn written(&self, id: &str) -> Model {
        self.inputs.catalog.model(&Choice::parse(id).model)
    }

    /// Those of the phase, or of planning when the phase borrows its model.
    pub(super) fn phase_fallbacks(&self) -> Vec<Choice> {
        let models = &self.inputs.preferences.models;
        let is_set = |phase: &Phase| !models[phase].fallbacks.is_empty() || models[phase].model.is_some();
        self.phases().find(is_set).map(|phase| self.fallbacks_of(phase)).unwrap_or_default()
    }

    pub(super) fn fallbacks_of(&self, phase: Phase) -> Vec<Choice> {
        self.inputs.preferences.models[&phase].fallbacks.iter().map(|id| Choice::parse(id)).collect()
    }

    /// What a file, or else the profile, gives a phase.
    pub(super) fn model_of(&self, phase: Phase) -> Option<Pick> {
        let preferences = self.inputs.preferences;
        let pick = match &preferences.models[&phase].model {
            Some(id) => self.best(vec![self.written(id)], format!("from `models.{phase}`"), true)?,
            None => {
                let lowest = preferences.profile.class(phase)?;
                // A light task's class stays with the provider of a written `models.execution`, and below it.
                let own = self.phases().find_map(|own| preferences.models[&own].model.as_ref());
                let limit = own.map(|id| self.written(id)).or_else(|| self.session.clone());
                let like = limit.clone().or_else(|| self.written_example());
                Tier::ALL.into_iter().filter(|class| *class >= lowest).find_map(|class| {
                    let origin =
                        format!("from the {class} class, as the {} profile sets for {phase}", preferences.profile);
                    self.best(self.class(class, like.as_ref(), limit.as_ref()), origin, false)
                })?
            }
        };
        Some(Pick { effort: self.effort_of(phase), fallbacks: self.fallbacks_of(phase), ..pick })
    }

    /// Every model that a file names as a phase's or a tier's.
    pub(super) fn written_models(&self) -> impl Iterator<Item = Model> {
        let preferences = self.inputs.preferences;
        let ids = preferences.models.values().filter_map(|phase| phase.model.as_ref());
        ids.chain(preferences.routing.tier_models.values().flatten()).map(|id| self.written(id))
    }

    /// A written model that shows which provider the user is with, for when the session does not.
    pub(super) fn written_example(&self) -> Option<Model> {
        let with_provider = self.written_models().filter(|model| !model.provider.is_empty());
        with_provider.min_by_key(|model| model.class.is_none())
    }

    /// The models of a class that take the same requests as `like`, fit the prompt and are not above `limit`.
    pub(super) fn class(&self, class: Tier, like: Option<&Model>, limit: Option<&Model>) -> Vec<Model> {
        let members = self.inputs.catalog.class(class, like.map(|model| model.id.as_str()));
        let allowed = members.into_iter().filter(|member| limit.is_none_or(|limit| !is_above(member, limit)));
        // A newer version of the limit's own family would be above it, so the limit stands in.
        let is_peer =
            |member: &Model, limit: &Model| member.strength == limit.strength && member.provider == limit.provider;
        let held = allowed.map(|member| limit.filter(|limit| is_peer(&member, limit)).cloned().unwrap_or(member));
        held.filter(|member| self.fits(member)).collect()
    }
}
