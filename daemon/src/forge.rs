//! [`Forge`] puts the daemon's parts together. Only the API and the lifecycle see it whole.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use forge_api::Home;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::{Calls, Harnesses};
use crate::conversations::Conversations;
use crate::gateway::Gateway;
use crate::plugins::Plugins;
use crate::prices::PriceFile;
use crate::projects::Projects;
use crate::sessions::Sessions;
use crate::store::Store;
use crate::sync::Syncer;
use crate::transcripts::Transcripts;
use crate::web::Dashboard;

pub struct Forge {
    pub home: Home,
    pub store: Arc<Store>,
    pub price_file: PriceFile,
    pub projects: Arc<Projects>,
    pub sessions: Arc<Sessions>,
    pub conversations: Arc<Conversations>,
    pub calls: Arc<Calls>,
    pub harnesses: Harnesses,
    pub transcripts: Arc<Transcripts>,
    pub gateway: Arc<Gateway>,
    pub plugins: Plugins,
    pub dashboard: Dashboard,
    pub syncer: Arc<Syncer>,
    pub prompts: forge_harness::Cache,
    /// Cancelled to ask the daemon to stop, which it does once no call is under way.
    pub stopping: CancellationToken,
    /// Cancelled at that moment: stop accepting, and end what would never end.
    pub shutdown: CancellationToken,
    /// The drain waits for these.
    pub tasks: TaskTracker,
    pub started: Instant,
}

impl Forge {
    pub fn open(home: Home) -> io::Result<Arc<Self>> {
        let (shutdown, tasks) = (CancellationToken::new(), TaskTracker::new());
        let store = Arc::new(Store::open(home.data_dir().join("store"))?);
        let sessions = Arc::default();
        let price_file = PriceFile::open(&home);
        let projects = Arc::new(Projects::new(&home, &store, &price_file.prices));
        let conversations = Arc::new(Conversations::new(&home, &store));
        let calls = Arc::new(Calls::new(&home, &store, &conversations, &projects.ledgers));
        let transcripts = Arc::new(Transcripts::new(&store, &projects, &sessions, &calls, &shutdown));
        let gateway = Arc::new(Gateway::new(&home, &projects, &sessions, &calls, &shutdown, &tasks));
        let plugins = Plugins::new(&store);
        let syncer = Arc::new(Syncer::new(&home, &store, &projects));
        Ok(Arc::new(Self {
            home,
            store,
            price_file,
            projects,
            sessions,
            conversations,
            calls,
            harnesses: Harnesses::default(),
            transcripts,
            gateway,
            plugins,
            dashboard: Dashboard::default(),
            syncer,
            prompts: forge_harness::Cache::default(),
            stopping: CancellationToken::new(),
            shutdown,
            tasks,
            started: Instant::now(),
        }))
    }

    /// Starts all that runs beside the API.
    pub fn start(self: &Arc<Self>) {
        let until_the_end = || self.shutdown.clone();
        tokio::spawn(until_the_end().run_until_cancelled_owned(Arc::clone(&self.calls.scheduler).run()));
        tokio::spawn(until_the_end().run_until_cancelled_owned(Arc::clone(&self.conversations).keep_up()));
        tokio::spawn(until_the_end().run_until_cancelled_owned(Arc::clone(&self.calls).sweep()));
        self.syncer.start(&self.shutdown, &self.tasks);
        self.projects.start_watching(self.shutdown.clone());
        self.gateway.start();
        self.tasks.spawn(Arc::clone(&self.transcripts).run());
        self.dashboard.start(self);
    }
}
