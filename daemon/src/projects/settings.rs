//! A project's settings, from the last good version of each preferences file.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use derive_more::Deref;
use forge_config::{Budget, Entry, Layer, Preferences, PreferencesError, Resolved};
use forge_models::{Catalog, Prices};

use super::stamp::Stamp;
use crate::error::Error;
use crate::store::{Batch, Key, Store};

/// An editor empties or removes a file for a moment as it saves. Only one that stays so is believed.
const SAVE_IN_PROGRESS: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Settings {
    pub preferences: Preferences,
    pub catalog: Catalog,
    pub user: LayerFile,
    pub project: LayerFile,
    /// The file of `budget set`.
    pub(super) command: LayerFile,
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
    /// Of files that do not parse.
    pub errors: Vec<String>,
}

impl Settings {
    pub(super) fn of([user, project, command]: [LayerFile; 3], prices: &Prices) -> Self {
        let Resolved { preferences, entries, warnings } = Resolved::with_ceiling(&user, &project, &command);
        let catalog = Catalog::new(preferences.overrides.clone()).with_prices(prices.clone());
        let errors = [&user, &project, &command].into_iter().filter_map(|file| file.error.clone()).collect();
        Self { preferences, catalog, user, project, command, entries, warnings, errors }
    }

    /// The budget that new work is held to. A slip in writing a first ceiling must not leave spending without a limit.
    pub fn budget_in_force(&self) -> Result<Budget, Error> {
        let budget = self.preferences.budget;
        let error = [&self.user, &self.project, &self.command].into_iter().find_map(|file| file.ceiling_error.as_ref());
        match error.filter(|_| budget.ceiling.is_none() && budget.enforcement.refuses()) {
            Some(error) => Err(Error::Unmet(format!("{error}. No ceiling is in force, so fix this before new work"))),
            None => Ok(budget),
        }
    }
}

/// The stamps of a folder's preferences file, under both of its usual names.
pub(super) fn stamps(folder: &Path) -> [Stamp; 2] {
    [forge_config::FILE.to_owned(), forge_config::FILE.to_lowercase()].map(|name| Stamp::of(folder.join(name)))
}

pub(super) fn has_file(folder: &Path) -> bool {
    stamps(folder) != <[Stamp; 2]>::default()
}

/// What is in force from one preferences file.
#[derive(Clone, Default, PartialEq, Deref)]
pub struct LayerFile {
    #[deref]
    layer: Layer,
    pub(super) error: Option<String>,
    /// The same, if the file asks for a ceiling.
    ceiling_error: Option<String>,
    /// The folder whose file `layer` is a good version of.
    good_in: Option<PathBuf>,
}

fn last_good(folder: &Path) -> Key {
    Key::new("preferences").with(folder.to_string_lossy())
}

impl LayerFile {
    /// Takes the last good version of the file of a checkout that is gone, and says whether there is one.
    pub(super) fn keep(&mut self, root: &Path, store: &Store) -> bool {
        let kept = forge_sf::FOLDERS.iter().find_map(|name| store.get(&last_good(&root.join(name))).ok()?);
        kept.map(|layer| self.layer = layer).is_some()
    }

    pub(super) fn reload(
        &mut self,
        folder: &Path,
        store: &Store,
        read: impl Fn() -> Result<Option<Layer>, PreferencesError>,
    ) {
        let stored = || store.get::<Layer>(&last_good(folder)).unwrap_or_default();
        let had_text = || stamps(folder).iter().any(|stamp| stamp.size > 0);
        let (before, mut found, after) = (had_text(), read(), had_text());
        if !(before && after) && self.layer != Layer::default() {
            thread::sleep(SAVE_IN_PROGRESS);
            found = read();
        }
        match found {
            Ok(layer) => {
                let layer = layer.unwrap_or_default();
                let good = (layer != Layer::default()).then_some(&layer);
                if stored().as_ref() != good {
                    let mut batch = Batch::default();
                    match good {
                        Some(layer) => batch.put(last_good(folder), layer),
                        None => batch.delete(last_good(folder)),
                    };
                    let _ = store.commit(batch).wait();
                }
                *self = Self { good_in: good.map(|_| folder.to_owned()), layer, ..Self::default() };
            }
            Err(error) => {
                if self.good_in.as_deref() != Some(folder) {
                    let stored = stored();
                    self.good_in = stored.is_some().then(|| folder.to_owned());
                    self.layer = stored.unwrap_or_else(|| error.readable());
                }
                let meanwhile =
                    if self.good_in.is_some() { "the last good settings" } else { "only the readable settings" };
                self.error = Some(format!("{error} (until it is fixed, {meanwhile} apply)"));
                self.ceiling_error = error.asks_for_a_ceiling().then(|| error.to_string());
            }
        }
    }
}
