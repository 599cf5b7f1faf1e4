//! What every call shares.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forge_api::Home;
use forge_api::v1::Scope;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::projects::{Project, Projects};
use crate::store::Store;
use crate::{Error, budgets, context, gateway, prompts};

const MAX_SESSION_BYTES: usize = 256;

pub struct Forge {
    pub home: Home,
    pub store: Arc<Store>,
    pub projects: Projects,
    /// Cancelled when the daemon begins to drain: stop accepting, and end what would never end.
    pub shutdown: CancellationToken,
    /// The drain waits for these.
    pub tasks: TaskTracker,
    pub budgets: budgets::watch::Recent,
    pub contexts: context::Contexts,
    pub gateway: gateway::Gateway,
    pub prompts: prompts::Prompts,
    started: Instant,
}

impl Forge {
    pub fn open(home: Home) -> io::Result<Arc<Self>> {
        let store = Arc::new(Store::open(home.data_dir().join("store"))?);
        Ok(Arc::new(Self {
            projects: Projects::new(&home, &store),
            shutdown: CancellationToken::new(),
            tasks: TaskTracker::new(),
            budgets: budgets::watch::Recent::default(),
            contexts: context::Contexts::new(&home),
            gateway: gateway::Gateway::default(),
            prompts: prompts::Prompts::default(),
            started: Instant::now(),
            home,
            store,
        }))
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// The project that `dir` is in, with its files as they are now. This works while the store is down.
    pub async fn project(&self, dir: &Path) -> Result<Arc<Project>, Error> {
        self.projects.open(dir).await
    }

    /// The project and the session that a request names.
    pub async fn scope(&self, scope: Option<Scope>) -> Result<(Arc<Project>, String), Error> {
        let Scope { dir, session } = scope.unwrap_or_default();
        if !Path::new(&dir).is_absolute() {
            return Err(Error::invalid("scope.dir must be the absolute path of a folder in the project"));
        }
        if session.len() > MAX_SESSION_BYTES {
            return Err(Error::Invalid(format!("a session's name can have at most {MAX_SESSION_BYTES} bytes")));
        }
        // A caller who has just removed the cause of a failure must not see it again.
        let _ = self.store.ready().await;
        Ok((self.project(Path::new(&dir)).await?, session))
    }
}
