//! Keeping every result that a request hides in the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forge_context::{Conversation, Hidden, Plan};
use forge_wire::Request;

use super::observations::room;
use super::states::Checked;
use crate::projects::Project;
use crate::{Error, Forge};

/// How long a conversation's originals are taken to be there, and to count as recently used, without looking.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// The results that one plan hides.
pub struct Originals<'a> {
    pub forge: &'a Forge,
    pub project: &'a Project,
    pub request: &'a Request<'a>,
    pub conversation: &'a Conversation,
}

impl Originals<'_> {
    /// Stores those that are hidden for the first time. A client always sends its whole history, so this also stores
    /// again those that a purge or an eviction has taken from under their stubs.
    pub async fn store(&self, plan: &Plan, last: Option<Checked>) -> Result<Checked, Error> {
        let (contexts, limits) = (&self.forge.contexts, self.project.settings().preferences.stored_results);
        let now = Checked { at: Instant::now(), deletions: contexts.observations.deletions() };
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
            let (observations, project) = (Arc::clone(&contexts.observations), self.project.key().to_owned());
            let references: Vec<_> = earlier.iter().map(|result| result.reference).collect();
            let renew =
                move || references.into_iter().map(|reference| observations.renew(&project, reference)).collect();
            let stored: Vec<bool> = contexts.slowly(renew).await;
            missing.splice(
                ..0,
                earlier.into_iter().zip(stored).filter_map(|(result, stored)| (!stored).then_some(result)),
            );
        }
        if !missing.is_empty() {
            contexts.store(self.project, missing.iter().map(|result| result.original(self.request)).collect()).await?;
        }
        Ok(trusted.unwrap_or(now))
    }
}
