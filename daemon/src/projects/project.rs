//! One checkout of a project.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_api::Home;
use forge_config::Budget;
use forge_models::Prices;
use forge_sf::{Location, SfDir, metrics, sf_history};
use parking_lot::Mutex;

use super::Records;
use super::settings::{self, LayerFile, Settings};
use super::stamp::Stamp;
use crate::clock;
use crate::events::{Events, Kind};
use crate::learning::Learning;
use crate::ledger::Ledger;
use crate::sf::anchor_watch::{self, AnchorWatch};
use crate::sf::{self, HistoryFile};

pub struct Project {
    pub ledger: Arc<Ledger>,
    pub learning: Arc<Learning>,
    pub events: Arc<Events>,
    pub history_file: HistoryFile,
    pub(super) anchors: Arc<AnchorWatch>,
    /// The project whose repository holds this one's. Its ceiling covers both.
    outer: Option<Arc<Project>>,
    sf: SfDir,
    /// The main checkout's, whose preferences a worktree with none of its own uses.
    main_sf: SfDir,
    pub(super) config_dir: PathBuf,
    /// Holds the ceiling that `budget set` gave it, out of the reach of `git clean` and of the project's own files.
    pub(super) ceiling_dir: PathBuf,
    prices: Prices,
    settings: Mutex<Arc<Settings>>,
    /// The files as they were when they were last read.
    seen: Mutex<Option<Seen>>,
    /// Of the metrics file whose units are all booked. It is held for the whole of a refresh.
    booked_metrics: Mutex<Stamp>,
    metrics_warnings: Mutex<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Seen {
    preferences: [[Stamp; 2]; 3],
    metrics: Stamp,
    history: Stamp,
    store_works: bool,
}

pub(super) fn ceiling_dir(home: &Home, project: &str) -> PathBuf {
    home.data_dir().join("ceilings").join(project)
}

impl Project {
    pub(super) fn new(
        location: &Location,
        home: &Home,
        prices: &Prices,
        Records { ledger, learning }: Records,
        outer: Option<Arc<Self>>,
    ) -> Self {
        let sf = SfDir::new(&location.root);
        Self {
            ceiling_dir: ceiling_dir(home, ledger.keys.project()),
            history_file: HistoryFile::new(sf.clone(), &learning),
            events: Arc::clone(&ledger.events),
            ledger,
            learning,
            anchors: Arc::default(),
            outer,
            sf,
            main_sf: SfDir::new(&location.identity),
            config_dir: home.config_dir().to_owned(),
            prices: prices.clone(),
            settings: Mutex::new(Arc::new(Settings::of(Default::default(), prices))),
            seen: Mutex::default(),
            booked_metrics: Mutex::default(),
            metrics_warnings: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        self.sf.project_root()
    }

    /// The project's folder in its main checkout.
    pub fn identity(&self) -> &Path {
        self.main_sf.project_root()
    }

    pub fn sf(&self) -> &SfDir {
        &self.sf
    }

    /// The git branch that is checked out now.
    pub fn branch(&self) -> Option<String> {
        forge_sf::branch(self.root(), etcetera::home_dir().ok().as_deref())
    }

    /// Stands for the project in store keys and file names. Worktrees share it.
    pub fn key(&self) -> &str {
        self.ledger.keys.project()
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.lock())
    }

    pub fn budget(&self) -> Budget {
        self.settings.lock().preferences.budget
    }

    /// All that `status` should mention. It reads the anchors, so it blocks.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.settings().warnings.clone();
        warnings.extend(self.history_file.warning());
        warnings.extend(self.metrics_warnings.lock().iter().cloned());
        warnings.extend(anchor_watch::errors(&self.sf));
        warnings.extend(self.ledger.link().filter(|link| link.is_down()).map(|it| it.summary(clock::now())));
        warnings.extend(self.events.notices());
        warnings
    }

