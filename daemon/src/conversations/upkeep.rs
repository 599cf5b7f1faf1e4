//! Holding stored results and conversation states to their limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use forge_config::{Layer, StoredResults};
use parking_lot::Mutex;

use super::Conversations;
use crate::clock;
use crate::error::{Error, blocking};
use crate::scheduler::Timeline;
use crate::store::Titles;

const INTERVAL: Duration = Duration::from_secs(3600);
/// The least time between two sweeps, for when one cannot free enough.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Upkeep {
    is_requested: AtomicBool,
    /// Held through a sweep and the pause after it.
    turn: tokio::sync::Mutex<()>,
    /// The last good ones, for while the user's preferences do not parse.
    limits: Mutex<Option<StoredResults>>,
}

impl Conversations {
    /// Sweeps as soon as may be, and from then on at intervals.
    pub fn sweep_soon(self: &Arc<Self>, limits: Option<StoredResults>) {
        if limits.is_some() {
            *self.upkeep.limits.lock() = limits;
        }
        if self.upkeep.is_requested.swap(true, Ordering::Relaxed) {
            return;
        }
        let this = Arc::clone(self);
        tokio::spawn(async move {
            let (_turn, sweeper, next) = (this.upkeep.turn.lock().await, Arc::clone(&this), Arc::clone(&this));
            this.upkeep.is_requested.store(false, Ordering::Relaxed);
            if let Err(error) = blocking(move || sweeper.sweep()).await {
                tracing::warn!("cannot clear out old results: {error}");
            }
            let again = move |_| async move { next.sweep_soon(None) };
            this.scheduler.set("sweep".into(), Timeline::Real, clock::now() + INTERVAL, again);
            tokio::time::sleep(PAUSE).await;
        });
    }

    /// The user's limits on what is stored. It reads their preferences.
    pub fn limits(&self) -> Option<StoredResults> {
        let user = forge_config::read_user(&self.config_dir).ok().map(Option::unwrap_or_default);
        let limits = user.map(|user| forge_config::resolve(&user, &Layer::default()).preferences.stored_results);
        limits.or(*self.upkeep.limits.lock())
    }

    fn sweep(&self) -> Result<(), Error> {
        self.memory.sweep();
        let Some(limits) = self.limits() else { return Ok(()) };
        let swept = self.results.sweep(limits, clock::file_time());
        Titles::sweep(&self.store, limits.max_age).and(swept).map_err(Error::unmet)?;
        if self.store.failure().is_none() {
            self.states.sweep(limits.max_age)?;
        }
        Ok(())
    }
}
