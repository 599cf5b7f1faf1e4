//! Checking what the sub-agents report, and joining it for the coordinator.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forge_models::Tokens;
use forge_sf::{Milestone, Outline, TaskPlan};

use super::groups::{independent, place};
use super::work::{Work, key};
use crate::build::fit::Fitter;
use crate::build::part::{Part, Role, trimmed};
use crate::build::render::join;
use crate::read::summary::Summary;
use crate::reduce::abridge::{PARSED_BYTES, abridge};
use crate::{Builder, Error, Layer, Section};
use forge_context::text::Query;

/// What one sub-agent handed back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// A group's id or a subtask's.
    pub id: String,
    pub failed: bool,
    /// The files that it changed, besides any under `key_files` in its text.
    pub files: Vec<String>,
    pub text: String,
}

/// A file that agents who could not see each other's work both changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub path: String,
    pub parts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merged {
    /// The subtasks that no report covers.
    pub missing: Vec<String>,
    pub failed: Vec<String>,
    pub conflicts: Vec<Conflict>,
    pub text: String,
    pub tokens: Tokens,
    pub budget: Tokens,
    pub sections: Vec<Section>,
    /// The reports for which the budget had no room.
    pub left_out: Vec<String>,
}

impl Merged {
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty() && self.failed.is_empty()
    }
}

impl Builder<'_> {
    /// Merges the reports on `work`, within the caller's budget or else that for summaries.
    /// A slice's task that has no report here is represented by its summary file.
    pub fn merge(&self, work: &Work, reports: Vec<Report>) -> Result<Merged, Error> {
        let members = |report: &Report| report.id.split('+').map(key).collect::<Vec<_>>();
        let mut reports: Vec<_> = reports.into_iter().map(|report| (report, None)).collect();
        let mut covered: BTreeSet<_> = reports.iter().flat_map(|(report, _)| members(report)).collect();
        let summaries = |slice| Milestone::of(self.files, slice)?.task_files(slice, "SUMMARY");
        for file in work.slice.as_ref().map_or(Ok(Vec::new()), summaries)? {
            if let Some(text) = self.files.read(&file.path)?.filter(|text| !text.trim().is_empty())
                && covered.insert(file.task.clone())
            {
                let text = abridge(text, &Query::default(), PARSED_BYTES);
                reports.push((Report { id: file.task, text, ..Report::default() }, Some(self.files.shown(&file.path))));
            }
        }
        let groups = independent(&work.subtasks.iter().collect::<Vec<_>>());
        let group_of: HashMap<_, _> = groups
            .iter()
            .enumerate()
            .flat_map(|(group, subtasks)| subtasks.iter().map(move |subtask| (key(&subtask.id), group)))
            .collect();
        let mut changes = BTreeMap::<String, (Conflict, BTreeSet<usize>)>::new();
        let (mut failed, mut parts) = (Vec::new(), Vec::new());
        for (index, (report, path)) in reports.iter().enumerate() {
            let summary = Summary::parse(&report.text);
            if report.failed || tells_of_failure(&summary) {
                failed.push(report.id.clone());
            }
            let agent = members(report).iter().find_map(|id| group_of.get(id).copied()).unwrap_or(groups.len() + index);
            for file in changed_files(report, &summary) {
                let (conflict, agents) = changes
                    .entry(place(&file))
                    .or_insert_with(|| (Conflict { path: file, parts: Vec::new() }, BTreeSet::new()));
                conflict.parts.extend(Some(report.id.clone()).filter(|id| conflict.parts.last() != Some(id)));
                agents.insert(agent);
            }
            let part = Part::new(&report.id, Layer::Unit, Role::Summary, self.cache.text(trimmed(&report.text)))
                .tagged("report");
            parts.push(Part { text: self.cache.text(trimmed(&summary.whole())), path: path.clone(), ..part });
        }
        let budget = self.settings.prompts.token_budget.unwrap_or_else(|| self.settings.summary_budget());
        let fitter = Fitter { cache: self.cache, prompts: self.settings.prompts, query: &Query::default() };
        if fitter.cost(&parts) > budget {
            parts.iter_mut().for_each(|part| fitter.distil(part));
        }
        let left_out = fitter.fit(&mut parts, budget, budget).into_iter().map(|part| part.name).collect();
        let (text, sections) = join(self.cache, &parts);
        Ok(Merged {
            missing: work
                .subtasks
                .iter()
                .map(|subtask| subtask.id.clone())
                .filter(|id| !covered.contains(&key(id)))
                .collect(),
            failed,
            conflicts: changes
                .into_values()
                .filter(|(_, agents)| agents.len() > 1)
                .map(|(conflict, _)| conflict)
                .collect(),
            tokens: sections.iter().map(|section| section.tokens).sum(),
            text,
            budget,
            sections,
            left_out,
        })
    }
}

fn tells_of_failure(summary: &Summary<'_>) -> bool {
    let says = |key, word| summary.values(key).iter().any(|value| value.to_lowercase().starts_with(word));
    says("verification_result", "fail") || says("blocker_discovered", "true")
}

fn changed_files(report: &Report, summary: &Summary<'_>) -> Vec<String> {
    let outline = Outline::parse(&report.text);
    let listed = outline
        .find("Files Created/Modified")
        .map(|section| TaskPlan::parse(&format!("## Files\n{}", outline.content(section))).files);
    report.files.iter().chain(summary.values("key_files")).cloned().chain(listed.into_iter().flatten()).collect()
}
