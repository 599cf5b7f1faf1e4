//! What every command is given.

use forge_api::{Channel, Home, VERSION, roomy};
use tokio::sync::OnceCell;

use crate::prelude::*;

pub struct Cx {
    pub home: Home,
    /// Absolute.
    pub dir: String,
    /// Empty when the session has no name.
    pub session: String,
    pub json: bool,
    channel: OnceCell<Channel>,
}

/// Gives [`Cx`] a method for each service, which connects to it.
macro_rules! services {
    ($($method:ident: $client:ty,)*) => {
        impl Cx {
            $(pub async fn $method(&self) -> Result<$client> {
                Ok(roomy!(<$client>::new(self.channel().await?)))
            })*
        }
    };
}

services! {
    archive: archive_client::ArchiveClient<Channel>,
    budgets: budgets_client::BudgetsClient<Channel>,
    daemon: daemon_client::DaemonClient<Channel>,
    following: following_client::FollowingClient<Channel>,
    gateway: gateway_client::GatewayClient<Channel>,
    ledger: ledger_client::LedgerClient<Channel>,
    machines: machines_client::MachinesClient<Channel>,
    masking: masking_client::MaskingClient<Channel>,
    pages: pages_client::PagesClient<Channel>,
    plugins: plugins_client::PluginsClient<Channel>,
    preferences: preferences_client::PreferencesClient<Channel>,
    prices: prices_client::PricesClient<Channel>,
    prompts: prompts_client::PromptsClient<Channel>,
    routing: routing_client::RoutingClient<Channel>,
    sessions: sessions_client::SessionsClient<Channel>,
    transcripts: transcripts_client::TranscriptsClient<Channel>,
}

impl Cx {
    pub fn new(dir: Option<PathBuf>, session: Option<String>, json: bool) -> Result<Self> {
        let dir = std::path::absolute(dir.unwrap_or(".".into())).context("cannot tell the folder; name one with -C")?;
        let dir = dir.to_str().context("the project's path is not valid UTF-8; rename the folder")?.to_owned();
        Ok(Self { home: Home::from_env()?, dir, session: session.unwrap_or_default(), json, channel: OnceCell::new() })
    }

    /// Not yet connected, for use after a wait in which the daemon may have gone.
    pub fn anew(&self) -> Self {
        let (home, dir, session) = (self.home.clone(), self.dir.clone(), self.session.clone());
        Self { home, dir, session, json: self.json, channel: OnceCell::new() }
    }

    /// As a request's field takes it.
    pub fn scope(&self) -> Option<Scope> {
        Some(Scope { dir: self.dir.clone(), session: self.session.clone() })
    }

    /// To the daemon, which is started if none runs.
    pub async fn channel(&self) -> Result<Channel> {
        let connect = async || {
            let channel = forge_api::connect(&self.home).await?;
            if let Some(other) = self.home.instance().map(|daemon| daemon.version).filter(|it| it != VERSION) {
                render::warn(format!("forged {other} is running, but this is forgectl {VERSION}; upgrade forgectl"));
            }
            anyhow::Ok(channel)
        };
        Ok(self.channel.get_or_try_init(connect).await?.clone())
    }

    /// Prints a reply as JSON with `--json`, else as `words` has it.
    pub fn show<T: serde::Serialize>(&self, reply: &T, words: impl FnOnce(&T) -> String) -> Result<ExitCode> {
        if self.json { render::json(reply) } else { render::print(&words(reply)) }?;
        Ok(ExitCode::SUCCESS)
    }
}
