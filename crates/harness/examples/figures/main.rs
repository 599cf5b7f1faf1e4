//! Measures prompts on real projects, and fails if a figure misses its limit, which is just short of what the six
//! public projects give.
//!
//! `cargo run --release -p forge-harness --example figures -- DIR`, where each folder in `DIR` has a `.sf/`.
//! What a prompt ought to hold is worked out here from the raw files, not by the readers under test.

mod anchors;
mod corpus;
mod prompts;
mod registers;
mod selection;

use std::process::ExitCode;

use corpus::Project;

/// One line of the report.
struct Figure {
    name: String,
    value: String,
    target: String,
    met: bool,
}

impl Figure {
    /// A share with nothing to measure is shown as such, and misses no target.
    fn at_least(name: &str, share: f64, target: f64) -> Self {
        let value = if share.is_nan() { "no data".to_owned() } else { format!("{:.1}%", share * 100.0) };
        Self {
            name: name.to_owned(),
            value,
            target: format!(">= {:.0}%", target * 100.0),
            met: share.is_nan() || share >= target,
        }
    }

    fn none_of(name: &str, faults: &[String]) -> Self {
        faults.iter().take(10).for_each(|fault| eprintln!("{name}: {fault}"));
        Self { name: name.to_owned(), value: faults.len().to_string(), target: "0".to_owned(), met: faults.is_empty() }
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole as f64
}

fn main() -> ExitCode {
    let projects = std::env::args().nth(1).map(|folder| Project::all_in(folder.as_ref())).unwrap_or_default();
    if projects.is_empty() {
        eprintln!("Give a folder of projects, each with a .sf/ folder.");
        return ExitCode::from(2);
    }
    let measures = [prompts::measure, registers::measure, selection::measure, anchors::measure];
    let figures: Vec<Figure> = measures.iter().flat_map(|measure| measure(&projects)).collect();
    println!();
    for Figure { name, value, target, met } in &figures {
        println!("{name:<58} {value:>8}  {target:<7} {}", if *met { "ok" } else { "MISSED" });
    }
    if figures.iter().all(|figure| figure.met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
