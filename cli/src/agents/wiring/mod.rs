//! What each [`Agent`] must be told, for one launch, to use the gateway and the recall tool. No file of the user's is
//! edited: everything travels in flags, variables and a private temporary folder.

mod claude;
mod claude_hosts;
pub mod claude_plugin;
pub mod claude_settings;
mod codex;
pub mod effort;
pub mod extras;
mod gemini;
mod opencode;
mod other;
mod pi;
pub mod scripts;
pub mod threshold;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::invocation::Invocation;

pub trait Agent {
    /// Its subcommands that call no model.
    fn no_calls(&self) -> &'static [&'static str] {
        &[]
    }

    /// Where the agent would send its calls if Forge were not there. An upstream in `chosen` overrules that.
    fn route(&self, line: &Invocation, chosen: &Upstreams) -> Result<Route>;

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()>;

    /// A variable as the user has set it for the agent. A project's files have no say.
    fn own_var(&self, line: &Invocation, name: &str) -> Option<String> {
        line.var(name).map(Into::into)
    }

    /// The model that the user set, which routing never exceeds.
    fn model(&self, line: &Invocation) -> Option<String>;

    /// Makes the agent work unattended on a prompt from standard input.
    fn make_headless(&self, line: &mut Invocation, model: Option<&str>);

    /// Whether every run of it calls a model, so that one with no call never got to work.
    fn needs_a_model(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Pi,
    Other,
}

/// Each known agent, by its program's name.
pub const KNOWN: &[(&str, Kind, &dyn Agent)] = &[
    ("claude", Kind::Claude, &claude::Claude),
    ("codex", Kind::Codex, &codex::Codex),
    ("opencode", Kind::Opencode, &opencode::Opencode),
    ("pi", Kind::Pi, &pi::Pi),
    ("gemini", Kind::Gemini, &gemini::Gemini),
];

impl Kind {
    pub fn of(line: &Invocation) -> Self {
        let program = Path::new(&line.program).file_stem().unwrap_or_default();
        KNOWN.iter().find(|(name, ..)| program == *name).map_or(Self::Other, |(_, kind, _)| *kind)
    }
}

pub fn recognise(line: &Invocation) -> &'static dyn Agent {
    KNOWN.iter().find(|(_, kind, _)| *kind == Kind::of(line)).map_or(&other::Other, |(.., agent)| *agent)
}

/// The first arguments with which an agent is started just as it would be without Forge.
pub fn untouched(line: &Invocation) -> Vec<&'static str> {
    const OF_ANY_AGENT: [&str; 8] = ["login", "logout", "update", "--version", "-v", "-V", "--help", "-h"];
    if Kind::of(line) == Kind::Other { Vec::new() } else { [&OF_ANY_AGENT, recognise(line).no_calls()].concat() }
}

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

pub enum Route {
    Gateway(Upstreams),
    /// Why the calls cannot go through the gateway.
    Direct(String),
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
    pub dir: &'a str,
    pub session: &'a str,
    /// Private, and removed when the agent has ended.
    pub scratch: &'a Path,
}

impl Link<'_> {
    /// OpenAI's clients add only `/responses` or the like, so the version must be the upstream's own.
    fn openai_base(&self) -> String {
        let has_v1 = self.upstreams.openai.as_deref().is_none_or(|url| url.trim_end_matches('/').ends_with("/v1"));
        format!("{}{}", self.url, if has_v1 { "/v1" } else { "" })
    }

    /// Codex keeps the features that only ChatGPT's backend has if its base URL ends as that backend's does.
    fn codex_base(&self) -> String {
        const BACKEND: &str = "/backend-api/codex";
        match self.upstreams.openai.as_deref().is_some_and(|url| url.trim().trim_end_matches('/').ends_with(BACKEND)) {
            true => format!("{}{BACKEND}", self.url),
            false => self.openai_base(),
        }
    }

    /// The arguments of `forgectl` for a subcommand in this project and session.
    fn args(&self, subcommand: &str) -> Vec<String> {
        vec!["-C".into(), self.dir.into(), format!("--session={}", self.session), subcommand.into()]
    }

    fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(self.scratch))?;
        std::fs::write(&path, content)?;
        Ok(path)
    }
}

/// `--openai` as the base URL of an SDK. Like `forgectl gateway`, it may be given without `/v1`.
fn with_version(url: &str) -> String {
    let url = url.trim().trim_end_matches('/');
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let has_version = url.split('/').skip("http://host".split('/').count()).any(is_version);
    if has_version || url.ends_with("/codex") { url.to_owned() } else { format!("{url}/v1") }
}

/// Following it could hand the user's key to a stranger; ignoring it, the project's work to the wrong host.
fn projects_upstream(file: &Path, variable: &str, value: &str, flag: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "{} sets {variable} to {value:?}, and Forge takes no upstream from a project's files; choose one with \
         `forgectl run {flag} URL`",
        file.display()
    )
}

/// An agent's settings file. One that cannot be read is absent, as it is for the agent.
fn read(path: &Path) -> Option<String> {
    // A cloned project could link its settings to a device.
    let text = path.is_file().then(|| std::fs::read_to_string(path))?.ok()?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

fn read_json(path: &Path) -> Option<serde_json::Value> {
    serde_json::from_str(&read(path)?).ok()
}

/// Providers of opencode and pi that sign their requests or have an API of their own.
const FOREIGN_PROVIDERS: [&str; 3] = ["amazon-bedrock", "google-vertex", "google-vertex-anthropic"];

/// For the agents that name a model `provider/id`, and can change provider at any time.
fn warn_of_foreign_provider(model: Option<&str>, also: &[&str]) {
    let Some((provider, _)) = model.and_then(|model| model.split_once('/')) else { return };
    if FOREIGN_PROVIDERS.contains(&provider) || also.contains(&provider) {
        super::say(format_args!("calls to {provider} cannot go through the gateway, so {}", super::UNMETERED));
    }
}

/// `model` as `provider/id`. A bare id belongs to the provider of the user's own model, else to its maker.
fn with_provider(model: &str, own: Option<&str>) -> String {
    let maker = |model: &str| [("claude", "anthropic"), ("gpt", "openai")].into_iter().find(|m| model.starts_with(m.0));
    let own = own.and_then(|own| own.split_once('/')).filter(|(_, id)| maker(id) == maker(model));
    match own.map(|(provider, _)| provider).or(maker(model).map(|(_, provider)| provider)) {
        Some(provider) if !model.contains('/') => format!("{provider}/{model}"),
        _ => model.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::with_provider;

    #[test]
    fn a_bare_model_stays_with_the_provider_that_serves_its_like() {
        assert_eq!(with_provider("gpt-6-luna", Some("openai-codex/gpt-6.2-sol")), "openai-codex/gpt-6-luna");
        assert_eq!(with_provider("claude-haiku-5-5", Some("openai/gpt-6.2-sol")), "anthropic/claude-haiku-5-5");
        assert_eq!(with_provider("openrouter/z-ai/glm-5", Some("acme/big")), "openrouter/z-ai/glm-5");
        assert_eq!(with_provider("small", Some("acme/big")), "acme/small");
        assert_eq!(with_provider("small", None), "small");
    }
}
