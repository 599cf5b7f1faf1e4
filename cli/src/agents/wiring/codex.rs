//! Codex. It keeps the user's provider, with its login, headers and saved sessions; only the base URL changes.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Result, anyhow};
use toml::{Table, Value};

use super::{Agent, Invocation, Link, Route, Upstreams, read, read_json, with_version};
use crate::agents::say;

const CONFIG: [&str; 2] = ["-c", "--config"];
const MODEL: [&str; 2] = ["-m", "--model"];
const BUILT_IN: &str = "openai";
const CHATGPT_URL: &str = "https://chatgpt.com/backend-api/codex";
const SYSTEM: &str = "/etc/codex";
const ELSEWHERE: [&str; 3] = ["--cloud", "--remote", "--oss"];
const NO_CALLS: [&str; 9] = ["completion", "doctor", "features", "help", "login", "logout", "mcp", "plugin", "update"];
/// Codex starts an MCP server with few variables, and these tell `forgectl` which daemon to use.
const DAEMON_VARS: [&str; 3] = ["FORGE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];

pub struct Codex;

impl Agent for Codex {
    fn no_calls(&self) -> &'static [&'static str] {
        &NO_CALLS
    }

    fn route(&self, line: &Invocation, chosen: &Upstreams) -> Result<Route> {
        if let Some(flag) = line.find(&ELSEWHERE) {
            return Ok(Route::Direct(format!("with {flag} Codex does not use its provider's base URL")));
        }
        let config = Config::load(line)?;
        let provider = config.provider();
        let key = base_url_key(provider);
        let managed = Config(load(&Path::new(SYSTEM).join("managed_config.toml"))?.into_iter().collect());
        if managed.get(&key).or(managed.get(&["model_provider"])).is_some() {
            return Ok(Route::Direct(format!("{SYSTEM}/managed_config.toml fixes Codex's provider")));
        }
        let defined = config.get(&["model_providers", provider]);
        let signs = config.get(&["model_providers", provider, "aws"]).is_some();
        if provider != BUILT_IN && (defined.is_none() || signs || provider.starts_with("amazon-bedrock")) {
            return Ok(Route::Direct(format!("Codex uses the provider {provider:?}")));
        }
        let mut openai = chosen.openai.as_deref().map(with_version).or(config.text(&key).map(Into::into));
        if openai.is_none() {
            if line.var("OPENAI_BASE_URL").is_some() {
                say("Codex ignores OPENAI_BASE_URL; to use it, pass it to `forgectl run --openai URL`");
            }
            match login(line, &config) {
                Some(Login::ChatGpt) => openai = Some(CHATGPT_URL.into()),
                // The login that the user is about to choose decides the upstream.
                None if provider == BUILT_IN => return Ok(Route::Direct("Codex is not logged in yet".into())),
                Some(Login::ApiKey) | None => {}
            }
        }
        Ok(Route::Gateway(Upstreams { openai, ..Upstreams::default() }))
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let config = Config::load(line)?;
        let key = base_url_key(config.provider());
        // Codex splits a key at every dot, so a provider with one in its name goes inside the value.
        let dotted = if config.provider().contains(['.', '=']) { 1 } else { key.len() };
        set(line, &key[..dotted].join("."), &nested(&key[dotted..], link.codex_base().into()));
        if !link.observe {
            let server = Table::from_iter([
                ("command".to_owned(), link.forgectl.into()),
                ("args".to_owned(), link.args("mcp").into()),
                ("env_vars".to_owned(), DAEMON_VARS.to_vec().into()),
                ("default_tools_approval_mode".to_owned(), "approve".into()),
                // Else the model would have to search for the tool.
                ("omit_tools_from".to_owned(), vec!["deferred"].into()),
            ]);
            set(line, "mcp_servers.forge", &server.into());
        }
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let configured = || Config::load(line).ok()?.text(&["model"]).map(Into::into);
        line.value(&MODEL).map(Into::into).or_else(configured).or_else(|| default_model(line))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        if !line.has(&["exec", "e"]) {
            line.prepend(["exec"]);
        }
        let sandboxes = ["-s", "--sandbox", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];
        let configured =
            |config: Config| config.get(&["sandbox_mode"]).or(config.get(&["default_permissions"])).is_some();
        if !line.has(&sandboxes) && !Config::load(line).is_ok_and(configured) {
            line.append(["--sandbox=workspace-write"]);
        }
        if let Some(model) = model {
            line.remove(&MODEL);
            line.append([format!("--model={}", model_id(line, model))]);
        }
    }
}

/// Codex's ids have no provider prefix, but those of a custom provider may.
pub fn model_id<'a>(line: &Invocation, model: &'a str) -> &'a str {
    let id = ["openai/", "openai-codex/"].iter().find_map(|prefix| model.strip_prefix(prefix));
    let built_in = Config::load(line).is_ok_and(|config| config.provider() == BUILT_IN);
    id.filter(|_| built_in).unwrap_or(model)
}

/// Whether the command line itself sets a key.
pub fn is_given(line: &Invocation, key: &str) -> bool {
    (key == "model" && line.value(&MODEL).is_some())
        || line.values(&CONFIG).into_iter().filter_map(from_flag).any(|table| table.contains_key(key))
}

/// Whether a project's own file sets a key. Codex follows it only if the user trusts the project.
pub fn is_set_by_project(line: &Invocation, key: &str) -> bool {
    let folders = line.dir.ancestors().map(|dir| dir.join(".codex"));
    let mut files =
        folders.filter(|dir| *dir != line.folder("CODEX_HOME", ".codex")).map(|dir| dir.join("config.toml"));
    files.any(|path| load(&path).ok().flatten().is_some_and(|table| table.contains_key(key)))
}

