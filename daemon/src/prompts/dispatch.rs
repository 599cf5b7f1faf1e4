//! A unit's model and its prompt, chosen to fit each other.

use std::sync::Arc;

use forge_api::v1;
use forge_config::{Profile, Resolved};
use forge_models::Tokens;
use forge_prompt::{Builder, Cache, Prompt, Section};

use crate::Error;
use crate::projects::{Project, Settings};
use crate::runs::{self, Ask};

/// A project under the settings of one call.
pub(super) struct Dispatcher<'a> {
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
            Arc::make_mut(&mut settings).preferences = resolved.preferences;
        }
        if let Some(budget) = budget {
            Arc::make_mut(&mut settings).preferences.prompts.token_budget = Some(Tokens(budget.into()));
        }
        Ok(Self { cache, project, settings })
    }

    pub fn route(&self, ask: &Ask) -> v1::Decision {
        runs::route(self.project, &self.settings, ask)
    }

    pub fn builder(&self, model: Option<&str>) -> Builder<'a> {
        let prompts = self.settings.preferences.prompts;
        let settings = match model {
            Some(id) => forge_prompt::Settings::for_model(prompts, &self.settings.catalog.model(id)),
            None => forge_prompt::Settings::new(prompts),
        };
        Builder { files: self.project.sf(), cache: self.cache, settings }
    }

    /// Builds for the model that routing chooses. If what cannot be cut is too large for it, routing chooses again.
    pub fn dispatch(
        &self,
        mut ask: Ask,
        build: impl Fn(&Builder<'_>) -> Result<Prompt, forge_prompt::Error>,
    ) -> Result<(v1::Decision, Prompt), Error> {
        loop {
            let decision = self.route(&ask);
            let builder = self.builder(decision.model.as_deref().or(ask.session_model.as_deref()));
            match build(&builder) {
                Err(forge_prompt::Error::OverWindow { needed, .. })
                    if Some(builder.settings.window_for(needed)) > ask.prompt_tokens =>
                {
                    ask.prompt_tokens = Some(builder.settings.window_for(needed));
                }
                built => return Ok((decision, built?)),
            }
        }
    }
}

pub(super) fn build(cache: &Cache, project: &Project, request: v1::BuildPromptRequest) -> Result<v1::Prompt, Error> {
    let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
    let dispatcher = Dispatcher::new(cache, project, request.profile.as_deref(), request.budget_tokens)?;
    let unit = ask.unit.clone();
    let (decision, prompt) = dispatcher.dispatch(ask, |builder| builder.build(&unit))?;
    let boundaries = prompt.boundaries().into_iter().map(|boundary| v1::CacheBoundary {
        layer: boundary.layer.as_str().to_owned(),
        offset: boundary.offset as u32,
        tokens: count(boundary.tokens),
    });
    let left_out = prompt.left_out.into_iter().map(|file| v1::LeftOutFile {
        name: file.name,
        path: file.path,
        reason: file.reason.as_str().to_owned(),
    });
    let preferences = &dispatcher.settings.preferences;
    Ok(v1::Prompt {
        unit_type: decision.unit_type,
        unit_id: decision.unit_id,
        profile: preferences.profile.to_string(),
        inline_level: preferences.prompts.inline_level.to_string(),
        tier: decision.tier,
        model: decision.model,
        fallbacks: decision.fallbacks,
        skip: decision.skip,
        reasons: decision.reasons,
        text: prompt.text,
        tokens: count(prompt.tokens),
        budget_tokens: count(prompt.budget),
        sections: prompt.sections.into_iter().map(section).collect(),
        cache_boundaries: boundaries.collect(),
        left_out: left_out.collect(),
        warnings: [decision.warnings, prompt.warnings].concat(),
    })
}

pub(super) fn section(section: Section) -> v1::PromptSection {
    v1::PromptSection {
        name: section.name,
        path: section.path,
        layer: section.layer.as_str().to_owned(),
        start: section.range.start as u32,
        end: section.range.end as u32,
        tokens: count(section.tokens),
        source_tokens: count(section.source_tokens),
        steps: section.steps.iter().map(|step| step.as_str().to_owned()).collect(),
        dropped: section.dropped,
    }
}

pub(super) fn count(tokens: Tokens) -> u32 {
    tokens.0.try_into().unwrap_or(u32::MAX)
}
