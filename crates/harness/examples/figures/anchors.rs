//! What anchors made from real artifacts hold.

use forge_harness::anchor::from_artifact;
use forge_harness::anchor::{Anchor, AnchorPhase};

use crate::corpus::Project;
use crate::{Figure, ratio};

pub fn measure(projects: &[Project]) -> Vec<Figure> {
    let figure = |phase: AnchorPhase, field: &str, has: fn(&Anchor) -> bool, target| {
        let slices = projects.iter().flat_map(|project| project.slices.iter().map(move |slice| (project, slice)));
        let anchors: Vec<_> =
            slices.filter_map(|(project, slice)| from_artifact(&project.sf, phase, slice).ok()?).collect();
        let share = ratio(anchors.iter().filter(|anchor| has(anchor)).count(), anchors.len());
        Figure::at_least(&format!("{phase} anchors with {field}, of {}", anchors.len()), share, target)
    };
    vec![
        figure(AnchorPhase::PlanSlice, "next steps", |anchor| !anchor.next_steps.is_empty(), 0.97),
        figure(AnchorPhase::ResearchSlice, "decisions", |anchor| !anchor.decisions.is_empty(), 0.98),
    ]
}
