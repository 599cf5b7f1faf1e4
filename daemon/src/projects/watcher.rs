//! Reloading projects when their files change.
//!
//! It watches folders, since a watch on a file dies with an atomic save, and renews the watches after each change,
//! since a folder may have been recreated. The parent of `.sf/` is watched for the same reason.

use std::collections::HashSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use forge_sf::{FOLDERS, LAYOUTS, metrics, names_in, sf_history};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Project, Projects};
use crate::sf::anchor_watch;

/// Lets the events of one save arrive before the files are read.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// A change sends no event if it is behind a link or the system has no watch to spare. Only then is a followed project polled.
const POLL: Duration = Duration::from_millis(700);
/// Projects whose folders are gone are let go this often, and whenever another folder is opened.
const LET_GO_EVERY: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Changes {
    paths: Mutex<HashSet<PathBuf>>,
    wake: Notify,
    some_are_unseen: AtomicBool,
}

pub(super) struct Watcher {
    /// `None` if the system has no watches to spare. Calls still see every edit.
    inner: Mutex<Option<RecommendedWatcher>>,
    changes: Arc<Changes>,
    config_dir: PathBuf,
}

impl Projects {
    pub fn start_watching(self: &Arc<Self>, shutdown: CancellationToken) {
        tokio::spawn(shutdown.run_until_cancelled_owned(Arc::clone(self).watch()));
    }

    async fn watch(self: Arc<Self>) {
        let (changes, projects) =
            (&self.watcher.changes, || self.registry.lock().values().cloned().collect::<Vec<_>>());
        let mut let_go = tokio::time::interval(LET_GO_EVERY);
        loop {
            let followed = projects().iter().any(|project| project.anchors.is_followed());
            let polls = changes.some_are_unseen.fetch_and(followed, Relaxed) && followed;
            tokio::select! {
                () = changes.wake.notified() => tokio::time::sleep(DEBOUNCE).await,
                () = tokio::time::sleep(POLL), if polls => {}
                _ = let_go.tick() => self.let_go(),
            }
            let (watcher, projects) = (Arc::clone(&self.watcher), projects());
            let _ = tokio::task::spawn_blocking(move || watcher.reload(&projects)).await;
        }
    }
}

impl Watcher {
    pub fn new(config_dir: &Path) -> Self {
        let changes = Arc::<Changes>::default();
        let handler = {
            let changes = Arc::clone(&changes);
            move |event: notify::Result<notify::Event>| {
                for path in event.into_iter().flat_map(|event| event.paths).filter(|path| matters(path)) {
                    changes.paths.lock().insert(path);
                    changes.wake.notify_one();
                }
            }
        };
        // Other kinds include reads, and Forge's own would wake it for ever.
        let inner = RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE));
        let inner = inner.inspect_err(|error| tracing::warn!("cannot watch files: {error}")).ok();
        Self { inner: Mutex::new(inner), changes, config_dir: config_dir.to_owned() }
    }

    /// Watches those of the project's folders that exist now.
    pub fn cover(&self, project: &Project) {
        let sf = project.sf();
        let preferences = [self.config_dir.clone(), project.preferences_dir().path().to_owned()];
        let mut folders = [&preferences, sf.candidates(), &[project.root().to_owned()]].concat();
        let is_followed = project.anchors.is_followed();
        if is_followed {
            folders.extend(anchor_watch::folders(sf).map(|folder| sf.path().join(folder)));
        }
        let (mut inner, mut is_unseen) = (self.inner.lock(), false);
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            is_unseen |= inner.as_mut().is_none_or(|inner| inner.watch(folder, RecursiveMode::NonRecursive).is_err());
        }
        if is_followed {
            let mut files = preferences.iter().flat_map(|folder| preference_files(folder));
            is_unseen |= files.any(|file| file.is_symlink())
                || anchor_watch::files(sf).any(|file| sf.path().join(file).is_symlink());
            self.changes.some_are_unseen.fetch_or(is_unseen, Relaxed);
            self.changes.wake.notify_one();
        }
    }

    /// The watches on a folder that was moved have gone along with it.
    pub fn uncover(&self, project: &Project) {
        if let Some(inner) = &mut *self.inner.lock() {
            for folder in project.sf().candidates().iter().map(PathBuf::as_path).chain([project.root()]) {
                let _ = inner.unwatch(folder);
            }
        }
    }

    fn reload(&self, projects: &[Arc<Project>]) {
        let paths = mem::take(&mut *self.changes.paths.lock());
        let user_changed = paths.iter().any(|path| path.parent() == Some(&self.config_dir));
        for project in projects {
            let folders = [project.sf().candidates(), project.preferences_dir().candidates()].concat();
            let changed =
                user_changed || paths.iter().any(|path| folders.iter().any(|folder| path.starts_with(folder)));
            if changed {
                self.cover(project);
            }
            if changed || (project.anchors.is_followed() && !project.is_current()) {
                project.refresh();
            }
            project.anchors.reload(project.sf(), &project.events);
        }
    }
}

fn preference_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = names_in(folder).unwrap_or_default().into_iter();
    names.filter(|name| forge_config::is_file_name(name)).map(|name| folder.join(name))
}

fn matters(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut below_sf = path.iter().skip_while(|part| FOLDERS.iter().all(|folder| part != folder));
    forge_config::is_file_name(&name)
        || [FOLDERS, [metrics::FILE, sf_history::FILE]].as_flattened().contains(&&*name)
        || below_sf.any(|part| LAYOUTS.iter().any(|layout| part == *layout))
}
