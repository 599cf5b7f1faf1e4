//! What [`Conversations`] keeps of each growing history: the policy's state, and the results that it hides.

mod memory;
mod originals;
mod persist;
mod preambles;
mod reader;
mod results;
mod states;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use forge_api::Home;
use forge_context::{Analyzer, Conversation, Original};
use forge_wire::Request;
pub use memory::{AgentName, Asker};
pub use persist::Persisting;
pub use preambles::{Item, Preambles, Week};
pub use reader::Reader;
use results::Owner;
pub use results::{Results, Selection};
pub use states::{Filed, States};
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use crate::error::Error;
use crate::projects::Project;
use crate::store::Store;

/// How many calls may read much new text or write files at once. Each takes a thread of its own.
const SLOW_LANES: usize = 4;

/// Of all projects.
pub struct Conversations {
    pub analyzer: Analyzer,
    pub results: Results,
    pub states: States,
    pub preambles: Preambles,
    pub memory: memory::Memory,
    slow_lanes: Semaphore,
    upkeep: upkeep::Upkeep,
    config_dir: PathBuf,
    store: Arc<Store>,
}

impl Conversations {
    pub fn new(home: &Home, store: &Arc<Store>) -> Self {
        Self {
            analyzer: Analyzer::default(),
            results: Results::new(home.data_dir().join("results"), home.data_dir().join("conversations")),
            states: States::new(store),
            preambles: Preambles::new(store),
            memory: memory::Memory::new(home.data_dir().join("conversations")),
            slow_lanes: Semaphore::new(SLOW_LANES),
            upkeep: upkeep::Upkeep::default(),
            config_dir: home.config_dir().to_owned(),
            store: Arc::clone(store),
        }
    }

    /// Much new text is read on another thread, which scans the body again since it cannot borrow the request.
    pub async fn analyze(self: &Arc<Self>, request: &Request<'_>, body: &Bytes) -> Conversation {
        if let Some(conversation) = self.analyzer.read_if_quick(request) {
            return conversation;
        }
        let (body, format) = (body.clone(), request.format());
        self.slowly(move |this| this.analyzer.read(&Request::parse(&body, Some(format)).expect("it has parsed once")))
            .await
    }

    /// Makes results recallable in a project. They are on the disk when it returns.
    pub async fn store(
        self: &Arc<Self>,
        project: &Project,
        session: &str,
        originals: Vec<Original>,
    ) -> Result<(), Error> {
        self.store_for(project, (session, None), originals).await
    }

    async fn store_for(
        self: &Arc<Self>,
        project: &Project,
        owner: Owner<'_>,
        originals: Vec<Original>,
    ) -> Result<(), Error> {
        let (limits, key) = (project.settings().preferences.stored_results, project.key().to_owned());
        let (session, id) = (owner.0.to_owned(), owner.1.map(str::to_owned));
        let stored = self.slowly(move |this| this.results.put(&key, (&session, id.as_deref()), &originals)).await;
        if self.results.is_over_cap(limits) {
            self.sweep_soon(limits);
        }
        stored.map_err(|error| {
            Error::Unmet(format!(
                "cannot store results for recall: {error}; make room in Forge's home, and keep it writable"
            ))
        })
    }

    /// Runs slow work off the async threads, a few pieces at a time.
    async fn slowly<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let (_lane, this) = (self.slow_lanes.acquire().await, Arc::clone(self));
        match tokio::task::spawn_blocking(move || work(&this)).await.map_err(JoinError::try_into_panic) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and drops this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
