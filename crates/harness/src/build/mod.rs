//! Building a unit's prompt: gather its files, fit them to the budget, and join them, most stable first.

pub(crate) mod fit;
mod gather;
pub(crate) mod part;
mod recipe;
pub(crate) mod render;
mod shares;
pub(crate) mod tasks;

use crate::anchor::AnchorPhase;
use forge_config::{InlineLevel, Selection};
use forge_models::Tokens;
use forge_sf::{Milestone, Unit, UnitId};

use self::fit::Fitter;
use self::gather::Gatherer;
use self::part::{Part, Role};
use self::recipe::Recipe;
use crate::read::roadmap::Roadmap;
use crate::read::{clip, plain_spaces, slice_plan};
use crate::reduce::abridge::{PARSED_BYTES, abridge};
use crate::{Cache, Error, Files, Layer, LeftOut, Omission, Prompt, Settings};
use forge_context::text::Query;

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
/// How much the slice or milestone around a unit counts in its query, against 1 for its own plan.
const SURROUNDINGS_WEIGHT: f64 = 0.5;
/// Decisions and requirements name the slice that they arose in or belong to.
const OWN_ID_WEIGHT: f64 = 4.0;
const MAX_TITLE_BYTES: usize = 120;

/// Builds prompts from one project's files.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub files: &'a dyn Files,
    pub cache: &'a Cache,
    pub settings: Settings,
}

/// What a prompt is made from, before any budget.
struct Draft {
    /// Instructions and templates first.
    parts: Vec<Part>,
    /// The unit's own plans and its assignment, which end the prompt and are never changed.
    ending: Vec<Part>,
    left_out: Vec<LeftOut>,
    warnings: Vec<String>,
    query: Query,
}

