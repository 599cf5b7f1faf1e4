//! `forge.v1.Compactions`.

use forge_context::text::PRIORITIES;
use forge_context::{Abilities, Agent, Event, Steering};
use futures_util::{StreamExt, stream};

use super::prelude::*;
use crate::conversations::AgentName;

impl Api {
    async fn agent(&self, name: Option<v1::AgentName>) -> Result<AgentName, Error> {
        let v1::AgentName { scope, agent_session, subagent, transcript, parent } = name.unwrap_or_default();
        let (project, session) = self.scope(scope).await?;
        let agent = AgentName { project, session, agent_session, subagent };
        if transcript.is_some() || parent.is_some() {
            self.conversations.register(&agent, transcript.map(Into::into), parent).await;
        }
        Ok(agent)
    }

    /// The time that the agent's recording has reached, else the clock's.
    fn time_of(&self, agent: &AgentName) -> jiff::Timestamp {
        let sessions = self.sessions.find(&agent.project, &agent.session, agent.agent_session.as_deref());
        sessions.first().and_then(|session| session.stated_time()).unwrap_or_else(clock::now)
    }
}

#[tonic::async_trait]
impl compactions_server::Compactions for Api {
    type AttendStream = Replies<v1::Attendance>;

    async fn attend(&self, request: Request<AttendRequest>) -> Reply<Self::AttendStream> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope.clone()).await?;
        let by_price =
            ask.told.as_ref().map_or(project.settings().preferences.context.compact_by_price, |told| told.by_price);
        let (agent, summarises_apart) = (Agent::named(&ask.program), ask.summarises_apart);
        let compacts_at = ask.compacts_at_tokens.map(Tokens).or(ask.window_tokens.map(|it| agent.limit(Tokens(it))));
        let mut abilities = Abilities { agent, compacts_at, summarises_apart, ..Abilities::default() };
        let mut told = v1::Attendance { by_price, priorities: PRIORITIES.into(), ..Default::default() };
        abilities.steering = match ask.means() {
            CompactionMeans::Asks if by_price => Steering::Asks,
            CompactionMeans::Threshold if by_price => {
                let sizes = self.calls.thresholds(&project, abilities, ask.model());
                (told.threshold_tokens, told.growth_tokens) = (Some(sizes.at_work.0), Some(sizes.growth_at_work.0));
                told.turn_end_tokens = Some(sizes.at_rest.0);
                Steering::Threshold(ask.told.and_then(|told| told.turn_end_tokens).map_or(sizes.at_rest, Tokens))
            }
            _ => Steering::Own,
        };
        told.notice =
            (abilities.steering != Steering::Own).then(|| self.calls.compaction_notice()).flatten().map(Into::into);
        let launch = self.calls.attend(&project, session, abilities);
        let messages = stream::iter([told]).chain(stream::pending()).map(move |told| {
            let _as_long_as_the_stream = &launch;
            Ok(told)
        });
        Ok(Response::new(Box::pin(messages.take_until(self.shutdown.clone().cancelled_owned()))))
    }

    async fn weigh_compaction(&self, request: Request<WeighCompactionRequest>) -> Reply<CompactionVerdict> {
        let WeighCompactionRequest { agent, can_wait, by_user, tokens } = request.into_inner();
        let (agent, can_wait) = (self.agent(agent).await?, can_wait && !by_user);
        let event = if can_wait { Event::Asked { tokens: tokens.map(Tokens) } } else { Event::Compacting { by_user } };
        let actions = self.calls.tell(&agent, self.time_of(&agent), None, event);
        let is_known = !can_wait || self.calls.outlook(&agent).life.calls() > 0;
        Ok(Response::new(CompactionVerdict {
            now: is_known.then_some(actions.compact || !can_wait),
            reason: match is_known {
                true => actions.reason.unwrap_or_else(|| "The agent is compacting.".into()),
                false => "Forge has not seen this history.".into(),
            },
            priorities: PRIORITIES.into(),
        }))
    }

    async fn get_handover(&self, request: Request<GetHandoverRequest>) -> Reply<Handover> {
        let agent = self.agent(request.into_inner().agent).await?;
        Ok(Response::new(Handover { anchor: self.calls.compacted(&agent, self.time_of(&agent)).await }))
    }
}