/// It goes after the user's own `-c` flags, since the last one wins.
pub fn set(line: &mut Invocation, key: &str, value: &Value) {
    line.insert_after(&CONFIG, ["-c".into(), format!("{key}={value}")]);
}

/// The layers that can choose a provider, weakest first. Codex lets no project file do that.
pub struct Config(Vec<Table>);

impl Config {
    pub fn load(line: &Invocation) -> Result<Self> {
        let home = line.folder("CODEX_HOME", ".codex");
        let mut paths: Vec<PathBuf> = vec![Path::new(SYSTEM).join("config.toml")];
        paths.extend((!line.has(&["--ignore-user-config"])).then(|| home.join("config.toml")));
        paths.extend(line.value(&["-p", "--profile"]).map(|name| home.join(format!("{name}.config.toml"))));
        let mut layers: Vec<Table> = paths.iter().filter_map(|path| load(path).transpose()).collect::<Result<_>>()?;
        layers.extend(line.values(&CONFIG).into_iter().filter_map(from_flag));
        Ok(Self(layers))
    }

    pub fn get(&self, key: &[&str]) -> Option<&Value> {
        let (first, rest) = key.split_first()?;
        self.0.iter().rev().find_map(|layer| rest.iter().try_fold(layer.get(*first)?, |value, name| value.get(name)))
    }

    pub fn text(&self, key: &[&str]) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    fn provider(&self) -> &str {
        self.text(&["model_provider"]).unwrap_or(BUILT_IN)
    }
}

fn load(path: &Path) -> Result<Option<Table>> {
    let Some(text) = read(path) else { return Ok(None) };
    // The parser's own display quotes the line, which may hold a key.
    text.parse().map(Some).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("{}:{} is not valid TOML: {}", path.display(), before.split('\n').count(), error.message())
    })
}

/// `a.b=value`, where a value that is not TOML is a string.
fn from_flag(flag: &str) -> Option<Table> {
    let (key, text) = flag.split_once('=')?;
    let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim().trim_matches(['"', '\''])));
    nested(&key.trim().split('.').collect::<Vec<_>>(), value).try_into().ok()
}

fn nested(key: &[&str], value: Value) -> Value {
    key.iter().rev().fold(value, |inner, name| Table::from_iter([((*name).to_owned(), inner)]).into())
}

fn base_url_key(provider: &str) -> Vec<&str> {
    if provider == BUILT_IN { vec!["openai_base_url"] } else { vec!["model_providers", provider, "base_url"] }
}

enum Login {
    ApiKey,
    ChatGpt,
}

/// Codex is asked unless its file tells, since the login may be in the keychain.
fn login(line: &Invocation, config: &Config) -> Option<Login> {
    let key = line.var("CODEX_API_KEY").map(|_| Login::ApiKey);
    if key.is_some() && line.has(&["exec", "e", "review"]) {
        return key;
    }
    // Starting Codex takes longer than all else that `run` does.
    let in_file = config.text(&["cli_auth_credentials_store"]).is_none_or(|store| store == "file");
    let saved = read_json(&line.folder("CODEX_HOME", ".codex").join("auth.json")).filter(|_| in_file);
    match saved.as_ref().and_then(|saved| saved["auth_mode"].as_str()) {
        Some("apikey") => return Some(Login::ApiKey),
        Some("chatgpt") => return Some(Login::ChatGpt),
        _ => {}
    }
    let Some(status) = ask(line, &["login", "status"]) else { return key };
    let said = [status.stdout, status.stderr].concat();
    Some(if String::from_utf8_lossy(&said).contains("API key") { Login::ApiKey } else { Login::ChatGpt })
}

fn default_model(line: &Invocation) -> Option<String> {
    let listed = catalog(line)?.into_iter().filter(|model| model["visibility"] == "list");
    listed.min_by_key(|model| model["priority"].as_i64())?["slug"].as_str().map(Into::into)
}

pub fn default_effort(line: &Invocation) -> Option<String> {
    let slug = Codex.model(line)?;
    catalog(line)?.into_iter().find(|model| model["slug"] == *slug)?["default_reasoning_level"].as_str().map(Into::into)
}

/// The window that Codex gives its model, and that model.
/// With `smallest`, the window is the least of any model that Codex offers.
pub fn window(line: &Invocation, model: Option<&str>, smallest: bool) -> Option<(u64, String)> {
    let is_it =
        |listed: &serde_json::Value| model.map_or(listed["visibility"] == "list", |slug| listed["slug"] == slug);
    let all = catalog(line)?;
    let found = all.iter().filter(|listed| is_it(listed)).min_by_key(|listed| listed["priority"].as_i64())?;
    let others = all.iter().filter(|listed| smallest && listed["visibility"] == "list");
    let window = others.chain([found]).filter_map(|listed| listed["context_window"].as_u64()).min()?;
    Some((window, found["slug"].as_str()?.to_owned()))
}

fn catalog(line: &Invocation) -> Option<Vec<serde_json::Value>> {
    let mut catalog: serde_json::Value =
        serde_json::from_slice(&ask(line, &["debug", "models", "--bundled"])?.stdout).ok()?;
    serde_json::from_value(catalog.get_mut("models")?.take()).ok()
}

fn ask(line: &Invocation, args: &[&str]) -> Option<Output> {
    let output = line.with_args(args).command().into_std().stdin(Stdio::null()).output();
    output.ok().filter(|output| output.status.success())
}
