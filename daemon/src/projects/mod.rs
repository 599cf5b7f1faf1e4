//! The [`Projects`] that the daemon serves, each [`Project`] kept in step with their files.
//!
//! Each call compares a few file stamps and reloads what has changed, so an edit applies to the very next call. The
//! watcher does the same between calls, which is what `watch` shows.

mod ceiling;
mod project;
mod settings;
mod stamp;
mod watcher;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use ceiling::{NewCeiling, Whose};
use forge_api::Home;
use forge_models::Prices;
use forge_sf::{Location, locate, locate_outer};
use parking_lot::Mutex;
pub use project::Project;
pub use settings::Settings;
pub use stamp::Stamp;
use watcher::Watcher;

use crate::error::{Error, blocking};
use crate::learning::Learning;
use crate::ledger::{Ledger, Ledgers};
use crate::sf::anchor_watch::Following;
use crate::store::{Batch, Keys, Store};

/// What all the worktrees of a project share.
#[derive(Clone)]
pub struct Records {
    pub ledger: Arc<Ledger>,
    pub learning: Arc<Learning>,
}

pub struct Projects {
    pub ledgers: Arc<Ledgers>,
    store: Arc<Store>,
    prices: Prices,
    home: Home,
    user_home: Option<PathBuf>,
    registry: Mutex<HashMap<Location, Arc<Project>>>,
    /// By the project's key.
    records: Mutex<HashMap<String, Records>>,
    watcher: Arc<Watcher>,
}

impl Projects {
    pub fn new(home: &Home, store: &Arc<Store>, prices: &Prices) -> Self {
        Self {
            ledgers: Arc::new(Ledgers::new(store)),
            store: Arc::clone(store),
            prices: prices.clone(),
            home: home.clone(),
            user_home: etcetera::home_dir().ok(),
            registry: Mutex::default(),
            records: Mutex::default(),
            watcher: Arc::new(Watcher::new(home.config_dir())),
        }
    }

    pub async fn open(&self, dir: &Path) -> Result<Arc<Project>, Error> {
        let location = locate(dir, self.user_home.as_deref())?;
        self.load_ledgers().await;
        let project = self.refreshed(self.project_at(location)).await?;
        project.ledger.heard(false).await;
        Ok(project)
    }

    /// For a root that was opened before. If it has been removed or renamed since, an agent that still runs there goes
    /// on with the ledger and the ceiling that it had.
    pub async fn reopen(&self, root: &Path) -> Result<Arc<Project>, Error> {
        if root.is_dir() {
            return self.open(root).await;
        }
        self.load_ledgers().await;
        let opened = self.registry.lock().values().find(|it| it.root() == root).map(|it| it.key().to_owned());
        let key = opened.or_else(|| self.store.get(&Keys::checkout(root)).ok()?);
        let identity =
            key.and_then(|key| self.ledgers.with_key(&key)).map_or(root.into(), |ledger| ledger.path().into());
        self.refreshed(self.project_at(Location { root: root.to_owned(), identity })).await
    }

    /// While the store is down, calls go on without it.
    async fn load_ledgers(&self) {
        if !self.ledgers.is_loaded() && self.store.ready().await.is_ok() {
            let ledgers = Arc::clone(&self.ledgers);
            let _ = blocking(move || Ok(ledgers.all()?)).await;
        }
    }

    fn project_at(&self, location: Location) -> Arc<Project> {
        let records = self.records(&location.identity);
        // Another project may have come to a folder that one has left.
        let is_this = |project: &Project| project.key() == records.ledger.keys.project();
        if let Some(project) = self.registry.lock().get(&location).filter(|project| is_this(project)) {
            return Arc::clone(project);
        }
        self.let_go();
        let outer = locate_outer(&location, self.user_home.as_deref()).map(|outer| self.project_at(outer));
        let new = Arc::new(Project::new(&location, &self.home, &self.prices, records.clone(), outer));
        let (checkout, mut batch) = (Keys::checkout(&location.root), Batch::default());
        if self.store.get::<String>(&checkout).is_ok_and(|known| known.as_deref() != Some(new.key())) {
            batch.put(checkout, &new.key());
            drop(self.store.commit(batch));
        }
        let mut registry = self.registry.lock();
        let project = registry.entry(location).or_insert_with(|| Arc::clone(&new));
        if !is_this(project) {
            *project = new;
        }
        Arc::clone(project)
    }

