//! `forge.v1.Sessions`.

use forge_config::Counts;

use super::ledger::{holder_name, quota_window};
use super::prelude::*;
use crate::ledger::Launch;
use crate::sessions::{self, Mark, StatusLine, Summary};

#[tonic::async_trait]
impl sessions_server::Sessions for Api {
    async fn begin_session(&self, request: Request<BeginSessionRequest>) -> Reply<SessionMark> {
        let BeginSessionRequest { scope, program, generated_name, budget_usd, pid, outer_pids } = request.into_inner();
        let (project, session) = self.scope(scope).await?;
        sessions::check_name(&program)?;
        let cap = money(budget_usd)?;
        let written =
            project.ledger.launch(&session, Launch { program, generated: generated_name, cap, pid, outer_pids });
        // Only a cap is worth the wait for the disk, or a refusal while the store is down.
        if cap.is_some() {
            written.map_err(Error::from)?.await.map_err(Error::from)?;
        }
        let mark = serde_json::to_vec(&self.sessions.mark(&project, &session)).map_err(Error::unmet)?;
        Ok(Response::new(SessionMark { mark }))
    }

    async fn get_session_summary(&self, request: Request<GetSessionSummaryRequest>) -> Reply<SessionSummary> {
        let GetSessionSummaryRequest { scope, mark } = request.into_inner();
        let (project, session) = self.scope(scope).await?;
        let mark = if mark.is_empty() { Ok(Mark::beginning()) } else { serde_json::from_slice(&mark) };
        let mark = mark.map_err(|_| Error::invalid("that is no mark from BeginSession; pass one, or none"))?;
        let Summary { calls, sum, subscription, refusal, notices } =
            self.sessions.summary(&project, &session, &mark).await;
        Ok(Response::new(SessionSummary {
            session,
            calls,
            tokens: sum.usage.total().0,
            spent_usd: sum.cost.dollars(),
            saved_usd: sum.saved.dollars(),
            unpriced_tokens: sum.unpriced.0,
            cache_hit_rate: sum.usage.cache_hit_rate(),
            subscription,
            refusal,
            notices,
            subscription_usd: sum.subscription.dollars(),
            saved_by: Some(saved_by(sum.saved_by)),
            routing_saved_usd: sum.routing_saved.dollars(),
        }))
    }

    async fn get_status_line(&self, request: Request<GetStatusLineRequest>) -> Reply<v1::StatusLine> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        let StatusLine { model, effort, standing, sum, subscription, quota, alerts } =
            self.sessions.status_line(&project, &session, ask.agent_session.as_deref())?;
        Ok(Response::new(v1::StatusLine {
            model: model.or(ask.model),
            effort: text(effort),
            spent_usd: standing.spent.dollars(),
            ceiling_usd: standing.limit.ceiling.map(Usd::dollars),
            holder: holder_name(&standing.holder).into(),
            unpriced_tokens: standing.unpriced.0,
            counts: standing.limit.counts.to_string(),
            subscription_usd: if standing.limit.counts == Counts::All { standing.subscription.dollars() } else { 0.0 },
            cache_hit_rate: sum.and_then(|sum| sum.usage.cache_hit_rate()),
            session_usd: (!session.is_empty() || ask.agent_session.is_some())
                .then(|| sum.unwrap_or_default().cost.dollars()),
            saved_usd: sum.map(|sum| sum.saved.dollars()),
            subscription,
            quota: quota.into_iter().map(quota_window).collect(),
            alerts,
            freshness: super::machines::freshness(&project.ledger),
        }))
    }
}
