//! `history`: what routing has learned.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::{ChangeHistoryRequest, GetHistoryRequest, History};

use crate::Cx;
use crate::render::{self, Table, local_time, percent, unit_name, usd};

/// `--json` has them all.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Forget it all; add what .sf/routing-history.json counts beyond it; or overwrite that file
    #[arg(value_parser = ["clear", "import", "replace"])]
    action: Option<String>,
}

pub async fn run(Args { action }: Args, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (cx.routing().await?, cx.scope());
    let is_cleared = action.as_deref() == Some("clear");
    let reply = match action {
        Some(action) => client.change_history(ChangeHistoryRequest { scope, action }).await?,
        None => client.get_history(GetHistoryRequest { scope }).await?,
    };
    render::warn_all(&reply.get_ref().warnings);
    cx.show(reply.get_ref(), |history| match is_cleared {
        true => "Routing has forgotten what it learned in this project. The ledger is as it was.".into(),
        false => render(history),
    })
}

fn render(history: &History) -> String {
    let cost = |cost: Option<f64>| cost.map_or("-".to_owned(), usd);
    let or_dash = |text: &Option<String>| text.as_deref().unwrap_or("-").to_owned();
    let mut parts = Vec::new();
    if !history.choices.is_empty() {
        let mut table = Table::new([
            "Pattern",
            "Model",
            "Effort",
            ">Tries",
            ">Success",
            ">Per try",
            ">Per success",
            ">Over",
            ">Under",
        ]);
        for choice in &history.choices {
            let is_unchecked = history.windows.iter().all(|window| window.pattern != choice.pattern);
            let judged = if is_unchecked { choice.successes + choice.rated_under } else { choice.tries };
            let success = match judged {
                0 => "unrated".to_owned(),
                _ if is_unchecked => format!("{} of {judged} rated", choice.successes),
                _ => percent(f64::from(choice.successes) / f64::from(judged)),
            };
            let figures =
                [choice.tries.to_string(), success, cost(choice.cost_per_try_usd), cost(choice.cost_per_success_usd)];
            let ratings = [choice.rated_over, choice.rated_under].map(|count| count.to_string());
            let names = [choice.pattern.clone(), choice.model.clone(), or_dash(&choice.effort)];
            table.row(names.into_iter().chain(figures).chain(ratings));
        }
        parts.push(table.to_string());
    }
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
        let mut table = Table::new(["Finished", "Unit", "Model", "Effort", "Outcome", ">Cost", "Title"]);
        for run in history.runs.iter().take(SHOWN) {
            let (time, unit) = (local_time(&run.finished_at), unit_name(&run.unit_type, &run.unit_id));
            let outcome = match (&run.rating, run.ok) {
                (Some(rating), _) => format!("rated {rating}"),
                _ if run.unchecked => "unrated".to_owned(),
                _ if run.abandoned => "abandoned".to_owned(),
                (_, ok) => if ok { "ok" } else { "failed" }.to_owned(),
            };
            let (model, title) = (run.model.clone().unwrap_or_else(|| run.tier.clone()), run.title().to_owned());
            table.row([time, unit, model, or_dash(&run.effort), outcome, cost(run.cost_usd), title]);
        }
        parts.push(table.to_string());
    }
    if !history.feedback.is_empty() {
        let mut table = Table::new(["Rated", "Unit", "Model", "Effort", "Rating"]);
        for entry in history.feedback.iter().take(SHOWN) {
            table.row([
                &local_time(&entry.time),
                &unit_name(&entry.unit_type, &entry.unit_id),
                entry.model.as_ref().unwrap_or(&entry.tier),
                &or_dash(&entry.effort),
                &entry.rating,
            ]);
        }
        parts.push(table.to_string());
    }
    if parts.is_empty() {
        return "The history is empty. It fills with your agents' turns, and with each `forgectl finish` and `forgectl rate`."
            .into();
    }
    parts.join("\n")
}
