//! What the ledger keeps for a session beside its entries: a [`SessionRecord`] with its running total.

use forge_models::Usd;
use serde::{Deserialize, Serialize};

use super::quota::Logins;
use super::{Entry, Ledger, State, Sum};
use crate::clock;
use crate::store::{Batch, Commit, StoreError};

/// Each [`SessionRecord`] by its name.
pub(super) const SESSIONS: &str = "session";
/// Past this many, records are read from the store again.
const SESSIONS_IN_MEMORY: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionRecord {
    /// Of its metered calls.
    pub sum: Sum,
    /// The program that it was last launched with.
    pub program: Option<String>,
    /// Its name is Forge's and not the user's.
    pub generated: bool,
    /// The one whose quota it last drew on.
    pub subscription: Option<String>,
    pub logins: Logins,
}

/// What the launcher of an agent says of it.
pub struct Launch {
    pub program: String,
    pub generated: bool,
    pub cap: Option<Usd>,
    pub pid: u32,
    /// Those of the launchers that this one runs under.
    pub outer_pids: Vec<u32>,
}

impl State {
    pub fn session(&self, name: &str) -> SessionRecord {
        let stored = || self.store.get(&self.keys.table(SESSIONS).with(name)).ok().flatten();
        self.sessions.get(name).cloned().or_else(stored).unwrap_or_default()
    }

    pub(super) fn session_mut(&mut self, name: &str) -> &mut SessionRecord {
        let record = self.session(name);
        if self.sessions.len() >= SESSIONS_IN_MEMORY {
            self.sessions.clear();
        }
        self.sessions.entry(name.to_owned()).or_insert(record)
    }

    pub(super) fn post_to_session(&mut self, batch: &mut Batch, call: &Entry) {
        let key = self.keys.table(SESSIONS).with(&call.label.session);
        let record = self.session_mut(&call.label.session);
        record.sum += call.whole();
        batch.put(key, record);
        self.pool.lock().caps.post(batch, self.keys.project(), call);
    }
}

impl Ledger {
    pub fn launch(&self, session: &str, launch: Launch) -> Result<Commit, StoreError> {
        let (mut state, mut batch) = (self.lock_to_change()?, Batch::default());
        let member = (if launch.generated { "" } else { self.keys.project() }.to_owned(), session.to_owned());
        self.pool.lock().caps.launch(&mut batch, member, &launch, clock::now());
        let record = state.session_mut(session);
        (record.program, record.generated) = (Some(launch.program), launch.generated);
        batch.put(self.keys.table(SESSIONS).with(session), record);
        Ok(self.store.commit(batch))
    }
}
