//! An agent that is known to be running.

use std::sync::{Arc, Weak};

use forge_context::Abilities;

use crate::calls::Calls;
use crate::projects::Project;
use crate::sessions::Session;

const NOTICE: &str = "Forge now chooses when the agent compacts its history: sooner than the agent would, when that costs \
    less. All that was said stays recallable. To leave it to the agent, set `context_management.compact_by_price: false` \
    in your preferences.";

/// Dropping it says that the agent has exited.
pub struct Launch {
    calls: Arc<Calls>,
    project: String,
    name: String,
    pub(super) abilities: Abilities,
}

impl Launch {
    fn has(&self, session: &Session) -> bool {
        self.name == session.name && self.project == session.project.key()
    }
}

impl Calls {
    pub fn attend(self: &Arc<Self>, project: &Project, name: String, abilities: Abilities) -> Arc<Launch> {
        let launch = Arc::new(Launch { calls: Arc::clone(self), project: project.key().to_owned(), name, abilities });
        self.lives.launches.lock().push(Arc::downgrade(&launch));
        launch
    }

    /// For the user, the first time that Forge chooses the moment of a compaction.
    pub fn compaction_notice(&self) -> Option<&'static str> {
        let (told, key) = (&self.lives.told, self.lives.told.key(["compaction"]));
        told.get(&key).is_none().then(|| drop(told.save(key, ()))).map(|()| NOTICE)
    }

    /// The latest that runs under this session's name.
    pub(super) fn launch_of(&self, session: &Session) -> Option<Arc<Launch>> {
        // A launch that is dropped takes this lock.
        let running: Vec<_> = self.lives.launches.lock().iter().filter_map(Weak::upgrade).collect();
        running.into_iter().rfind(|launch| launch.has(session))
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.calls.lives.launches.lock().retain(|launch| launch.strong_count() > 0);
        self.calls.release_all(|resend| resend.launch.as_ref().is_some_and(|launch| launch.strong_count() == 0));
    }
}
