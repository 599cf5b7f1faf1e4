//! Codex. It keeps the user's provider, with its login, headers and saved sessions; only the base URL changes.

mod config;
pub mod install;
pub mod threshold;

use serde_json::{Value, json};

pub use self::config::set;
use self::config::{BUILT_IN, Config, MANAGED, ask, is_projects};
use super::{Agent, Direct, Invocation, Link, MODEL, Upstreams, read_json};
use crate::agents::link::with_version;
use crate::agents::say;
use crate::prelude::*;

const EFFORT: &str = "model_reasoning_effort";
/// Codex keeps the features that only ChatGPT's backend has if its base URL ends as that backend's does.
const BACKEND: &str = "/backend-api/codex";

pub fn folder(line: &Invocation) -> PathBuf {
    line.folder("CODEX_HOME", ".codex")
}

pub struct Codex;

impl Agent for Codex {
    fn no_calls(&self) -> &'static [&'static str] {
        &["completion", "doctor", "features", "help", "mcp", "plugin"]
    }

    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        if let Some(flag) = line.find(&["--cloud", "--remote", "--oss"]) {
            bail!(Direct(format!("with {flag} Codex does not use its provider's base URL")));
        }
        let (config, managed) = (Config::load(line)?, Config::of_files([MANAGED.into()])?);
        let (provider, key) = (config.provider(), config.base_url_key());
        let is_fixed = managed.get(&key).or(managed.get(&["model_provider"])).is_some();
        ensure!(!is_fixed, Direct(format!("{MANAGED} fixes Codex's provider")));
        let signs =
            config.get(&["model_providers", provider, "aws"]).is_some() || provider.starts_with("amazon-bedrock");
        let is_plain = provider == BUILT_IN || config.get(&["model_providers", provider]).is_some() && !signs;
        ensure!(is_plain, Direct(format!("Codex uses the provider {provider:?}")));

        let mut openai = chosen.openai.as_deref().map(with_version).or(config.text(&key).map(Into::into));
        if openai.is_none() {
            if line.var("OPENAI_BASE_URL").is_some() {
                say("Codex ignores OPENAI_BASE_URL; to use it, pass it to `forgectl run --openai URL`");
            }
            // The login that the user is about to choose decides the upstream.
            let has_key = has_key(line, &config);
            ensure!(has_key.is_some() || provider != BUILT_IN, Direct("Codex is not logged in yet".into()));
            openai = (has_key == Some(false)).then(|| format!("https://chatgpt.com{BACKEND}"));
        }
        Ok(Upstreams { openai, ..Upstreams::default() })
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let (config, url) = (Config::load(line)?, link.ending_in(BACKEND).unwrap_or_else(|| link.openai_base()));
        match config.provider() {
            // Codex splits a key at every dot, so a provider with one in its name goes inside the value.
            name if name.contains(['.', '=']) => set(line, "model_providers", json!({name: {"base_url": url}})),
            _ => set(line, &config.base_url_key().join("."), url.into()),
        }
        if !link.asked.observe {
            let mut server = server(&link.forgectl, &link.args("mcp"));
            // Else the model would have to search for the tool.
            server["omit_tools_from"] = json!(["deferred"]);
            set(line, "mcp_servers.forge", server);
        }
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        config::named_model(line).or_else(|| config::model(line)?["slug"].as_str().map(Into::into))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        let Ok(config) = Config::load(line) else { return };
        if !line.has(&["exec", "e"]) {
            line.prepend(["exec"]);
        }
        let sandboxes = ["-s", "--sandbox", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];
        if !line.has(&sandboxes) && config.get(&["sandbox_mode"]).or(config.get(&["default_permissions"])).is_none() {
            line.append(["--sandbox=workspace-write"]);
        }
        if let Some(model) = model {
            // Codex's ids have no provider prefix, but those of a custom provider may.
            let id = ["openai/", "openai-codex/"].iter().find_map(|prefix| model.strip_prefix(prefix));
            line.remove(&MODEL);
            line.append([format!("--model={}", id.filter(|_| config.provider() == BUILT_IN).unwrap_or(model))]);
        }
    }

    fn given_effort(&self, line: &Invocation) -> Option<String> {
        Config::of_flags(line).text(&[EFFORT]).map(Into::into)
    }

    fn saved_effort(&self, line: &Invocation) -> Option<String> {
        let config = Config::load(line).ok().filter(|_| !is_projects(line, EFFORT))?;
        let default = || config::model(line)?["default_reasoning_level"].as_str().map(Into::into);
        config.text(&[EFFORT]).map(Into::into).or_else(default)
    }

    fn set_effort(&self, line: &mut Invocation, level: &str) {
        set(line, EFFORT, level.into());
    }

    /// A new effort loses the cache, since Codex appends a message only for a change within one launch.
    fn first_turn(&self, line: &Invocation) -> Option<ChooseTurnRequest> {
        let names_model = line.value(&MODEL).is_some() || Config::of_flags(line).get(&["model"]).is_some();
        let turn = ChooseTurnRequest { resumes: line.has(&["resume"]), ..Default::default() };
        (names_model || !is_projects(line, "model")).then_some(turn)
    }
}

/// The settings of the recall tool's MCP server. Codex starts one with few variables, and `forgectl` needs these.
fn server(command: &str, args: &[String]) -> Value {
    let variables = ["FORGE", "FORGE_HOME", "FORGE_SESSION", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];
    json!({"command": command, "args": args, "env_vars": variables, "default_tools_approval_mode": "approve"})
}

/// Whether its login is an API key, and not ChatGPT's. `None` if it has none.
fn has_key(line: &Invocation, config: &Config) -> Option<bool> {
    let given = line.var("CODEX_API_KEY").is_some();
    let in_file = config.text(&["cli_auth_credentials_store"]).is_none_or(|store| store == "file");
    let saved = read_json(&folder(line).join("auth.json")).filter(|_| in_file).unwrap_or_default();
    match saved["auth_mode"].as_str() {
        _ if given && line.has(&["exec", "e", "review"]) => Some(true),
        Some(mode @ ("apikey" | "chatgpt")) => Some(mode == "apikey"),
        // The login may be in the keychain. Starting Codex takes longer than all else that `run` does.
        _ => match ask(line, &["login", "status"]) {
            Some(status) => Some(String::from_utf8_lossy(&[status.stdout, status.stderr].concat()).contains("API key")),
            None => given.then_some(true),
        },
    }
}
