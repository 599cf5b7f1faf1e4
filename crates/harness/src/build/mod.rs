//! Building a unit's prompt: gather its files, fit them to the budget, and join them, most stable first.

pub(crate) mod fit;
mod gather;
pub(crate) mod part;
mod place;
mod recipe;
mod shares;

use forge_config::InlineLevel;
use forge_models::Tokens;
use forge_sf::{Milestone, SfDir, Unit, UnitId};
use itertools::Itertools;

use self::fit::Fitter;
use self::gather::Draft;
use self::part::{Part, Role, cost};
use self::recipe::Recipe;
use crate::read::slice_plan;
use crate::reduce::abridge::parsable;
use crate::{Cache, Error, Layer, LeftOut, Omission, Prompt, Query, Settings};

/// The cap on a task's one summary at the minimal level.
const LATEST_SUMMARY_TOKENS: Tokens = Tokens(600);
/// The share of a task's summary budget that goes to its slice's dependencies. The plan has already drawn on them.
const DEPENDENCY_SHARE: f64 = 0.25;
/// The share of the budget kept for the list of what was left out.
const NOTE_SHARE: f64 = 0.125;
/// What is kept for a task's assignment and the tag around its plan.
const ASSIGNMENT_TOKENS: Tokens = Tokens(150);
/// In a slice with more tasks, the others' files are not measured.
const MAX_SIBLINGS: usize = 64;
/// The most of the budget that the shared sections leave for a sibling's plan.
const SIBLING_PLAN_SHARE: f64 = 0.5;
/// A longer run of files of one kind is named by its first and last.
const MAX_NAMED_OF_A_KIND: usize = 30;

/// Builds prompts from one project's files.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub sf: &'a SfDir,
    pub cache: &'a Cache,
    pub settings: Settings,
}

impl<'a> Builder<'a> {
    /// The same files and settings give the same bytes.
    pub fn build(&self, unit: &Unit) -> Result<Prompt, Error> {
        let recipe = Recipe::of(unit)?;
        self.finish(self.draft(&recipe)?, recipe.unit.id.as_ref().filter(|id| id.task().is_some()))
    }

    /// What smart selection ranks chunks against for this unit.
    pub fn query(&self, unit: &Unit) -> Result<Query, Error> {
        Ok(self.draft(&Recipe::of(unit)?)?.query)
    }

    /// The prompt of a sub-agent, ending in its subtasks.
    pub(crate) fn build_for_parts(&self, slice: Option<&UnitId>, subtasks: Vec<Part<'a>>) -> Result<Prompt, Error> {
        let draft = self.draft(&Recipe::for_parts(slice.cloned()))?;
        let query = subtasks.iter().fold(draft.query, |query, subtask| query.with(&subtask.text.body, 1.0));
        self.finish(Draft { ending: subtasks, query, ..draft }, None)
    }

