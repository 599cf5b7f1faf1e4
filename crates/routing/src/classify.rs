//! The tier that a unit starts from: its type's, or for a task its plan's.

use forge_models::Tier;
use forge_sf::{FileError, TaskPlan, UnitType};

/// The most of a measure that a light task has, and the least that makes a task heavy.
struct Limit {
    light: usize,
    heavy: usize,
}

const STEPS: Limit = Limit { light: 3, heavy: 8 };
const FILES: Limit = Limit { light: 3, heavy: 8 };
const DESCRIPTION_CHARS: Limit = Limit { light: 499, heavy: 2001 };
const CODE_BLOCKS: Limit = Limit { light: usize::MAX, heavy: 5 };

pub(crate) fn by_type(kind: &UnitType) -> (Tier, String) {
    let tier = match kind.as_str() {
        "complete-slice" | "run-uat" => Tier::Light,
        "replan-slice" | "reassess-roadmap" => Tier::Heavy,
        name if name.starts_with("hook/") => Tier::Light,
        _ => Tier::Standard,
    };
    let known = if kind.phase().is_some() { "" } else { " is not a known type, and" };
    (tier, format!("{kind}{known} is {tier} by default"))
}

pub(crate) fn by_plan(plan: Result<Option<&TaskPlan>, &FileError>) -> (Tier, String) {
    let standard = |why: String| (Tier::Standard, format!("the task stays standard: {why}"));
    let plan = match plan {
        Err(error) => return standard(format!("its plan was not read. {error}")),
        Ok(None) => return standard("it has no plan".to_owned()),
        Ok(Some(TaskPlan { defect: Some(defect), .. })) => return standard(format!("its plan {defect}")),
        Ok(Some(plan)) => plan,
    };
    let measures = [
        (plan.steps, STEPS, "step", ""),
        (plan.files.len(), FILES, "file", ""),
        (plan.description_chars, DESCRIPTION_CHARS, "character", " of description"),
        (plan.code_blocks, CODE_BLOCKS, "code block", ""),
    ];
    let those = |test: fn(usize, &Limit) -> bool| -> Vec<String> {
        let met = measures.iter().filter(|(count, limit, ..)| test(*count, limit));
        met.map(|(count, _, noun, of)| format!("{count} {noun}{}{of}", if *count == 1 { "" } else { "s" })).collect()
    };

    let heavy = those(|count, limit| count >= limit.heavy);
    if !heavy.is_empty() {
        return (Tier::Heavy, format!("its plan is heavy: {}", heavy.join(", ")));
    }
    let mut above_light = those(|count, limit| count > limit.light);
    if !plan.signal_words.is_empty() {
        let words: Vec<_> = plan.signal_words.iter().map(String::as_str).collect();
        above_light.push(format!("signal words ({})", words.join(", ")));
    }
    if above_light.is_empty() {
        let all = those(|_, limit| limit.light < limit.heavy);
        return (Tier::Light, format!("its plan is light: {}, no signal words", all.join(", ")));
    }
    standard(format!("its plan has {}", above_light.join(", ")))
}
