//! `forge.v1.Ledger`.

use forge_api::v1::ledger_server::Ledger;
use forge_api::v1::{Budget, GetBudgetRequest, GetReportRequest, Report, ResetBudgetRequest};
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::books::report::report;
use crate::projects::Project;
use crate::{Error, blocking};

#[tonic::async_trait]
impl Ledger for Api {
    async fn get_budget(&self, request: Request<GetBudgetRequest>) -> Reply<Budget> {
        let (project, _) = self.0.scope(request.into_inner().scope).await?;
        Ok(Response::new(budget(&project)?))
    }

    async fn reset_budget(&self, request: Request<ResetBudgetRequest>) -> Reply<Budget> {
        let (project, _) = self.0.scope(request.into_inner().scope).await?;
        let written = project.books.reset().map_err(Error::from)?;
        written.await.map_err(Error::from)?;
        Ok(Response::new(budget(&project)?))
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Reply<Report> {
        let GetReportRequest { scope, session_only } = request.into_inner();
        let (project, session) = self.0.scope(scope).await?;
        Ok(Response::new(blocking(move || Ok(report(&project.books, session_only.then_some(&session))?)).await?))
    }
}

fn budget(project: &Project) -> Result<Budget, Error> {
    let settings = project.settings();
    Ok(Budget { warnings: settings.errors.clone(), ..project.books.lock()?.budget(&settings.preferences.budget) })
}
