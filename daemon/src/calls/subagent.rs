//! A sub-agent's model, chosen at its first call and kept. A switch later on would rewrite its whole cache.

use std::sync::Arc;
use std::time::Duration;

use forge_context::Technique;
use forge_models::Model;
use forge_routing::Choice;
use forge_wire::{Kind, Request};

use super::{Flight, Lane};
use crate::learning::Steering;
use crate::projects::{Project, Settings};
use crate::runs::turns::{self, Taker};
use crate::runs::{self, Ask};
use crate::store::{Batch, Key, Store, Table};

const IN_MEMORY: usize = 512;
const STORED: usize = 5000;
/// Longer than any sub-agent runs, with a pause.
const MEMORY: Duration = Duration::from_secs(7 * 86_400);

/// By sub-agent and the model that it asks for, the model that it gets instead.
pub struct Subagents(Table<Option<String>>);

impl Subagents {
    pub fn new(store: &Arc<Store>) -> Self {
        Self(Table::new(store, "subagent", IN_MEMORY, STORED).expiring(MEMORY))
    }
}

impl Flight {
    /// The model to send in place of `asked`.
    pub(super) async fn subagent_model(
        &self,
        settings: &Settings,
        request: &Request<'_>,
        asked: &Model,
    ) -> Option<Model> {
        let (store, table, key) = (&self.calls.store, &self.calls.subagents.0, self.subagent_key(asked)?);
        // A model that the path names is not Forge's to change.
        if !matches!(self.call.lane, Lane::Gateway | Lane::Plugin)
            || self.call.suspects(Technique::Model)
            || request.model().is_none()
        {
            return None;
        }
        if let Some(row) = table.get(&key) {
            return row.value.as_deref().map(|id| settings.catalog.model(id));
        }
        // A fork starts with its parent's history, which is in the parent's model's cache.
        let starts = request.turns() == 0 && !request.hides_history();
        let was_rejected = self.calls.rejections.at(&self.call.place(), &asked.id, None).contains(&Technique::Model);
        let may_route = !was_rejected && starts && settings.preferences.routing.enabled && store.failure().is_none();
        let chosen = may_route.then(|| choose(&self.project, &self.taker(), settings, request, asked)).flatten();
        let mut batch = Batch::default();
        table.put(&mut batch, key.clone(), chosen.as_ref().map(|model| model.id.clone()));
        if chosen.is_none() {
            if store.failure().is_none() {
                drop(store.commit(batch));
            }
        } else if store.commit(batch).await.is_err() {
            drop(table.save(key, None));
            return None;
        }
        chosen
    }

    /// Lets this sub-agent keep the model that it asks for.
    pub(super) fn leave_subagent_alone(&self, batch: &mut Batch, asked: &Model) {
        if let Some(key) = self.subagent_key(asked) {
            self.calls.subagents.0.put(batch, key, None);
        }
    }

    fn subagent_key(&self, asked: &Model) -> Option<Key> {
        let (session, subagent) = (self.session.agent_id.as_deref(), self.call.hints.subagent.as_deref()?);
        let subagent = format!("{} {subagent}", session.unwrap_or_default());
        Some(self.calls.subagents.0.key([self.project.key(), &subagent, &asked.id]))
    }
}

/// The routed model, if it takes this request at this upstream.
fn choose(
    project: &Project,
    taker: &Taker,
    settings: &Settings,
    request: &Request<'_>,
    asked: &Model,
) -> Option<Model> {
    let prompt = request.blocks().iter().filter(|block| !matches!(block.kind, Kind::Image | Kind::Document));
    let prompt_tokens = forge_context::estimate_tokens(prompt.map(|block| block.span.len()).sum());
    // Where the agent sets the effort, that goes down before the model does.
    let offer = project.learning.turns.offered(taker);
    let own = offer.map_or_else(|| Choice { model: asked.id.clone(), effort: None }, |offer| offer.own);
    let ask = taker.ask(project, Some(own), Steering::default(), String::new());
    let routed = runs::route(project, settings, &Ask { prompt_tokens: Some(prompt_tokens), ..ask }).decision.model?;
    let root = request.root();
    let adapts = root.get("thinking").is_some_and(|thinking| thinking.is("type", "adaptive"))
        || root.get("output_config").is_some_and(|config| config.get("effort").is_some());
    turns::stand_in(&settings.catalog, asked, &routed, adapts)
}
