//! What every command is given.

use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use forge_api::v1::Scope;
use forge_api::v1::budgets_client::BudgetsClient;
use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::masking_client::MaskingClient;
use forge_api::v1::prompts_client::PromptsClient;
use forge_api::v1::routing_client::RoutingClient;
use forge_api::{Channel, Home, VERSION, roomy};
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::render;

pub struct Cx {
    pub home: Home,
    /// Absolute.
    pub dir: String,
    /// Empty when the session has no name.
    pub session: String,
    pub json: bool,
    channel: OnceCell<Channel>,
}

impl Cx {
    pub fn new(dir: Option<PathBuf>, session: Option<String>, json: bool) -> Result<Self> {
        let dir =
            path::absolute(dir.unwrap_or_else(|| ".".into())).context("cannot tell the folder; name one with -C")?;
        Ok(Self {
            home: Home::from_env()?,
            dir: dir.to_str().context("the project's path is not valid UTF-8; rename the folder")?.to_owned(),
            session: session.unwrap_or_default(),
            json,
            channel: OnceCell::new(),
        })
    }

    /// As a request's field takes it.
    pub fn scope(&self) -> Option<Scope> {
        Some(Scope { dir: self.dir.clone(), session: self.session.clone() })
    }

    /// To the daemon, which is started if none runs.
    pub async fn channel(&self) -> Result<Channel> {
        let connect = async || {
            let channel = forge_api::connect(&self.home).await?;
            if let Some(daemon) = self.home.instance().filter(|daemon| daemon.version != VERSION) {
                render::warn(format!(
                    "forged {} is running, but this is forgectl {VERSION}; upgrade forgectl",
                    daemon.version
                ));
            }
            anyhow::Ok(channel)
        };
        Ok(self.channel.get_or_try_init(connect).await?.clone())
    }

    pub async fn daemon(&self) -> Result<DaemonClient<Channel>> {
        Ok(roomy!(DaemonClient::new(self.channel().await?)))
    }

    pub async fn routing(&self) -> Result<RoutingClient<Channel>> {
        Ok(roomy!(RoutingClient::new(self.channel().await?)))
    }

    pub async fn masking(&self) -> Result<MaskingClient<Channel>> {
        Ok(roomy!(MaskingClient::new(self.channel().await?)))
    }

    pub async fn budgets(&self) -> Result<BudgetsClient<Channel>> {
        Ok(roomy!(BudgetsClient::new(self.channel().await?)))
    }

    pub async fn prompts(&self) -> Result<PromptsClient<Channel>> {
        Ok(roomy!(PromptsClient::new(self.channel().await?)))
    }

    /// Prints a reply as JSON with `--json`, else as `render` words it.
    pub fn show<T: Serialize>(&self, reply: &T, render: impl FnOnce(&T) -> String) -> Result<ExitCode> {
        if self.json {
            render::json(reply)?
        } else {
            render::print(&render(reply))?
        }
        Ok(ExitCode::SUCCESS)
    }
}
