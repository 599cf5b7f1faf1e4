//! Every unit under every profile: sizes, and what must always hold.

use std::collections::{BTreeMap, HashMap};

use forge_config::Profile;
use forge_harness::{Cache, Layer, Prompt};
use forge_models::count_tokens;
use forge_sf::{Unit, UnitId};

use crate::corpus::Project;
use crate::{Figure, ratio};

const PROFILES: [Profile; 3] = [Profile::Budget, Profile::Balanced, Profile::Quality];
const CHECKS: [&str; 7] = [
    "units that do not build",
    "task plans that do not arrive verbatim",
    "prompts with the results of later work",
    "prompts over budget",
    "prompts that differ when built again",
    "tasks whose shared sections differ from a sibling's",
    "prompts that hold a file twice, or grow it",
];

pub fn measure(projects: &[Project]) -> Vec<Figure> {
    let mut faults: [Vec<String>; CHECKS.len()] = Default::default();
    // The count of units, then the tokens under each profile.
    let (mut by_type, mut by_project) = (BTreeMap::<String, [usize; 4]>::new(), BTreeMap::<String, [usize; 4]>::new());
    for project in projects {
        let (cache, other_cache) = (Cache::default(), Cache::default());
        let mut prefixes = HashMap::new();
        for unit in project.units() {
            let mut sizes = [1, 0, 0, 0];
            for (profile, size) in PROFILES.into_iter().zip(&mut sizes[1..]) {
                let label = format!("{} {unit} under {profile}", project.name);
                let prompt = match project.builder(&cache, profile).build(&unit) {
                    Ok(prompt) => prompt,
                    Err(error) => {
                        faults[0].push(format!("{label}: {error}"));
                        continue;
                    }
                };
                *size = count_tokens(&prompt.text).0 as usize;
                let id = unit.id.as_ref().expect("every unit here has an id");
                let is_task = unit.kind.is_task();
                let shared = &prompt.text[..prompt.boundaries().last().map_or(0, |boundary| boundary.offset)];
                let holds = [
                    !is_task || project.read(&id.artifact("PLAN")).is_some_and(|plan| prompt.text.contains(&plan)),
                    !has_later_work(project, &unit, id, &prompt),
                    *size <= budget(profile),
                    project.builder(&other_cache, profile).build(&unit).is_ok_and(|again| again == prompt),
                    !is_task || prefixes.entry((id.slice_id(), profile)).or_insert_with(|| shared.to_owned()) == shared,
                    !is_padded(&prompt),
                ];
                faults[1..]
                    .iter_mut()
                    .zip(holds)
                    .filter(|(_, holds)| !holds)
                    .for_each(|(faults, _)| faults.push(label.clone()));
            }
            for totals in
                [by_type.entry(unit.kind.to_string()).or_default(), by_project.entry(project.name.clone()).or_default()]
            {
                totals.iter_mut().zip(sizes).for_each(|(total, size)| *total += size);
            }
        }
    }
    let all = by_type.values().fold([0; 4], |all, totals| std::array::from_fn(|index| all[index] + totals[index]));
    println!("{:<22} {:>6} {:>15} {:>15} {:>8}", "mean tokens", "units", "budget", "balanced", "quality");
    for (name, totals) in by_type.into_iter().chain(by_project).chain([("all".to_owned(), all)]) {
        let cell = |index: usize| {
            format!("{} ({:+.0}%)", totals[index] / totals[0], (ratio(totals[index], totals[3]) - 1.0) * 100.0)
        };
        println!("{name:<22} {:>6} {:>15} {:>15} {:>8}", totals[0], cell(1), cell(2), totals[3] / totals[0]);
    }
    let savings = [
        Figure::at_least("fewer tokens under budget than under quality", 1.0 - ratio(all[1], all[3]), 0.91),
        Figure::at_least("fewer tokens under balanced than under quality", 1.0 - ratio(all[2], all[3]), 0.79),
    ];
    savings.into_iter().chain(CHECKS.iter().zip(&faults).map(|(name, faults)| Figure::none_of(name, faults))).collect()
}

fn budget(profile: Profile) -> usize {
    match profile {
        Profile::Budget => 8_000,
        Profile::Balanced => 16_000,
        Profile::Quality => 80_000,
    }
}

/// Whether it holds or names what this unit, or one after it, produces.
fn has_later_work(project: &Project, unit: &Unit, id: &UnitId, prompt: &Prompt) -> bool {
    let mut later = Vec::new();
    let kind = unit.kind.as_str();
    let is_planning = ["discuss-", "research-", "plan-"].iter().any(|phase| kind.starts_with(phase));
    let is_within = |other: &&UnitId| other.as_str().starts_with(&format!("{id}/"));
    if kind != "run-uat" && kind != "reassess-roadmap" {
        later.push(id.artifact("SUMMARY"));
    }
    if is_planning {
        let parts = project.slices.iter().chain(&project.tasks).filter(is_within).chain([id]);
        later.extend(parts.flat_map(|part| [part.artifact("PLAN"), part.artifact("SUMMARY")]));
        later.extend(kind.starts_with("research-").then(|| id.artifact("RESEARCH")));
    }
    if let Some(slice) = id.slice_id() {
        later.push(id.milestone_id().artifact("SUMMARY"));
        later.extend(project.slices.iter().filter(|other| **other > slice).map(|other| other.artifact("SUMMARY")));
        later.extend(id.task().map(|_| slice.artifact("SUMMARY")));
        later.extend(
            project
                .tasks
                .iter()
                .filter(|other| id.task().is_some() && *other > id)
                .map(|other| other.artifact("SUMMARY")),
        );
    }
    let paths = prompt
        .sections
        .iter()
        .filter_map(|section| section.path.as_ref())
        .chain(prompt.left_out.iter().map(|file| &file.path));
    paths.into_iter().any(|path| later.iter().any(|later| path.ends_with(later)))
}

fn is_padded(prompt: &Prompt) -> bool {
    const TAG_TOKENS: u64 = 20;
    let mut paths = std::collections::HashSet::new();
    let mut files = prompt.sections.iter().filter(|section| section.layer != Layer::Static && section.path.is_some());
    files.any(|section| !paths.insert(&section.path) || section.tokens.0 > section.source_tokens.0 + TAG_TOKENS)
}
