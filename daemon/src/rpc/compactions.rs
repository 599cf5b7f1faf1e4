//! `forge.v1.Compactions`.

use forge_api::v1::compactions_server::Compactions;
use forge_api::v1::{
    self, AttendRequest, CompactionMeans, CompactionVerdict, GetHandoverRequest, Handover, WeighCompactionRequest,
};
use forge_context::compact::PRIORITIES;
use forge_models::Tokens;
use futures_util::{StreamExt, stream};
use tonic::{Request, Response};

use super::{Api, Replies, Reply};
use crate::calls::{self, Attendance, Question, Timing};
use crate::conversations::AgentName;
use crate::error::Error;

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
}

fn of_calls(AgentName { project, session, agent_session, subagent }: AgentName) -> calls::AgentName {
    calls::AgentName { project, session, agent_session, subagent }
}

#[tonic::async_trait]
impl Compactions for Api {
    type AttendStream = Replies<v1::Attendance>;

    async fn attend(&self, request: Request<AttendRequest>) -> Reply<Self::AttendStream> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope.clone()).await?;
        let by_price =
            ask.told.as_ref().map_or(project.settings().preferences.context.compact_by_price, |told| told.by_price);
        let timing = match ask.means() {
            CompactionMeans::Asks if by_price => Timing::Asks,
            CompactionMeans::Threshold if by_price => {
                let told = ask.told.as_ref().and_then(|told| told.threshold_tokens).map(Tokens);
                Timing::Threshold(told.unwrap_or_else(|| self.calls.compaction_threshold(&project, ask.model())))
            }
            _ => Timing::Own,
        };
        let Attendance { launch, notice } = self.calls.attend(&project, session, timing, ask.summarises_apart);
        let threshold_tokens = if let Timing::Threshold(tokens) = timing { Some(tokens.0) } else { None };
        let told = v1::Attendance {
            by_price,
            threshold_tokens,
            priorities: PRIORITIES.into(),
            notice: notice.map(Into::into),
        };
        let messages = stream::iter([told]).chain(stream::pending()).map(move |told| {
            let _as_long_as_the_stream = &launch;
            Ok(told)
        });
        Ok(Response::new(Box::pin(messages.take_until(self.shutdown.clone().cancelled_owned()))))
    }

    async fn weigh_compaction(&self, request: Request<WeighCompactionRequest>) -> Reply<CompactionVerdict> {
        let WeighCompactionRequest { agent, can_wait, by_user, tokens } = request.into_inner();
        let question = Question { can_wait: can_wait && !by_user, by_user, tokens: tokens.map(Tokens) };
        let verdict = self.calls.weigh_compaction(&self.sessions, &of_calls(self.agent(agent).await?), question).await;
        Ok(Response::new(CompactionVerdict {
            now: verdict.as_ref().map(|verdict| verdict.now),
            reason: verdict.map_or_else(|| "Forge has not seen this history.".into(), |verdict| verdict.reason),
            priorities: PRIORITIES.into(),
        }))
    }

    async fn get_handover(&self, request: Request<GetHandoverRequest>) -> Reply<Handover> {
        let agent = self.agent(request.into_inner().agent).await?;
        let notes = Some(self.conversations.notes(&agent).await).filter(|notes| !notes.is_empty());
        Ok(Response::new(Handover { anchor: notes.unwrap_or_else(|| self.calls.anchor(&of_calls(agent))) }))
    }
}
