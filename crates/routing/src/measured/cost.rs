//! What a try of each choice costs in this project.
//!
//! Costs have a long tail, so they are averaged as they are and not as logs. Each is taken as a multiple of its
//! prior. A choice's mean multiple is drawn towards its model's, and that towards the project's.

use super::Try;
use super::priors::Candidate;

/// A unit that has failed once is larger than most.
pub(super) const RETRY_COST: f64 = 1.1;
/// The tries that a model's mean is worth to one of its choices, and the project's to a model.
const MODEL_WEIGHT: f64 = 10.0;
const PROJECT_WEIGHT: f64 = 2.0;

/// In dollars, for a first try.
pub(super) fn costs(candidates: &[Candidate], tries: &[Try]) -> Vec<f64> {
    let sum = |counts: &dyn Fn(usize) -> bool| {
        let multiples = tries.iter().filter(|one| counts(one.choice)).filter_map(|one| {
            Some(one.cost? / candidates[one.choice].cost / if one.after.is_empty() { 1.0 } else { RETRY_COST })
        });
        multiples.fold((0.0, 0.0), |(sum, count), multiple| (sum + multiple, count + 1.0))
    };
    let towards = |(sum, count): (f64, f64), mean: f64, weight: f64| (sum + weight * mean) / (count + weight);

    let models = 0..=candidates[candidates.len() - 1].model;
    let by_model: Vec<_> = models.map(|model| sum(&|choice| candidates[choice].model == model)).collect();
    // However many tries a model has, it has about one voice in the project's mean.
    let (total, voices) = by_model.iter().fold((0.0, 0.0), |(total, voices), (sum, count)| {
        (total + sum / (count + PROJECT_WEIGHT), voices + count / (count + PROJECT_WEIGHT))
    });
    let project = if total > 0.0 { total / voices } else { 1.0 };
    let cost = |(index, candidate): (usize, &Candidate)| {
        let model = towards(by_model[candidate.model], project, PROJECT_WEIGHT);
        candidate.cost * towards(sum(&|choice| choice == index), model, MODEL_WEIGHT)
    };
    candidates.iter().enumerate().map(cost).collect()
}
