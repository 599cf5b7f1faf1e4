//! Claude Code.

mod hosts;
pub mod install;
mod settings;

use std::ffi::OsString;

use self::hosts::Host;
use self::settings::{Layer, Owner, Settings};
use super::{Agent, Direct, Invocation, Link, Upstreams, projects_upstream};
use crate::agents::{plugins, say};
use crate::prelude::*;

/// Routing's ceiling when the user chose no model. The real default depends on the plan, so a unit that is routed to
/// this one is left on the default.
const STRONGEST_DEFAULT: &str = "opus";
/// In the settings, it beats anything on the command line.
const EFFORT: &str = "CLAUDE_CODE_EFFORT_LEVEL";

/// Variables that select a login whose requests are signed, or sent somewhere other than the base URL.
const FOREIGN_LOGINS: [(&str, &str); 6] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude on AWS"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Claude on Google Cloud"),
    ("CLAUDE_CODE_USE_GATEWAY", "an enterprise gateway"),
    ("ANTHROPIC_UNIX_SOCKET", "a Unix socket"),
    ("CLAUDE_CODE_CLIENT_CERT", "a client certificate"),
];

pub fn folder(line: &Invocation) -> PathBuf {
    line.folder("CLAUDE_CONFIG_DIR", ".claude")
}

pub struct Claude;

