//! Each [`Agent`] that Forge knows: how it reads its settings, what `setup` installs in it, and what `run` tells it.
//!
//! `run` edits no file of the user's: everything travels in flags, variables and a private temporary folder.

pub mod claude;
pub mod codex;
mod gemini;
pub mod opencode;
mod other;
pub mod pi;

use std::fmt;

use super::Invocation;
use super::link::{Link, Upstreams};
use crate::prelude::*;

const MODEL: [&str; 2] = ["-m", "--model"];
/// Agents have other words too, such as `auto` and `off`. Those are left to them.
const EFFORTS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];
/// Providers of opencode and pi that sign their requests or have an API of their own.
const FOREIGN_PROVIDERS: [&str; 3] = ["amazon-bedrock", "google-vertex", "google-vertex-anthropic"];

/// The defaults are for a command of which nothing is known.
pub trait Agent {
    /// Its subcommands that call no model.
    fn no_calls(&self) -> &'static [&'static str] {
        &[]
    }

    /// Where the agent would send its calls if Forge were not there. An upstream in `chosen` overrules that. It fails
    /// with [`Direct`] if they cannot go through the gateway.
    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams>;

    /// Points it at the gateway, and gives it the recall tool.
    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()>;

    /// A variable as the user has set it for the agent. A project's files have no say.
    fn own_var(&self, line: &Invocation, name: &str) -> Option<String> {
        line.var(name).map(Into::into)
    }

    /// The model that the user set, which routing never exceeds.
    fn model(&self, _: &Invocation) -> Option<String> {
        None
    }

    /// Makes the agent work unattended on a prompt from standard input.
    fn make_headless(&self, _: &mut Invocation, _model: Option<&str>) {}

    /// The effort that the user gave for this very launch.
    fn given_effort(&self, _: &Invocation) -> Option<String> {
        None
    }

    /// The effort that its settings give, if that can be told before it runs.
    fn saved_effort(&self, _: &Invocation) -> Option<String> {
        None
    }

    /// Whether its settings beat [`Self::set_effort`].
    fn fixes_effort(&self, _: &Invocation) -> bool {
        false
    }

    fn set_effort(&self, _: &mut Invocation, _level: &str) {}

    /// If no plugin will choose an effort for each turn: what only the agent can say about choosing one at launch.
    fn first_turn(&self, _: &Invocation) -> Option<ChooseTurnRequest> {
        None
    }
}

/// Why an agent's calls cannot go through the gateway. It is started all the same.
#[derive(Debug)]
pub struct Direct(pub String);

impl fmt::Display for Direct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn recognise(line: &Invocation) -> &'static dyn Agent {
    match line.name() {
        "claude" => &claude::Claude,
        "codex" => &codex::Codex,
        "gemini" => &gemini::Gemini,
        "opencode" => &opencode::Opencode,
        "pi" => &pi::Pi,
        _ => &other::Other,
    }
}

/// Whether it is an agent, every run of which calls a model but for its [`Agent::no_calls`].
pub fn is_known(line: &Invocation) -> bool {
    !recognise(line).no_calls().is_empty()
}

/// Then the agent is started just as it would be without Forge.
pub fn calls_no_model(line: &Invocation) -> bool {
    let of_any_agent = ["login", "logout", "update", "--version", "-v", "-V", "--help", "-h"];
    is_known(line) && line.starts_with(&[&of_any_agent, recognise(line).no_calls()].concat())
}

/// The effort that the agent would run on, which routing never exceeds.
pub fn effort(line: &Invocation) -> Option<String> {
    let agent = recognise(line);
    agent.given_effort(line).or_else(|| agent.saved_effort(line)).filter(|level| EFFORTS.contains(&level.as_str()))
}

/// Following it could hand the user's key to a stranger; ignoring it, the project's work to the wrong host.
fn projects_upstream(file: &Path, variable: &str, value: &str, flag: &str) -> String {
    format!(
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

pub fn read_json(path: &Path) -> Option<serde_json::Value> {
    serde_json::from_str(&read(path)?).ok()
}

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
