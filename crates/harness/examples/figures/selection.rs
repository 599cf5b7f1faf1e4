//! How much of what a task went on to cite smart selection keeps of each root file.

use std::collections::HashSet;

use forge_config::{Profile, is_file_name};
use forge_harness::{Cache, SMART_MIN_BYTES, SMART_SHARE, select};
use regex::Regex;

use crate::corpus::{Project, unit};
use crate::{Figure, ratio, registers};

const RANDOM_DRAWS: usize = 20;

pub fn measure(projects: &[Project]) -> Vec<Figure> {
    let path = Regex::new(r"[\w@.-]+(?:/[\w@.-]+)+\.[A-Za-z]\w{0,5}").expect("a valid pattern");
    let id = Regex::new(r"\b(?:[A-Z]+-|[DR])[0-9]+\b").expect("a valid pattern");
    let (mut all, mut seed) = ([0; 4], 1);
    println!("\n{:<30} {:>6} {:>6} {:>6} {:>6}", "citations kept", "cited", "smart", "top", "random");
    for project in projects {
        let cache = Cache::default();
        let registered = ["DECISIONS.md", "REQUIREMENTS.md"].iter().filter_map(|file| project.read(file));
        let ids: HashSet<_> = registered.flat_map(|text| registers::ids(&text)).collect();
        let citations = |text: &str| -> HashSet<String> {
            let found = id.find_iter(text).filter(|found| ids.contains(found.as_str())).chain(path.find_iter(text));
            found.map(|found| found.as_str().to_owned()).collect()
        };
        let tasks: Vec<_> = (project.tasks.iter())
            .filter_map(|task| {
                let query = project.builder(&cache, Profile::Quality).query(&unit("execute-task", task)).ok()?;
                Some((query, citations(&project.read(&task.artifact("SUMMARY"))?)))
            })
            .collect();
        for file in
            project.sf.list("").unwrap_or_default().iter().filter(|file| file.ends_with(".md") && !is_file_name(file))
        {
            let Some(text) = project.read(file).filter(|text| text.len() > SMART_MIN_BYTES) else { continue };
            let (present, bytes) = (citations(&text), (text.len() as f64 * SMART_SHARE) as usize);
            let mut counts = [0; 4];
            for (query, cited) in tasks.iter().filter(|(_, cited)| !cited.is_disjoint(&present)) {
                let kept =
                    |part: &str| cited.intersection(&present).filter(|citation| part.contains(*citation)).count();
                counts[0] += kept(&text) * RANDOM_DRAWS;
                counts[1] += kept(&select(&text, query, bytes).filter(|part| part.len() <= bytes).unwrap_or_default())
                    * RANDOM_DRAWS;
                counts[2] += kept(&text[..text.floor_char_boundary(bytes)]) * RANDOM_DRAWS;
                counts[3] += (0..RANDOM_DRAWS).map(|_| kept(&random_lines(&text, bytes, &mut seed))).sum::<usize>();
            }
            all.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            print(&format!("{} {file}", project.name), counts);
        }
    }
    print("all", all);
    let [smart, top, random] = [1, 2, 3].map(|method| ratio(all[method], all[0]));
    vec![
        Figure::at_least("citations that smart keeps in a quarter of a root file", smart, 0.94),
        Figure::at_least("its lead over the better of top and random, in points", smart - top.max(random), 0.62),
    ]
}

fn print(name: &str, counts: [usize; 4]) {
    if counts[0] > 0 {
        let [smart, top, random] = [1, 2, 3].map(|method| ratio(counts[method], counts[0]) * 100.0);
        println!("{name:<30} {:>6} {smart:>5.0}% {top:>5.0}% {random:>5.0}%", counts[0] / RANDOM_DRAWS);
    }
}

fn random_lines(text: &str, mut room: usize, seed: &mut u64) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort_by_cached_key(|_| {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        *seed >> 32
    });
    lines.into_iter().filter(|line| room.checked_sub(line.len()).map(|left| room = left).is_some()).collect()
}
