//! Keeping every result that a request hides in the store.

use std::time::{Duration, Instant};

use forge_context::{Hidden, Plan};

use super::Persisting;
use super::results::room;
use super::states::Checked;
use crate::error::Error;

/// How long a conversation's originals are taken to be there, and to count as recently used, without looking.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

impl Persisting<'_> {
    /// Stores those that are hidden for the first time. A client always sends its whole history, so this also stores
    /// again those that a purge or an eviction has taken from under their stubs.
    pub(super) async fn store_originals(&self, plan: &Plan) -> Result<Checked, Error> {
        let last = self.prior.as_ref().and_then(|prior| prior.snapshot().originals_checked);
        let (conversations, limits) = (self.conversations, self.project.settings().preferences.stored_results);
        let now = Checked { at: Instant::now(), deletions: conversations.results.deletions() };
        let trusted = last.filter(|last| last.deletions == now.deletions && last.at.elapsed() < TRUSTED_FOR);
        if let Some(trusted) = trusted.filter(|_| !plan.must_persist) {
            return Ok(trusted);
        }
        let hidden: Vec<_> = plan.hidden(self.conversation).collect();
        if hidden.is_empty() {
            return Ok(now);
        }
        let size = |result: &Hidden| self.request.blocks()[result.block].span.len() as u64;
        if hidden.iter().any(|result| result.new) && hidden.iter().map(size).sum::<u64>() > room(limits) {
            return Err(Error::unmet(
                "a conversation's results do not fit under stored_results.max_megabytes; raise it in your own preferences",
            ));
        }
        let (mut missing, earlier): (Vec<_>, Vec<_>) = hidden.into_iter().partition(|result| result.new);
        if trusted.is_none() && !earlier.is_empty() {
            let project = self.project.key().to_owned();
            let references: Vec<_> = earlier.iter().map(|result| result.reference).collect();
            let stored = conversations.slowly(move |all| all.results.renew(&project, &references)).await;
            let gone = earlier.into_iter().zip(stored).filter_map(|(result, stored)| (!stored).then_some(result));
            missing.splice(..0, gone);
        }
        if !missing.is_empty() {
            let originals = missing.iter().map(|result| result.original(self.request)).collect();
            conversations.store_for(self.project, (self.session, self.agent_session), originals).await?;
        }
        Ok(trusted.unwrap_or(now))
    }
}
