//! Checking what the sub-agents report, and joining it for the coordinator.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forge_models::Tokens;
use forge_sf::{Milestone, Outline};

use super::groups::{independent, place};
use super::work::{Work, key, listed_paths};
use crate::build::fit::{Fitter, distil};
use crate::build::part::{Part, Role, cost, trimmed};
use crate::read::summary::Summary;
use crate::reduce::abridge::parsable;
use crate::{Builder, Error, Layer, Query, Section};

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
    /// Every part reported, and none failed.
    pub complete: bool,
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

impl Builder<'_> {
    /// Merges the reports on `work`, within the caller's budget or else that for summaries.
    /// A slice's task that has no report here is represented by its summary file.
    pub fn merge(&self, work: &Work, reports: Vec<Report>) -> Result<Merged, Error> {
        let members = |report: &Report| report.id.split('+').map(key).collect::<Vec<_>>();
        let mut reports: Vec<_> = reports.into_iter().map(|report| (report, None)).collect();
        let mut covered: BTreeSet<_> = reports.iter().flat_map(|(report, _)| members(report)).collect();
        let summaries = |slice| Milestone::of(self.sf, slice)?.task_files(slice, "SUMMARY");
        for file in work.slice.as_ref().map_or(Ok(Vec::new()), summaries)? {
            if let Some(text) = self.sf.read(&file.path)?.filter(|text| !text.trim().is_empty())
                && covered.insert(file.task.clone())
            {
                let report = Report { id: file.task, text: parsable(text), ..Report::default() };
                reports.push((report, Some(self.sf.shown(&file.path))));
            }
        }
        let groups = independent(&work.subtasks.iter().collect::<Vec<_>>());
        let numbered =
            groups.iter().enumerate().flat_map(|(group, all)| all.iter().map(move |it| (key(&it.id), group)));
        let group_of: HashMap<_, _> = numbered.collect();
        let mut changes = BTreeMap::<String, (Conflict, BTreeSet<usize>)>::new();
        let (mut failed, mut parts) = (Vec::new(), Vec::new());
        for (index, (report, path)) in reports.iter().enumerate() {
            let (summary, outline) = (Summary::parse(&report.text), Outline::parse(&report.text));
            let says = |key, word| summary.values(key).iter().any(|value| value.to_lowercase().starts_with(word));
            if report.failed || says("verification_result", "fail") || says("blocker_discovered", "true") {
                failed.push(report.id.clone());
            }
            let agent = members(report).iter().find_map(|id| group_of.get(id).copied()).unwrap_or(groups.len() + index);
            let listed = outline.find("Files Created/Modified").map(|section| listed_paths(outline.content(section)));
            for file in report.files.iter().chain(summary.values("key_files")).chain(listed.iter().flatten()) {
                let unshared = (Conflict { path: file.clone(), parts: Vec::new() }, BTreeSet::new());
                let (conflict, agents) = changes.entry(place(file)).or_insert(unshared);
                conflict.parts.extend(Some(report.id.clone()).filter(|id| conflict.parts.last() != Some(id)));
                agents.insert(agent);
            }
            let part = self.part(&report.id, Layer::Unit, Role::Summary, trimmed(&report.text));
            let text = self.cache.text(trimmed(&summary.whole()));
            parts.push(Part { text, path: path.clone(), tag: Some("report"), ..part });
        }
        let budget = self.settings.prompts.token_budget.unwrap_or_else(|| self.settings.summary_budget());
        if cost(&parts) > budget {
            parts.iter_mut().for_each(distil);
        }
        let (fitter, mut text) = (Fitter { prompts: self.settings.prompts, query: &Query::default() }, String::new());
        let left_out = fitter.fit(&mut parts, budget, budget).into_iter().map(|part| part.name).collect();
        let sections: Vec<_> = parts.into_iter().map(|part| part.append_to(&mut text)).collect();
        let missing: Vec<_> =
            work.subtasks.iter().map(|it| it.id.clone()).filter(|id| !covered.contains(&key(id))).collect();
        let conflicts = changes.into_values().filter(|(_, agents)| agents.len() > 1).map(|it| it.0).collect();
        let tokens = sections.iter().map(|section| section.tokens).sum();
        let complete = missing.is_empty() && failed.is_empty();
        Ok(Merged { complete, missing, failed, conflicts, text, tokens, budget, sections, left_out })
    }
}
