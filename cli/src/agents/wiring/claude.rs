//! Claude Code.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use super::claude_hosts::Host;
use super::claude_settings::{self, Owner, Settings};
use super::{Agent, Invocation, Link, Route, Upstreams, projects_upstream};

/// Routing's ceiling when the user chose no model. The real default depends on the plan, so a unit that is routed to
/// this one is left on the default.
const STRONGEST_DEFAULT: &str = "opus";

/// Variables that select a login whose requests are signed, or sent somewhere other than the base URL.
const FOREIGN_LOGINS: [(&str, &str); 6] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude on AWS"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Claude on Google Cloud"),
    ("CLAUDE_CODE_USE_GATEWAY", "an enterprise gateway"),
    ("ANTHROPIC_UNIX_SOCKET", "a Unix socket"),
    ("CLAUDE_CODE_CLIENT_CERT", "a client certificate"),
];
const ELSEWHERE: [&str; 5] = ["--bg", "--background", "--cloud", "--desktop", "--environment"];
const NO_CALLS: [&str; 9] =
    ["auth", "doctor", "install", "mcp", "plugin", "plugins", "setup-token", "update", "upgrade"];

pub struct Claude;

impl Agent for Claude {
    fn no_calls(&self) -> &'static [&'static str] {
        &NO_CALLS
    }

    fn route(&self, line: &Invocation, chosen: &Upstreams) -> Result<Route> {
        if let Some(flag) = line.find(&ELSEWHERE) {
            return Ok(Route::Direct(format!("with {flag} the session runs outside this command")));
        }
        let settings = Settings::load(line)?;
        if let Some((name, login)) = foreign_login(line, &settings) {
            return Ok(Route::Direct(format!("Claude Code logs in through {login} ({name})")));
        }
        // The daemon would not use it, and Claude Code would send it the gateway's traffic.
        let proxy = |name: &&str| settings.var(line, name).is_some() && line.var(name).is_none();
        if let Some(name) = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].into_iter().find(proxy) {
            return Ok(Route::Direct(format!("Claude Code's settings have {name}, but the environment does not")));
        }
        let host = Host::of(line, &settings);
        for name in host.variables() {
            let value = settings.var(line, name);
            match settings.source(name).map(|layer| (layer.owner, &layer.path)) {
                Some((Owner::Managed, path)) => return Ok(Route::Direct(format!("{} fixes {name}", path.display()))),
                Some((Owner::Project, path))
                    if chosen.anthropic.is_none() && value != users_own(line, &settings, name) =>
                {
                    return Err(projects_upstream(path, name, &value.unwrap_or_default(), "--anthropic"));
                }
                _ => {}
            }
        }
        Ok(match host.upstream(line, &settings, chosen.anthropic.clone()) {
            Ok(anthropic) => Route::Gateway(Upstreams { anthropic, ..Upstreams::default() }),
            Err(why) => Route::Direct(why),
        })
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        let settings = Settings::load(line)?;
        let names = Host::of(line, &settings).variables();
        let values = || names.iter().zip([link.url, ""]);
        values().for_each(|(name, value)| line.set_var(name, value));
        if names.iter().any(|name| settings.source(name).is_some()) {
            // Settings beat the environment. A file keeps the URL and the user's secrets out of the process list.
            let mut own = claude_settings::movable(line)?;
            values().for_each(|(name, value)| own["env"][name] = value.into());
            line.remove(&["--settings"]);
            line.prepend([OsString::from("--settings"), link.write("settings.json", &own.to_string())?.into()]);
        }
        // Behind a custom base URL it may stop deferring tools, which adds their definitions to every call.
        if link.reaches_anthropic && line.var("ENABLE_TOOL_SEARCH").is_none() {
            line.set_var("ENABLE_TOOL_SEARCH", "true");
        }
        line.set_var("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1");

        if !link.observe {
            // It expands `${…}` in this configuration, once, so paths go in as variables.
            let args = ["-C", "${FORGE_RUN_DIR}", "mcp"];
            let server = json!({"command": "${FORGE_RUN_FORGECTL}", "args": args, "alwaysLoad": true});
            // Joined by `=`, these lists do not swallow the user's prompt.
            let config = format!("--mcp-config={}", json!({"mcpServers": {"forge": server}}));
            line.prepend([config.as_str(), "--allowedTools=mcp__forge__recall"]);
        }
        Ok(())
    }

    fn own_var(&self, line: &Invocation, name: &str) -> Option<String> {
        users_own(line, &Settings::load(line).ok()?, name)
    }

    fn model(&self, line: &Invocation) -> Option<String> {
        let settings = Settings::load(line).ok()?;
        let at_anthropic = foreign_login(line, &settings).is_none() && Host::of(line, &settings) == Host::Anthropic;
        let assumed = || at_anthropic.then(|| STRONGEST_DEFAULT.into());
        let model = chosen_model(line, &settings).or_else(assumed)?;
        let alias = if model == "opusplan" { "opus".into() } else { model };
        // The user may have pointed an alias at another model.
        settings.var(line, &format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase())).or(Some(alias))
    }

    fn make_headless(&self, line: &mut Invocation, model: Option<&str>) {
        let has_mode = line.has(&["--permission-mode", "--dangerously-skip-permissions"])
            || Settings::load(line).is_ok_and(|settings| settings.text("/permissions/defaultMode").is_some());
        if !has_mode {
            line.prepend(["--permission-mode=acceptEdits"]);
        }
        let on_default = Settings::load(line).is_ok_and(|settings| chosen_model(line, &settings).is_none());
        if let Some(model) = model.filter(|model| !(on_default && *model == STRONGEST_DEFAULT)) {
            line.remove(&["--model"]);
            line.prepend([format!("--model={model}")]);
        }
        if !line.has(&["-p", "--print"]) {
            line.prepend(["--print"]);
        }
    }
}

fn chosen_model(line: &Invocation, settings: &Settings) -> Option<String> {
    let model = line.value(&["--model"]).map(Into::into).or_else(|| settings.var(line, "ANTHROPIC_MODEL"));
    model.or_else(|| settings.text("/model").map(Into::into)).filter(|model| model != "default")
}

fn foreign_login(line: &Invocation, settings: &Settings) -> Option<(&'static str, &'static str)> {
    FOREIGN_LOGINS.into_iter().find(|(name, _)| settings.is_on(line, name))
}

/// The value that would hold without the project's files.
fn users_own(line: &Invocation, settings: &Settings, name: &str) -> Option<String> {
    let own = settings.layers.iter().rev().filter(|layer| layer.owner != Owner::Project);
    own.filter_map(|layer| layer.var(name)).chain(line.var(name).map(Into::into)).next()
}
