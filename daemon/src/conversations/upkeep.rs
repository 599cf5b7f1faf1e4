//! Holding stored results and conversation states to their limits.

use std::sync::Arc;
use std::time::Duration;

use forge_config::{Layer, StoredResults};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Conversations;
use crate::clock;
use crate::error::{Error, blocking};
use crate::store::Titles;

const INTERVAL: Duration = Duration::from_secs(3600);
/// The least time between two sweeps, for when one cannot free enough.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Upkeep {
    wanted: Notify,
    /// The last good ones, for while the user's preferences do not parse.
    limits: Mutex<Option<StoredResults>>,
}

impl Conversations {
    /// Sweeps now, at intervals and when asked, for ever.
    pub async fn keep_up(self: Arc<Self>) {
        loop {
            let this = Arc::clone(&self);
            if let Err(error) = blocking(move || this.sweep()).await {
                tracing::warn!("cannot clear out old results: {error}");
            }
            tokio::time::sleep(PAUSE).await;
            let _ = tokio::time::timeout(INTERVAL, self.upkeep.wanted.notified()).await;
        }
    }

    pub(super) fn sweep_soon(&self, limits: StoredResults) {
        *self.upkeep.limits.lock() = Some(limits);
        self.upkeep.wanted.notify_one();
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
