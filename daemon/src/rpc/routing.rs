//! `forge.v1.Routing`.

use std::sync::Arc;

use forge_api::v1::routing_server::Routing;
use forge_api::v1::{
    ChangeHistoryRequest, Decision, FinishReply, FinishRequest, GetHistoryRequest, History, RateReply, RateRequest,
    RouteRequest, StartRequest,
};
use forge_models::Usd;
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::runs::{self, Ask};
use crate::{Error, blocking};

#[tonic::async_trait]
impl Routing for Api {
    async fn route(&self, request: Request<RouteRequest>) -> Reply<Decision> {
        let request = request.into_inner();
        let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
        let (project, _) = self.0.scope(request.scope).await?;
        Ok(Response::new(runs::route(&project, &project.settings(), &ask)))
    }

    async fn start(&self, request: Request<StartRequest>) -> Reply<Decision> {
        let request = request.into_inner();
        let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
        let reserve = request.reserve_usd.map(Usd::checked).transpose().map_err(Error::from)?;
        let (project, session) = self.0.scope(request.scope).await?;
        Ok(Response::new(runs::start(&project, session, ask, reserve).await?))
    }

    async fn finish(&self, request: Request<FinishRequest>) -> Reply<FinishReply> {
        let mut request = request.into_inner();
        let (project, session) = self.0.scope(request.scope.take()).await?;
        Ok(Response::new(runs::finish(Arc::clone(&self.0), project, session, request).await?))
    }

    async fn rate(&self, request: Request<RateRequest>) -> Reply<RateReply> {
        let request = request.into_inner();
        let rating = request.rating.parse().map_err(Error::invalid)?;
        let (project, session) = self.0.scope(request.scope).await?;
        Ok(Response::new(blocking(move || runs::rate(&project, &session, rating)).await?))
    }

    async fn get_history(&self, request: Request<GetHistoryRequest>) -> Reply<History> {
        let (project, _) = self.0.scope(request.into_inner().scope).await?;
        Ok(Response::new(blocking(move || runs::history::show(&project)).await?))
    }

    async fn change_history(&self, request: Request<ChangeHistoryRequest>) -> Reply<History> {
        let ChangeHistoryRequest { scope, action } = request.into_inner();
        let (project, _) = self.0.scope(scope).await?;
        let changed = blocking(move || {
            match action.as_str() {
                "clear" => runs::history::clear(&project)?,
                "import" => project.history_file.import()?,
                "replace" => project.history_file.replace()?,
                _ => return Err(Error::invalid("the action must be clear, import or replace")),
            }
            runs::history::show(&project)
        });
        Ok(Response::new(changed.await?))
    }
}
