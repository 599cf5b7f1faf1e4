//! What each type of unit is told, and what it is given at each inline level.

use crate::anchor::AnchorPhase;
use forge_config::InlineLevel;
use forge_sf::{Unit, UnitId};

use crate::Error;
use crate::read::register::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Template {
    /// `.sf/templates/<name>.md` overrides it.
    pub name: &'static str,
    pub text: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Template(Template),
    Project,
    Register(Register),
    /// The Markdown files at the top of `.sf/` that have no input of their own.
    OtherRootFiles,
    MilestoneContext,
    MilestoneResearch,
    Roadmap,
    RoadmapExcerpt,
    SliceContext,
    SliceResearch,
    SlicePlan,
    Uat,
    /// Of the slices that this one depends on.
    DependencySummaries,
    SliceSummaries,
    SliceAssessments,
    /// Of the slice named, else of the last that has one.
    LastSliceSummary,
    TaskSummaries,
    /// Of the slice's earlier tasks and of its dependencies. At the minimal level, only the latest.
    EarlierSummaries,
    TaskPlan,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Milestone,
    /// A milestone, or the slice of it that was just completed.
    MilestoneOrSlice,
    Slice,
    Task,
}

pub(super) struct Recipe {
    pub instructions: &'static str,
    /// What the minimal level has, what standard adds, and what full adds.
    levels: [&'static [Input]; 3],
    /// The anchors of the phases before this one come with it.
    pub anchors: &'static [AnchorPhase],
    /// The kinds of artifact that the unit writes.
    pub outputs: &'static [&'static str],
    /// The id, cut to the depth at which the unit works.
    pub id: Option<UnitId>,
}

macro_rules! template {
    ($name:literal) => {
        Input::Template(self::Template { name: $name, text: include_str!(concat!("../../templates/", $name, ".md")) })
    };
}

macro_rules! instructions {
    ($name:literal) => {
        include_str!(concat!("../../templates/units/", $name, ".md"))
    };
}

const DECISIONS: Input = Input::Register(Register::Decisions);
const REQUIREMENTS: Input = Input::Register(Register::Requirements);

impl Recipe {
    pub fn of(unit: &Unit) -> Result<Self, Error> {
        use Input::*;
        const CORE: &[Input] = &[Project, REQUIREMENTS, DECISIONS];
        const ROOT: &[Input] = &[Project, REQUIREMENTS, DECISIONS, OtherRootFiles];
        const EARLIER: &[AnchorPhase] = &AnchorPhase::ALL;
        let recipe = |subject, instructions, levels, anchors: usize, outputs| {
            Ok(Self { instructions, levels, anchors: &EARLIER[..anchors], outputs, id: Some(id_of(unit, subject)?) })
        };
        match unit.kind.as_str() {
            "execute-task" => {
                let standard = &[SlicePlan, RoadmapExcerpt, template!("decisions")];
                recipe(
                    Subject::Task,
                    instructions!("execute-task"),
                    [&[TaskPlan, EarlierSummaries], standard, ROOT],
                    4,
                    &["SUMMARY"],
                )
            }
            "discuss-milestone" => recipe(
                Subject::Milestone,
                instructions!("discuss-milestone"),
                [&[MilestoneContext], CORE, ROOT],
                0,
                &["CONTEXT"],
            ),
            "research-milestone" => {
                let full = &[OtherRootFiles, template!("research")];
                recipe(
                    Subject::Milestone,
                    instructions!("research-milestone"),
                    [&[MilestoneContext], CORE, full],
                    0,
                    &["RESEARCH"],
                )
            }
            "plan-milestone" => {
                let full =
                    &[template!("roadmap"), template!("decisions"), template!("secrets-manifest"), OtherRootFiles];
                let minimal = &[MilestoneContext, MilestoneResearch];
                recipe(Subject::Milestone, instructions!("plan-milestone"), [minimal, CORE, full], 1, &["ROADMAP"])
            }
            "discuss-slice" => {
                let levels: [&[Input]; 3] =
                    [&[RoadmapExcerpt, SliceContext], &[MilestoneContext, DependencySummaries], ROOT];
                recipe(Subject::Slice, instructions!("discuss-slice"), levels, 2, &["CONTEXT"])
            }
            "research-slice" => {
                let minimal = &[RoadmapExcerpt, SliceContext, DependencySummaries];
                let full = &[Project, OtherRootFiles, Roadmap, MilestoneResearch, template!("research")];
                let levels: [&[Input]; 3] = [minimal, &[MilestoneContext, REQUIREMENTS, DECISIONS], full];
                recipe(Subject::Slice, instructions!("research-slice"), levels, 2, &["RESEARCH"])
            }
            "plan-slice" => {
                let minimal = &[RoadmapExcerpt, SliceContext, SliceResearch, DependencySummaries];
                let full =
                    &[Project, OtherRootFiles, Roadmap, MilestoneContext, template!("plan"), template!("task-plan")];
                recipe(
                    Subject::Slice,
                    instructions!("plan-slice"),
                    [minimal, &[REQUIREMENTS, DECISIONS], full],
                    3,
                    &["PLAN"],
                )
            }
            "replan-slice" => {
                let full = &[Project, REQUIREMENTS, OtherRootFiles, SliceResearch, template!("task-plan")];
                let levels: [&[Input]; 3] = [&[SlicePlan, TaskSummaries], &[RoadmapExcerpt, DECISIONS], full];
                recipe(Subject::Slice, instructions!("replan-slice"), levels, 4, &["REPLAN"])
            }
            "complete-slice" => {
                let levels: [&[Input]; 3] = [&[SlicePlan, TaskSummaries], &[REQUIREMENTS, template!("uat")], ROOT];
                recipe(Subject::Slice, instructions!("complete-slice"), levels, 4, &["SUMMARY", "UAT"])
            }
            "run-uat" => recipe(
                Subject::Slice,
                instructions!("run-uat"),
                [&[Uat], &[LastSliceSummary, Project], ROOT],
                0,
                &["ASSESSMENT"],
            ),
            "reassess-roadmap" => {
                let levels: [&[Input]; 3] = [&[Roadmap, LastSliceSummary], CORE, ROOT];
                recipe(Subject::MilestoneOrSlice, instructions!("reassess-roadmap"), levels, 2, &["ASSESSMENT"])
            }
            "validate-milestone" => {
                let levels: [&[Input]; 3] = [&[Roadmap, SliceSummaries], CORE, &[OtherRootFiles, SliceAssessments]];
                recipe(Subject::Milestone, instructions!("validate-milestone"), levels, 2, &["VALIDATION"])
            }
            "complete-milestone" => recipe(
                Subject::Milestone,
                instructions!("complete-milestone"),
                [&[Roadmap, SliceSummaries], CORE, ROOT],
                2,
                &["SUMMARY"],
            ),
            _ => {
                let (minimal, standard, anchors): (&[Input], &[Input], _) = match &unit.id {
                    Some(id) if id.task().is_some() => (&[TaskPlan], &[SlicePlan, RoadmapExcerpt], 4),
                    Some(id) if id.slice().is_some() => (&[SlicePlan], &[RoadmapExcerpt, REQUIREMENTS], 4),
                    Some(_) => (&[Roadmap], CORE, 2),
                    None => (&[], CORE, 0),
                };
                let (instructions, anchors) = (instructions!("other"), &EARLIER[..anchors]);
                Ok(Self { instructions, levels: [minimal, standard, ROOT], anchors, outputs: &[], id: unit.id.clone() })
            }
        }
    }

