//! `forge.v1.Prompts`: dispatch prompts, anchors and partitions.

mod anchors;
mod dispatch;
mod partition;

use std::sync::Arc;

pub use anchors::write_anchor;
use forge_api::v1::prompts_server::{self, PromptsServer};
use forge_api::{roomy, v1};
use forge_prompt::Cache;
use parking_lot::Mutex;
use tonic::service::Routes;
use tonic::{Request, Response};

use crate::projects::Project;
use crate::rpc::{Api, Reply};
use crate::{Error, Forge, blocking};

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    routes.add_service(roomy!(PromptsServer::new(Api(Arc::clone(forge)))))
}

/// What the prompts of all projects share.
#[derive(Default)]
pub struct Prompts {
    cache: Cache,
    /// Held while an anchor is written, since slices share a file.
    anchor_turn: Mutex<()>,
}

impl From<forge_prompt::Error> for Error {
    fn from(error: forge_prompt::Error) -> Self {
        use forge_prompt::Error::*;
        match error {
            NeedsId { .. } | Subtasks(_) | Unit(_) => Self::invalid(error),
            Missing { .. } => Self::NotFound(error.to_string()),
            OverBudget { .. } | OverWindow { .. } | File(_) => Self::unmet(error),
            Anchor(error) => error.into(),
        }
    }
}

impl Api {
    /// Every call here reads files or counts tokens, so it runs off the async threads.
    async fn in_project<T: Send + 'static>(
        &self,
        scope: Option<v1::Scope>,
        work: impl FnOnce(&Prompts, &Project) -> Result<T, Error> + Send + 'static,
    ) -> Reply<T> {
        let (forge, (project, _)) = (Arc::clone(&self.0), self.0.scope(scope).await?);
        Ok(Response::new(blocking(move || work(&forge.prompts, &project)).await?))
    }
}

#[tonic::async_trait]
impl prompts_server::Prompts for Api {
    async fn build_prompt(&self, request: Request<v1::BuildPromptRequest>) -> Reply<v1::Prompt> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |prompts, project| dispatch::build(&prompts.cache, project, request))
            .await
    }

    async fn list_anchors(&self, request: Request<v1::ListAnchorsRequest>) -> Reply<v1::Anchors> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), move |_, project| anchors::list(project.sf(), &request)).await
    }

    async fn write_anchor(&self, request: Request<v1::WriteAnchorRequest>) -> Reply<v1::Anchor> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |prompts, project| anchors::write(prompts, project.sf(), request)).await
    }

    async fn plan_partition(&self, request: Request<v1::PlanPartitionRequest>) -> Reply<v1::Partition> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |prompts, project| partition::plan(&prompts.cache, project, request))
            .await
    }

    async fn merge_partition(&self, request: Request<v1::MergePartitionRequest>) -> Reply<v1::MergedPartition> {
        let mut request = request.into_inner();
        self.in_project(request.scope.take(), |prompts, project| partition::merge(&prompts.cache, project, request))
            .await
    }
}