    /// Forgets the checkouts whose folders are gone, once no session uses them. [`Self::reopen`] still finds them.
    fn let_go(&self) {
        let mut registry = self.registry.lock();
        let gone: Vec<_> = registry.extract_if(|_, it| Arc::strong_count(it) == 1 && !it.root().exists()).collect();
        for (_, project) in gone {
            self.watcher.uncover(&project);
            // In the folder that it has moved to, those were the same watches.
            registry.values().filter(|it| it.key() == project.key()).for_each(|it| self.watcher.cover(it));
        }
        drop(registry);
        let mut records = self.records.lock();
        records.extract_if(|_, it| Arc::strong_count(&it.learning) == 1).for_each(|(_, it)| it.ledger.let_go());
    }

    /// Where `budget set` keeps a project's ceiling, or with none the user's.
    pub fn ceiling_folder(&self, project: Option<&Ledger>) -> PathBuf {
        project.map_or(self.home.config_dir().into(), |ledger| project::ceiling_dir(&self.home, ledger.keys.project()))
    }

    async fn refreshed(&self, project: Arc<Project>) -> Result<Arc<Project>, Error> {
        if project.and_outers().all(Project::is_current) {
            return Ok(project);
        }
        let watcher = Arc::clone(&self.watcher);
        blocking(move || {
            for project in project.and_outers() {
                watcher.cover(project);
                project.refresh();
            }
            Ok(project)
        })
        .await
    }

    /// Opens each project that has a ledger and still has its folder, so that its settings are known.
    pub async fn open_all(self: Arc<Self>) {
        self.load_ledgers().await;
        for ledger in self.ledgers.all().unwrap_or_default() {
            let _ = self.open(Path::new(&ledger.path())).await;
        }
    }

    /// Among those that have been opened, its main checkout if that is one.
    pub fn with_key(&self, key: &str) -> Option<Arc<Project>> {
        let registry = self.registry.lock();
        let checkouts = registry.values().filter(|project| project.key() == key);
        checkouts.max_by_key(|project| project.root() == project.identity()).cloned()
    }

    /// Those of a project whose folder need not exist.
    pub fn records(&self, identity: &Path) -> Records {
        let ledger = self.ledgers.of(identity);
        let key = ledger.keys.project().to_owned();
        let new = || Records { learning: Arc::new(Learning::new(&ledger.keys, &self.store)), ledger };
        self.records.lock().entry(key).or_insert_with(new).clone()
    }

    /// Follows the project's anchors until the guard is dropped. It reads them all, so it blocks.
    pub fn follow_anchors(&self, project: &Arc<Project>) -> Following {
        let watch = project.anchors.follow(project.sf());
        self.watcher.cover(project);
        watch
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn projects_whose_folders_are_gone_are_let_go_unless_a_session_holds_them() {
        let dir = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(dir.path().join("store")).unwrap());
        let projects = Projects::new(&Home::at(dir.path()), &store, &Prices::default());
        let mut held = None;
        for name in 0..6 {
            let root = dir.path().join(name.to_string());
            fs::create_dir_all(root.join(".sf")).unwrap();
            fs::write(root.join(".sf/PREFERENCES.md"), "---\nbudget_ceiling: 5\n---\n").unwrap();
            held.get_or_insert(projects.open(&root).await.unwrap());
            fs::remove_dir_all(root).unwrap();
        }
        let sizes =
            || (projects.registry.lock().len(), projects.records.lock().len(), projects.ledgers.standings().len());
        assert_eq!(sizes(), (2, 2, 2));
        drop(held);
        projects.let_go();
        assert_eq!(sizes(), (0, 0, 0));
    }
}