    pub(crate) fn part(&self, name: &str, layer: Layer, role: Role, text: String) -> Part<'a> {
        let (cache, name, text, steps) = (self.cache, name.to_owned(), self.cache.text(text), Vec::new());
        Part { cache, name, path: None, tag: None, layer, role, source: text.clone(), scale: 1.0, text, steps }
    }

    fn finish(&self, draft: Draft<'a>, task: Option<&UnitId>) -> Result<Prompt, Error> {
        let Draft { mut parts, ending, mut left_out, mut warnings, query } = draft;
        let fitter = Fitter { prompts: self.settings.prompts, query: &query };
        for part in &mut parts {
            fitter.prepare(part);
            part.layer = if task.is_some() && fitter.is_selected(part) { Layer::Unit } else { part.layer };
        }
        parts.sort_by_key(|part| (part.layer, task.is_some() && !fitter.is_selected(part)));
        let opening: Vec<_> = parts.extract_if(.., |part| part.role == Role::Fixed).collect();
        let (usual, mut budget) = (self.settings.budget(), self.settings.budget());
        // Leaving a file out lengthens the note that names it, which may in turn leave less room.
        let (parts, note) = loop {
            let note = self.note(&left_out);
            let needed = cost(&opening) + cost(&ending) + cost(note.as_slice());
            // A default budget gives way to a plan that is larger. One that was asked for, or the window, does not.
            if let Some(budget) = self.settings.prompts.token_budget.filter(|budget| needed > *budget) {
                return Err(Error::OverBudget { needed, budget });
            } else if needed > self.settings.capacity() {
                return Err(Error::OverWindow { needed, window: self.settings.window });
            }
            budget = budget.max(needed);
            let mut fitted = parts.clone();
            let gone = match task {
                Some(task) => self.fit_task(&fitter, task, &mut fitted, budget - needed, cost(&opening)),
                None => fitter.fit(&mut fitted, budget - needed, self.settings.summary_budget()),
            };
            if gone.is_empty() {
                break (fitted, note);
            }
            parts.retain(|part| !gone.iter().any(|gone| (&gone.name, &gone.path) == (&part.name, &part.path)));
            left_out.extend(gone.iter().filter_map(|part| part.left_out(Omission::Budget)));
        };
        let raised =
            format!("the unit's own plan is never cut, so the budget was raised from {usual} to {budget} tokens");
        warnings.extend((budget > usual).then_some(raised));
        let ((plans, assignment), mut text) =
            (ending.into_iter().partition::<Vec<_>, _>(|it| it.tag.is_some()), String::new());
        let parts = opening.into_iter().chain(parts).chain(plans).chain(note).chain(assignment);
        let sections: Vec<_> = parts.map(|part| part.append_to(&mut text)).collect();
        let tokens = sections.iter().map(|section| section.tokens).sum();
        Ok(Prompt { text, tokens, budget, sections, left_out, warnings: warnings.into_iter().unique().collect() })
    }

    /// Names what was left out, so that the agent can read it.
    fn note(&self, left_out: &[LeftOut]) -> Option<Part<'a>> {
        let note = |most: usize| {
            let mut lines = left_out.iter().map(|file| &file.name).unique().map(|kind| {
                match &left_out.iter().filter(|file| file.name == *kind).map(|file| &*file.path).collect_vec()[..] {
                    paths @ [first, .., last] if paths.len() > most => {
                        format!("{first} to {last} ({} files)", paths.len())
                    }
                    paths => paths.join("\n"),
                }
            });
            let text = format!("Not included; read one only if you need it:\n{}\n", lines.join("\n"));
            self.part("left out", Layer::Unit, Role::Fixed, text)
        };
        let notes = [MAX_NAMED_OF_A_KIND, 2].into_iter().filter(|_| !left_out.is_empty()).map(note);
        notes.find_or_last(|note| note.text.tokens() <= self.settings.budget().times(NOTE_SHARE))
    }

    /// Fits the sections that a slice's tasks share to a room that is the same for all of them, and then the task's own.
    fn fit_task(
        &self,
        fitter: &Fitter,
        task: &UnitId,
        parts: &mut Vec<Part<'a>>,
        room: Tokens,
        opening: Tokens,
    ) -> Vec<Part<'a>> {
        let summary_budget = match self.settings.prompts.inline_level {
            InlineLevel::Minimal => LATEST_SUMMARY_TOKENS.min(self.settings.summary_budget()),
            _ => self.settings.summary_budget(),
        };
        let dependency_room = summary_budget.times(DEPENDENCY_SHARE);
        let summaries =
            |parts: &[Part]| parts.iter().filter(|it| it.role == Role::Summary).map(Part::cost).sum::<Tokens>();
        let mut own = parts.split_off(parts.partition_point(|part| part.layer < Layer::Unit));
        let wanted = cost(parts) - (summaries(parts) - dependency_room);
        let shared_room = self.shared_room(task, opening, summary_budget, wanted);
        let mut gone = fitter.fit(parts, shared_room.min(room), dependency_room);
        gone.extend(fitter.fit(&mut own, room - cost(parts), summary_budget - summaries(parts)));
        parts.extend(own);
        gone
    }

    /// The budget less the most that any task of the slice needs for itself.
    fn shared_room(&self, task: &UnitId, opening: Tokens, summary_budget: Tokens, wanted: Tokens) -> Tokens {
        let budget = self.settings.budget();
        let room = budget - opening - budget.times(NOTE_SHARE) - ASSIGNMENT_TOKENS;
        let most_for_a_plan = budget.times(SIBLING_PLAN_SHARE);
        if wanted <= room - most_for_a_plan - summary_budget {
            return wanted;
        }
        let sizes = |kind| self.sibling_sizes(task, kind);
        let plans = sizes("PLAN");
        let tasks = plans.as_ref().map_or(MAX_SIBLINGS, Vec::len);
        let largest_plan =
            plans.map_or(most_for_a_plan.times(0.5), |plans| plans.into_iter().max().unwrap_or_default());
        let room = room - largest_plan.min(most_for_a_plan);
        // Once the sections must be cut, they are cut for all the summaries still to come, so that it happens once.
        let so_far =
            || sizes("SUMMARY").map_or(summary_budget, |sizes| sizes.into_iter().take(tasks.saturating_sub(1)).sum());
        let all_fit = tasks <= 1 || wanted <= room - summary_budget || wanted <= room - so_far();
        if all_fit { room } else { room - summary_budget }
    }

    /// The size of each task's plan or summary in the slice of `task`, unless there are too many.
    fn sibling_sizes(&self, task: &UnitId, kind: &str) -> Option<Vec<Tokens>> {
        let milestone = Milestone::of(self.sf, task).ok()?;
        let read = |path: &str| Some(parsable(self.sf.read(path).ok()??));
        let siblings = milestone.task_files(task, kind).ok().filter(|siblings| siblings.len() <= MAX_SIBLINGS)?;
        let mut texts: Vec<_> = siblings.iter().filter_map(|sibling| read(&sibling.path)).collect();
        if texts.is_empty() && kind == "PLAN" {
            let entries = slice_plan::tasks(&read(&milestone.artifact(&task.slice_id()?, kind))?);
            texts.extend(entries.into_iter().map(|entry| entry.text));
        }
        (texts.len() <= MAX_SIBLINGS).then(|| texts.into_iter().map(|text| self.cache.text(text).tokens()).collect())
    }
}
