//! Finding and reading the files that a recipe asks for. Nothing that later work produced is ever looked for.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use crate::anchor::Anchor;
use forge_config::{InlineLevel, is_file_name};
use forge_sf::{FileError, Milestone, UnitId, UnitType};
use regex::Regex;

use super::part::{Part, Role, trimmed};
use super::recipe::{Input, Recipe};
use super::tasks::task_plan;
use crate::cache::{Cache, Text};
use crate::read::register::Register;
use crate::read::roadmap::Roadmap;
use crate::read::summary::Summary;
use crate::read::{natural_order, pattern, slice_plan};
use crate::{Error, Files, Layer, LeftOut, Omission, Step};
use forge_context::text::Query;

/// More files of one kind than this could not each get a useful share of any budget, so the older ones are not read.
const MAX_FILES_OF_A_KIND: usize = 100;
const PROJECT: &str = "PROJECT.md";
const STATE: &str = "STATE.md";

/// A file that an input stands for.
struct Wanted {
    name: &'static str,
    path: String,
    layer: Layer,
    role: Role,
}

pub(super) struct Gatherer<'a> {
    pub files: &'a dyn Files,
    pub cache: &'a Cache,
    pub recipe: &'a Recipe,
    pub roadmap: &'a Roadmap<'a>,
    /// The unit's, if it has an id.
    pub milestone: Option<&'a Milestone<'a>>,
    pub level: InlineLevel,
    pub parsed_bytes: usize,
    pub parts: Vec<Part>,
    /// The texts of the huge project files and research among `parts`, which are abridged once the query is known.
    pub huge: Vec<(usize, String)>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

