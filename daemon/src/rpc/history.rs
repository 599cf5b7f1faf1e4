//! The reply of `Routing.GetHistory`.

use forge_models::Tier;
use forge_routing::{Choice, Rating, Tally};

use super::prelude::*;
use crate::projects::Project;
use crate::runs::{self, Past};

pub fn history(project: &Project) -> Result<History, Error> {
    let (runs, patterns) = (runs::history::recent(project, None)?, runs::history::patterns(project)?);
    let ratings: Vec<_> = project.learning.lock()?.feedback.iter().rev().cloned().collect();
    let mut reply = History {
        document: shown(crate::views::history::document(&patterns, &runs, &ratings)),
        runs: runs.into_iter().map(past_run).collect(),
        feedback: ratings.iter().map(feedback).collect(),
        warnings: project.history_file.warning().into_iter().collect(),
        ..History::default()
    };
    for view in patterns {
        reply.windows.extend(view.tiers.into_iter().map(|tier| window(&view.pattern, tier)));
        reply.choices.extend(view.choices.into_iter().map(|choice| choice_record(&view.pattern, choice)));
    }
    Ok(reply)
}

fn window(pattern: &str, (tier, view): (Tier, Tally)) -> Window {
    Window {
        pattern: pattern.to_owned(),
        tier: tier.to_string(),
        successes: view.successes,
        failures: view.failures,
        rated_over: view.over,
        rated_under: view.under,
        failure_rate: view.failure_rate(),
        cost_per_success_usd: view.cost_per_success.map(Usd::dollars),
    }
}

fn choice_record(pattern: &str, (choice, view): (Choice, Tally)) -> ChoiceRecord {
    ChoiceRecord {
        pattern: pattern.to_owned(),
        model: choice.model,
        effort: text(choice.effort),
        tries: view.tries(),
        successes: view.good,
        rated_over: view.over,
        rated_under: view.under,
        cost_per_success_usd: view.cost_per_success.map(Usd::dollars),
        cost_per_try_usd: view.cost_per_try.map(Usd::dollars),
    }
}

fn feedback(entry: &forge_routing::Feedback) -> Feedback {
    let (model, effort) = model_and_effort(entry.choice.clone());
    Feedback {
        time: entry.at.to_string(),
        unit_type: entry.unit_type.clone(),
        unit_id: entry.unit_id.clone(),
        tier: entry.tier.to_string(),
        rating: entry.rating.to_string(),
        model,
        effort,
    }
}

fn past_run(past: Past) -> PastRun {
    let (unchecked, run) = (past.is_turn(), past.work);
    PastRun {
        run: run.id,
        unit_type: run.unit.kind.to_string(),
        unit_id: id_of(&run.unit),
        tier: run.tier.to_string(),
        effort: text(run.effort.filter(|_| run.model.is_some())),
        model: run.model,
        ok: past.success && !(unchecked && past.rating == Some(Rating::Under)),
        abandoned: past.abandoned,
        cost_usd: past.cost.map(Usd::dollars),
        finished_at: past.ended.to_string(),
        title: past.title,
        rating: text(past.rating),
        session: run.session.name,
        tags: run.tags.iter().map(ToString::to_string).collect(),
        unchecked,
    }
}
