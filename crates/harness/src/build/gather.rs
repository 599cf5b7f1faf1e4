//! Finding and reading the files that a recipe asks for. Nothing that later work produced is ever looked for.

use std::collections::HashSet;
use std::iter::repeat;

use forge_config::{InlineLevel, Selection, is_file_name};
use forge_sf::{Milestone, UnitId};
use regex::regex;

use super::part::{Part, Role, trimmed};
use super::place::Place;
use super::recipe::{CORE, DEPENDENCIES, Input, ROADMAP, Recipe, Source, TASKS, built_in};
use crate::anchor::{Anchor, AnchorPhase};
use crate::read::roadmap::Roadmap;
use crate::read::summary::Summary;
use crate::read::{clip, plain_spaces, slice_plan};
use crate::reduce::abridge::{PARSED_BYTES, abridge};
use crate::{Builder, Error, Layer, LeftOut, Omission, Query, Step};

/// More files of one kind than this could not each get a useful share of any budget, so the older ones are not read.
const MAX_FILES_OF_A_KIND: usize = 100;
/// How much the slice or milestone around a unit counts in its query, against 1 for its own plan.
const SURROUNDINGS_WEIGHT: f64 = 0.5;
/// Decisions and requirements name the slice that they arose in or belong to.
const OWN_ID_WEIGHT: f64 = 4.0;
const MAX_TITLE_BYTES: usize = 120;

/// What a prompt is made from, before any budget.
#[derive(Default)]
pub(super) struct Draft<'a> {
    /// Instructions and templates first.
    pub parts: Vec<Part<'a>>,
    /// The unit's own plans and its assignment, which end the prompt and are never changed.
    pub ending: Vec<Part<'a>>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
    pub query: Query,
}

impl Draft<'_> {
    /// A file that cannot be read costs the prompt that file, and the caller is told.
    fn or_warn<T: Default>(&mut self, result: Result<T, impl ToString>) -> T {
        result.map_err(|error| self.warnings.push(error.to_string())).unwrap_or_default()
    }
}

impl<'a> Builder<'a> {
    pub(super) fn draft(&self, recipe: &Recipe) -> Result<Draft<'a>, Error> {
        let (mut draft, id) = (Draft::default(), recipe.unit.id.as_ref());
        let milestone = id.map(|id| Milestone::of(self.sf, id)).transpose()?;
        let text = milestone.as_ref().and_then(|it| draft.or_warn(it.read(&it.id, "ROADMAP"))).unwrap_or_default();
        let slice = id.and_then(UnitId::slice).unwrap_or_default();
        let text = plain_spaces(&abridge(&text, &Query::default().with(slice, 1.0), PARSED_BYTES).unwrap_or(text));
        let place = id.zip(milestone).map(|(id, milestone)| Place { id, milestone, roadmap: Roadmap::parse(&text) });

        let flat = place.as_ref().filter(|place| place.milestone.is_flat());
        let usual =
            flat.and_then(|_| built_in(&format!("{}-flat", recipe.instructions))).or(built_in(&recipe.instructions));
        self.template(&mut draft, "instructions", recipe.unit.kind.as_str(), usual, None);

        let is_included = |level: &InlineLevel| *level <= self.settings.prompts.inline_level;
        let has_roadmap = recipe.inputs.iter().any(|(input, level)| *input == ROADMAP && is_included(level));
        for (input, level) in &recipe.inputs {
            match (input.source, &place) {
                (Source::TaskPlan, Some(place)) => draft.ending.push(self.task_plan(place)?),
                (Source::Template, _) if is_included(level) => {
                    let name = format!("{} template", input.name);
                    self.template(&mut draft, &name, input.name, built_in(input.name), Some("template"));
                }
                (Source::RoadmapExcerpt, Some(_)) if has_roadmap => {}
                (Source::RoadmapExcerpt, Some(Place { milestone, roadmap, .. })) if is_included(level) => {
                    let part = self.part(input.name, Layer::Slice, input.role, trimmed(&roadmap.excerpt(slice)));
                    let path = self.sf.shown(&milestone.artifact(&milestone.id, "ROADMAP"));
                    draft.parts.push(Part { steps: vec![Step::Excerpt], ..part.at(path) });
                }
                _ => self.files(&mut draft, *input, place.as_ref(), is_included(level), recipe.lead == Some(*input)),
            }
        }
        let assignment = match &place {
            Some(place) => self.situate(&mut draft, recipe, place)?,
            None => format!("Your unit: {}\n", recipe.unit),
        };
        draft.ending.push(self.part("assignment", Layer::Unit, Role::Fixed, assignment));

