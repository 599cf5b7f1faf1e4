//! The text of `history`.

use forge_api::v1::History;

use super::unit_name;
use crate::output::{Table, local_time, percent, usd};

/// `--json` has them all.
const SHOWN: usize = 10;

pub fn render(history: &History) -> String {
    let cost = |cost: Option<f64>| cost.map_or("-".to_owned(), usd);
    let mut parts = Vec::new();
    if !history.windows.is_empty() {
        let mut table =
            Table::new(["Pattern", "Tier", ">Ok", ">Failed", ">Over", ">Under", ">Failure rate", ">Per success"]);
        for window in &history.windows {
            let counts =
                [window.successes, window.failures, window.rated_over, window.rated_under].map(|n| n.to_string());
            let rates = [percent(window.failure_rate), cost(window.cost_per_success_usd)];
            table.row([&window.pattern, &window.tier].into_iter().chain(&counts).chain(&rates));
        }
        parts.push(table.to_string());
    }
    if !history.runs.is_empty() {
        let mut table = Table::new(["Finished", "Unit", "Tier", "Model", "Outcome", ">Cost"]);
        for run in history.runs.iter().take(SHOWN) {
            let (time, unit) = (local_time(&run.finished_at), unit_name(&run.unit_type, &run.unit_id));
            let model = run.model.as_deref().unwrap_or("-");
            let outcome = match (run.ok, run.abandoned) {
                (_, true) => "abandoned",
                (true, _) => "ok",
                _ => "failed",
            };
            table.row([&time, &unit, &run.tier, model, outcome, &cost(run.cost_usd)]);
        }
        parts.push(table.to_string());
    }
    if !history.feedback.is_empty() {
        let mut table = Table::new(["Rated", "Unit", "Tier", "Rating"]);
        for entry in history.feedback.iter().take(SHOWN) {
            table.row([
                &local_time(&entry.time),
                &unit_name(&entry.unit_type, &entry.unit_id),
                &entry.tier,
                &entry.rating,
            ]);
        }
        parts.push(table.to_string());
    }
    if parts.is_empty() {
        return "The history is empty. With routing on, Forge learns from each `forgectl finish` and `forgectl rate`."
            .into();
    }
    parts.join("\n")
}
