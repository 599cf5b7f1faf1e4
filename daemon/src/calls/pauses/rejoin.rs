//! A call's part: it ends one pause, and begins the next.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use forge_context::{Call, LEAST_ROOM, Login, Pause, State};
use forge_models::{Model, Usd, Vendor};
use forge_wire::Request;

use super::keep_alive::{Resend, can_be_kept_alive};
use super::{Compaction, Key, Launch, Situation, Thread, Timing};
use crate::calls::{Flight, Lane};
use crate::conversations;
use crate::store::Batch;
use crate::upstream;

/// What a call takes over from its agent's last.
#[derive(Default)]
pub struct Rejoined {
    situation: Situation,
    launch: Option<Weak<Launch>>,
    /// It is the agent's work or its summary, and no title or other side call.
    leads_on: bool,
    pause: Option<Pause>,
    /// The thread whose summary this call starts from, with its last state if Forge chose that compaction.
    follows: Option<(Key, Option<State>)>,
    /// It asks for a summary that Forge chose.
    extra: bool,
    /// What the pause's keep-alives saved.
    pub saved: Usd,
    compaction: Compaction,
    request: Option<Bytes>,
    pub(super) resend: Option<Resend>,
}

impl Rejoined {
    pub fn onto<'a>(&'a self, call: Call<'a>) -> Call<'a> {
        let inherited = self.follows.as_ref().and_then(|(_, state)| state.as_ref());
        self.situation.onto(Call { pause: self.pause.as_ref(), inherited, extra: self.extra, ..call })
    }

    pub fn reason(&self) -> Option<String> {
        self.compaction.reason.clone()
    }

    pub(super) fn keeps_alive(&self) -> bool {
        self.leads_on && self.situation.keeps_alive
    }
}

impl Flight {
    /// `known_as` is the conversation that the request continues. If it asks for a summary, its history is stored first.
    pub(in crate::calls) async fn rejoin(
        &self,
        (request, body): (&Request<'_>, &Bytes),
        model: &Model,
        known_as: Option<&str>,
        has_tools: bool,
    ) -> Rejoined {
        let (call, hints) = (&self.call, &self.call.hints);
        let compacts_at = hints.own_limit.compacts_at(model);
        if call.lane != Lane::Gateway {
            return Rejoined::default();
        }
        let (preferences, launch) = (&self.project.settings().preferences.context, self.calls.launch_of(&self.session));
        let timing = launch.as_ref().map_or(Timing::Own, |launch| launch.timing);
        let login = match call.endpoint.login {
            upstream::Login::Subscription => Login::Subscription,
            // Only Claude gets keep-alives, so elsewhere any token that is not a plan's will do.
            upstream::Login::Key if hints.has_api_key || model.vendor != Vendor::Anthropic => Login::Key,
            upstream::Login::Key => Login::Unknown,
        };
        let situation = Situation {
            login,
            keeps_alive: preferences.keep_alive
                && login == Login::Key
                && has_tools
                && can_be_kept_alive(request, model),
            times_compaction: preferences.compact_by_price && timing != Timing::Own,
            summarises_apart: launch.as_ref().is_some_and(|launch| launch.summarises_apart),
            subagent: hints.subagent.is_some(),
            unknown_client: launch.is_none() && self.session.agent_id.is_none(),
            compacts_at,
        };
        let leads_on = hints.compaction || has_tools && !hints.aside;
        let request = (situation.summarises_apart && preferences.compact_by_price).then(|| body.clone());
        let mut rejoined = Rejoined {
            situation,
            leads_on,
            request,
            launch: launch.as_ref().map(Arc::downgrade),
            ..Rejoined::default()
        };
        self.take_over(&mut rejoined, known_as, timing);
        if hints.compaction && preferences.compact_by_price {
            let history = (body.clone(), call.endpoint.dialect);
            self.calls.hand_over(&self.project, &self.session.name, history, model, &mut rejoined.compaction).await;
        }
        rejoined
    }

    fn take_over(&self, rejoined: &mut Rejoined, known_as: Option<&str>, timing: Timing) {
        let (hints, mut threads) = (&self.call.hints, self.calls.pauses.threads.lock());
        let mut own =
            threads.iter_mut().filter(|(key, _)| key.session == self.session.number && key.subagent == hints.subagent);
        // A request that no state knows may be for the summary of the agent's last conversation, or start from it.
        let found = own.find(|(key, thread)| known_as.map_or(thread.compaction.begun, |id| id == key.conversation));
        let Some((key, thread)) = found else { return };
        let compaction = &thread.compaction;
        match (rejoined.leads_on, known_as) {
            (false, None) => rejoined.extra = compaction.chosen && rejoined.situation.summarises_apart,
            (false, Some(_)) => rejoined.pause = Some(thread.pause.clone()),
            (true, None) => {
                rejoined.follows = Some((key.clone(), compaction.chosen.then(|| thread.pause.state().clone())));
                rejoined.compaction = Compaction { chosen: false, begun: false, reason: None, ..compaction.clone() };
            }
            (true, Some(_)) => {
                let chosen = compaction.chosen || hints.compaction && timing.was_reached_by(thread.pause.state());
                rejoined.compaction = Compaction { chosen, ..compaction.clone() };
                (rejoined.extra, rejoined.saved) = (hints.compaction && chosen, thread.saved);
                (rejoined.pause, thread.resend) = (Some(thread.pause.clone()), None);
            }
        }
    }

    /// The call has been answered, whole or in part, and has left `state`.
    pub(in crate::calls) fn begin_pause(&mut self, state: &State, model: &Model, whole: bool, batch: &mut Batch) {
        let left = Rejoined { saved: self.rejoined.saved, ..Rejoined::default() };
        let Rejoined { situation, launch, leads_on, follows, compaction, request, resend, .. } =
            std::mem::replace(&mut self.rejoined, left);
        let (calls, call, session) = (&self.calls, &self.call, Arc::clone(&self.session));
        if !leads_on || launch.as_ref().is_some_and(|launch| launch.strong_count() == 0) {
            return;
        }
        let policy = conversations::settings(&self.project.settings().preferences);
        let refused = calls.rejections.at(&call.place(), &model.id, call.conversation.as_deref());
        let facts = situation.call(&policy, model, call.time, calls.conversations.habits(), &refused);
        let pause = Pause::after(state, &Call { compaction: call.hints.compaction, ..facts });

        let is_long = state.raw_tokens().as_f64() >= LEAST_ROOM;
        if let Some(id) = session.agent_id.as_deref().filter(|_| situation.times_compaction && !situation.subagent)
            && (is_long || follows.is_some())
        {
            let stored = &calls.pauses.stored;
            stored.put(batch, stored.key([self.project.key(), id]), (state.clone(), situation, model.id.clone()));
        }
        if let Some((summarised, _)) = follows {
            calls.pauses.threads.lock().pop(&summarised);
            calls.scheduler.cancel(&summarised.timer());
        }
        let key = Key {
            session: session.number,
            subagent: call.hints.subagent.clone(),
            conversation: state.conversation_id(),
        };
        let thread = Thread {
            session,
            launch,
            model: model.clone(),
            endpoint: call.endpoint.clone(),
            situation,
            resend: resend.filter(|_| whole),
            saved: Usd::ZERO,
            request: request.filter(|_| is_long),
            compaction: Compaction { reason: None, ..compaction },
            pause,
        };
        calls.watch(key, thread);
    }
}
