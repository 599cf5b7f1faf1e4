//! Finding out which of Forge's edits a provider rejects, and not making it there again.

use std::time::Duration;

use forge_context::{Plan, Technique};
use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::store::{Batch, Store, StoreError};

/// After this an edit is tried again, since providers change.
const MEMORY: Duration = Duration::from_secs(86_400);
/// In place of a conversation, names the edits that one guess has fallen on.
const GUESSED: &str = "guessed";
const UPSTREAMS_IN_MEMORY: usize = 256;
const STORED_UPSTREAMS: usize = 1024;
/// Errors that the client's own request would get as well, and that it must see as they are.
const NOT_ABOUT_EDITS: [&str; 5] =
    ["prompt is too long", "context length", "context window", "credit balance", "usage limit"];

/// A kind of change to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Asking a Chat Completions stream for its usage.
    Usage,
    /// A sub-agent's model.
    Model,
    Policy(Technique),
}

impl Edit {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Usage => "asking for a stream's usage",
            Self::Model => "another model for sub-agents",
            Self::Policy(technique) => technique.describe(),
        }
    }

    pub fn technique(self) -> Option<Technique> {
        if let Self::Policy(technique) = self { Some(technique) } else { None }
    }
}

/// The edits in one request.
#[derive(Clone, Debug, Default)]
pub struct Edits(Vec<Edit>);

impl Edits {
    pub fn of(plan: &Plan, asks_for_usage: bool, swaps_model: bool) -> Self {
        let own = [(Edit::Model, swaps_model), (Edit::Usage, asks_for_usage)];
        let own = own.into_iter().filter_map(|(edit, made)| made.then_some(edit));
        Self(own.chain(plan.techniques.iter().copied().map(Edit::Policy)).collect())
    }
}

/// An edit to leave out of the next attempt.
#[derive(Clone, Copy, Debug)]
pub struct Suspect {
    pub edit: Edit,
    /// The error's own words pointed to it.
    pub named: bool,
}

/// An error that may be about one of a request's edits.
pub struct Rejection {
    status: u16,
    edits: Vec<Edit>,
    plan: Plan,
}

impl Rejection {
    pub(super) fn new(status: u16, Edits(edits): Edits, plan: Plan) -> Option<Self> {
        let possible = match status {
            400 | 422 => !edits.is_empty(),
            // A model that does not exist, or that this key may not use.
            403 | 404 => edits.contains(&Edit::Model),
            _ => false,
        };
        possible.then_some(Self { status, edits, plan })
    }

    /// The edit to leave out of the next attempt. Only an attempt that then succeeds proves it guilty.
    pub fn suspect(&self, error: &str) -> Option<Suspect> {
        let Self { status, edits, plan } = self;
        if NOT_ABOUT_EDITS.iter().any(|words| error.contains(words)) {
            return None;
        }
        let made = |edit| edits.contains(&edit).then_some(edit);
        let names_usage = error.contains("stream_options") || error.contains("include_usage");
        let names_model = matches!(status, 403 | 404) || error.contains("model");
        let named = (made(Edit::Usage).filter(|_| names_usage))
            .or(made(Edit::Model).filter(|_| names_model))
            .or(plan.named_by(error).map(Edit::Policy));
        // Going without masks rewrites the cache, so on a guess it comes last.
        let guess = plan.blame(error).filter(|technique| *technique != Technique::Masks).map(Edit::Policy);
        Some(Suspect { edit: named.or(guess).or(edits.first().copied())?, named: named.is_some() })
    }
}

/// What each upstream has rejected for each model.
pub struct Rejections(Table<Vec<Edit>>);

impl Default for Rejections {
    fn default() -> Self {
        Self(Table::new("rejected-edit", UPSTREAMS_IN_MEMORY, STORED_UPSTREAMS))
    }
}

impl Rejections {
    pub fn at(&self, store: &Store, upstream: &str, model: &str) -> Vec<Edit> {
        self.under(store, &[upstream, model])
    }

    /// What was found by a guess in one conversation.
    pub fn in_conversation(&self, store: &Store, upstream: &str, model: &str, conversation: &str) -> Vec<Edit> {
        self.under(store, &[upstream, model, conversation])
    }

    /// Records that a request passed without an edit, and says whether that now holds for the whole upstream.
    ///
    /// A stray error passes on a retry too, so one guess binds only its own conversation.
    pub fn add(
        &self,
        store: &Store,
        batch: &mut Batch,
        [upstream, model, conversation]: [&str; 3],
        suspect: Suspect,
    ) -> bool {
        let guessed = [upstream, model, GUESSED];
        let certain = suspect.named || self.under(store, &guessed).contains(&suspect.edit);
        let places: &[&[&str]] =
            if certain { &[&[upstream, model]] } else { &[&guessed, &[upstream, model, conversation]] };
        for place in places {
            let mut edits = self.under(store, place);
            if !edits.contains(&suspect.edit) {
                edits.push(suspect.edit);
                self.0.put(batch, self.0.key(place.iter().copied()), edits);
            }
        }
        certain
    }

    fn under(&self, store: &Store, place: &[&str]) -> Vec<Edit> {
        let row = self.0.get(store, &self.0.key(place.iter().copied()));
        row.filter(|row| !row.is_older_than(MEMORY)).map(|row| row.value.clone()).unwrap_or_default()
    }

    pub fn sweep(&self, store: &Store) -> Result<(), StoreError> {
        self.0.sweep(store, MEMORY)
    }
}
