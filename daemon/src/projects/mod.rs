//! The projects that the daemon serves, kept in step with their files.
//!
//! Each call compares a few file stamps and reloads what has changed, so an edit applies to the very next call. The
//! watcher does the same between calls, which is what `watch` shows.

mod anchors;
mod history_file;
mod project;
mod settings;
mod stamp;
mod watcher;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use anchors::AnchorWatch;
use forge_api::Home;
use forge_sf::{Location, locate};
use parking_lot::Mutex;
pub use project::Project;
pub use settings::Settings;
use tokio_util::sync::CancellationToken;
use watcher::Watcher;

use crate::books::Books;
use crate::store::Store;
use crate::{Error, blocking};

type Registry = Arc<Mutex<HashMap<Location, Arc<Project>>>>;

pub struct Projects {
    store: Arc<Store>,
    /// Holds the user's own preferences.
    config_dir: PathBuf,
    user_home: Option<PathBuf>,
    registry: Registry,
    /// By the identity that worktrees share.
    books: Mutex<HashMap<PathBuf, Arc<Books>>>,
    watcher: Arc<Watcher>,
}

impl Projects {
    pub fn new(home: &Home, store: &Arc<Store>) -> Self {
        Self {
            store: Arc::clone(store),
            config_dir: home.config_dir().to_owned(),
            user_home: etcetera::home_dir().ok(),
            registry: Registry::default(),
            books: Mutex::default(),
            watcher: Arc::new(Watcher::new(home.config_dir())),
        }
    }

    pub fn start_watching(&self, shutdown: CancellationToken) {
        tokio::spawn(Arc::clone(&self.watcher).run(Arc::clone(&self.registry), shutdown));
    }

    pub async fn open(&self, dir: &Path) -> Result<Arc<Project>, Error> {
        let location = locate(dir, self.user_home.as_deref())?;
        let project = Arc::clone(self.registry.lock().entry(location).or_insert_with_key(|location| {
            Arc::new(Project::new(location, &self.config_dir, self.books(&location.identity)))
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

    /// The books of a project whose folder need not exist.
    pub fn books(&self, identity: &Path) -> Arc<Books> {
        let mut books = self.books.lock();
        Arc::clone(books.entry(identity.to_owned()).or_insert_with(|| Arc::new(Books::new(identity, &self.store))))
    }

    /// Follows the project's anchors until the guard is dropped. It reads them all, so it blocks.
    pub fn follow_anchors(&self, project: &Arc<Project>) -> AnchorWatch {
        let watch = AnchorWatch::new(project);
        self.watcher.cover(project);
        watch
    }
}
