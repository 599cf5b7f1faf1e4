//! Planning a partition, with a model for each group, and merging its reports.

use std::collections::BTreeSet;

use forge_harness::Cache;
use forge_harness::partition::{Conflict, DEFAULT_STARTUP_TOKENS, Report, Subtask, Work};
use forge_sf::SfDir;

use super::prelude::*;
use super::prompts::{count, section};
use crate::harness::Dispatcher;
use crate::projects::Project;
use crate::runs::{Ask, Routed};

/// `None` if the request names no work.
fn work(sf: &SfDir, slice: &str, subtasks: Vec<v1::Subtask>) -> Result<Option<Work>, Error> {
    let subtask = |given: v1::Subtask| Subtask {
        id: given.id,
        text: given.description,
        writes: given.files,
        reads: given.reads,
        depends: given.depends,
        tokens: given.tokens.map(|tokens| Tokens(tokens.into())),
    };
    match (slice.is_empty(), subtasks.is_empty()) {
        (true, true) => Ok(None),
        (false, true) => Ok(Some(Work::of_slice(sf, &slice.parse()?)?)),
        (true, false) => Ok(Some(Work::of_subtasks(subtasks.into_iter().map(subtask).collect())?)),
        (false, false) => Err(Error::invalid("give a slice or a list of subtasks, not both")),
    }
}

pub(super) fn plan(cache: &Cache, project: &Project, request: PlanPartitionRequest) -> Result<Partition, Error> {
    let work = work(project.sf(), &request.slice_id, request.subtasks)?;
    let nothing = "there is nothing to partition; name a slice, as in M001/S01, or list subtasks";
    let work = work.ok_or_else(|| Error::invalid(nothing))?;
    let dispatcher = Dispatcher::new(cache, project, request.profile.as_deref(), None)?;
    let ask = |kind| Ask::parse(kind, "", &[], request.model.clone());
    // Unsplit, the work would go to the model that executes tasks.
    let alone = dispatcher.route(&ask("execute-task")?);
    let mut builder = dispatcher.builder(alone.decision.model.as_deref());
    builder.settings.window = request.window_tokens.map_or(builder.settings.window, |window| Tokens(window.into()));
    let plan = builder
        .partition(&work, request.startup_tokens.map_or(DEFAULT_STARTUP_TOKENS, |tokens| Tokens(tokens.into())))?;
    let (mut warnings, mut groups) = (BTreeSet::from_iter(alone.warnings), Vec::new());
    for group in &plan.groups {
        let files: BTreeSet<_> = group.subtasks.iter().flat_map(|subtask| &subtask.writes).cloned().collect();
        let mut reply = v1::PartitionGroup {
            id: group.id.clone(),
            subtasks: group.subtasks.iter().map(|subtask| subtask.id.clone()).collect(),
            files: files.into_iter().collect(),
            estimate_tokens: count(group.tokens),
            ..Default::default()
        };
        if plan.split {
            let needed = plan.startup + group.tokens;
            let ask = Ask { prompt_tokens: Some(needed), ..ask("subagent")? };
            let (Routed { decision, .. }, prompt) =
                dispatcher.dispatch(ask, |builder| builder.group_prompt(&work, group))?;
            if needed > dispatcher.builder(decision.model.as_deref()).settings.window {
                let id = &group.id;
                warnings
                    .insert(format!("group {id} may outgrow its model's context window; divide its subtasks further"));
            }
            warnings.extend(prompt.warnings);
            reply.effort = super::convert::text(decision.effort);
            (reply.model, reply.prompt) = (decision.model, Some(prompt.text));
        }
        groups.push(reply);
    }
    Ok(Partition {
        split: plan.split,
        reasons: plan.reasons,
        estimate_tokens: count(plan.estimate),
        window_tokens: count(plan.window),
        threshold_tokens: count(plan.threshold),
        startup_tokens: count(plan.startup),
        saving_tokens: count(plan.saving),
        overhead_tokens: count(plan.overhead),
        groups,
        warnings: warnings.into_iter().collect(),
    })
}

pub(super) fn merge(
    cache: &Cache,
    project: &Project,
    request: MergePartitionRequest,
) -> Result<MergedPartition, Error> {
    let work = work(project.sf(), &request.slice_id, request.subtasks)?;
    let dispatcher = Dispatcher::new(cache, project, request.profile.as_deref(), request.budget_tokens)?;
    if work.is_none() && request.reports.is_empty() {
        return Err(Error::invalid("there is nothing to merge; name a slice, as in M001/S01, or give the reports"));
    }
    let unchecked = "neither a slice nor subtasks were given, so a part that never reported cannot be noticed";
    let warnings = dispatcher.settings.errors.iter().cloned().chain(work.is_none().then(|| unchecked.into())).collect();
    let report = |v1::PartReport { id, failed, files, text }| Report { id, failed, files, text };
    let reports = request.reports.into_iter().map(report).collect();
    let merged = dispatcher.builder(None).merge(&work.unwrap_or_default(), reports)?;
    let conflict = |Conflict { path, parts }| v1::FileConflict { path, parts };
    Ok(MergedPartition {
        complete: merged.complete,
        missing: merged.missing,
        failed: merged.failed,
        conflicts: merged.conflicts.into_iter().map(conflict).collect(),
        text: merged.text,
        tokens: count(merged.tokens),
        budget_tokens: count(merged.budget),
        sections: merged.sections.into_iter().map(section).collect(),
        left_out: merged.left_out,
        warnings,
    })
}
