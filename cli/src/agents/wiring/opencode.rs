//! opencode.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::{Agent, Invocation, Link, Route, Upstreams, read, scripts, warn_of_foreign_provider, with_provider};

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const MODEL: [&str; 2] = ["-m", "--model"];
const NO_CALLS: [&str; 12] = [
    "auth",
    "completion",
    "debug",
    "export",
    "import",
    "mcp",
    "models",
    "providers",
    "session",
    "stats",
    "uninstall",
    "upgrade",
];

pub struct Opencode;

impl Agent for Opencode {
    fn no_calls(&self) -> &'static [&'static str] {
        &NO_CALLS
    }

    fn route(&self, line: &Invocation, chosen: &Upstreams) -> Result<Route> {
        if line.starts_with(&["attach"]) || line.has(&["--attach"]) {
            return Ok(Route::Direct("an opencode server that is already running makes the calls".into()));
        }
        if line.has(&["--pure"]) || line.var("OPENCODE_PURE").is_some_and(|value| matches!(value, "1" | "true")) {
            return Ok(Route::Direct("in pure mode opencode does not load Forge's plugin".into()));
        }
        warn_of_foreign_provider(self.model(line).as_deref(), &["cohere", "gitlab", "vercel"]);
        Ok(Route::Gateway(chosen.clone()))
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let plugin = scripts::lend(line, link, scripts::OPENCODE)?;
        load(line, &plugin)?;
        // The gateway reads HTTP only.
        line.set_var("OPENCODE_EXPERIMENTAL_WEBSOCKETS", "false");
        // Any plugin makes opencode wait for an npm install, whose retries take over a minute offline. The plugin
        // unsets this again.
        if line.var("npm_config_fetch_retries").is_none() {
            line.set_var("npm_config_fetch_retries", "0");
            line.set_var("FORGE_RUN_UNSET", "npm_config_fetch_retries");
        }
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let both = |dir: PathBuf| [dir.join("opencode.jsonc"), dir.join("opencode.json")];
        let depth = line.dir.ancestors().position(|dir| dir.join(".git").exists()).map_or(usize::MAX, |at| at + 1);
        let project = line.dir.ancestors().take(depth).flat_map(|dir| [dir.join(".opencode"), dir.to_owned()]);
        let files = project
            .flat_map(both)
            .chain(line.var("OPENCODE_CONFIG").map(|path| line.dir.join(path)))
            .chain(both(line.folder("XDG_CONFIG_HOME", ".config").join("opencode")));
        let mut configs = line.var(CONTENT).map(Into::into).into_iter().chain(files.filter_map(|path| read(&path)));
        let model_of = |text: String| json5::from_str::<Value>(&text).ok()?["model"].as_str().map(Into::into);
        line.value(&MODEL).map(Into::into).or_else(|| configs.find_map(model_of))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        if !line.starts_with(&["run"]) {
            line.prepend(["run"]);
        }
        if let Some(model) = model.map(|model| with_provider(model, self.model(line).as_deref())) {
            line.remove(&MODEL);
            line.append([format!("--model={model}")]);
        }
    }
}

fn load(line: &mut Invocation, plugin: &Path) -> Result<()> {
    let mut config: Map<String, Value> =
        json5::from_str(line.var(CONTENT).unwrap_or("{}")).with_context(|| format!("{CONTENT} is not valid"))?;
    let listed = config.entry("plugin").or_insert(Value::Array(Vec::new())).as_array_mut();
    listed.with_context(|| format!("`plugin` in {CONTENT} is not a list"))?.push(plugin.to_string_lossy().into());
    line.set_var(CONTENT, Value::from(config).to_string());
    Ok(())
}
