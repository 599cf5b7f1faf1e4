//! pi.

use std::ffi::OsString;

use anyhow::Result;

use super::{Agent, Invocation, Link, Route, Upstreams, read_json, scripts, warn_of_foreign_provider, with_provider};

const NO_CALLS: [&str; 6] = ["config", "install", "list", "remove", "uninstall", "update"];
const TOOLS: [&str; 2] = ["-t", "--tools"];

pub struct Pi;

impl Agent for Pi {
    fn no_calls(&self) -> &'static [&'static str] {
        &NO_CALLS
    }

    fn route(&self, line: &Invocation, chosen: &Upstreams) -> Result<Route> {
        let provider = line.value(&["--provider"]).map(|provider| format!("{provider}/"));
        warn_of_foreign_provider(provider.or_else(|| self.model(line)).as_deref(), &["mistral"]);
        Ok(Route::Gateway(chosen.clone()))
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        // The user's list of tools would shut out the extension's.
        if let Some(tools) = line.value(&TOOLS).map(|tools| format!("{tools},forge_recall")) {
            line.insert_after(&TOOLS, ["--tools".into(), tools]);
        }
        let extension = scripts::lend(line, link, scripts::PI)?;
        line.prepend([OsString::from("--extension"), extension.into()]);
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let files = settings(line);
        let setting = |key: &str| files.iter().find_map(|file| file[key].as_str());
        let (provider, model) = match line.value(&["--model"]) {
            Some(model) => (line.value(&["--provider"]), model),
            None => (setting("defaultProvider"), setting("defaultModel")?),
        };
        Some(provider.map_or_else(|| model.to_owned(), |provider| format!("{provider}/{model}")))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        if let Some(model) = model.map(|model| with_provider(model, self.model(line).as_deref())) {
            line.remove(&["--model", "--provider"]);
            line.prepend(["--model", &model]);
        }
        if !line.has(&["-p", "--print"]) {
            line.append(["--print"]);
        }
    }
}

/// The project's, and then the user's.
pub fn settings(line: &Invocation) -> Vec<serde_json::Value> {
    let folders = [line.dir.join(".pi"), line.folder("PI_CODING_AGENT_DIR", ".pi/agent")];
    folders.iter().filter_map(|dir| read_json(&dir.join("settings.json"))).collect()
}
