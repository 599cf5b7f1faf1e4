//! One launch, with each agent's own means of being extended.

use std::ffi::OsString;

use anyhow::Result;
use forge_api::Channel;
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;

use crate::agents::wiring::{Invocation, Kind, Link, codex};

/// Claude Code's plugin, below the launch's temporary folder.
const PLUGIN: &str = "plugin";

/// Hooks and scripts find their way back by `FORGE_RUN_FORGECTL`, `FORGE_RUN_DIR` and `FORGE_SESSION`.
pub struct Kit<'a> {
    pub agent: Kind,
    pub line: &'a mut Invocation,
    pub link: &'a Link<'a>,
    pub daemon: Channel,
    /// They end when the agent does.
    pub tasks: JoinSet<()>,
    hooks: Map<String, Value>,
    modules: Vec<String>,
}

impl<'a> Kit<'a> {
    pub fn new(line: &'a mut Invocation, link: &'a Link<'a>, daemon: Channel) -> Self {
        Self {
            agent: Kind::of(line),
            line,
            link,
            daemon,
            tasks: JoinSet::new(),
            hooks: Map::new(),
            modules: Vec::new(),
        }
    }

    /// Has Claude Code run `forgectl ARGUMENTS` at an event. A shell reads the arguments, so they are constants.
    pub fn hook(&mut self, event: &str, matcher: Option<&str>, arguments: &'static str) {
        let command = format!(r#""$FORGE_RUN_FORGECTL" -C "$FORGE_RUN_DIR" {arguments}"#);
        let group = json!({"matcher": matcher.unwrap_or_default(), "hooks": [{"type": "command", "command": command}]});
        if let Value::Array(groups) = self.hooks.entry(event).or_insert(json!([])) {
            groups.push(group);
        }
    }

    /// Any other file of Claude Code's plugin, such as `commands/rate.md`.
    pub fn plugin_file(&self, path: &str, content: &str) -> Result<()> {
        self.link.write(&format!("{PLUGIN}/{path}"), content).map(drop)
    }

    /// Loads TypeScript as a module of Claude Code's plugin.
    pub fn script(&mut self, name: &str, source: &str) -> Result<()> {
        self.modules.push(format!("./{name}"));
        self.plugin_file(&format!("hooks/{name}"), source)
    }

    /// Gives Codex `-c KEY=VALUE`, which beats the user's own.
    pub fn codex_setting(&mut self, key: &str, value: impl Into<toml::Value>) {
        codex::set(self.line, key, &value.into());
    }

    /// Gives Claude Code its plugin, if anything went into it.
    pub(super) fn close(&mut self) -> Result<()> {
        let folder = self.link.scratch.join(PLUGIN);
        if self.agent != Kind::Claude || (self.hooks.is_empty() && !folder.exists()) {
            return Ok(());
        }
        let mut hooks = json!({"hooks": self.hooks});
        if !self.modules.is_empty() {
            hooks["modules"] = json!(self.modules);
        }
        self.plugin_file("hooks/hooks.json", &hooks.to_string())?;
        self.plugin_file(".claude-plugin/plugin.json", &json!({"name": "forge"}).to_string())?;
        self.line.prepend([OsString::from("--plugin-dir"), folder.into()]);
        Ok(())
    }
}
