//! What a launch gives its agent: a [`Link`] to the gateway, which leads on to the [`Upstreams`].

use std::env::current_exe;
use std::os::unix::fs::PermissionsExt;

use tempfile::{Builder, TempDir};

use crate::prelude::*;

/// Absent means the gateway's default: the provider's own API, unless the user's preferences name another.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Upstreams {
    /// Send calls to Anthropic's API here, whatever the agent is set to
    #[arg(long, value_name = "URL")]
    pub anthropic: Option<String>,
    /// Send calls to OpenAI's APIs here, whatever the agent is set to
    #[arg(long, value_name = "URL")]
    pub openai: Option<String>,
    /// Send Gemini's calls here, whatever the agent is set to
    #[arg(long, value_name = "URL")]
    pub gemini: Option<String>,
}

/// The gateway, and the way back to this daemon, project and session.
pub struct Link<'a> {
    pub cx: &'a Cx,
    pub asked: OpenGatewayRequest,
    pub gateway: GatewayUrl,
    pub forgectl: String,
    /// Private, and removed when the agent has ended.
    pub scratch: TempDir,
}

impl<'a> Link<'a> {
    pub async fn open(cx: &'a Cx, asked: OpenGatewayRequest) -> Result<Self> {
        let scratch = Builder::new().prefix("forge-run-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let forgectl = current_exe()?.to_str().context("the path of forgectl is not valid UTF-8; move it")?.into();
        let gateway = cx.gateway().await?.open_gateway(asked.clone()).await?.into_inner();
        Ok(Self { cx, asked, gateway, forgectl, scratch })
    }

    /// The gateway's URL with this ending, if OpenAI's upstream has it too.
    pub fn ending_in(&self, end: &str) -> Option<String> {
        let upstream = self.asked.openai.as_deref().unwrap_or("/v1");
        upstream.trim().trim_end_matches('/').ends_with(end).then(|| format!("{}{end}", self.gateway.url))
    }

    /// OpenAI's clients add only `/responses` or the like, so the version must be the upstream's own.
    pub fn openai_base(&self) -> String {
        self.ending_in("/v1").unwrap_or_else(|| self.gateway.url.clone())
    }

    /// The arguments of `forgectl` for a subcommand in this project and session.
    pub fn args(&self, subcommand: &str) -> Vec<String> {
        vec!["-C".into(), self.cx.dir.clone(), format!("--session={}", self.cx.session), subcommand.into()]
    }

    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.scratch.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(&path, content)?;
        Ok(path)
    }
}

/// `--openai` as the base URL of an SDK. Like `forgectl gateway`, it may be given without `/v1`.
pub fn with_version(url: &str) -> String {
    let url = url.trim().trim_end_matches('/');
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let has_version = url.split('/').skip("http://host".split('/').count()).any(is_version);
    if has_version || url.ends_with("/codex") { url.to_owned() } else { format!("{url}/v1") }
}
