//! Holding stored results and conversation states to their limits.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use forge_config::{Layer, StoredResults};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Error, Forge, blocking};

const INTERVAL: Duration = Duration::from_secs(3600);
/// The least time between two sweeps, for when one cannot free enough.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Upkeep {
    due: Notify,
    /// The last good ones, for while the user's preferences do not parse.
    limits: Mutex<Option<StoredResults>>,
}

impl Upkeep {
    /// Asks for a sweep soon.
    pub fn request(&self, limits: StoredResults) {
        *self.limits.lock() = Some(limits);
        self.due.notify_one();
    }
}

/// Sweeps now, on request, and at intervals.
pub fn start(forge: &Arc<Forge>) {
    let forge = Arc::clone(forge);
    tokio::spawn(forge.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            let sweeper = Arc::clone(&forge);
            if let Err(error) = blocking(move || sweep(&sweeper)).await {
                tracing::warn!("cannot clear out old results: {error}");
            }
            tokio::time::sleep(PAUSE).await;
            let _ = tokio::time::timeout(INTERVAL, forge.contexts.upkeep.due.notified()).await;
        }
    }));
}

fn sweep(forge: &Forge) -> Result<(), Error> {
    let (contexts, store) = (&forge.contexts, &forge.store);
    let user = forge_config::read_user(forge.home.config_dir()).ok().map(Option::unwrap_or_default);
    let limits = user.map(|user| forge_config::resolve(&user, &Layer::default()).preferences.stored_results);
    let Some(limits) = limits.or(*contexts.upkeep.limits.lock()) else { return Ok(()) };
    contexts.observations.sweep(limits, SystemTime::now()).map_err(Error::unmet)?;
    if store.failure().is_none() {
        contexts.states.sweep(store, limits.max_age)?;
        contexts.subagents.sweep(store, limits.max_age)?;
        contexts.rejections.sweep(store)?;
    }
    Ok(())
}
