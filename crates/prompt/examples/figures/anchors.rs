//! What anchors made from real artifacts hold.

use forge_project::anchor::{Anchor, AnchorPhase};
use forge_prompt::anchor::derive;

use crate::corpus::Project;
use crate::{Figure, ratio};

pub fn measure(projects: &[Project]) -> Vec<Figure> {
    let figure = |phase: AnchorPhase, field: &str, has: fn(&Anchor) -> bool, target| {
        let artifacts = projects
            .iter()
            .flat_map(|project| project.slices.iter().filter_map(|slice| project.read(&phase.artifact(slice))));
        let anchors: Vec<_> = artifacts.map(|text| derive(phase, &text)).collect();
        let share = ratio(anchors.iter().filter(|anchor| has(anchor)).count(), anchors.len());
        Figure::at_least(&format!("{phase} anchors with {field}, of {}", anchors.len()), share, target)
    };
    vec![
        figure(AnchorPhase::PlanSlice, "next steps", |anchor| !anchor.next_steps.is_empty(), 0.95),
        figure(AnchorPhase::ResearchSlice, "decisions", |anchor| !anchor.decisions.is_empty(), 0.85),
    ]
}
