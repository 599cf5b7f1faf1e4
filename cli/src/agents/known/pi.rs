//! pi.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::{Agent, EFFORTS, Invocation, Link, Upstreams, read_json, warn_of_foreign_provider, with_provider};
use crate::agents::plugins;
use crate::agents::setup::{Draft, Need};

const TOOLS: [&str; 2] = ["-t", "--tools"];

pub fn folder(line: &Invocation) -> PathBuf {
    line.folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

pub fn needs(draft: &Draft) -> Vec<Need> {
    Need::script("pi", &folder(&draft.user).join("extensions"))
}

pub struct Pi;

impl Agent for Pi {
    fn no_calls(&self) -> &'static [&'static str] {
        &["config", "install", "list", "remove", "uninstall"]
    }

    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        let provider = line.value(&["--provider"]).map(|provider| format!("{provider}/"));
        warn_of_foreign_provider(provider.or_else(|| self.model(line)).as_deref(), &["mistral"]);
        Ok(chosen.clone())
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        // The user's list of tools would shut out the extension's.
        if let Some(tools) = line.value(&TOOLS).map(|tools| format!("{tools},forge_recall")) {
            line.insert_after(&TOOLS, ["--tools".into(), tools]);
        }
        let extension = plugins::lend_script(line, link)?;
        line.prepend([OsString::from("--extension"), extension.into()]);
        Ok(())
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let (provider, model) = match line.value(&["--model"]) {
            Some(model) => (line.value(&["--provider"]).map(Into::into), model.into()),
            None => (setting(line, "defaultProvider"), setting(line, "defaultModel")?),
        };
        Some(provider.map_or_else(|| model.clone(), |provider| format!("{provider}/{model}")))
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

    fn given_effort(&self, line: &Invocation) -> Option<String> {
        let suffix = line.value(&["--model"]).and_then(|model| model.rsplit_once(':')).map(|(_, level)| level);
        line.value(&["--thinking"]).or(suffix.filter(|level| EFFORTS.contains(level))).map(Into::into)
    }

    fn saved_effort(&self, line: &Invocation) -> Option<String> {
        setting(line, "defaultThinkingLevel")
    }

    fn set_effort(&self, line: &mut Invocation, level: &str) {
        line.replace("--thinking", level);
    }
}

/// The project's, else the user's.
fn setting(line: &Invocation, key: &str) -> Option<String> {
    let folders = [line.dir.join(".pi"), folder(line)];
    folders.iter().find_map(|dir| read_json(&dir.join("settings.json"))?[key].as_str().map(Into::into))
}