impl Agent for Claude {
    fn no_calls(&self) -> &'static [&'static str] {
        &["auth", "doctor", "install", "mcp", "plugin", "plugins", "setup-token", "upgrade"]
    }

    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        if let Some(flag) = line.find(&["--bg", "--background", "--cloud", "--desktop", "--environment"]) {
            bail!(Direct(format!("with {flag} the session runs outside this command")));
        }
        let settings = Settings::load(line)?;
        for (name, login) in FOREIGN_LOGINS {
            ensure!(!settings.is_on(name), Direct(format!("Claude Code logs in through {login} ({name})")));
        }
        if let Some(path) = settings.managed("allowedProviders") {
            bail!(Direct(format!("{} limits where Claude Code may send its calls", path.display())));
        }
        // The daemon would not use it, and Claude Code would send it the gateway's traffic.
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            let is_hidden = settings.var(name).is_some() && line.var(name).is_none();
            ensure!(!is_hidden, Direct(format!("Claude Code's settings have {name}, but the environment does not")));
        }
        let host = Host::of(&settings);
        for name in host.variables() {
            let Some(Layer { owner, path, .. }) = settings.source(name) else { continue };
            let value = settings.var(name);
            ensure!(*owner != Owner::Managed, Direct(format!("{} fixes {name}", path.display())));
            let is_own = *owner == Owner::User || chosen.anthropic.is_some() || value == settings.own_var(name);
            ensure!(is_own, projects_upstream(path, name, &value.unwrap_or_default(), "--anthropic"));
        }
        Ok(Upstreams { anthropic: host.upstream(&settings, chosen.anthropic.clone())?, ..Upstreams::default() })
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let settings = Settings::load(line)?;
        let (host, has_policy) = (Host::of(&settings), folder(line).join("remote-settings.json").exists());
        if has_policy || host == Host::Anthropic && settings.var("ANTHROPIC_BASE_URL").is_none() {
            say(
                "behind the gateway Claude Code does not fetch an organisation's remote policy, and has no Remote Control",
            );
        }
        let mut ours: Vec<_> = host.variables().iter().copied().zip([&link.gateway.url, ""]).collect();
        ours.extend([
            ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1"),
            ("FORGE_SESSION", &link.cx.session),
            ("FORGE_RUN_DIR", &link.cx.dir),
            ("FORGE_RUN_OBSERVE", if link.asked.observe { "1" } else { "" }),
        ]);
        // Behind a base URL it may stop deferring tools, and streams a tool's input only when it is whole.
        let reaches_anthropic = link.gateway.anthropic.trim_end_matches('/') == "https://api.anthropic.com";
        let restored = [("ENABLE_TOOL_SEARCH", "true"), ("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1")];
        ours.extend(restored.into_iter().filter(|(name, _)| reaches_anthropic && settings.var(name).is_none()));

        // Settings beat the environment, and go along to the background. A file keeps the URL and the user's secrets out
        // of the process list.
        let mut own = settings::from_flag(line)?.unwrap_or_default();
        for (name, value) in ours {
            line.set_var(name, value);
            own["env"][name] = value.into();
        }
        line.remove(&["--settings"]);
        line.prepend([OsString::from("--settings"), link.write("settings.json", &own.to_string())?.into()]);

        match settings.forbids_lending() {
            _ if link.asked.observe => {}
            Some(path) => say(format_args!(
                "{} forbids --plugin-dir, so recall, notes and timed compaction need `forgectl setup`",
                path.display()
            )),
            // It takes the place of an installed plugin of the same name.
            None => {
                for (path, content) in plugins::claude(link.forgectl.as_ref()) {
                    link.write(&format!("plugin/{path}"), &content)?;
                }
                line.prepend([OsString::from("--plugin-dir"), link.scratch.path().join("plugin").into()]);
            }
        }
        Ok(())
    }

    fn own_var(&self, line: &Invocation, name: &str) -> Option<String> {
        Settings::load(line).ok()?.own_var(name)
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let settings = Settings::load(line).ok()?;
        let is_foreign = FOREIGN_LOGINS.iter().any(|(name, _)| settings.is_on(name));
        let assumed = (!is_foreign && Host::of(&settings) == Host::Anthropic).then(|| STRONGEST_DEFAULT.into());
        let model = chosen_model(&settings).or(assumed)?;
        let alias = if model == "opusplan" { "opus".into() } else { model };
        // The user may have pointed an alias at another model.
        settings.var(&format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase())).or(Some(alias))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        let Ok(settings) = Settings::load(line) else { return };
        let has_mode = line.has(&["--permission-mode", "--dangerously-skip-permissions"]);
        if !has_mode && settings.get("/permissions/defaultMode").is_null() {
            line.prepend(["--permission-mode=acceptEdits"]);
        }
        if let Some(model) = model.filter(|model| *model != STRONGEST_DEFAULT || chosen_model(&settings).is_some()) {
            line.remove(&["--model"]);
            line.prepend([format!("--model={model}")]);
        }
        if !line.has(&["-p", "--print"]) {
            line.prepend(["--print"]);
        }
    }

    fn given_effort(&self, line: &Invocation) -> Option<String> {
        line.value(&["--effort"]).map(Into::into)
    }

    fn saved_effort(&self, line: &Invocation) -> Option<String> {
        let (settings, model) = (Settings::load(line).ok()?, self.model(line)?);
        let of_layer = |Layer { json, path, .. }: &Layer| {
            let mut by_model = json["modelSettings"].as_object().into_iter().flatten();
            let for_model = by_model.find(|(name, _)| model.contains(*name)).map(|(_, set)| &set["effortLevel"]);
            // The newer models take no level that the user's own file sets for all.
            let for_all = (!path.starts_with(folder(line)) || model.contains("-4-")).then(|| &json["effortLevel"]);
            for_model.into_iter().chain(for_all).find_map(|level| level.as_str()).map(str::to_owned)
        };
        settings.var(EFFORT).or_else(|| settings.layers.iter().rev().find_map(of_layer))
    }

    fn fixes_effort(&self, line: &Invocation) -> bool {
        Settings::load(line).is_ok_and(|settings| settings.source(EFFORT).is_some())
    }

    fn set_effort(&self, line: &mut Invocation, level: &str) {
        if line.var(EFFORT).is_some() {
            line.set_var(EFFORT, level);
        }
        line.replace("--effort", level);
    }

    fn first_turn(&self, line: &Invocation) -> Option<ChooseTurnRequest> {
        let (settings, resumes) = (Settings::load(line).ok()?, line.has(&["--resume", "-r", "--continue", "-c"]));
        let has_plugin = settings.stops_plugins().is_none() && settings.forbids_lending().is_none();
        let has_mod = has_plugin && !settings.stops_mods() && !line.has(&["--bare", "--safe-mode", "--restricted"]);
        (!has_mod).then(|| ChooseTurnRequest { resumes, effort_keeps_cache: true, ..Default::default() })
    }
}

fn chosen_model(settings: &Settings) -> Option<String> {
    let model = settings.line.value(&["--model"]).map(Into::into).or_else(|| settings.var("ANTHROPIC_MODEL"));
    model.or_else(|| settings.get("/model").as_str().map(Into::into)).filter(|model| model != "default")
}
