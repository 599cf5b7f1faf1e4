//! The [`Projects`] that the daemon serves, each [`Project`] kept in step with their files.
//!
//! Each call compares a few file stamps and reloads what has changed, so an edit applies to the very next call. The
//! watcher does the same between calls, which is what `watch` shows.

mod project;
mod settings;
mod stamp;
mod watcher;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_api::Home;
use forge_models::Prices;
use forge_sf::{Location, locate};
use parking_lot::Mutex;
pub use project::Project;
pub use settings::Settings;
pub use stamp::Stamp;
use tokio_util::sync::CancellationToken;
use watcher::Watcher;

use crate::clock::Clock;
use crate::error::{Error, blocking};
use crate::events::Events;
use crate::learning::Learning;
use crate::ledger::Ledger;
use crate::sf::anchor_watch::Following;
use crate::store::Store;

type Registry = Arc<Mutex<HashMap<Location, Arc<Project>>>>;

/// What all the worktrees of a project share.
#[derive(Clone)]
pub struct Records {
    pub ledger: Arc<Ledger>,
    pub learning: Arc<Learning>,
    pub events: Arc<Events>,
}

pub struct Projects {
    clock: Clock,
    store: Arc<Store>,
    prices: Prices,
    /// Holds the user's own preferences.
    config_dir: PathBuf,
    user_home: Option<PathBuf>,
    registry: Registry,
    /// By the identity that worktrees share.
    records: Mutex<HashMap<PathBuf, Records>>,
    watcher: Arc<Watcher>,
}

impl Projects {
    pub fn new(home: &Home, store: &Arc<Store>, clock: &Clock, prices: &Prices) -> Self {
        Self {
            clock: clock.clone(),
            store: Arc::clone(store),
            prices: prices.clone(),
            config_dir: home.config_dir().to_owned(),
            user_home: etcetera::home_dir().ok(),
            registry: Registry::default(),
            records: Mutex::default(),
            watcher: Arc::new(Watcher::new(home.config_dir())),
        }
    }

    pub fn start_watching(&self, shutdown: CancellationToken) {
        tokio::spawn(Arc::clone(&self.watcher).run(Arc::clone(&self.registry), shutdown));
    }

    pub async fn open(&self, dir: &Path) -> Result<Arc<Project>, Error> {
        let location = locate(dir, self.user_home.as_deref())?;
        let project = Arc::clone(self.registry.lock().entry(location).or_insert_with_key(|location| {
            Arc::new(Project::new(location, &self.config_dir, &self.prices, self.records(&location.identity)))
        }));
        if project.is_current() {
            return Ok(project);
        }
        let watcher = Arc::clone(&self.watcher);
        blocking(move || {
            watcher.cover(&project);
            project.refresh();
            Ok(project)
        })
        .await
    }

    /// Those of a project whose folder need not exist.
    pub fn records(&self, identity: &Path) -> Records {
        let new = || {
            let events = Arc::new(Events::new(&self.clock));
            let ledger = Arc::new(Ledger::new(identity, &self.store, &self.clock, &events));
            Records { learning: Arc::new(Learning::new(&ledger.keys, &self.store)), ledger, events }
        };
        self.records.lock().entry(identity.to_owned()).or_insert_with(new).clone()
    }

    /// Follows the project's anchors until the guard is dropped. It reads them all, so it blocks.
    pub fn follow_anchors(&self, project: &Arc<Project>) -> Following {
        let watch = project.anchors.follow(project.sf());
        self.watcher.cover(project);
        watch
    }
}
