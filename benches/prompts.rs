//! How long a warm prompt takes over the socket, and how that grows with a project.
//!
//! `cargo bench --bench prompts [-- DIR]`. `DIR` holds projects, each with a `.sf/`; without it only made-up ones are used.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use forge_api::v1::BuildPromptRequest;
use forge_api::v1::prompts_client::PromptsClient;
use forge_testkit::{Sandbox, sandbox};

/// For the slowest unit of a project of the usual size.
const TARGET: Duration = Duration::from_millis(10);
/// Ten times the tasks may take ten times as long, and this much more for noise.
const GROWTH_ALLOWED: f64 = 10.0 * 1.2;
const ROUNDS: usize = 5;
const PROFILES: [&str; 3] = ["budget", "balanced", "quality"];

type Units = Vec<(&'static str, String)>;

/// The first call's time, and then the median and the slowest of the units' warm times.
async fn measure(name: &str, sandbox: &Sandbox, units: &Units) -> Duration {
    sandbox.ok(&["status"]);
    let mut client = PromptsClient::new(sandbox.channel().await);
    let (mut first, mut times) = (None, Vec::new());
    for ((kind, id), profile) in units.iter().flat_map(|unit| PROFILES.map(|profile| (unit, profile))) {
        let (unit_type, unit_id, profile) = (kind.to_string(), id.clone(), Some(profile.to_owned()));
        let request = BuildPromptRequest { scope: sandbox.scope(), unit_type, unit_id, profile, ..Default::default() };
        let mut rounds = Vec::new();
        for _ in 0..=ROUNDS {
            let start = Instant::now();
            client.build_prompt(request.clone()).await.expect("every unit builds");
            rounds.push(start.elapsed());
        }
        first.get_or_insert(rounds.remove(0));
        rounds.sort();
        times.push(rounds[ROUNDS / 2]);
    }
    times.sort();
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{name:<28} {:>7} {:>10.1?} {median:>10.2?} {slowest:>10.2?}", times.len(), first.unwrap_or_default());
    slowest
}

/// Copies a project into the sandbox, and lists a unit for each plan and roadmap.
fn copy(from: &Path, relative: &str, sandbox: &Sandbox, units: &mut Units) {
    for entry in from.join(relative).read_dir().expect("a readable folder").flatten() {
        let path = format!("{relative}/{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            copy(from, &path, sandbox, units);
            continue;
        }
        sandbox.write(&path, std::fs::read(entry.path()).expect("a readable file"));
        match path.split('/').collect::<Vec<_>>()[..] {
            [_, _, milestone, file] if file.ends_with("-ROADMAP.md") => {
                units.extend(["plan-milestone", "complete-milestone"].map(|kind| (kind, milestone.to_owned())));
            }
            [_, _, milestone, "slices", slice, file] if file.ends_with("-PLAN.md") => {
                units.extend(["plan-slice", "complete-slice"].map(|kind| (kind, format!("{milestone}/{slice}"))));
            }
            [_, _, milestone, "slices", slice, "tasks", file] => {
                units.extend(
                    file.strip_suffix("-PLAN.md").map(|task| ("execute-task", format!("{milestone}/{slice}/{task}"))),
                );
            }
            _ => {}
        }
    }
}

/// A made-up project, and the units of its last slice.
fn make_up(sandbox: &Sandbox, [milestones, slices, tasks]: [usize; 3]) -> Units {
    let prose = |seed: &str| -> String {
        (0..8)
            .map(|part| {
                format!(
                    "## Part {part}\n\nThe {seed} step reads each row once. {}\n\n",
                    "It then checks the result. ".repeat(10)
                )
            })
            .collect()
    };
    let summary = |id: &str| {
        format!("---\nprovides:\n  - the API of {id}\nkey_files:\n  - src/{id}.rs\n---\n\n# {id}\n\n{}", prose(id))
    };
    let rows: String = (1..=100)
        .map(|number| {
            format!("| D{number:03} | Topic {number} | Choice {number} | {} |\n", "It is simple. ".repeat(20))
        })
        .collect();
    sandbox.write(".sf/DECISIONS.md", format!("| # | Decision | Choice | Rationale |\n|---|---|---|---|\n{rows}"));
    for milestone in (1..=milestones).map(|number| format!("M{number:03}")) {
        let entries: String = (1..=slices)
            .map(|number| format!("- [x] **S{number:02}: Slice** `depends:[S{:02}]`\n", number - 1))
            .collect();
        sandbox.write(format!(".sf/milestones/{milestone}/{milestone}-ROADMAP.md"), entries);
        for slice in (1..=slices).map(|number| format!("S{number:02}")) {
            let folder = format!(".sf/milestones/{milestone}/slices/{slice}");
            let entries: String = (1..=tasks).map(|number| format!("- [x] **T{number:02}: Task**\n")).collect();
            sandbox.write(format!("{folder}/{slice}-PLAN.md"), format!("## Tasks\n\n{entries}"));
            sandbox.write(format!("{folder}/{slice}-SUMMARY.md"), summary(&slice));
            for task in (1..=tasks).map(|number| format!("T{number:02}")) {
                sandbox.write(format!("{folder}/tasks/{task}-PLAN.md"), prose(&task));
                sandbox.write(format!("{folder}/tasks/{task}-SUMMARY.md"), summary(&task));
            }
        }
    }
    let (milestone, slice) = (format!("M{milestones:03}"), format!("M{milestones:03}/S{slices:02}"));
    vec![
        ("execute-task", format!("{slice}/T{tasks:02}")),
        ("plan-slice", slice.clone()),
        ("complete-slice", slice),
        ("complete-milestone", milestone),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    println!("{:<28} {:>7} {:>10} {:>10} {:>10}", "project", "prompts", "first", "median", "slowest");
    let mut met = true;
    let folder = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let mut projects: Vec<_> = folder
        .iter()
        .flat_map(|folder| Path::new(folder).read_dir().expect("a folder of projects").flatten())
        .collect();
    projects.sort_by_key(std::fs::DirEntry::file_name);
    for project in projects.iter().filter(|project| project.path().join(".sf").is_dir()) {
        let (sandbox, mut units) = (sandbox!(), Units::new());
        copy(&project.path(), ".sf", &sandbox, &mut units);
        met &= units.is_empty() || measure(&project.file_name().to_string_lossy(), &sandbox, &units).await < TARGET;
    }
    for (shape, usual, large) in
        [("spread out", [10, 10, 5], [100, 10, 5]), ("in one slice", [1, 1, 500], [1, 1, 5000])]
    {
        let mut times = Vec::new();
        for size in [usual, large] {
            let sandbox = sandbox!();
            let units = make_up(&sandbox, size);
            times.push(measure(&format!("{} tasks {shape}", size.iter().product::<usize>()), &sandbox, &units).await);
        }
        met &= times[1].div_duration_f64(times[0]) <= GROWTH_ALLOWED && (shape != "spread out" || times[1] < TARGET);
    }
    println!("{}", if met { "Every target is met." } else { "A target was missed." });
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