        let sought = Some(&draft.query).filter(|_| self.settings.prompts.selection == Selection::Smart);
        for part in draft.parts.iter_mut().filter(|part| part.role.is_narrowed()) {
            part.abridge(sought.unwrap_or(&Query::default()), self.settings.parsed_bytes());
            steady(part);
        }
        let present: HashSet<_> = draft.parts.iter().filter_map(|part| part.path.as_ref()).collect();
        draft.left_out.retain(|file| !present.contains(&file.path));
        draft.parts.retain(|part| !part.text.body.trim().is_empty());
        Ok(draft)
    }

    /// Adds what comes of the unit's place, its anchors and its query. Returns the last words of the prompt: which
    /// unit this is, and where its results go.
    fn situate(&self, draft: &mut Draft<'a>, recipe: &Recipe, place: &Place<'_>) -> Result<String, Error> {
        let (Place { id, milestone, roadmap }, name) = (place, place.id.slice().unwrap_or_default());
        for phase in recipe.anchors {
            let found = draft.or_warn(Anchor::find(milestone, *phase, id));
            let Some(anchor) = found.filter(|anchor| !anchor.is_blank()) else { continue };
            let layer = if phase.is_per_slice() { Layer::Slice } else { Layer::Milestone };
            // At the minimal level a unit gets only the latest anchor of its milestone and of its slice.
            let is_minimal = self.settings.prompts.inline_level == InlineLevel::Minimal;
            let superseded = draft.parts.pop_if(|it| is_minimal && it.tag == Some("anchor") && it.layer == layer);
            draft.left_out.extend(superseded.and_then(|earlier| earlier.left_out(Omission::Level)));
            let part = self.part(&format!("{phase} anchor"), layer, Role::Document, anchor.render(*phase));
            draft.parts.push(Part { tag: Some("anchor"), ..part.at(self.sf.shown(&anchor.path)) });
        }
        let slice = roadmap.slice(name);
        if id.task().is_none()
            && slice.is_none()
            && let Some(path) = milestone.missing(id)?.map(|path| self.sf.shown(&path))
        {
            if id.slice().is_some() || recipe.anchors.contains(&AnchorPhase::PlanMilestone) {
                return Err(missing(&path, "milestone"));
            }
            draft.warnings.push(format!("{path} does not exist, so the prompt has nothing about {id}"));
        }

        // A unit is about its own plan or brief, and to a lesser degree about the plans and results around it.
        let query = Query::default().with(id.slice_id().as_ref().unwrap_or(id).as_str(), OWN_ID_WEIGHT);
        let query = query.with(roadmap.excerpt(name), if id.task().is_some() { SURROUNDINGS_WEIGHT } else { 1.0 });
        let near = draft.parts.iter().chain(&draft.ending).filter(|part| part.layer > Layer::Project);
        draft.query = near.fold(query, |query, part| match part.role {
            Role::Fixed | Role::Plan | Role::Lead => query.with(&part.text.body, 1.0),
            Role::Document => query.with(&part.text.body, SURROUNDINGS_WEIGHT),
            Role::Summary if part.layer == Layer::Unit => query.with(&part.text.body, SURROUNDINGS_WEIGHT / 2.0),
            _ => query,
        });

        let title = slice.filter(|_| draft.ending.is_empty()).map(|slice| &slice.title);
        let title = title.filter(|title| !title.is_empty() && !title.eq_ignore_ascii_case(name));
        let title = title.map(|title| format!(" ({})", clip(title, MAX_TITLE_BYTES))).unwrap_or_default();
        let paths: Vec<_> = recipe.outputs.iter().map(|kind| self.sf.shown(&milestone.artifact(id, kind))).collect();
        let write = if paths.is_empty() { String::new() } else { format!("Write {}\n", paths.join(" and ")) };
        Ok(format!("Your unit: {}{title}\n{write}", recipe.unit))
    }

    /// A huge file that smart selection narrows is abridged later, once the query is known.
    fn file(&self, draft: &mut Draft, name: &str, layer: Layer, role: Role, path: &str) -> Option<Part<'a>> {
        let text = trimmed(&draft.or_warn(self.sf.read(path))?);
        let mut part = self.part(name, layer, role, text).at(self.sf.shown(path));
        if !role.is_narrowed() {
            part.abridge(&Query::default(), self.settings.parsed_bytes());
            steady(&mut part);
        }
        Some(part)
    }

    /// Adds the project's own version of a template, else the `usual` one, which is never cut if it has no tag.
    fn template(&self, draft: &mut Draft<'a>, name: &str, file: &str, usual: Option<&str>, tag: Option<&'static str>) {
        let own = self.file(draft, name, Layer::Static, Role::Plan, &format!("templates/{file}.md"));
        let role = if tag.is_some() { Role::Plan } else { Role::Fixed };
        let part = own.or_else(|| Some(self.part(name, Layer::Static, role, trimmed(usual?))));
        draft.parts.extend(part.map(|part| Part { tag, ..part }));
    }

    /// A task's own plan, verbatim. A task that has no file of its own has its entry in the slice's plan.
    fn task_plan(&self, Place { id, milestone, .. }: &Place<'_>) -> Result<Part<'a>, Error> {
        let path = |id| self.sf.shown(&milestone.artifact(id, "PLAN"));
        let part = |text: String, id| {
            let text = if text.ends_with('\n') { text } else { text + "\n" };
            self.part("task plan", Layer::Unit, Role::Fixed, text).at(path(id))
        };
        if let Some(text) = milestone.read(id, "PLAN")?.filter(|text| !text.trim().is_empty()) {
            return Ok(part(text, id));
        }
        let slice = &id.slice_id().unwrap_or_else(|| id.milestone_id());
        let entries = slice_plan::tasks(&milestone.read(slice, "PLAN")?.unwrap_or_default());
        match entries.iter().find(|entry| id.task().is_some_and(|task| task.eq_ignore_ascii_case(&entry.id))) {
            Some(it) => Ok(Part { steps: vec![Step::Excerpt], ..part(slice_plan::without_ticks(&it.text), slice) }),
            None if milestone.is_flat() => Err(missing(&format!("the entry of {id} in {}", path(slice)), "slice")),
            None => Err(missing(&path(id), "slice")),
        }
    }

    /// Reads as many of an input's files as the level has room for, and names the rest.
    fn files(&self, draft: &mut Draft<'a>, input: Input, place: Option<&Place>, included: bool, leads: bool) {
        let inputs = if input.source == Source::Earlier { vec![DEPENDENCIES, TASKS] } else { vec![input] };
        let found: Vec<_> = inputs.iter().flat_map(|it| repeat(it).zip(self.paths(draft, *it, place))).collect();
        let latest_only = input.source == Source::Earlier && self.settings.prompts.inline_level == InlineLevel::Minimal;
        let (quota, reason) = match included {
            true if !latest_only => (MAX_FILES_OF_A_KIND, Omission::Budget),
            _ => (usize::from(included), Omission::Level),
        };
        for (index, (Input { name, layer, role, source, .. }, path)) in found.iter().enumerate() {
            let reason = if path.eq_ignore_ascii_case("STATE.md") { Omission::Volatile } else { reason };
            if index + quota < found.len() || reason == Omission::Volatile {
                let name = if *source == Source::Template { "template" } else { name }.to_string();
                draft.left_out.push(LeftOut { name, path: self.sf.shown(path), reason });
            } else {
                let lead = if *source == Source::Context { Role::Lead } else { Role::Plan };
                let (layer, role) = (if latest_only { Layer::Unit } else { *layer }, if leads { lead } else { *role });
                let part = self.file(draft, name, layer, role, path);
                draft.parts.extend(part);
            }
        }
    }

    /// The files that exist for an input, oldest first.
    fn paths(&self, draft: &mut Draft, input: Input, place: Option<&Place>) -> Vec<String> {
        let mut paths = match (input.source, place) {
            (Source::Template, _) => vec![format!("templates/{}.md", input.name)],
            (Source::Root(name), _) => vec![name.to_owned()],
            (Source::OtherRootFiles, _) => {
                draft.or_warn(self.sf.list("")).into_iter().filter(|it| is_other(it)).collect()
            }
            (_, Some(place)) => draft.or_warn(place.paths(input)),
            (_, None) => Vec::new(),
        };
        paths.retain(|path| draft.or_warn(self.sf.has(path)));
        paths.split_off(if input.source == Source::LastSlice { paths.len().saturating_sub(1) } else { 0 })
    }
}

