//! Reloading projects when their files change.
//!
//! It watches folders, since a watch on a file dies with an atomic save, and renews the watches after each change,
//! since a folder may have been recreated. The parent of `.sf/` is watched for the same reason.

use std::collections::HashSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use forge_sf::{SF_FOLDER, metrics, sf_history};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Project, Registry};
use crate::error::blocking;
use crate::sf::anchor_watch;

/// Lets the events of one save arrive before the files are read.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// The target of a link changes without an event, so a project is also polled while someone follows it.
const POLL: Duration = Duration::from_millis(700);

#[derive(Default)]
struct Changes {
    paths: Mutex<HashSet<PathBuf>>,
    wake: Notify,
}

pub(super) struct Watcher {
    /// `None` if the system has no watches to spare. Calls still see every edit.
    inner: Mutex<Option<RecommendedWatcher>>,
    changes: Arc<Changes>,
    config_dir: PathBuf,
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
        let mut folders = vec![self.config_dir.clone(), project.root().to_owned(), sf.path().to_owned()];
        if project.anchors.is_followed() {
            folders.extend(anchor_watch::folders(sf).into_iter().map(|folder| sf.path().join(folder)));
            self.changes.wake.notify_one();
        }
        if let Some(inner) = &mut *self.inner.lock() {
            for folder in folders {
                let _ = inner.watch(&folder, RecursiveMode::NonRecursive);
            }
        }
    }

    pub async fn run(self: Arc<Self>, registry: Registry, shutdown: CancellationToken) {
        let projects = || registry.lock().values().cloned().collect::<Vec<_>>();
        loop {
            let followed = projects().iter().any(|project| project.anchors.is_followed());
            tokio::select! {
                () = self.changes.wake.notified() => tokio::time::sleep(DEBOUNCE).await,
                () = tokio::time::sleep(POLL), if followed => {}
                () = shutdown.cancelled() => return,
            }
            let (watcher, projects) = (Arc::clone(&self), projects());
            let _ = blocking(move || {
                watcher.reload(&projects);
                Ok(())
            })
            .await;
        }
    }

    fn reload(&self, projects: &[Arc<Project>]) {
        let paths = mem::take(&mut *self.changes.paths.lock());
        let user_changed = paths.iter().any(|path| path.parent() == Some(&self.config_dir));
        for project in projects {
            let changed = user_changed || paths.iter().any(|path| path.starts_with(project.sf().path()));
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

fn matters(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut below_sf = path.iter().skip_while(|part| *part != SF_FOLDER);
    forge_config::is_file_name(&name)
        || [SF_FOLDER, metrics::FILE, sf_history::FILE].contains(&&*name)
        || below_sf.any(|part| part == "milestones")
}
