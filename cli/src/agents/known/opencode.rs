//! opencode.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{Agent, Direct, Invocation, Link, MODEL, Upstreams, read, warn_of_foreign_provider, with_provider};
use crate::agents::plugins;
use crate::agents::setup::{Draft, MARK, Need};

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";

pub fn folder(line: &Invocation) -> PathBuf {
    line.folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

/// Before it loads any plugin it waits for a package from npm. Offline, the retries would hold each start for a minute.
pub fn needs(draft: &Draft) -> Vec<Need> {
    let folder = folder(&draft.user);
    let mut needs = Need::script("opencode", &folder.join("plugins"));
    // npm reads `.npmrc` only beside the nearest `node_modules`.
    let files = [(".npmrc", ".npmrc", "fetch-retries=0\n"), ("node_modules", "node_modules/.forge", "")];
    for (taken, name, text) in files {
        let (file, ours) = (folder.join(name), format!("# {MARK}\n{text}"));
        if !folder.join(taken).exists() || draft.text(&file) == ours {
            needs.push(Need::file(file, "a quick start when offline", ours));
        }
    }
    needs
}

pub struct Opencode;

impl Agent for Opencode {
    fn no_calls(&self) -> &'static [&'static str] {
        &[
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
        ]
    }

    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        let attaches = line.starts_with(&["attach"]) || line.has(&["--attach"]);
        ensure!(!attaches, Direct("an opencode server that is already running makes the calls".into()));
        let is_pure = line.has(&["--pure"]) || matches!(line.var("OPENCODE_PURE"), Some("1" | "true"));
        ensure!(!is_pure, Direct("in pure mode opencode does not load Forge's plugin".into()));
        warn_of_foreign_provider(self.model(line).as_deref(), &["cohere", "gitlab", "vercel"]);
        Ok(chosen.clone())
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let plugin = plugins::lend_script(line, link)?;
        let mut config: Map<String, Value> =
            json5::from_str(line.var(CONTENT).unwrap_or("{}")).with_context(|| format!("{CONTENT} is not valid"))?;
        let listed = config.entry("plugin").or_insert(Value::Array(Vec::new())).as_array_mut();
        listed.with_context(|| format!("`plugin` in {CONTENT} is not a list"))?.push(plugin.to_string_lossy().into());
        line.set_var(CONTENT, Value::from(config).to_string());
        // The gateway reads HTTP only.
        line.set_var("OPENCODE_EXPERIMENTAL_WEBSOCKETS", "false");
        // For the same quick start as `needs` gives. The plugin unsets this again.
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
        let named = line.var("OPENCODE_CONFIG").map(|path| line.dir.join(path));
        let files = project.flat_map(both).chain(named).chain(both(folder(line)));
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

    fn given_effort(&self, line: &Invocation) -> Option<String> {
        line.value(&["--variant"]).map(Into::into)
    }

    fn set_effort(&self, line: &mut Invocation, level: &str) {
        line.replace("--variant", level);
    }
}
