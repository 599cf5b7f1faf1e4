//! `forge.v1.Ledger`.

use forge_api::v1::ledger_server::Ledger;
use forge_api::v1::{Budget, GetBudgetRequest, GetReportRequest, Report, ResetBudgetRequest, Spend, TokenCounts};
use forge_models::{Tokens, Usage, Usd};
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::error::Error;
use crate::ledger::{Entry, Standing};
use crate::projects::Project;

#[tonic::async_trait]
impl Ledger for Api {
    async fn get_budget(&self, request: Request<GetBudgetRequest>) -> Reply<Budget> {
        let (project, _) = self.scope(request.into_inner().scope).await?;
        Ok(Response::new(budget_of(&project)?))
    }

    async fn reset_budget(&self, request: Request<ResetBudgetRequest>) -> Reply<Budget> {
        self.in_project(request.into_inner().scope, |_, project, _| {
            project.ledger.reset()?.wait()?;
            budget_of(project)
        })
        .await
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Reply<Report> {
        let GetReportRequest { scope, session_only } = request.into_inner();
        self.in_project(scope, move |_, project, session| {
            let report = project.ledger.report(session_only.then_some(&session))?;
            let rows =
                |rows: Vec<(String, Box<Entry>)>| rows.into_iter().map(|(name, sum)| spend(name, &sum)).collect();
            Ok(Report {
                project: report.project,
                total: Some(spend(String::new(), &report.total)),
                earlier_usd: report.earlier.dollars(),
                by_day: rows(report.by_day),
                by_model: rows(report.by_model),
                by_phase: rows(report.by_phase),
                by_unit: rows(report.by_unit),
                by_session: rows(report.by_session),
            })
        })
        .await
    }
}

pub fn budget_of(project: &Project) -> Result<Budget, Error> {
    let settings = project.settings();
    Ok(Budget {
        warnings: settings.errors.clone(),
        ..budget(project.ledger.lock()?.standing(&settings.preferences.budget))
    })
}

pub fn budget(Standing { budget, spent, reserved, unpriced, reset_at }: Standing) -> Budget {
    Budget {
        spent_usd: spent.dollars(),
        reserved_usd: reserved.dollars(),
        ceiling_usd: budget.ceiling.map(Usd::dollars),
        remaining_usd: budget.ceiling.map(|ceiling| (ceiling - spent - reserved).dollars()),
        period: budget.period.to_string(),
        enforcement: budget.enforcement.to_string(),
        unpriced_tokens: unpriced.0,
        warnings: Vec::new(),
        reset_at: reset_at.map(|at| at.to_string()),
    }
}

fn spend(name: String, sum: &Entry) -> Spend {
    Spend {
        name,
        cost_usd: sum.priced_cost().map(Usd::dollars),
        estimated_usd: sum.estimated.dollars(),
        saved_usd: sum.saved.dollars(),
        tokens: Some(token_counts(&sum.usage)),
        unpriced_tokens: sum.unpriced.0,
        cache_hit_rate: sum.usage.cache_hit_rate(),
        calls: sum.calls,
    }
}

pub fn token_counts(usage: &Usage) -> TokenCounts {
    TokenCounts {
        input: usage.input.0,
        cache_read: usage.cache_read.0,
        cache_write: usage.cache_write_short.0,
        cache_write_long: usage.cache_write_long.0,
        output: usage.output.0,
    }
}

pub fn usage(counts: &TokenCounts) -> Usage {
    Usage {
        input: Tokens(counts.input),
        cache_read: Tokens(counts.cache_read),
        cache_write_short: Tokens(counts.cache_write),
        cache_write_long: Tokens(counts.cache_write_long),
        output: Tokens(counts.output),
    }
}
