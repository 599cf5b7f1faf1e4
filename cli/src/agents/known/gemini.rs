//! Gemini CLI. Its calls are metered and held to the ceiling. They are never edited, so it needs no recall tool.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{Agent, Direct, Invocation, Link, MODEL, Upstreams, projects_upstream, read};

pub const BASE_URL: &str = "GOOGLE_GEMINI_BASE_URL";
const SYSTEM: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/settings.json"
} else {
    "/etc/gemini-cli/settings.json"
};
const SELECTED_LOGIN: &str = "/security/auth/selectedType";
const KEY_LOGIN: &str = "gemini-api-key";

/// The API that a login uses: the variable of its base URL, and the usual one.
type Api = (&'static str, &'static str);
const WITH_KEY: Api = (BASE_URL, "https://generativelanguage.googleapis.com");
const WITH_ACCOUNT: Api = ("CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com");

pub struct Gemini;

impl Agent for Gemini {
    fn no_calls(&self) -> &'static [&'static str] {
        &["extensions", "hooks", "mcp", "skills"]
    }

    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        let config = Config::load(line);
        ensure!(!config.is_sandboxed(), Direct("Gemini CLI runs in a sandbox".into()));
        let (variable, usual) = config.api()?;
        let named = chosen.gemini.as_deref().or(line.var(variable));
        let saved = config.saved_var(variable).filter(|_| named.is_none());
        if let Some(((file, _), url)) = config.env_file.as_ref().zip(saved) {
            let is_own = [config.home.join(".env"), config.home.join(".gemini/.env")].contains(file);
            ensure!(is_own, projects_upstream(file, variable, url, "--gemini"));
        }
        Ok(Upstreams { gemini: Some(named.or(saved).unwrap_or(usual).to_owned()), ..Upstreams::default() })
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let config = Config::load(line);
        let (variable, _) = config.api()?;
        // With no login selected and nobody to ask, it would take a base URL for a kind of login, and refuse it.
        let is_headless = line.has(&["-p", "--prompt"]) || !std::io::stdin().is_terminal() || link.asked.run.is_some();
        if variable == BASE_URL && is_headless && config.get(SELECTED_LOGIN).is_none() {
            line.set_var("GEMINI_CLI_AUTH_OVERRIDE", KEY_LOGIN);
        }
        line.set_var(variable, &link.gateway.url);
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let config = Config::load(line);
        let named = line.value(&MODEL).or(config.var("GEMINI_MODEL")).or_else(|| config.get("/model/name")?.as_str());
        Some(named.unwrap_or("auto").into())
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        let has_mode = Config::load(line).get("/general/defaultApprovalMode").is_some();
        if !has_mode && !line.has(&["--approval-mode", "--yolo", "-y"]) {
            line.prepend(["--approval-mode=auto_edit"]);
        }
        if let Some(model) = model {
            line.remove(&MODEL);
            line.prepend([format!("--model={}", model.strip_prefix("google/").unwrap_or(model))]);
        }
    }
}

/// What Gemini CLI reads as it starts.
struct Config<'a> {
    line: &'a Invocation,
    home: PathBuf,
    /// The strongest first.
    settings: Vec<Value>,
    /// The nearest one, with its text. The environment beats it.
    env_file: Option<(PathBuf, String)>,
}

impl<'a> Config<'a> {
    fn load(line: &'a Invocation) -> Self {
        let home = line.folder("GEMINI_CLI_HOME", "");
        let system = Path::new(line.var("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM));
        let [project, user] = [&line.dir, &home].map(|dir| dir.join(".gemini/settings.json"));
        let files = [system.to_owned(), project, user, system.with_file_name("system-defaults.json")];
        let settings = files.iter().filter_map(|file| json5::from_str(&read(file)?).ok()).collect();
        let folders = line.dir.ancestors().chain([home.as_path()]);
        let env_file = folders
            .flat_map(|dir| [".gemini/.env", ".env"].map(|name| dir.join(name)))
            .find_map(|file| read(&file).map(|text| (file, text)));
        Self { line, home, settings, env_file }
    }

    fn get(&self, pointer: &str) -> Option<&Value> {
        self.settings.iter().find_map(|layer| layer.pointer(pointer))
    }

    fn var(&self, name: &str) -> Option<&str> {
        self.line.var(name).or_else(|| self.saved_var(name))
    }

    fn saved_var(&self, name: &str) -> Option<&str> {
        let value = self.env_file.as_ref()?.1.lines().rev().find_map(|entry| {
            let (key, value) = entry.split_once('=')?;
            (key.trim().trim_start_matches("export ").trim_start() == name).then_some(value)
        });
        Some(value?.split('#').next()?.trim().trim_matches(['"', '\'', '`'])).filter(|value| !value.is_empty())
    }

    fn api(&self) -> Result<Api> {
        let is_true = |name| self.var(name) == Some("true");
        match self.get(SELECTED_LOGIN).and_then(Value::as_str) {
            Some(KEY_LOGIN | "gateway") => Ok(WITH_KEY),
            Some("oauth-personal" | "compute-default-credentials") => Ok(WITH_ACCOUNT),
            Some(other) => bail!(Direct(format!("Gemini CLI logs in through {other:?}"))),
            None if is_true("GOOGLE_GENAI_USE_GCA") => Ok(WITH_ACCOUNT),
            None if is_true("GOOGLE_GENAI_USE_VERTEXAI") => bail!(Direct("Gemini CLI uses Vertex AI".into())),
            None if self.var("GEMINI_API_KEY").or(self.var(BASE_URL)).is_some() => Ok(WITH_KEY),
            None => bail!(Direct("Gemini CLI is not logged in yet".into())),
        }
    }

    /// In a container, loopback is not this machine's.
    fn is_sandboxed(&self) -> bool {
        let set = self.get("/tools/sandbox").map(|sandbox| sandbox.get("enabled").unwrap_or(sandbox));
        match self.var("GEMINI_SANDBOX") {
            Some(value) => !["0", "false"].contains(&value),
            None => self.line.has(&["-s", "--sandbox"]) || set.is_some_and(|set| *set == true || set.is_string()),
        }
    }
}
