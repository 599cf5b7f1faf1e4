//! A pause's timer: the keep-alives that the policy asks for, and then giving up on the agent.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Key, Thread, since_epoch};
use crate::calls::{Call, Calls, Hints, Lane};
use crate::store::Batch;

impl Calls {
    pub(super) fn watch(self: &Arc<Self>, key: Key, thread: Thread) {
        if let Some(displaced) = self.pauses.insert(key.clone(), thread) {
            self.scheduler.cancel(&displaced.timer());
        }
        self.set_timer(key);
    }

    /// For the next keep-alive. If none is due, the request and its key are dropped.
    fn set_timer(self: &Arc<Self>, key: Key) {
        let mut threads = self.pauses.threads.lock();
        let Some(thread) = threads.peek_mut(&key) else { return };
        let keep_alive = thread.pause.poll_timeout().filter(|_| thread.resend.is_some());
        thread.resend.take_if(|_| keep_alive.is_none());
        let due =
            Timestamp::UNIX_EPOCH.saturating_add(keep_alive.unwrap_or(thread.pause.deadline())).unwrap_or_default();
        let calls = Arc::clone(self);
        self.scheduler.set(key.timer(), thread.session.timeline(), due, move |now| async move {
            if keep_alive.is_some() { calls.keep_alive(key, now).await } else { calls.abandon_at(&key, Some(now)) }
        });
    }

    /// The agent has exited.
    pub(super) fn abandon(&self, key: &Key) {
        self.scheduler.cancel(&key.timer());
        self.abandon_at(key, None);
    }

    fn abandon_at(&self, key: &Key, now: Option<Timestamp>) {
        let (mut batch, mut threads) = (Batch::default(), self.pauses.threads.lock());
        let Some(thread) = threads.pop(key) else { return };
        drop(threads);
        // A sub-agent that has answered was never waited for.
        if !thread.situation.subagent && self.store.failure().is_none() {
            let now = now.or(thread.session.stated_time()).unwrap_or_else(|| self.clock.now());
            self.conversations
                .change_habits(&mut batch, |habits| habits.learn(&thread.pause.abandoned(since_epoch(now))));
            drop(self.store.commit(batch));
        }
    }

    /// `now` is long past its time if the machine has slept.
    async fn keep_alive(self: Arc<Self>, key: Key, now: Timestamp) {
        let due = self.pauses.threads.lock().peek(&key).and_then(|thread| {
            let (session, resend) = (Arc::clone(&thread.session), thread.resend.clone()?);
            let hints = Hints {
                time: session.stated_time().map(|_| now),
                subagent: key.subagent.clone(),
                keep_alive: true,
                ..Hints::default()
            };
            let (endpoint, origin) = (thread.endpoint.clone(), resend.origin.clone());
            let call = Call { lane: Lane::Own, endpoint, origin, hints, ..Call::default() };
            Some((session, call, resend, thread.pause.clone(), thread.model.clone()))
        });
        if let Some((session, call, resend, mut pause, model)) = due {
            let project = Arc::clone(&session.project);
            let wanted = project.settings().preferences.context.keep_alive && pause.is_warm(since_epoch(now));
            let saved = match wanted {
                true => self.begin(project, session, call).keep_alive(resend, &mut pause, &model).await,
                false => None,
            };
            if saved.is_none() {
                pause.stop();
            }
            // The agent may have come back meanwhile.
            let mut threads = self.pauses.threads.lock();
            if let Some(thread) = threads.peek_mut(&key).filter(|thread| thread.pause.deadline() == pause.deadline()) {
                (thread.pause, thread.saved) = (pause, thread.saved + saved.unwrap_or_default());
            }
        }
        self.set_timer(key);
    }
}
