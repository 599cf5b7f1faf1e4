//! Following agents' transcripts, so that a call is booked even where nothing metered it.
//!
//! [`Transcripts`] watches each [`Place`] and collects the paths that change. One task then has [`file`] read what is new
//! in them, and [`book`] hand each call to the ledger.

mod book;
mod file;
mod places;
mod remainder;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use file::await_mention;
use jiff::{SignedDuration, Timestamp};
use notify::RecommendedWatcher;
use parking_lot::Mutex;
pub use places::Place;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::calls::Calls;
use crate::clock;
use crate::error::{Error, blocking};
use crate::projects::Projects;
use crate::sessions::Sessions;
use crate::store::{Batch, Key, Store, StoreError, Table};

/// Lets a reply's lines arrive, and its plugin tell of it first.
const DEBOUNCE: Duration = Duration::from_millis(500);
/// A folder that a container or another machine shares may send no events.
const LOOK_EVERY: Duration = Duration::from_secs(10 * 60);
/// The longest that a backlog holds up an agent's hook, and a person's question.
const HOOKS_WAIT: Duration = Duration::from_secs(1);
const QUESTIONS_WAIT: Duration = Duration::from_secs(10);
/// How long a call's identity and a file's bookmark are kept. An older call that shows up later is a copy.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
const SWEEP_EVERY: SignedDuration = SignedDuration::from_hours(24);
const TALLIES_IN_MEMORY: usize = 64;

pub struct Transcripts {
    store: Arc<Store>,
    projects: Arc<Projects>,
    sessions: Arc<Sessions>,
    calls: Arc<Calls>,
    shutdown: CancellationToken,
    tallies: Table<remainder::Tally>,
    /// By the time at which a total began, the first session that had it.
    owners: Table<String>,
    work: Arc<Work>,
    /// With what keeps it from watching each place.
    watcher: Mutex<(Option<RecommendedWatcher>, BTreeMap<PathBuf, String>)>,
    /// Held while the stored places change.
    changing: Mutex<()>,
    /// The time of the latest quota that was read.
    quota_at: Mutex<Timestamp>,
}

#[derive(Default)]
struct Work {
    due: Mutex<Due>,
    changed: Notify,
    hurry: Notify,
}

#[derive(Default)]
struct Due {
    /// Files and folders.
    paths: BTreeSet<PathBuf>,
    /// Every place is to be watched afresh, and looked through.
    all: bool,
    waiters: Vec<oneshot::Sender<()>>,
}

impl Work {
    fn add(&self, change: impl FnOnce(&mut Due)) {
        change(&mut self.due.lock());
        self.changed.notify_one();
    }
}

impl Transcripts {
    pub fn new(
        store: &Arc<Store>,
        projects: &Arc<Projects>,
        sessions: &Arc<Sessions>,
        calls: &Arc<Calls>,
        shutdown: &CancellationToken,
    ) -> Self {
        Self {
            store: Arc::clone(store),
            projects: Arc::clone(projects),
            sessions: Arc::clone(sessions),
            calls: Arc::clone(calls),
            shutdown: shutdown.clone(),
            tallies: Table::new(store, "transcript-tally", TALLIES_IN_MEMORY, usize::MAX),
            owners: Table::new(store, "transcript-total", TALLIES_IN_MEMORY, usize::MAX),
            work: Arc::new(Work { due: Mutex::new(Due { all: true, ..Due::default() }), ..Work::default() }),
            watcher: Mutex::default(),
            changing: Mutex::default(),
            quota_at: Mutex::default(),
        }
    }

    /// Books what is known to have changed, and what is new in this transcript and in its sub-agents'.
    pub async fn catch_up(&self, transcript: Option<&Path>) {
        let paths = transcript.into_iter().flat_map(|path| [path.to_owned(), path.with_extension("")]);
        let done = self.round(|due| due.paths.extend(paths));
        let _ = tokio::time::timeout(if transcript.is_some() { HOOKS_WAIT } else { QUESTIONS_WAIT }, done).await;
    }

    /// Ends when all that is due has been done.
    async fn round(&self, add: impl FnOnce(&mut Due)) {
        let (waiter, done) = oneshot::channel();
        self.work.add(|due| {
            add(due);
            due.waiters.push(waiter);
        });
        self.work.hurry.notify_one();
        self.shutdown.run_until_cancelled(done).await;
    }

    /// Until the shutdown. It begins with what was written while no daemon ran.
    pub async fn run(self: Arc<Self>) {
        let mut looks = tokio::time::interval_at(tokio::time::Instant::now() + LOOK_EVERY, LOOK_EVERY);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let (this, due) = (Arc::clone(&self), mem::take(&mut *self.work.due.lock()));
            if let Err(error) = blocking(move || this.work_off(due)).await {
                tracing::debug!("the transcripts wait: {error}");
                self.work.due.lock().all = true;
            }
            tokio::select! {
                () = self.work.changed.notified() => drop(tokio::time::timeout(DEBOUNCE, self.work.hurry.notified()).await),
                _ = looks.tick() => self.work.due.lock().all = true,
                () = self.shutdown.cancelled() => return,
            }
        }
    }

    fn work_off(&self, Due { mut paths, all, waiters }: Due) -> Result<(), Error> {
        let places = self.stored_places()?;
        if all {
            self.watch(&places);
            paths.extend(places.iter().map(Place::root));
        }
        if places.is_empty() {
            return Ok(());
        }
        let (began, horizon) = (clock::now(), self.horizon()?);
        let (sources, mut totals) = (self.changed_files(&places, paths, horizon)?, Vec::new());
        for source in &sources {
            self.store.failure().map_or(Ok(()), Err)?;
            totals.extend(self.read(source)?.map(|total| (source, total)));
        }
        // Only now have their sub-agents' calls been booked.
        totals
            .iter()
            .try_for_each(|(source, total)| self.reader(source.place, false).book_remainder(total, source.stamp.0))?;
        drop(waiters);
        if all && !self.shutdown.is_cancelled() && began.duration_since(horizon) > REMEMBERED_FOR + SWEEP_EVERY {
            let (horizon, mut batch) = (began - REMEMBERED_FOR, Batch::default());
            self.calls.once.sweep(horizon, &mut batch)?;
            self.tallies.sweep(REMEMBERED_FOR.unsigned_abs()).and(self.owners.sweep(REMEMBERED_FOR.unsigned_abs()))?;
            self.sweep_bookmarks(horizon, &mut batch)?;
            batch.put(horizon_key(), &horizon);
            drop(self.store.commit(batch));
        }
        Ok(())
    }

    /// Earlier calls have been booked, and forgotten. A clock that was ahead hides no call of today.
    fn horizon(&self) -> Result<Timestamp, StoreError> {
        Ok(self.store.get::<Timestamp>(&horizon_key())?.unwrap_or_default().min(clock::now() - REMEMBERED_FOR))
    }
}

fn horizon_key() -> Key {
    Key::new("told-since")
}