impl Gatherer<'_> {
    pub fn gather(&mut self, kind: &UnitType) -> Result<(), Error> {
        let built_in = match (kind.as_str(), self.milestone.is_some_and(Milestone::is_flat)) {
            ("plan-slice", true) => include_str!("../../templates/units/plan-slice-flat.md"),
            ("replan-slice", true) => include_str!("../../templates/units/replan-slice-flat.md"),
            _ => self.recipe.instructions,
        };
        let instructions = self.template("instructions", kind.as_str(), built_in);
        self.parts.push(Part { tag: None, ..instructions });
        let inputs = self.recipe.inputs();
        let has_roadmap = inputs.iter().any(|(input, level)| *input == Input::Roadmap && *level <= self.level);
        for (input, level) in inputs {
            let included = level <= self.level;
            match (input, self.recipe.id.as_ref().zip(self.milestone)) {
                (Input::Template(template), _) if included => {
                    let part = self.template(&format!("{} template", template.name), template.name, template.text);
                    self.parts.push(part);
                }
                (Input::TaskPlan, Some((id, milestone))) => {
                    self.parts.push(task_plan(self.files, milestone, self.cache, id)?);
                }
                (Input::RoadmapExcerpt, Some((id, _))) if included && !has_roadmap => self.excerpt(id),
                (Input::RoadmapExcerpt, _) if included => {}
                _ => self.files_of(input, included),
            }
        }
        self.anchors();
        let present: HashSet<_> = self.parts.iter().filter_map(|part| part.path.as_ref()).collect();
        self.left_out.retain(|left_out| !present.contains(&left_out.path));
        Ok(())
    }

    /// A dependency can be in another milestone.
    fn artifact(&self, id: &UnitId, kind: &str) -> String {
        let own = self.milestone.filter(|_| self.recipe.id.as_ref().map(UnitId::milestone) == Some(id.milestone()));
        let other = || Milestone::of(self.files, id).ok().map(|milestone| milestone.artifact(id, kind));
        own.map(|milestone| milestone.artifact(id, kind)).or_else(other).unwrap_or_else(|| id.artifact(kind))
    }

    /// A file that cannot be read costs the prompt that file, and the caller is told.
    fn or_warn<T: Default>(&mut self, result: Result<T, FileError>) -> T {
        result.unwrap_or_else(|error| {
            self.warnings.push(error.to_string());
            T::default()
        })
    }

    fn template(&mut self, name: &str, file: &str, built_in: &str) -> Part {
        let path = format!("templates/{file}.md");
        let own = self.or_warn(self.files.read(&path));
        let part =
            |role, text: &str| Part::new(name, Layer::Static, role, self.cache.text(trimmed(text))).tagged("template");
        match own {
            Some(text) => part(Role::Plan, "")
                .holding(text, &Query::default(), self.parsed_bytes, self.cache)
                .at(self.files.shown(&path)),
            None if name == "instructions" => part(Role::Fixed, built_in),
            None => part(Role::Plan, built_in),
        }
    }

    fn excerpt(&mut self, id: &UnitId) {
        let text = self.cache.text(trimmed(&self.roadmap.excerpt(id.slice().unwrap_or_default())));
        let path = self.artifact(&id.milestone_id(), "ROADMAP");
        let part = Part::new("roadmap", Layer::Slice, Role::Document, text).at(self.files.shown(&path));
        self.parts.push(Part { steps: vec![Step::Excerpt], ..part });
    }

    fn files_of(&mut self, input: Input, included: bool) {
        let wanted = self.wanted(input);
        let latest_only = input == Input::EarlierSummaries && self.level == InlineLevel::Minimal;
        let quota = if !included {
            0
        } else if latest_only {
            1
        } else {
            MAX_FILES_OF_A_KIND
        };
        let first_read = wanted.len().saturating_sub(quota);
        for (index, Wanted { name, path, layer, role }) in wanted.into_iter().enumerate() {
            let volatile = path.eq_ignore_ascii_case(STATE);
            if index < first_read || volatile {
                let reason = if quota == MAX_FILES_OF_A_KIND { Omission::Budget } else { Omission::Level };
                let reason = if volatile { Omission::Volatile } else { reason };
                self.left_out.push(LeftOut { name: name.to_owned(), path: self.files.shown(&path), reason });
            } else if let Some(text) = self.or_warn(self.files.read(&path)) {
                let role = match role {
                    _ if self.recipe.lead() != Some(input) => role,
                    _ if input == Input::MilestoneContext => Role::Lead,
                    _ => Role::Plan,
                };
                let layer = if latest_only { Layer::Unit } else { layer };
                let mut part = Part::new(name, layer, role, self.cache.text(String::new())).at(self.files.shown(&path));
                if text.len() > self.parsed_bytes && role.is_narrowed() {
                    self.huge.push((self.parts.len(), text));
                } else {
                    part = part.holding(text, &Query::default(), self.parsed_bytes, self.cache);
                    part.text = self.steady(input, &part);
                }
                self.parts.push(part);
            }
        }
    }

    /// The text without what changes from run to run and tells the unit nothing.
    fn steady(&self, input: Input, part: &Part) -> Arc<Text> {
        static STAMP: LazyLock<Regex> =
            pattern!(r"(?m)^(?:Generated: [0-9]{4}-[0-9]{2}-[0-9]{2}T.*|<!-- \S+-meta \{.*-->)\n");
        let rewrite = |recipe, make: fn(&str) -> String| {
            self.cache.derive(&part.source, recipe, || Text::new(trimmed(&make(&part.source.body))))
        };
        match (input, part.role) {
            (_, Role::Summary) => rewrite("summary", |text| Summary::parse(text).whole()),
            (Input::SlicePlan, Role::Document) => rewrite("no ticks", slice_plan::without_ticks),
            (Input::OtherRootFiles, _) => rewrite("no stamp", |text| STAMP.replace_all(text, "").into_owned()),
            _ => Arc::clone(&part.source),
        }
    }

    /// The files that exist for an input, oldest first.
    fn wanted(&mut self, input: Input) -> Vec<Wanted> {
        let milestone = self.recipe.id.as_ref().map(UnitId::milestone_id);
        let slice = self.recipe.id.as_ref().and_then(UnitId::slice_id);
        let of = |id: &Option<UnitId>, kind| Vec::from_iter(id.as_ref().map(|id| self.artifact(id, kind)));
        let (name, layer, role, paths) = match input {
            Input::Template(template) => {
                ("template", Layer::Static, Role::Plan, vec![format!("templates/{}.md", template.name)])
            }
            Input::Project => ("project", Layer::Project, Role::Reference, vec![PROJECT.to_owned()]),
            Input::Register(register) => {
                let name = if register == Register::Decisions { "decisions" } else { "requirements" };
                (name, Layer::Project, Role::Register(register), vec![register.file().to_owned()])
            }
            Input::OtherRootFiles => ("root file", Layer::Project, Role::Reference, self.other_root_files()),
            Input::MilestoneContext => {
                let is_final =
                    of(&milestone, "CONTEXT").iter().any(|path| !matches!(self.files.exists(path), Ok(false)));
                (
                    "milestone context",
                    Layer::Milestone,
                    Role::Document,
                    of(&milestone, if is_final { "CONTEXT" } else { "CONTEXT-DRAFT" }),
                )
            }
            Input::MilestoneResearch => {
                ("milestone research", Layer::Milestone, Role::Background, of(&milestone, "RESEARCH"))
            }
            Input::Roadmap | Input::RoadmapExcerpt => {
                ("roadmap", Layer::Milestone, Role::Document, of(&milestone, "ROADMAP"))
            }
            Input::SliceContext => ("slice context", Layer::Slice, Role::Document, of(&slice, "CONTEXT")),
            Input::SliceResearch => ("slice research", Layer::Slice, Role::Background, of(&slice, "RESEARCH")),
            Input::SlicePlan => ("slice plan", Layer::Slice, Role::Document, of(&slice, "PLAN")),
            Input::Uat => ("acceptance test", Layer::Slice, Role::Document, of(&slice, "UAT")),
            Input::DependencySummaries => {
                let dependencies = slice.iter().flat_map(|slice| self.roadmap.dependencies(slice));
                (
                    "dependency summary",
                    Layer::Slice,
                    Role::Summary,
                    dependencies.map(|id| self.artifact(&id, "SUMMARY")).collect(),
                )
            }
            Input::SliceSummaries => ("slice summary", Layer::Slice, Role::Summary, self.of_each_slice("SUMMARY")),
            Input::SliceAssessments => {
                ("slice assessment", Layer::Slice, Role::Document, self.of_each_slice("ASSESSMENT"))
            }
            Input::LastSliceSummary if slice.is_none() => {
                return Vec::from_iter(self.wanted(Input::SliceSummaries).pop());
            }
            Input::LastSliceSummary => ("slice summary", Layer::Slice, Role::Summary, of(&slice, "SUMMARY")),
            Input::TaskSummaries => return self.task_summaries(),
            Input::EarlierSummaries => {
                return self.wanted(Input::DependencySummaries).into_iter().chain(self.task_summaries()).collect();
            }
            Input::TaskPlan => return Vec::new(),
        };
        let existing = paths.into_iter().filter(|path| self.or_warn(self.files.exists(path)));
        existing.map(|path| Wanted { name, path, layer, role }).collect()
    }

    fn other_root_files(&mut self) -> Vec<String> {
        let has_own_input = |name: &str| {
            [PROJECT, Register::Decisions.file(), Register::Requirements.file()]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        let is_document = |name: &str| {
            name.to_lowercase().ends_with(".md") && !name.starts_with('.') && !name.contains(char::is_control)
        };
        let names = self.or_warn(self.files.list(""));
        names.into_iter().filter(|name| is_document(name) && !has_own_input(name) && !is_file_name(name)).collect()
    }

    /// In the roadmap's order if it lists every slice, else by number.
    fn of_each_slice(&mut self, kind: &str) -> Vec<String> {
        let Some(milestone) = self.recipe.id.as_ref().map(UnitId::milestone_id) else { return Vec::new() };
        let listed: HashSet<_> = self.roadmap.slices.iter().map(|slice| slice.id.as_str()).collect();
        let mut unlisted = self.or_warn(self.milestone.map_or(Ok(Vec::new()), Milestone::slices));
        unlisted.retain(|name| {
            name.contains(|c: char| c.is_ascii_digit()) && !listed.contains(name.to_uppercase().as_str())
        });
        let mut names: Vec<_> = self.roadmap.slices.iter().map(|slice| &slice.id).chain(&unlisted).collect();
        if !unlisted.is_empty() {
            names.sort_by_cached_key(|name| natural_order(name));
        }
        names.into_iter().filter_map(|name| Some(self.artifact(&milestone.child(name).ok()?, kind))).collect()
    }

    /// For a task, those before it. For a slice, all.
    fn task_summaries(&mut self) -> Vec<Wanted> {
        let Some((id, milestone)) = self.recipe.id.as_ref().zip(self.milestone) else { return Vec::new() };
        let found = self.or_warn(milestone.task_files(id, "SUMMARY"));
        let own = id.task().map(natural_order);
        let earlier = found.into_iter().filter(|file| own.as_ref().is_none_or(|own| file.last < *own));
        earlier
            .map(|file| Wanted { name: "task summary", path: file.path, layer: Layer::Unit, role: Role::Summary })
            .collect()
    }

    /// At the minimal level a unit gets only the latest anchor of its milestone and of its slice.
    fn anchors(&mut self) {
        let Some((id, milestone)) = self.recipe.id.as_ref().zip(self.milestone) else { return };
        let mut found: Vec<Part> = Vec::new();
        for phase in self.recipe.anchors {
            match Anchor::find(self.files, milestone, *phase, id) {
                Ok(Some(stored)) if !stored.anchor.is_blank() => {
                    let layer = if phase.is_per_slice() { Layer::Slice } else { Layer::Milestone };
                    let text = self.cache.text(crate::anchor::render(*phase, &stored.anchor));
                    let part = Part::new(&format!("{phase} anchor"), layer, Role::Document, text)
                        .tagged("anchor")
                        .at(self.files.shown(&stored.path));
                    let superseded =
                        found.pop_if(|earlier| self.level == InlineLevel::Minimal && earlier.layer == layer);
                    self.left_out.extend(superseded.and_then(|earlier| earlier.left_out(Omission::Level)));
                    found.push(part);
                }
                Ok(_) => {}
                Err(error) => self.warnings.push(error.to_string()),
            }
        }
        self.parts.extend(found);
    }
}
