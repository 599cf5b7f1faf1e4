//! Finding out which of Forge's edits a provider rejects, and not making it there again.

use std::sync::Arc;
use std::time::Duration;

use forge_context::{Plan, Technique};
use serde::{Deserialize, Serialize};

use crate::store::{Batch, Store, Table};

/// After this an edit is tried again, since providers change.
const MEMORY: Duration = Duration::from_secs(86_400);
/// In place of a conversation, names the edits that one guess has fallen on.
const GUESSED: &str = "guessed";
const UPSTREAMS_IN_MEMORY: usize = 256;
const STORED_UPSTREAMS: usize = 1024;
/// Errors that the client's own request would get as well, and that it must see as they are.
const NOT_ABOUT_EDITS: [&str; 5] =
    ["prompt is too long", "context length", "context window", "credit balance", "usage limit"];

/// An edit to leave out of the next attempt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub edit: Technique,
    /// The error's own words pointed to it.
    pub named: bool,
}

impl Suspect {
    /// The edit of a plan that an error may be about. Only an attempt that then succeeds proves it guilty.
    pub fn of(plan: &Plan, status: u16, error: &str) -> Option<Self> {
        if !Self::is_possible(plan, status) || NOT_ABOUT_EDITS.iter().any(|words| error.contains(words)) {
            return None;
        }
        let named = if matches!(status, 403 | 404) { Some(Technique::Model) } else { plan.named_by(error) };
        // Going without masks rewrites the cache, so on a guess it comes last.
        let guess = plan.techniques.iter().copied().min_by_key(|edit| *edit == Technique::Masks);
        Some(Self { edit: named.or(guess)?, named: named.is_some() })
    }

    pub fn is_possible(plan: &Plan, status: u16) -> bool {
        match status {
            400 | 422 => !plan.techniques.is_empty(),
            // A model that does not exist, or that this key may not use.
            403 | 404 => plan.techniques.contains(&Technique::Model),
            _ => false,
        }
    }
}

/// An edit as the store holds it. Format 1 wraps the policy's own.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Bare(Technique),
    Wrapped { policy: Technique },
}

/// What each upstream has rejected for each model.
pub struct Rejections(Table<Vec<Stored>>);

impl Rejections {
    pub fn new(store: &Arc<Store>) -> Self {
        Self(Table::new(store, "rejected-edit", UPSTREAMS_IN_MEMORY, STORED_UPSTREAMS).expiring(MEMORY))
    }

    /// With those that a guess has found in one conversation.
    pub fn at(&self, upstream: &str, model: &str, conversation: Option<&str>) -> Vec<Technique> {
        let mut edits = self.under(&[upstream, model]);
        edits.extend(conversation.into_iter().flat_map(|id| self.under(&[upstream, model, id])));
        edits
    }

    /// Records that a request passed without an edit, and says whether that now holds for the whole upstream.
    ///
    /// A stray error passes on a retry too, so one guess binds only its own conversation.
    pub fn add(&self, batch: &mut Batch, [upstream, model, conversation]: [&str; 3], suspect: Suspect) -> bool {
        let guessed = [upstream, model, GUESSED];
        let certain = suspect.named || self.under(&guessed).contains(&suspect.edit);
        let places: &[&[&str]] =
            if certain { &[&[upstream, model]] } else { &[&guessed, &[upstream, model, conversation]] };
        for place in places {
            let mut edits = self.under(place);
            if !edits.contains(&suspect.edit) {
                edits.push(suspect.edit);
                self.0.put(batch, self.0.key(place.iter().copied()), edits.into_iter().map(Stored::Bare).collect());
            }
        }
        certain
    }

    fn under(&self, place: &[&str]) -> Vec<Technique> {
        let row = self.0.get(&self.0.key(place.iter().copied()));
        let edit = |&(Stored::Bare(edit) | Stored::Wrapped { policy: edit }): &Stored| edit;
        row.filter(|row| !row.is_older(MEMORY)).map(|row| row.value.iter().map(edit).collect()).unwrap_or_default()
    }
}
