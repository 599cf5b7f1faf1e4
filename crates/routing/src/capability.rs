//! Choosing among a tier's models by what a unit needs.

use forge_models::{Model, Price, Scores, Usd};
use forge_sf::{Phase, Tag, UnitType};

/// A cheaper model wins when its score is within this many points of the best.
const CLOSE_POINTS: f64 = 2.0;
/// An agent reads far more than it writes.
const INPUT_TOKENS_PER_OUTPUT: f64 = 10.0;

/// Weights for coding, debugging, research, reasoning, speed, long context and instruction following.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs([u32; 7]);

impl Needs {
    pub fn of(kind: &UnitType, tags: &[Tag]) -> Self {
        let mut weights = match kind.phase() {
            Some(Phase::Execution | Phase::ExecutionSimple) => [9, 2, 0, 1, 3, 0, 7],
            Some(Phase::Research) => [0, 0, 9, 5, 0, 7, 0],
            Some(Phase::Planning) if kind.as_str() == "replan-slice" => [5, 6, 0, 9, 0, 0, 0],
            Some(Phase::Planning) => [5, 0, 0, 9, 0, 1, 0],
            Some(Phase::Completion) => [0, 0, 0, 1, 7, 0, 8],
            Some(Phase::Validation) => [0, 2, 5, 9, 0, 2, 0],
            Some(Phase::Discuss) => [0, 0, 2, 6, 0, 0, 7],
            Some(Phase::Subagent) => [5, 0, 5, 2, 5, 3, 5],
            None => [1; 7],
        };
        for tag in tags {
            let more = match tag.as_str() {
                "docs" | "config" => [0, 0, 0, 0, 6, 0, 6],
                "test" => [3, 5, 0, 0, 0, 0, 0],
                "frontend" => [4, 0, 0, 0, 0, 0, 2],
                "debug" | "debugging" | "bug" | "concurrency" => [0, 9, 0, 5, 0, 0, 0],
                "database" | "migration" | "architecture" | "security" => [2, 0, 0, 7, 0, 0, 0],
                "research" => [0, 0, 9, 0, 0, 4, 0],
                _ => [0; 7],
            };
            weights.iter_mut().zip(more).for_each(|(weight, more)| *weight += more);
        }
        Self(weights)
    }

    fn score(&self, scores: Scores) -> f64 {
        let sum: u32 = scores.into_iter().zip(self.0).map(|(score, weight)| u32::from(score) * weight).sum();
        f64::from(sum) / f64::from(self.0.iter().sum::<u32>())
    }

    /// Moves the best of several models to the front, and says why it is the best.
    pub fn put_best_first(&self, models: &mut [Model]) -> Option<String> {
        if models.len() < 2 {
            return None;
        }
        let scores: Vec<_> = models.iter().map(|model| self.score(model.scores)).collect();
        let best = scores.iter().copied().fold(0.0, f64::max);
        let price = |index: usize| blended_price(&models[index]).map_or(i64::MAX, Usd::nanos);
        let close = (0..models.len()).filter(|index| best - scores[*index] <= CLOSE_POINTS + f64::EPSILON * best);
        let winner = close.min_by(|a, b| price(*a).cmp(&price(*b)).then(scores[*b].total_cmp(&scores[*a])))?;

        let table: Vec<_> =
            models.iter().zip(&scores).map(|(model, score)| format!("{} {score:.1}", model.id)).collect();
        let how = if scores[winner] < best {
            format!("the cheapest within {CLOSE_POINTS} points of the best")
        } else {
            "the best".to_owned()
        };
        let reason = format!("capability scores are {}: {} is {how}", table.join(", "), models[winner].id);
        models[..=winner].rotate_right(1);
        Some(reason)
    }
}

/// One figure by which to compare prices.
pub(crate) fn blended_price(model: &Model) -> Option<Usd> {
    model.price.as_ref().map(blend)
}

pub(crate) fn blend(price: &Price) -> Usd {
    price.input.0.times(INPUT_TOKENS_PER_OUTPUT) + price.output.0
}
