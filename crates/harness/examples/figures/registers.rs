//! Compact decisions and requirements.

use std::collections::HashSet;

use forge_harness::{Register, compact};
use forge_models::count_tokens;
use regex::Regex;

use crate::corpus::Project;
use crate::{Figure, ratio};

/// The ids that start a heading, a table row or a list item, whether live or not.
pub fn ids(text: &str) -> HashSet<String> {
    let pattern = Regex::new(r"(?m)^(?:#+ |\| *|- )\**((?:[A-Z]+-|[DR])[0-9]+)\b").expect("a valid pattern");
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

pub fn measure(projects: &[Project]) -> Vec<Figure> {
    let of = |(register, target): (Register, f64)| {
        let (mut before, mut after, mut count, mut lost) = (0, 0, 0, Vec::new());
        for (project, text) in projects.iter().filter_map(|project| Some((project, project.read(register.file())?))) {
            let form = compact(register, &text).unwrap_or_else(|| text.clone());
            before += count_tokens(&text).0 as usize;
            after += count_tokens(&form).0 as usize;
            let (all, kept) = (ids(&text), ids(&form));
            count += all.len();
            lost.extend(all.difference(&kept).map(|id| format!("{} {id}", project.name)));
        }
        let name = register.file();
        [
            Figure::at_least(&format!("fewer tokens in compact {name}"), 1.0 - ratio(after, before), target),
            Figure::none_of(&format!("ids lost from {name}, of {count}"), &lost),
        ]
    };
    [(Register::Decisions, 0.63), (Register::Requirements, 0.86)].into_iter().flat_map(of).collect()
}
