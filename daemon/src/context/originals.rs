//! Keeping every result that a request hides in the store.

use std::time::{Duration, Instant};

use forge_context::{Conversation, Hidden, Plan};
use forge_project::preferences::StoredResults;
use forge_wire::Request;

use super::Contexts;
use super::observations::{on_disk, room};
use super::states::Checked;
use crate::Error;

/// How long a conversation's originals are taken to be there, and to count as recently used, without looking.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// The results that one plan hides.
pub struct Originals<'a> {
    pub contexts: &'a Contexts,
    pub project: &'a str,
    pub limits: StoredResults,
    pub request: &'a Request<'a>,
    pub conversation: &'a Conversation,
}

impl Originals<'_> {
    /// Stores those that are hidden for the first time. A client always sends its whole history, so this also stores
    /// again those that a purge or an eviction has taken from under their stubs.
    pub async fn store(&self, plan: &Plan, last: Option<Checked>) -> Result<Checked, Error> {
        let observations = &self.contexts.observations;
        let now = Checked { at: Instant::now(), deletions: observations.deletions() };
        let trusted = last.filter(|last| last.deletions == now.deletions && last.at.elapsed() < TRUSTED_FOR);
        if let Some(trusted) = trusted.filter(|_| !plan.must_persist) {
            return Ok(trusted);
        }
        let hidden: Vec<_> = plan.hidden(self.conversation).collect();
        if hidden.is_empty() {
            return Ok(now);
        }
        let size = |result: &Hidden| on_disk(self.request.blocks()[result.block].span.len() as u64);
        if hidden.iter().any(|result| result.new) && hidden.iter().map(size).sum::<u64>() > room(self.limits) {
            return Err(Error::unmet(
                "a conversation's results do not fit under stored_results.max_megabytes; raise it in your own preferences",
            ));
        }
        let is_missing =
            |result: &&Hidden| result.new || trusted.is_none() && !observations.renew(self.project, result.reference);
        let store = || {
            let missing: Vec<_> =
                hidden.iter().filter(is_missing).map(|result| result.original(self.request)).collect();
            self.contexts.put(self.project, self.limits, &missing)
        };
        self.contexts.slowly(store).await.map(|()| trusted.unwrap_or(now))
    }
}
