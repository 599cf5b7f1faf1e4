//! What the ledger keeps for a session beside its entries: a [`SessionRecord`] with its running total and its [`Cap`].

use forge_models::Usd;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::quota::Logins;
use super::{Entry, Ledger, State, Sum};
use crate::store::{Batch, Commit, StoreError};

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
    pub cap: Option<Cap>,
}

/// A ceiling on one launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cap {
    pub amount: Usd,
    pub(super) spent: Sum,
    /// The process that asked for it. While that lives, no other launch under the same name lifts it.
    pub(super) owner: u32,
}

/// What the launcher of an agent says of it.
pub struct Launch {
    pub program: String,
    pub generated: bool,
    pub cap: Option<Usd>,
    pub pid: u32,
}

impl State {
    pub fn session(&self, name: &str) -> SessionRecord {
        let stored = || self.store.get(&self.keys.session(name)).ok().flatten();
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
        let key = self.keys.session(&call.label.session);
        let record = self.session_mut(&call.label.session);
        record.sum += call.whole();
        if let Some(cap) = &mut record.cap {
            cap.spent += call.against_ceilings();
        }
        batch.put(key, record);
    }
}

impl Ledger {
    /// A process that launches again, as for a retry, goes on under the cap that it had.
    pub fn launch(&self, session: &str, launch: Launch) -> Result<Commit, StoreError> {
        let (mut state, mut batch) = (self.lock_to_change()?, Batch::default());
        let is_alive =
            |pid: u32| Pid::from_raw(pid.try_into().unwrap_or(0)).is_some_and(|pid| test_kill_process(pid).is_ok());
        let record = state.session_mut(session);
        let standing = record.cap.filter(|cap| is_alive(cap.owner));
        record.cap = match (launch.cap, standing) {
            (Some(amount), Some(cap)) if cap.owner == launch.pid => Some(Cap { amount, ..cap }),
            (Some(amount), _) => Some(Cap { amount, spent: Sum::default(), owner: launch.pid }),
            (None, standing) => standing,
        };
        (record.program, record.generated) = (Some(launch.program), launch.generated);
        batch.put(self.keys.session(session), record);
        Ok(self.store.commit(batch))
    }
}
