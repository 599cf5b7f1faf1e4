//! A unit's model and its prompt, chosen to fit each other.

use std::sync::Arc;

use forge_config::{Preferences, Profile, Resolved};
use forge_harness::{Builder, Cache, Prompt};
use forge_models::Tokens;

use crate::error::Error;
use crate::projects::{Project, Settings};
use crate::runs::{self, Ask, Routed};

/// A project under the settings of one call.
pub struct Dispatcher<'a> {
    cache: &'a Cache,
    project: &'a Project,
    pub settings: Arc<Settings>,
}

impl<'a> Dispatcher<'a> {
    /// What the preferences set explicitly still beats `profile`.
    pub fn new(
        cache: &'a Cache,
        project: &'a Project,
        profile: Option<&str>,
        budget: Option<u32>,
    ) -> Result<Self, Error> {
        let mut settings = project.settings();
        if let Some(name) = profile.filter(|name| !name.is_empty()) {
            let unknown = || Error::Invalid(format!("the profile must be one of {}", Profile::WORDS.join(", ")));
            let resolved =
                Resolved::with_profile(&settings.user, &settings.project, Profile::parse(name).ok_or_else(unknown)?);
            Arc::make_mut(&mut settings).preferences = Preferences { budget: project.budget(), ..resolved.preferences };
        }
        if let Some(budget) = budget {
            Arc::make_mut(&mut settings).preferences.prompts.token_budget = Some(Tokens(budget.into()));
        }
        Ok(Self { cache, project, settings })
    }

    pub fn route(&self, ask: &Ask) -> Routed {
        runs::route(self.project, &self.settings, ask)
    }

    pub fn builder(&self, model: Option<&str>) -> Builder<'a> {
        let prompts = self.settings.preferences.prompts;
        let settings = match model {
            Some(id) => forge_harness::Settings::for_model(prompts, &self.settings.catalog.model(id)),
            None => forge_harness::Settings::new(prompts),
        };
        Builder { sf: self.project.sf(), cache: self.cache, settings }
    }

    /// Builds for the model that routing chooses. If what cannot be cut is too large for it, routing chooses again.
    pub fn dispatch(
        &self,
        mut ask: Ask,
        build: impl Fn(&Builder<'_>) -> Result<Prompt, forge_harness::Error>,
    ) -> Result<(Routed, Prompt), Error> {
        loop {
            let routed = self.route(&ask);
            let builder = self.builder(routed.decision.model.as_deref().or(ask.session_model.as_deref()));
            match build(&builder) {
                Err(forge_harness::Error::OverWindow { needed, .. })
                    if Some(builder.settings.window_for(needed)) > ask.prompt_tokens =>
                {
                    ask.prompt_tokens = Some(builder.settings.window_for(needed));
                }
                built => return Ok((routed, built?)),
            }
        }
    }
}
