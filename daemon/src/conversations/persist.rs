//! Recording what a conversation's next request depends on: the originals first, then the state.
//!
//! Without its masks a long history may no longer fit the model's window. So a state that changes them is also copied
//! to a plain file, for a daemon that cannot read its store.

use std::sync::Arc;

use forge_context::{CallContext, Conversation, Key, Plan, State, decide};
use forge_models::Model;
use forge_wire::Request;

use super::Conversations;
use super::states::{Checked, Filed, Prior, Snapshot};
use crate::error::Error;
use crate::projects::Project;

/// One request, before it is sent.
pub struct Persisting<'a> {
    pub(super) conversations: &'a Arc<Conversations>,
    pub(super) project: &'a Project,
    pub(super) session: &'a str,
    /// The agent's own id for the session, by which it recalls what is hidden.
    pub agent_session: Option<&'a str>,
    pub(super) request: &'a Request<'a>,
    pub(super) conversation: &'a Conversation,
    pub(super) prior: Option<Prior>,
    space: String,
}

impl Conversations {
    /// Finds the state that a request continues from. Conversations in different spaces never meet.
    pub fn resume<'a>(
        self: &'a Arc<Self>,
        project: &'a Project,
        session: &'a str,
        space: String,
        request: &'a Request<'a>,
        conversation: &'a Conversation,
        model: &Model,
    ) -> Persisting<'a> {
        let in_store = |key| self.states.key(&space, key);
        let copy =
            |key| Prior::from_json(in_store(key), &self.results.read_beside(project.key(), &copy_name(&space, key))?);
        let found = self.states.find(conversation.keys(&model.id).map(in_store));
        let prior = found.or_else(|| self.store.failure().and_then(|_| conversation.keys(&model.id).find_map(copy)));
        Persisting { conversations: self, project, session, agent_session: None, request, conversation, prior, space }
    }
}

fn copy_name(space: &str, key: Key) -> String {
    format!("{}-{key}.json", space.replace(' ', "-"))
}

impl Persisting<'_> {
    pub fn prior(&self) -> Option<&State> {
        self.prior.as_ref().map(|prior| &prior.snapshot().state)
    }

    /// Returns the plan, or if that cannot be stored, one that makes no new masks.
    pub async fn persist(&self, plan: Plan, call: CallContext<'_>) -> (Plan, Filed) {
        let error = match self.durably(&plan).await {
            Ok(filed) => return (plan, filed),
            Err(error) => error,
        };
        self.project.events.notice(format!("Forge makes no new masks for now: {error}"));
        let plan = decide(self.conversation, self.prior(), &CallContext { can_store: false, ..call });
        let filed = self.file(&plan, None);
        (plan, filed)
    }

    async fn durably(&self, plan: &Plan) -> Result<Filed, Error> {
        let (conversations, store, project) = (self.conversations, &self.conversations.store, self.project);
        let checked = self.store_originals(plan).await?;
        let filed = self.file(plan, Some(checked));
        if conversations.states.sweep_is_due() {
            conversations.sweep_soon(project.settings().preferences.stored_results);
        }
        if plan.must_persist && store.failure().is_none() {
            // The originals are synced. A state that a power cut takes costs only one rewrite of the cache.
            let commit = store.write(|batch| filed.write_to(batch));
            if !commit.survives_a_kill()
                && let Err(error) = commit.await
            {
                // The batch may still land, so its undoing is queued behind it.
                drop(store.write(|batch| conversations.states.withdraw(batch, filed)));
                return Err(error.into());
            }
            if let Some(key) = plan.keys.last() {
                let name = copy_name(&self.space, *key);
                conversations.results.keep_beside(project.key(), &name, &filed.to_json());
            }
        }
        Ok(filed)
    }

    fn file(&self, plan: &Plan, originals_checked: Option<Checked>) -> Filed {
        let (states, space) = (&self.conversations.states, &self.space);
        let keys = plan.keys.iter().map(|key| states.key(space, *key)).collect();
        let snapshot = Snapshot { state: plan.state.clone(), lasting: plan.must_persist, originals_checked };
        states.file(keys, snapshot, self.prior.as_ref())
    }
}
