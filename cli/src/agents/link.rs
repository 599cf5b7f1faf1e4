//! What a launch gives its agent: a [`Link`] to the gateway, which leads on to the [`Upstreams`].

use std::path::{Path, PathBuf};

use anyhow::Result;
use forge_api::v1::Scope;

/// Absent means the gateway's default: the provider's own API, unless the user's preferences name another.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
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
    pub url: &'a str,
    pub upstreams: &'a Upstreams,
    /// Messages go to Anthropic itself.
    pub reaches_anthropic: bool,
    pub observe: bool,
    pub run: Option<&'a str>,
    pub forgectl: &'a str,
    pub scope: &'a Scope,
    /// Private, and removed when the agent has ended.
    pub scratch: &'a Path,
}

impl Link<'_> {
    /// The gateway's URL with this ending, if OpenAI's upstream has it too.
    pub fn ending_in(&self, end: &str) -> Option<String> {
        let upstream = self.upstreams.openai.as_deref().unwrap_or("/v1");
        upstream.trim().trim_end_matches('/').ends_with(end).then(|| format!("{}{end}", self.url))
    }

    /// OpenAI's clients add only `/responses` or the like, so the version must be the upstream's own.
    pub fn openai_base(&self) -> String {
        self.ending_in("/v1").unwrap_or_else(|| self.url.into())
    }

    /// The arguments of `forgectl` for a subcommand in this project and session.
    pub fn args(&self, subcommand: &str) -> Vec<String> {
        vec!["-C".into(), self.scope.dir.clone(), format!("--session={}", self.scope.session), subcommand.into()]
    }

    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(self.scratch))?;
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