    /// What all sub-agents of one partition are told: a task's context, without any task of its own.
    pub fn for_parts(slice: Option<UnitId>) -> Self {
        use Input::*;
        const FULL: &[Input] = &[Project, REQUIREMENTS, DECISIONS, OtherRootFiles];
        let (standard, anchors): (&[Input], &[AnchorPhase]) =
            if slice.is_some() { (&[SlicePlan, RoadmapExcerpt], &AnchorPhase::ALL) } else { (&[], &[]) };
        Self {
            instructions: instructions!("subagent"),
            levels: [&[], standard, FULL],
            anchors,
            outputs: &[],
            id: slice,
        }
    }

    /// Each input once, in the order of the prompt, with the lowest level that has it.
    pub fn inputs(&self) -> Vec<(Input, InlineLevel)> {
        let mut inputs: Vec<(Input, InlineLevel)> = Vec::new();
        for (level, added) in
            [InlineLevel::Minimal, InlineLevel::Standard, InlineLevel::Full].into_iter().zip(self.levels)
        {
            for input in added {
                if !inputs.iter().any(|(listed, _)| listed == input) {
                    inputs.push((*input, level));
                }
            }
        }
        inputs.sort_by_key(|(input, _)| input.rank());
        inputs
    }

    /// The input that the unit is chiefly about.
    pub fn lead(&self) -> Option<Input> {
        self.levels[0].first().copied()
    }
}

impl Input {
    /// Within a layer, what changes least comes first.
    fn rank(self) -> u8 {
        match self {
            Self::Template(_) | Self::Project | Self::MilestoneContext => 0,
            Self::Register(Register::Requirements) | Self::MilestoneResearch => 1,
            Self::Register(Register::Decisions) | Self::Roadmap | Self::RoadmapExcerpt => 2,
            Self::OtherRootFiles | Self::SliceContext => 3,
            Self::DependencySummaries | Self::EarlierSummaries | Self::SliceSummaries | Self::LastSliceSummary => 4,
            Self::SliceResearch | Self::SliceAssessments => 5,
            Self::SlicePlan | Self::Uat => 6,
            Self::TaskSummaries | Self::TaskPlan => 7,
        }
    }
}

fn id_of(unit: &Unit, subject: Subject) -> Result<UnitId, Error> {
    let id = unit.id.as_ref();
    let (found, what, example) = match subject {
        Subject::Milestone => (id.map(UnitId::milestone_id), "milestone", "M001"),
        Subject::MilestoneOrSlice => {
            (id.map(|id| id.slice_id().unwrap_or_else(|| id.clone())), "milestone or slice", "M001/S01")
        }
        Subject::Slice => (id.and_then(UnitId::slice_id), "slice", "M001/S01"),
        Subject::Task => (id.filter(|id| id.task().is_some()).cloned(), "task", "M001/S01/T01"),
    };
    found.ok_or_else(|| Error::NeedsId { kind: unit.kind.clone(), what, example })
}
