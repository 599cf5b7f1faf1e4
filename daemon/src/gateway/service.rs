//! The `Gateway` service.

use std::sync::Arc;

use forge_api::v1::gateway_server::{self, GatewayServer};
use forge_api::v1::{GatewayUrl, GetTrafficRequest, OpenGatewayRequest, Traffic};
use forge_wire::Format;
use tonic::service::Routes;
use tonic::{Request, Response};

use super::Gateway;
use super::address::Address;
use super::bindings::Binding;
use super::upstream::Upstream;
use crate::context::check_run;
use crate::rpc::{Api, Reply};
use crate::{Error, Forge};

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    routes.add_service(GatewayServer::new(Api(Arc::clone(forge))))
}

#[tonic::async_trait]
impl gateway_server::Gateway for Api {
    async fn open_gateway(&self, request: Request<OpenGatewayRequest>) -> Reply<GatewayUrl> {
        let (forge, ask) = (&self.0, request.into_inner());
        let (project, session) = forge.scope(ask.scope).await?;
        check_run(&project, ask.run.as_deref())?;
        let preferred = &project.settings().preferences.gateway;
        let upstream = |flag: &Option<String>, preferred: &Option<String>, format| {
            let named =
                flag.as_ref().or(preferred.as_ref()).map(|url| url.parse()).transpose().map_err(Error::invalid)?;
            Ok::<_, Error>(named.map(|upstream| forge.gateway.behind(upstream, format)))
        };
        let binding = Binding {
            root: project.root().to_owned(),
            anthropic: upstream(&ask.anthropic, &preferred.anthropic_url, Format::Anthropic)?,
            openai: upstream(&ask.openai, &preferred.openai_url, Format::Chat)?,
            observe: ask.observe,
        };
        let (port, token) = super::open(forge, &binding).await?;
        let session = Some(session.as_str()).filter(|session| !session.is_empty());
        Ok(Response::new(GatewayUrl {
            url: Address::base_url(port, &token, session, ask.run.as_deref()),
            anthropic: binding.upstream(Format::Anthropic).into(),
            openai: binding.upstream(Format::Chat).into(),
            observe: binding.observe,
        }))
    }

    async fn get_traffic(&self, request: Request<GetTrafficRequest>) -> Reply<Traffic> {
        let ask = request.into_inner();
        let (project, session) = self.0.scope(ask.scope).await?;
        Ok(Response::new(self.0.gateway.traffic.of(project.key(), &session, ask.agent_session.as_deref())))
    }
}

impl Gateway {
    /// What one of the gateway's own URLs leads to. Through itself, each call would be masked and booked twice.
    fn behind(&self, upstream: Upstream, format: Format) -> Upstream {
        let inner = upstream.path_on_loopback().and_then(|path| {
            let address = Address::parse(path);
            let inner = self.binding(address.token)?.upstream(format);
            // A trailing slash makes `/v1` count as the path's start, and parsing takes it off again.
            inner.url_for(&format!("{}/", address.upstream_path().trim_end_matches('/')))?.as_str().parse().ok()
        });
        inner.unwrap_or(upstream)
    }
}
