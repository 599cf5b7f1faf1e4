//! The [`Place`]s that are followed, and the watches on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_models::Tokens;
use jiff::Timestamp;
use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use serde::{Deserialize, Serialize};

use super::Transcripts;
use crate::clock;
use crate::error::Error;
use crate::ledger::Once;
use crate::store::{Batch, Commit, StoreError};

const AGENTS: [&str; 4] = ["claude", "codex", "opencode", "pi"];

/// Where an agent keeps its transcripts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub agent: String,
    pub path: PathBuf,
    /// Earlier calls are not booked.
    pub since: Timestamp,
    /// The least size at which the agent's settings, as Forge wrote them, have it compact.
    pub threshold: Option<Tokens>,
    pub last_call: Option<Timestamp>,
    pub damaged_lines: u64,
    /// Why changes there send no event.
    #[serde(skip)]
    pub problem: Option<String>,
}

impl Place {
    /// With no link in it, as some systems report changes.
    pub(super) fn root(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    /// opencode has databases, among much else.
    pub(super) fn is_flat(&self) -> bool {
        self.agent == "opencode"
    }

    /// Its folder, or while there is none the one in which it will appear.
    fn watched(&self) -> (PathBuf, RecursiveMode) {
        let root = self.root();
        let folder = root.ancestors().find(|folder| folder.is_dir()).unwrap_or(&root);
        let is_deep = folder == root && !self.is_flat();
        (folder.to_owned(), if is_deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive })
    }
}

impl Transcripts {
    pub fn places(&self) -> Result<Vec<Place>, StoreError> {
        let (mut places, (_, problems)) = (self.stored_places()?, &*self.watcher.lock());
        places.iter_mut().for_each(|place| place.problem = problems.get(&place.path).cloned());
        Ok(places)
    }

    pub async fn start(&self, agent: &str, paths: Vec<PathBuf>, threshold: Option<Tokens>) -> Result<(), Error> {
        check(agent, &paths)?;
        // Transcripts give times in whole milliseconds.
        let since = Timestamp::from_millisecond(clock::now().as_millisecond()).map_err(Error::unmet)?;
        let written = self.change_places(|places| {
            for path in paths {
                match places.iter_mut().find(|place| place.path == path) {
                    Some(place) => place.threshold = threshold,
                    None => places.push(Place { agent: agent.to_owned(), path, since, threshold, ..Place::default() }),
                }
            }
        });
        written?.await?;
        self.round(|due| due.all = true).await;
        Ok(())
    }

    /// With no paths, it is for all of the agent's places.
    pub async fn stop(&self, agent: &str, paths: Vec<PathBuf>) -> Result<(), Error> {
        check(agent, &paths)?;
        self.round(|due| due.all = true).await;
        let is_named = |place: &Place| place.agent == agent && (paths.is_empty() || paths.contains(&place.path));
        self.change_places(|places| places.retain(|place| !is_named(place)))?.await?;
        self.work.add(|due| due.all = true);
        Ok(())
    }

    pub(super) fn stored_places(&self) -> Result<Vec<Place>, StoreError> {
        Ok(self.store.get(&Once::followed())?.unwrap_or_default())
    }

    pub(super) fn change_places(&self, change: impl FnOnce(&mut Vec<Place>)) -> Result<Commit, StoreError> {
        let _alone = self.changing.lock();
        let (mut places, mut batch) = (self.stored_places()?, Batch::default());
        change(&mut places);
        match places.is_empty() {
            true => batch.delete(Once::followed()),
            false => batch.put(Once::followed(), &places),
        };
        Ok(self.store.commit(batch))
    }

    /// In place of the earlier watches, since a folder may have come, gone or been made again.
    pub(super) fn watch(&self, places: &[Place]) {
        *self.watcher.lock() = Default::default();
        if places.is_empty() {
            return;
        }
        let (work, roots): (_, Vec<_>) = (Arc::clone(&self.work), places.iter().map(Place::root).collect());
        let handler = move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let moves = !matches!(event.kind, EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)));
            let leads_to_a_place = |path: &PathBuf| roots.iter().any(|root| root.starts_with(path));
            if event.need_rescan() || moves && event.paths.iter().any(leads_to_a_place) {
                work.add(|due| due.all = true);
            }
            for path in event.paths.into_iter().map(without_log) {
                if roots.iter().any(|root| path.starts_with(root)) {
                    work.add(|due| _ = due.paths.insert(path));
                }
            }
        };
        // Other kinds include reads, and Forge's own would wake it for ever.
        let mut watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE));
        let mut problems = BTreeMap::new();
        for place in places {
            let (folder, mode) = place.watched();
            let watching = watcher.as_mut().map_err(|error| error.to_string());
            if let Err(why) =
                watching.and_then(|watcher| watcher.watch(&folder, mode).map_err(|error| error.to_string()))
            {
                let problem = format!(
                    "it cannot be watched ({why}), so calls that no hook reports are booked up to ten minutes late"
                );
                problems.insert(place.path.clone(), problem);
            }
            // A folder was made before the watch could see it.
            if place.watched().0 != folder {
                self.work.add(|due| due.all = true);
            }
        }
        *self.watcher.lock() = (watcher.ok(), problems);
    }
}

/// A change to a database goes to its log.
fn without_log(path: PathBuf) -> PathBuf {
    path.to_str().and_then(|path| path.strip_suffix("-wal")).map(PathBuf::from).unwrap_or(path)
}

fn check(agent: &str, paths: &[PathBuf]) -> Result<(), Error> {
    if !AGENTS.contains(&agent) {
        return Err(Error::Invalid(format!("Forge reads the transcripts of {}, not of {agent:?}", AGENTS.join(", "))));
    }
    match paths.iter().find(|path| !Path::is_absolute(path)) {
        Some(path) => Err(Error::Invalid(format!("{} is not an absolute path", path.display()))),
        None => Ok(()),
    }
}
