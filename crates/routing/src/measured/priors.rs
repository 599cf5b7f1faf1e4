//! The choices that a unit has, and what is expected of each before the project has outcomes.

use std::sync::LazyLock;

use forge_models::{Effort, Model};
use serde::Deserialize;

use crate::Choice;
use crate::capability::blend;

/// The efforts that the priors have figures for.
const LEVELS: [Effort; 5] = [Effort::Low, Effort::Medium, Effort::High, Effort::XHigh, Effort::Max];
const HIGH: usize = 2;
/// A model of no known family that takes an effort at all is taken to have these.
const COMMON: &[Effort] = &[Effort::Low, Effort::Medium, Effort::High];
/// In dollars. It keeps the ratios of a free model finite.
const LEAST_COST: f64 = 1e-6;

static PRIORS: LazyLock<Priors> = LazyLock::new(|| toml::from_str(include_str!("priors.toml")).expect("valid priors"));

#[derive(Deserialize)]
struct Priors {
    unit_size: f64,
    older_version: f64,
    family: Vec<Row>,
    other: Row,
}

#[derive(Deserialize)]
struct Row {
    names: Vec<String>,
    ability: f64,
    appetite: f64,
    by_effort: ByEffort,
}

#[derive(Deserialize)]
struct ByEffort {
    ability: [f64; LEVELS.len()],
    appetite: [f64; LEVELS.len()],
}

pub(crate) struct Candidate {
    pub choice: Choice,
    /// Which of the models it is an effort of. The last is the ceiling's.
    pub model: usize,
    /// Steps of effort above `high`.
    pub level: i32,
    pub ability: f64,
    /// The part of `ability` that its effort makes.
    pub ability_by_effort: f64,
    /// Of a unit, in dollars.
    pub cost: f64,
    /// The factor of `cost` that its effort makes.
    cost_by_effort: f64,
}

/// `ratio`, which is what `own` costs over `chosen`, and the factor of it that the effort makes.
pub(crate) fn cost_ratios(own: &Candidate, chosen: &Candidate, ratio: f64) -> (f64, f64) {
    (ratio, if own.model == chosen.model { ratio } else { (own.cost_by_effort / chosen.cost_by_effort).max(1.0) })
}

impl Candidate {
    /// A model at each effort up to `top`, least first, or at `top` alone if that is fixed. `own` is the ceiling's.
    pub fn each(model: &Model, top: Option<Effort>, is_fixed: bool, own: &Model, index: usize) -> Vec<Self> {
        let levels = if model.family.is_none() && model.efforts.is_empty() { COMMON } else { model.efforts };
        let lower = levels.iter().copied().map(Some).filter(|effort| !is_fixed && *effort < top);
        lower.chain([top]).map(|effort| Self::new(model, effort, own, index)).collect()
    }

    fn new(model: &Model, effort: Option<Effort>, own: &Model, index: usize) -> Self {
        let row_of = |model: &Model| {
            PRIORS.family.iter().find(|row| row.names.iter().any(|name| Some(name.as_str()) == model.family))
        };
        let (own_ability, own_appetite) = row_of(own).map_or((0.0, 0.0), |row| (row.ability, row.appetite));
        let (ability, appetite) = match row_of(model).zip(row_of(own)) {
            _ if model.name == own.name => (own_ability, own_appetite),
            Some((row, _)) if model.family == own.family => (row.ability + PRIORS.older_version, row.appetite),
            Some((row, _)) => (row.ability, row.appetite),
            None => (own_ability + PRIORS.other.ability, own_appetite + PRIORS.other.appetite),
        };
        let by_effort = &row_of(model).unwrap_or(&PRIORS.other).by_effort;
        let level = effort.map_or(HIGH, |effort| LEVELS.iter().rposition(|level| *level <= effort).unwrap_or(0));
        let tokens = PRIORS.unit_size * (appetite + by_effort.appetite[level]).exp();
        Self {
            choice: Choice { model: model.id.clone(), effort },
            model: index,
            level: level as i32 - HIGH as i32,
            ability: ability + by_effort.ability[level],
            ability_by_effort: by_effort.ability[level],
            cost: (tokens * blend(&model.price_or_guess()).dollars()).max(LEAST_COST),
            cost_by_effort: by_effort.appetite[level].exp(),
        }
    }
}
