//! A sub-agent's model, chosen at its first call and kept. A switch later on would rewrite its whole cache.

use std::time::Duration;

use forge_models::Model;
use forge_sf::Unit;
use forge_wire::{Kind, Request};

use super::rejections::Rejections;
use super::table::Table;
use super::{Edit, Job, Lane};
use crate::projects::Settings;
use crate::runs::{self, Ask};
use crate::store::{Batch, Key, Store, StoreError};

const IN_MEMORY: usize = 512;
const STORED: usize = 5000;

/// By sub-agent and the model that it asks for, the model that it gets instead.
pub struct Subagents(Table<Option<String>>);

impl Default for Subagents {
    fn default() -> Self {
        Self(Table::new("subagent", IN_MEMORY, STORED))
    }
}

/// The unit that a sub-agent's calls are booked to.
pub fn unit() -> Unit {
    Unit::parse("subagent", None).expect("a valid type")
}

impl Subagents {
    /// The model to send in place of `asked`.
    pub async fn model(
        &self,
        job: &Job,
        settings: &Settings,
        request: &Request<'_>,
        asked: &Model,
        rejections: &Rejections,
    ) -> Option<Model> {
        let (store, key) = (&job.project.books.store, self.key(job, asked)?);
        if job.lane != Lane::Gateway || job.suspects(Edit::Model) {
            return None;
        }
        if let Some(row) = self.0.get(store, &key) {
            return row.value.as_deref().map(|id| settings.catalog.model(id));
        }
        // A fork starts with its parent's history, which is in the parent's model's cache.
        let starts = request.turns() == 0 && !request.hides_history();
        let was_rejected = rejections.at(store, &job.upstream, &asked.id).contains(&Edit::Model);
        let may_route = !was_rejected && starts && settings.preferences.routing.enabled && store.failure().is_none();
        let chosen = may_route.then(|| choose(job, settings, request, asked)).flatten();
        let mut batch = Batch::default();
        self.0.put(&mut batch, key.clone(), chosen.as_ref().map(|model| model.id.clone()));
        if chosen.is_none() {
            if store.failure().is_none() {
                drop(store.commit(batch));
            }
        } else if store.commit(batch).await.is_err() {
            let mut batch = Batch::default();
            self.0.put(&mut batch, key, None);
            drop(store.commit(batch));
            return None;
        }
        chosen
    }

    /// Lets this sub-agent keep the model that it asks for.
    pub fn leave_alone(&self, batch: &mut Batch, job: &Job, asked: &Model) {
        if let Some(key) = self.key(job, asked) {
            self.0.put(batch, key, None);
        }
    }

    pub fn sweep(&self, store: &Store, max_age: Duration) -> Result<(), StoreError> {
        self.0.sweep(store, max_age)
    }

    fn key(&self, job: &Job, asked: &Model) -> Option<Key> {
        Some(self.0.key([job.project.key(), job.subagent.as_deref()?, &asked.id]))
    }
}

/// The routed model, if it takes this request at this upstream.
fn choose(job: &Job, settings: &Settings, request: &Request<'_>, asked: &Model) -> Option<Model> {
    let prompt = request.blocks().iter().filter(|block| !matches!(block.kind, Kind::Image | Kind::Document));
    let prompt_tokens = forge_context::estimate_tokens(prompt.map(|block| block.span.len()).sum());
    let ask = Ask {
        unit: unit(),
        tags: Vec::new(),
        session_model: Some(asked.id.clone()),
        prompt_tokens: Some(prompt_tokens),
    };
    let routed = settings.catalog.model(&runs::route(&job.project, settings, &ask).model?);
    // Preferences may say `anthropic/claude-…` where the provider's own API takes no prefix.
    let bare = routed.id.rsplit_once('/').filter(|_| !asked.id.contains('/'));
    let routed = match bare {
        Some((_, id)) if routed.provider == asked.provider => settings.catalog.model(id),
        _ => routed,
    };
    let root = request.root();
    let adapts = root.get("thinking").is_some_and(|thinking| thinking.is("type", "adaptive"))
        || root.get("output_config").is_some_and(|config| config.get("effort").is_some());
    let fits = routed.provider == asked.provider && (routed.adaptive_thinking || !adapts);
    (fits && routed.name != asked.name).then_some(routed)
}