/// Whether a root file is a document that has no input of its own.
fn is_other(name: &str) -> bool {
    let is_core = CORE.iter().any(|it| matches!(it.source, Source::Root(own) if own.eq_ignore_ascii_case(name)));
    let is_document =
        name.to_lowercase().ends_with(".md") && !name.starts_with('.') && !name.contains(char::is_control);
    is_document && !is_core && !is_file_name(name)
}

/// Takes out what changes from run to run and tells the unit nothing.
fn steady(part: &mut Part) {
    let stamp = regex!(r"(?m)^(?:Generated: [0-9]{4}-[0-9]{2}-[0-9]{2}T.*|<!-- \S+-meta \{.*-->)\n");
    let steady = match (part.name.as_str(), part.role) {
        (_, Role::Summary) => part.rewritten("summary", |text| Some(Summary::parse(text).whole())),
        ("slice plan", Role::Document) => part.rewritten("no ticks", |text| Some(slice_plan::without_ticks(text))),
        ("root file", _) => part.rewritten("no stamp", |text| Some(stamp.replace_all(text, "").into_owned())),
        _ => None,
    };
    part.text = steady.unwrap_or_else(|| part.text.clone());
}

fn missing(path: &str, unplanned: &str) -> Error {
    Error::Missing(format!("{path} is missing or empty. Check the id, or plan the {unplanned} first"))
}
