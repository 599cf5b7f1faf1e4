//! `forge.v1.Gateway`.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::gateway::{Binding, Launched};
use crate::sessions::{Session, Traffic};
use crate::upstream::Provider;

#[tonic::async_trait]
impl gateway_server::Gateway for Api {
    async fn open_gateway(&self, request: Request<OpenGatewayRequest>) -> Reply<GatewayUrl> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        project.ledger.check_run(ask.run.as_deref())?;
        let preferred = &project.settings().preferences.gateway;
        let upstream = |flag: &Option<String>, preferred: &Option<String>, provider| {
            let named =
                flag.as_ref().or(preferred.as_ref()).map(|url| url.parse()).transpose().map_err(Error::invalid)?;
            Ok::<_, Error>(named.map(|upstream| self.gateway.behind(upstream, provider)))
        };
        let binding = Binding {
            root: project.root().to_owned(),
            anthropic: upstream(&ask.anthropic, &preferred.anthropic_url, Provider::Anthropic)?,
            openai: upstream(&ask.openai, &preferred.openai_url, Provider::OpenAi)?,
            gemini: upstream(&ask.gemini, &None, Provider::Gemini)?,
            observe: ask.observe,
            authorities: ask.authorities.into_iter().map(Into::into).collect(),
        };
        let lent_port =
            ask.lent_port.map(u16::try_from).transpose().map_err(|_| Error::invalid("lent_port is no port"))?;
        let session = Some(session.as_str()).filter(|session| !session.is_empty());
        Ok(Response::new(GatewayUrl {
            url: self.gateway.open(&binding, lent_port, session, ask.run.as_deref()).await?,
            anthropic: binding.upstream(Provider::Anthropic).into(),
            openai: binding.upstream(Provider::OpenAi).into(),
            gemini: binding.upstream(Provider::Gemini).into(),
            observe: binding.observe,
        }))
    }

    async fn revoke_urls(&self, _: Request<RevokeUrlsRequest>) -> Reply<RevokedUrls> {
        Ok(Response::new(RevokedUrls { revoked: self.gateway.revoke().await? as u64 }))
    }

    async fn get_traffic(&self, request: Request<GetTrafficRequest>) -> Reply<v1::Traffic> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        Ok(Response::new(traffic(&self.sessions.find(&project, &session, ask.agent_session.as_deref()))))
    }

    async fn list_sessions(&self, _: Request<ListSessionsRequest>) -> Reply<RunningSessions> {
        let mut running = BTreeMap::new();
        for Launched { dir, session } in self.gateway.launched() {
            let Ok(project) = self.projects.open(&dir).await else { continue };
            running.insert((project.root().to_owned(), session.clone()), self.sessions.find(&project, &session, None));
        }
        for session in self.sessions.calling_by_url() {
            let key = (session.project.root().to_owned(), session.name.clone());
            running.entry(key).or_insert_with(|| self.sessions.find(&session.project, &session.name, None));
        }
        let sessions = running.into_iter().map(|((root, name), sessions)| RunningSession {
            name,
            project: root.display().to_string(),
            traffic: Some(traffic(&sessions)),
        });
        Ok(Response::new(RunningSessions { sessions: sessions.collect() }))
    }
}

fn traffic(sessions: &[Arc<Session>]) -> v1::Traffic {
    let traffic = Traffic::of(sessions);
    v1::Traffic {
        calls: traffic.calls,
        in_flight: traffic.in_flight,
        refused: traffic.refused,
        refusal: traffic.refusal,
        model: traffic.model,
        spent_usd: traffic.spent.dollars(),
        saved_usd: traffic.saved.dollars(),
        cache_hit_rate: traffic.usage.cache_hit_rate(),
        unpriced_calls: traffic.unpriced_calls,
        subscription: traffic.on_plan,
        notices: traffic.notices,
    }
}
