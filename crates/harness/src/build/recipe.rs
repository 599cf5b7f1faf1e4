//! What each type of unit is told, and what it is given at each inline level.

use forge_config::InlineLevel;
use forge_sf::{Unit, UnitId};
use itertools::Itertools;

use super::part::Role::{self, Background, Document, Fixed, Plan, Reference, Summary};
use crate::Layer::{self, Milestone, Project, Slice, Static};
use crate::anchor::AnchorPhase;
use crate::{Error, Register};

/// Where an input's files are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// `.sf/templates/<name>.md` overrides the built-in one.
    Template,
    Root(&'static str),
    /// The Markdown files at the top of `.sf/` that have no input of their own.
    OtherRootFiles,
    /// An artifact of the milestone or of the slice, as the input's layer says.
    Own(&'static str),
    /// The milestone's, or its draft.
    Context,
    RoadmapExcerpt,
    /// The summaries of the slices that this one depends on.
    Dependencies,
    EachSlice(&'static str),
    /// The summary of the slice named, else of the last that has one.
    LastSlice,
    /// The summaries of a slice's tasks, or of those before a task.
    Tasks,
    /// Those of [`DEPENDENCIES`] and [`TASKS`]. At the minimal level, only the latest.
    Earlier,
    TaskPlan,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Input {
    /// Within a layer, what changes least comes first.
    rank: u8,
    pub name: &'static str,
    pub layer: Layer,
    pub role: Role,
    pub source: Source,
}

const fn input(rank: u8, name: &'static str, layer: Layer, role: Role, source: Source) -> Input {
    Input { rank, name, layer, role, source }
}

const fn template(name: &'static str) -> Input {
    input(0, name, Static, Plan, Source::Template)
}

const fn register(rank: u8, name: &'static str, register: Register) -> Input {
    input(rank, name, Project, Role::Register(register), Source::Root(register.file()))
}

const PROJECT: Input = input(0, "project", Project, Reference, Source::Root("PROJECT.md"));
const REQUIREMENTS: Input = register(1, "requirements", Register::Requirements);
const DECISIONS: Input = register(2, "decisions", Register::Decisions);
const ROOT_FILES: Input = input(3, "root file", Project, Reference, Source::OtherRootFiles);
const CONTEXT: Input = input(0, "milestone context", Milestone, Document, Source::Context);
const RESEARCH: Input = input(1, "milestone research", Milestone, Background, Source::Own("RESEARCH"));
pub(super) const ROADMAP: Input = input(2, "roadmap", Milestone, Document, Source::Own("ROADMAP"));
const EXCERPT: Input = input(2, "roadmap", Milestone, Document, Source::RoadmapExcerpt);
const SLICE_CONTEXT: Input = input(3, "slice context", Slice, Document, Source::Own("CONTEXT"));
pub(super) const DEPENDENCIES: Input = input(4, "dependency summary", Slice, Summary, Source::Dependencies);
const EARLIER: Input = input(4, "", Slice, Summary, Source::Earlier);
const SLICES: Input = input(4, "slice summary", Slice, Summary, Source::EachSlice("SUMMARY"));
const LAST_SLICE: Input = input(4, "slice summary", Slice, Summary, Source::LastSlice);
const SLICE_RESEARCH: Input = input(5, "slice research", Slice, Background, Source::Own("RESEARCH"));
const ASSESSMENTS: Input = input(5, "slice assessment", Slice, Document, Source::EachSlice("ASSESSMENT"));
const PLAN: Input = input(6, "slice plan", Slice, Document, Source::Own("PLAN"));
const UAT: Input = input(6, "acceptance test", Slice, Document, Source::Own("UAT"));
pub(super) const TASKS: Input = input(7, "task summary", Layer::Unit, Summary, Source::Tasks);
const TASK_PLAN: Input = input(7, "task plan", Layer::Unit, Fixed, Source::TaskPlan);
pub(super) const CORE: [Input; 3] = [PROJECT, REQUIREMENTS, DECISIONS];

/// The text of a template, or of a unit type's instructions, by its name in this crate's `templates/`.
pub(super) fn built_in(name: &str) -> Option<&'static str> {
    macro_rules! among {
        ($($file:literal)+) => {
            match name { $($file => Some(include_str!(concat!("../../templates/", $file, ".md"))),)+ _ => None }
        };
    }
    among! {
        "decisions" "plan" "research" "roadmap" "secrets-manifest" "task-plan" "uat" "units/discuss-milestone"
        "units/research-milestone" "units/plan-milestone" "units/discuss-slice" "units/research-slice"
        "units/plan-slice" "units/plan-slice-flat" "units/execute-task" "units/replan-slice" "units/replan-slice-flat"
        "units/complete-slice" "units/run-uat" "units/reassess-roadmap" "units/validate-milestone"
        "units/complete-milestone" "units/subagent" "units/other"
    }
}

pub(super) struct Recipe {
    /// Its id is cut to the depth at which it works.
    pub unit: Unit,
    /// The name of its built-in instructions.
    pub instructions: String,
    /// Each input once, in the order of the prompt, with the lowest level that has it.
    pub inputs: Vec<(Input, InlineLevel)>,
    /// The input that the unit is chiefly about.
    pub lead: Option<Input>,
    /// The anchors of the phases before this one come with it.
    pub anchors: &'static [AnchorPhase],
    /// The kinds of artifact that the unit writes.
    pub outputs: &'static [&'static str],
}

impl Recipe {
    pub fn of(unit: &Unit) -> Result<Self, Error> {
        let (kind, id) = (unit.kind.as_str(), unit.id.as_ref());
        let is_task = id.is_some_and(|id| id.task().is_some());
        let subject = |found: Option<UnitId>, what, example| {
            found.ok_or_else(|| Error::Invalid(format!("{kind} needs the id of a {what}, as in {example}")))
        };
        let milestone = subject(id.map(UnitId::milestone_id), "milestone", "M001");
        let slice = subject(id.and_then(UnitId::slice_id), "slice", "M001/S01");
        let either = subject(id.and_then(UnitId::slice_id).or(id.cloned()), "milestone or slice", "M001/S01");
        let task = subject(id.filter(|_| is_task).cloned(), "task", "M001/S01/T01");
        let recipe = |id: Result<UnitId, Error>, anchors, outputs, levels: [&[Input]; 3]| {
            Ok(Self { outputs, ..Self::new(Unit { id: Some(id?), ..unit.clone() }, kind, anchors, levels) })
        };
        let other =
            |anchors, minimal, standard| Ok(Self::new(unit.clone(), "other", anchors, [minimal, standard, &[]]));
        match kind {
            "discuss-milestone" => recipe(milestone, 0, &["CONTEXT"], [&[CONTEXT], &CORE, &[]]),
            "research-milestone" => recipe(milestone, 0, &["RESEARCH"], [&[CONTEXT], &CORE, &[template("research")]]),
            "plan-milestone" => {
                let full = ["roadmap", "decisions", "secrets-manifest"].map(template);
                recipe(milestone, 1, &["ROADMAP"], [&[CONTEXT, RESEARCH], &CORE, &full])
            }
            "discuss-slice" => {
                recipe(slice, 2, &["CONTEXT"], [&[EXCERPT, SLICE_CONTEXT], &[CONTEXT, DEPENDENCIES], &[]])
            }
            "research-slice" => {
                let (minimal, full) =
                    ([EXCERPT, SLICE_CONTEXT, DEPENDENCIES], [ROADMAP, RESEARCH, template("research")]);
                recipe(slice, 2, &["RESEARCH"], [&minimal, &[CONTEXT, REQUIREMENTS, DECISIONS], &full])
            }
            "plan-slice" => {
                let minimal = [EXCERPT, SLICE_CONTEXT, SLICE_RESEARCH, DEPENDENCIES];
                let full = [ROADMAP, CONTEXT, template("plan"), template("task-plan")];
                recipe(slice, 3, &["PLAN"], [&minimal, &[REQUIREMENTS, DECISIONS], &full])
            }
            "execute-task" => {
                recipe(task, 4, &["SUMMARY"], [&[TASK_PLAN, EARLIER], &[PLAN, EXCERPT, template("decisions")], &[]])
            }
            "replan-slice" => {
                let full = [SLICE_RESEARCH, template("task-plan")];
                recipe(slice, 4, &["REPLAN"], [&[PLAN, TASKS], &[EXCERPT, DECISIONS], &full])
            }
            "complete-slice" => {
                recipe(slice, 4, &["SUMMARY", "UAT"], [&[PLAN, TASKS], &[REQUIREMENTS, template("uat")], &[]])
            }
            "run-uat" => recipe(slice, 0, &["ASSESSMENT"], [&[UAT], &[LAST_SLICE, PROJECT], &[]]),
            "reassess-roadmap" => recipe(either, 2, &["ASSESSMENT"], [&[ROADMAP, LAST_SLICE], &CORE, &[]]),
            "validate-milestone" => recipe(milestone, 2, &["VALIDATION"], [&[ROADMAP, SLICES], &CORE, &[ASSESSMENTS]]),
            "complete-milestone" => recipe(milestone, 2, &["SUMMARY"], [&[ROADMAP, SLICES], &CORE, &[]]),
            _ if is_task => other(4, &[TASK_PLAN], &[PLAN, EXCERPT]),
            _ if slice.is_ok() => other(4, &[PLAN], &[EXCERPT, REQUIREMENTS]),
            _ => other(2, &[ROADMAP], &CORE),
        }
    }

    /// What all sub-agents of one partition are told: a task's context, without any task of its own.
    pub fn for_parts(id: Option<UnitId>) -> Self {
        let kind = "subagent".parse().expect("a valid type");
        Self::new(Unit { kind, id }, "subagent", 4, [&[], &[PLAN, EXCERPT], &[]])
    }

    /// From what the minimal level has, what standard adds, and what full adds besides all root files.
    fn new(unit: Unit, instructions: &str, anchors: usize, [minimal, standard, full]: [&[Input]; 3]) -> Self {
        let full = [&CORE[..], &[ROOT_FILES], full].concat();
        let levels = [minimal, standard, &full];
        let inputs =
            levels.iter().zip(InlineLevel::ALL).flat_map(|(added, level)| added.iter().map(move |it| (*it, level)));
        let inputs = inputs.unique_by(|(input, _)| *input).sorted_by_key(|(input, _)| input.rank).collect();
        let (instructions, anchors) = (format!("units/{instructions}"), &AnchorPhase::ALL[..anchors]);
        Self { unit, instructions, inputs, lead: minimal.first().copied(), anchors, outputs: &[] }
    }
}