impl Builder<'_> {
    /// The same files and settings give the same bytes.
    pub fn build(&self, unit: &Unit) -> Result<Prompt, Error> {
        let recipe = Recipe::of(unit)?;
        let task = recipe.id.as_ref().filter(|id| id.task().is_some());
        self.finish(self.draft(unit, &recipe)?, task)
    }

    /// What smart selection ranks chunks against for this unit.
    pub fn query(&self, unit: &Unit) -> Result<Query, Error> {
        Ok(self.draft(unit, &Recipe::of(unit)?)?.query)
    }

    /// The prompt of a sub-agent, ending in its subtasks.
    pub(crate) fn build_for_parts(&self, slice: Option<&UnitId>, subtasks: Vec<Part>) -> Result<Prompt, Error> {
        let unit = Unit { kind: "subagent".parse()?, id: slice.cloned() };
        let draft = self.draft(&unit, &Recipe::for_parts(slice.cloned()))?;
        let query = subtasks.iter().fold(draft.query, |query, subtask| query.with(&subtask.text.body, 1.0));
        self.finish(Draft { ending: subtasks, query, ..draft }, None)
    }

    fn draft(&self, unit: &Unit, recipe: &Recipe) -> Result<Draft, Error> {
        let mut warnings = Vec::new();
        let id = recipe.id.as_ref();
        let milestone = id.map(|id| Milestone::of(self.files, id)).transpose()?;
        let placed = id.zip(milestone.as_ref());
        let read = |(id, milestone): (&UnitId, &Milestone)| {
            self.files.read(&milestone.artifact(&id.milestone_id(), "ROADMAP"))
        };
        let text = placed.map_or(Ok(None), read);
        let text = text.map_err(|error| warnings.push(error.to_string())).ok().flatten().unwrap_or_default();
        let text = plain_spaces(&abridge(
            text,
            &Query::default().with(id.and_then(UnitId::slice).unwrap_or_default(), 1.0),
            PARSED_BYTES,
        ));
        let roadmap = Roadmap::parse(&text);
        let (Self { files, cache, .. }, level) = (*self, self.settings.prompts.inline_level);
        let mut gatherer = Gatherer {
            files,
            cache,
            recipe,
            roadmap: &roadmap,
            milestone: milestone.as_ref(),
            level,
            parsed_bytes: self.settings.parsed_bytes(),
            parts: Vec::new(),
            huge: Vec::new(),
            left_out: Vec::new(),
            warnings,
        };
        gatherer.gather(&unit.kind)?;
        let Gatherer { mut parts, huge, left_out, mut warnings, .. } = gatherer;
        let slice = id.and_then(UnitId::slice).and_then(|name| roadmap.slice(name));
        if let Some((id, milestone)) = placed.filter(|(id, _)| id.task().is_none() && slice.is_none())
            && let Some(path) = milestone.missing(id)?.map(|path| files.shown(&path))
        {
            let starts_milestone = id.slice().is_none() && !recipe.anchors.contains(&AnchorPhase::PlanMilestone);
            if !starts_milestone {
                return Err(Error::Missing { path, remedy: "plan the milestone first" });
            }
            warnings.push(format!("{path} does not exist, so the prompt has nothing about {id}"));
        }
        let (query, no_query) = (self.query_from(id, &parts, &roadmap), Query::default());
        let sought = if self.settings.prompts.selection == Selection::Smart { &query } else { &no_query };
        for (index, text) in huge {
            parts[index] = parts[index].clone().holding(text, sought, self.settings.parsed_bytes(), cache);
        }
        parts.retain(|part| !part.is_blank());
        let mut ending: Vec<_> =
            parts.extract_if(.., |part| part.role == Role::Fixed && part.layer == Layer::Unit).collect();
        let title = slice
            .filter(|slice| ending.is_empty() && slice.label() != slice.id)
            .map(|slice| clip(&slice.title, MAX_TITLE_BYTES));
        let outputs =
            placed.iter().flat_map(|(id, milestone)| recipe.outputs.iter().map(|kind| milestone.artifact(id, kind)));
        let outputs: Vec<_> = outputs.map(|path| files.shown(&path)).collect();
        ending.push(render::assignment(cache, unit, id, &outputs, title));
        Ok(Draft { parts, ending, left_out, warnings, query })
    }

    /// A unit is about its own plan or brief, and to a lesser degree about the plans and results around it.
    fn query_from(&self, id: Option<&UnitId>, parts: &[Part], roadmap: &Roadmap<'_>) -> Query {
        let Some(id) = id else { return Query::default() };
        let slice = id.slice_id().unwrap_or_else(|| id.clone());
        let excerpt_weight = if id.task().is_some() { SURROUNDINGS_WEIGHT } else { 1.0 };
        let query = Query::default()
            .with(slice.as_str(), OWN_ID_WEIGHT)
            .with(roadmap.excerpt(id.slice().unwrap_or_default()), excerpt_weight);
        parts.iter().filter(|part| part.layer > Layer::Project).fold(query, |query, part| match part.role {
            Role::Fixed | Role::Plan | Role::Lead => query.with(&part.text.body, 1.0),
            Role::Document => query.with(&part.text.body, SURROUNDINGS_WEIGHT),
            Role::Summary if part.layer == Layer::Unit => query.with(&part.text.body, SURROUNDINGS_WEIGHT / 2.0),
            _ => query,
        })
    }

    fn finish(&self, draft: Draft, task: Option<&UnitId>) -> Result<Prompt, Error> {
        let Draft { mut parts, ending, mut left_out, mut warnings, query } = draft;
        let fitter = Fitter { cache: self.cache, prompts: self.settings.prompts, query: &query };
        for part in &mut parts {
            fitter.prepare(part);
            if task.is_some() && fitter.is_selected(part) {
                part.layer = Layer::Unit;
            }
        }
        parts.sort_by_key(|part| (part.layer, task.is_some() && !fitter.is_selected(part)));
        let opening: Vec<_> = parts.extract_if(.., |part| part.role == Role::Fixed).collect();
        let mut budget = self.settings.budget();
        // Leaving a file out lengthens the note that names it, which may in turn leave less room.
        let (parts, note) = loop {
            let note = render::left_out_note(self.cache, &left_out, self.settings.budget());
            let fixed = fitter.cost(opening.iter().chain(&ending).chain(&note));
            budget = self.budget_for(fixed, budget)?;
            let mut fitted = parts.clone();
            let gone = match task {
                Some(task) => self.fit_task(&fitter, task, &mut fitted, budget - fixed, fitter.cost(&opening)),
                None => fitter.fit(&mut fitted, budget - fixed, self.settings.summary_budget()),
            };
            if gone.is_empty() {
                break (fitted, note);
            }
            parts.retain(|part| !gone.iter().any(|gone| (&gone.name, &gone.path) == (&part.name, &part.path)));
            left_out.extend(gone.iter().filter_map(|part| part.left_out(Omission::Budget)));
        };
        if budget > self.settings.budget() {
            let usual = self.settings.budget();
            warnings.push(format!(
                "the unit's own plan is never cut, so the budget was raised from {usual} to {budget} tokens"
            ));
        }
        let (plans, assignment): (Vec<_>, Vec<_>) = ending.into_iter().partition(|part| part.tag.is_some());
        let parts: Vec<_> = opening.into_iter().chain(parts).chain(plans).chain(note).chain(assignment).collect();
        let (text, sections) = render::join(self.cache, &parts);
        let mut said = std::collections::HashSet::new();
        warnings.retain(|warning| said.insert(warning.clone()));
        Ok(Prompt {
            text,
            tokens: sections.iter().map(|section| section.tokens).sum(),
            budget,
            sections,
            left_out,
            warnings,
        })
    }

    /// A default budget gives way to a plan that is larger. One that was asked for, or the window, does not.
    fn budget_for(&self, needed: Tokens, budget: Tokens) -> Result<Tokens, Error> {
        match self.settings.prompts.token_budget {
            _ if needed <= budget => Ok(budget),
            Some(budget) if needed > budget => Err(Error::OverBudget { needed, budget }),
            _ if needed > self.settings.capacity() => Err(Error::OverWindow { needed, window: self.settings.window }),
            _ => Ok(needed),
        }
    }

    /// Fits the sections that a slice's tasks share to a room that is the same for all of them, and then the task's own.
    fn fit_task(
        &self,
        fitter: &Fitter<'_>,
        task: &UnitId,
        parts: &mut Vec<Part>,
        room: Tokens,
        opening: Tokens,
    ) -> Vec<Part> {
        let summary_budget = match self.settings.prompts.inline_level {
            InlineLevel::Minimal => LATEST_SUMMARY_TOKENS.min(self.settings.summary_budget()),
            _ => self.settings.summary_budget(),
        };
        let dependency_room = summary_budget.times(DEPENDENCY_SHARE);
        let summaries = |parts: &[Part]| fitter.cost(parts.iter().filter(|part| part.role == Role::Summary));
        let mut own = parts.split_off(parts.partition_point(|part| part.layer < Layer::Unit));
        let wanted = fitter.cost(parts.iter()) - (summaries(parts) - dependency_room);
        let shared_room = self.shared_room(task, opening, summary_budget, wanted);
        let mut gone = fitter.fit(parts, shared_room.min(room), dependency_room);
        gone.extend(fitter.fit(&mut own, room - fitter.cost(parts.iter()), summary_budget - summaries(parts)));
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
        if tasks <= 1 || wanted <= room - summary_budget || wanted <= room - so_far() {
            room
        } else {
            room - summary_budget
        }
    }

    /// The size of each task's plan or summary in the slice of `task`, unless there are too many.
    fn sibling_sizes(&self, task: &UnitId, kind: &str) -> Option<Vec<Tokens>> {
        let milestone = Milestone::of(self.files, task).ok()?;
        let read = |path: &str| Some(abridge(self.files.read(path).ok()??, &Query::default(), PARSED_BYTES));
        let siblings = milestone.task_files(task, kind).ok().filter(|siblings| siblings.len() <= MAX_SIBLINGS)?;
        let mut texts: Vec<_> = siblings.iter().filter_map(|sibling| read(&sibling.path)).collect();
        if texts.is_empty() && kind == "PLAN" {
            let entries = slice_plan::tasks(&read(&milestone.artifact(&task.slice_id()?, kind))?);
            texts.extend(entries.into_iter().map(|entry| entry.text));
        }
        (texts.len() <= MAX_SIBLINGS).then(|| texts.into_iter().map(|text| self.cache.text(text).tokens()).collect())
    }
}
