//! `forge.v1.Prompts`.

use forge_harness::anchor::{self, Anchor};
use forge_harness::{Cache, Section};
use forge_sf::SfDir;

use super::prelude::*;
use super::{partition, routing};
use crate::harness::Dispatcher;
use crate::projects::Project;
use crate::runs::Ask;

#[tonic::async_trait]
impl prompts_server::Prompts for Api {
    async fn build_prompt(&self, request: Request<BuildPromptRequest>) -> Reply<Prompt> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |forge, project, _| build(&forge.prompts, project, request)).await
    }

    async fn list_anchors(&self, request: Request<ListAnchorsRequest>) -> Reply<Anchors> {
        let ListAnchorsRequest { scope, unit_id, phase } = request.into_inner();
        self.in_project(scope, move |_, project, _| {
            let phase = (!phase.is_empty()).then(|| phase.parse()).transpose().map_err(Error::invalid)?;
            let id = (!unit_id.is_empty()).then(|| unit_id.parse()).transpose()?;
            let (found, warnings) = anchor::list(project.sf(), id, phase)?;
            Ok(Anchors { anchors: found.into_iter().map(|found| anchor(project.sf(), found)).collect(), warnings })
        })
        .await
    }

    async fn write_anchor(&self, request: Request<WriteAnchorRequest>) -> Reply<v1::Anchor> {
        let request = request.into_inner();
        self.in_project(request.scope, move |_, project, _| {
            let (phase, id) = (request.phase.parse().map_err(Error::invalid)?, request.unit_id.parse()?);
            Ok(anchor(project.sf(), anchor::write(project.sf(), phase, &id, handoff(request.handoff), clock::now())?))
        })
        .await
    }

    async fn plan_partition(&self, request: Request<PlanPartitionRequest>) -> Reply<Partition> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |forge, project, _| partition::plan(&forge.prompts, project, request))
            .await
    }

    async fn merge_partition(&self, request: Request<MergePartitionRequest>) -> Reply<MergedPartition> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |forge, project, _| partition::merge(&forge.prompts, project, request))
            .await
    }
}

fn build(cache: &Cache, project: &Project, request: BuildPromptRequest) -> Result<Prompt, Error> {
    let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
    let ask = Ask { checked: request.checked, ..ask.with_effort(request.effort)? };
    let dispatcher = Dispatcher::new(cache, project, request.profile.as_deref(), request.budget_tokens)?;
    let unit = ask.unit.clone();
    let (routed, prompt) = dispatcher.dispatch(ask, |builder| builder.build(&unit))?;
    let needs_window_tokens = routed.prompt_tokens.map(count);
    let decision = routing::decision(routed);
    let boundaries = prompt.boundaries().into_iter().map(|boundary| CacheBoundary {
        layer: boundary.layer.to_string(),
        offset: boundary.offset as u32,
        tokens: count(boundary.tokens),
    });
    let left_out = prompt.left_out.into_iter().map(|file| LeftOutFile {
        name: file.name,
        path: file.path,
        reason: file.reason.to_string(),
    });
    let preferences = &dispatcher.settings.preferences;
    Ok(Prompt {
        unit_type: decision.unit_type,
        unit_id: decision.unit_id,
        profile: preferences.profile.to_string(),
        inline_level: preferences.prompts.inline_level.to_string(),
        tier: decision.tier,
        model: decision.model,
        effort: decision.effort,
        needs_window_tokens,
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

pub fn section(section: Section) -> PromptSection {
    PromptSection {
        name: section.name,
        path: section.path,
        layer: section.layer.to_string(),
        start: section.range.start as u32,
        end: section.range.end as u32,
        tokens: count(section.tokens),
        source_tokens: count(section.source_tokens),
        steps: section.steps.iter().map(|step| step.to_string()).collect(),
        dropped: section.dropped,
    }
}

pub fn count(tokens: Tokens) -> u32 {
    tokens.0.try_into().unwrap_or(u32::MAX)
}

pub fn handoff(given: Option<Handoff>) -> Anchor {
    let Handoff { intent, decisions, blockers, next_steps } = given.unwrap_or_default();
    Anchor { intent, decisions, blockers, next_steps, ..Anchor::default() }
}

fn anchor(sf: &SfDir, anchor: Anchor) -> v1::Anchor {
    let Anchor { phase, milestone_id, slice_id, generated_at, intent, decisions, blockers, next_steps, path } = anchor;
    let path = sf.shown(&path);
    v1::Anchor { phase, milestone_id, slice_id, generated_at, intent, decisions, blockers, next_steps, path }
}
