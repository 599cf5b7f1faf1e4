//! `forge.v1.Pages`.

use super::ledger;
use super::prelude::*;
use crate::web;

#[tonic::async_trait]
impl pages_server::Pages for Api {
    async fn open_dashboard(&self, request: Request<OpenDashboardRequest>) -> Reply<Dashboard> {
        let [url, link] = self.dashboard.urls(&self.0, request.into_inner().new_url)?;
        Ok(Response::new(Dashboard { url, link }))
    }

    async fn render_report(&self, request: Request<GetReportRequest>) -> Reply<Page> {
        let mut ask = request.into_inner();
        self.in_project(ask.scope.take(), move |forge, project, session| {
            let query = ledger::query(project, session, &ask)?;
            let (report, _) = forge.syncer.report(&project.ledger, &query)?;
            Ok(Page { html: web::report_page(&report, &query, &forge.calls) })
        })
        .await
    }
}
