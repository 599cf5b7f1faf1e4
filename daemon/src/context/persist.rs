//! Recording what a conversation's next request depends on: the originals first, then the state.
//!
//! Without its masks a long history may no longer fit the model's window. So a state that changes them is also copied
//! to a plain file, for a daemon that cannot read its store.

use forge_context::{Call, Conversation, Key, Plan, decide};
use forge_models::Model;
use forge_wire::Request;

use super::Job;
use super::originals::Originals;
use super::states::{Checked, Filed, Prior, Snapshot};
use crate::store::Batch;
use crate::{Error, Forge};

/// The state that a request continues from.
pub fn find_prior(forge: &Forge, job: &Job, conversation: &Conversation, model: &Model) -> Option<Prior> {
    let (contexts, space) = (&forge.contexts, job.space(conversation.format));
    let in_store = |key| contexts.states.key(&space, key);
    let copy = |key| {
        Prior::from_json(in_store(key), &contexts.observations.read_beside(job.project.key(), &copy_name(&space, key))?)
    };
    let found = contexts.states.find(&forge.store, conversation.keys(&model.id).map(in_store));
    found.or_else(|| forge.store.failure().and_then(|_| conversation.keys(&model.id).find_map(copy)))
}

fn copy_name(space: &str, key: Key) -> String {
    format!("{}-{key}.json", space.replace(' ', "-"))
}

/// One request, before it is sent.
pub struct Persisting<'a> {
    pub forge: &'a Forge,
    pub job: &'a Job,
    pub request: &'a Request<'a>,
    pub conversation: &'a Conversation,
    pub prior: Option<&'a Prior>,
}

impl Persisting<'_> {
    /// Returns the plan, or if that cannot be stored, one that makes no new masks.
    pub async fn run(&self, plan: Plan, call: Call<'_>) -> (Plan, Filed) {
        let error = match self.durably(&plan).await {
            Ok(filed) => return (plan, filed),
            Err(error) => error,
        };
        self.job.project.notice(format!("Forge makes no new masks for now: {error}"));
        let prior = self.prior.map(|prior| &prior.snapshot().state);
        let plan = decide(self.conversation, prior, &Call { can_store: false, ..call });
        let filed = self.file(&plan, None);
        (plan, filed)
    }

    async fn durably(&self, plan: &Plan) -> Result<Filed, Error> {
        let (contexts, store, project) = (&self.forge.contexts, &self.forge.store, &self.job.project);
        let originals =
            Originals { forge: self.forge, project, request: self.request, conversation: self.conversation };
        let checked = originals.store(plan, self.prior.and_then(|prior| prior.snapshot().originals_checked)).await?;
        let filed = self.file(plan, Some(checked));
        if contexts.states.sweep_is_due() {
            contexts.upkeep.request(project.settings().preferences.stored_results);
        }
        if plan.must_persist && store.failure().is_none() {
            let mut batch = Batch::default();
            filed.write_to(&mut batch);
            // The originals are synced. A state that a power cut takes costs only one rewrite of the cache.
            let commit = store.commit(batch);
            if !commit.survives_a_kill()
                && let Err(error) = commit.await
            {
                // The batch may still land, so its undoing is queued behind it.
                let mut batch = Batch::default();
                contexts.states.withdraw(&mut batch, filed);
                drop(store.commit(batch));
                return Err(error.into());
            }
            if let Some(key) = plan.keys.last() {
                let name = copy_name(&self.job.space(self.request.format()), *key);
                contexts.observations.keep_beside(project.key(), &name, &filed.to_json());
            }
        }
        Ok(filed)
    }

    fn file(&self, plan: &Plan, originals_checked: Option<Checked>) -> Filed {
        let (states, space) = (&self.forge.contexts.states, self.job.space(self.request.format()));
        let keys = plan.keys.iter().map(|key| states.key(&space, *key)).collect();
        let saved = self.prior.map(|prior| prior.snapshot().saved).unwrap_or_default();
        let snapshot = Snapshot { state: plan.state.clone(), lasting: plan.must_persist, saved, originals_checked };
        states.file(&self.forge.store, keys, snapshot, self.prior)
    }
}