    /// The folder whose preferences apply.
    pub fn preferences_dir(&self) -> SfDir {
        let own = self.sf.with_file(forge_config::FILE);
        let main = (self.sf != self.main_sf && !settings::has_file(own.path())).then_some(&self.main_sf);
        main.map(|main| main.with_file(forge_config::FILE))
            .filter(|main| settings::has_file(main.path()))
            .unwrap_or(own)
    }

    pub(super) fn and_outers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |project| project.outer.as_deref())
    }

    pub(super) fn is_current(&self) -> bool {
        let now = self.look();
        *self.seen.lock() == Some(now)
    }

    /// Reads the project's files again. It blocks.
    pub fn refresh(&self) {
        let mut booked_metrics = self.booked_metrics.lock();
        let now = self.look();
        self.reload_preferences();
        if now.store_works && self.ledger.lock().is_ok() {
            self.ledger.note_folder(self.and_outers().skip(1).map(|outer| outer.key().to_owned()).collect());
            self.history_file.adopt();
            if *booked_metrics != now.metrics && self.import_metrics() {
                *booked_metrics = now.metrics;
            }
        }
        *self.seen.lock() = Some(now);
    }

    /// After a run: books any of the harness's metrics that had to wait for it. It blocks.
    pub fn catch_up_on_metrics(&self) {
        if *self.booked_metrics.lock() != Stamp::of(self.sf.path().join(metrics::FILE)) {
            self.refresh();
        }
    }

    fn look(&self) -> Seen {
        Seen {
            preferences: [&self.config_dir, self.preferences_dir().path(), &self.ceiling_dir].map(settings::stamps),
            metrics: Stamp::of(self.sf.path().join(metrics::FILE)),
            history: Stamp::of(self.sf.path().join(sf_history::FILE)),
            store_works: self.ledger.store.failure().is_none(),
        }
    }

    fn reload_preferences(&self) {
        let (store, sf, old) = (&self.ledger.store, &self.preferences_dir(), self.settings());
        let [mut user, mut project, mut command] = [&old.user, &old.project, &old.command].map(LayerFile::clone);
        user.reload(&self.config_dir, store, || forge_config::read_user(&self.config_dir));
        if self.root().exists() || !project.keep(self.root(), store) {
            project.reload(sf.path(), store, || forge_config::read_project(sf));
        }
        command.reload(&self.ceiling_dir, store, || forge_config::read_user(&self.ceiling_dir));
        let new = Arc::new(Settings::of([user, project, command], &self.prices));
        self.ledger.configure(self.root(), new.preferences.budget, new.preferences.alert_command.clone());
        *self.settings.lock() = Arc::clone(&new);

        let was_read = self.seen.lock().is_some();
        let files = [(&old.user, &new.user), (&old.project, &new.project), (&old.command, &new.command)];
        for ((old, new), folder) in files.into_iter().zip([&self.config_dir, sf.path(), &self.ceiling_dir]) {
            match &new.error {
                _ if !was_read || old == new => {}
                Some(error) => self.events.send(Kind::PreferencesError, error.clone()),
                None => {
                    self.events.send(Kind::Preferences, format!("reloaded the preferences in {}", folder.display()))
                }
            }
        }
    }

    /// Returns whether there is nothing left to do until the file changes.
    fn import_metrics(&self) -> bool {
        let text = self.sf.read(metrics::FILE).map_err(|error| error.to_string());
        let parsed =
            text.and_then(|text| text.map(|text| metrics::parse(&text).map_err(|error| error.to_string())).transpose());
        let (units, warnings) = match parsed {
            Ok(Some(metrics)) => (metrics.units, metrics.skipped),
            Ok(None) => Default::default(),
            Err(error) => (Vec::new(), vec![error]),
        };
        *self.metrics_warnings.lock() = warnings;
        let settings = self.settings();
        sf::metrics::import(&self.ledger, &units, &settings.catalog, &settings.preferences.budget).unwrap_or(false)
    }
}
