//! `forge.v1.Gateway`.

use forge_api::v1::{self, GatewayUrl, GetTrafficRequest, OpenGatewayRequest, gateway_server};
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::error::Error;
use crate::gateway::Binding;
use crate::sessions::Traffic;
use crate::upstream::{Login, Provider};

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
            observe: ask.observe,
        };
        let session = Some(session.as_str()).filter(|session| !session.is_empty());
        Ok(Response::new(GatewayUrl {
            url: self.gateway.open(&binding, session, ask.run.as_deref()).await?,
            anthropic: binding.upstream(Provider::Anthropic).into(),
            openai: binding.upstream(Provider::OpenAi).into(),
            observe: binding.observe,
        }))
    }

    async fn get_traffic(&self, request: Request<GetTrafficRequest>) -> Reply<v1::Traffic> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        let traffic = Traffic::of(&self.sessions.find(&project, &session, ask.agent_session.as_deref()));
        Ok(Response::new(v1::Traffic {
            calls: traffic.calls,
            in_flight: traffic.in_flight,
            refused: traffic.refused,
            refusal: traffic.refusal,
            model: traffic.model,
            spent_usd: traffic.spent.dollars(),
            saved_usd: traffic.saved.dollars(),
            cache_hit_rate: traffic.usage.cache_hit_rate(),
            unpriced_calls: traffic.unpriced_calls,
            subscription: traffic.login == Login::Subscription,
            notices: traffic.notices,
        }))
    }
}
