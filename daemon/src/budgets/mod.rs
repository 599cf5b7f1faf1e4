//! Context budgets and compaction.

mod compact;
mod inspect;
mod summariser;
pub mod watch;

use std::sync::Arc;

use forge_api::v1::{self, budgets_server};
use forge_models::{Model, Tokens};
use forge_wire::{Format, Request};
pub use inspect::advice;
use tonic::Response;
use tonic::service::Routes;

use crate::error::blocking;
use crate::projects::{Project, Settings};
use crate::rpc::{Api, Reply};
use crate::{Error, Forge};

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    routes.add_service(forge_api::roomy!(budgets_server::BudgetsServer::new(Api(Arc::clone(forge)))))
}

#[tonic::async_trait]
impl budgets_server::Budgets for Api {
    async fn inspect(&self, ask: tonic::Request<v1::InspectRequest>) -> Reply<v1::InspectReply> {
        let (forge, mut ask) = (Arc::clone(&self.0), ask.into_inner());
        let (project, session) = forge.scope(ask.scope.take()).await?;
        Ok(Response::new(blocking(move || inspect::inspect(&forge, &project, &session, &ask)).await?))
    }

    async fn compact(&self, ask: tonic::Request<v1::CompactRequest>) -> Reply<v1::CompactReply> {
        let (forge, mut ask) = (Arc::clone(&self.0), ask.into_inner());
        let (project, session) = forge.scope(ask.scope.take()).await?;
        // A caller who hangs up does not undo the summariser's call, which must still be booked.
        let work = self.0.tasks.spawn(async move { compact::compact(&forge, project, session, ask).await });
        Ok(Response::new(work.await.map_err(|error| Error::Internal(error.to_string()))??))
    }
}

/// Reads requests, and finds the model of each.
struct Reader<'a> {
    settings: Arc<Settings>,
    format: Option<Format>,
    /// For a request that names none.
    model: Option<&'a str>,
    /// In place of the model's.
    window: Option<Tokens>,
}

impl<'a> Reader<'a> {
    fn new(project: &Project, format: Option<&str>, model: Option<&'a str>) -> Result<Self, Error> {
        let format = format.map(str::parse).transpose().map_err(Error::invalid)?;
        Ok(Self { settings: project.settings(), format, model, window: None })
    }

    fn read<'b>(&self, body: &'b [u8], format: Option<Format>) -> Result<(Request<'b>, Model), Error> {
        let request = Request::parse(body, format).map_err(Error::invalid)?;
        let named = request.model();
        let mut model = self.settings.catalog.model(named.as_deref().or(self.model).unwrap_or_default());
        model.window = self.window.or(model.window);
        // With no model to go by, thinking may be bound, and a request is valid without it either way.
        model.binds_thinking |= model.id.is_empty() && request.format() != Format::Responses;
        Ok((request, model))
    }
}
