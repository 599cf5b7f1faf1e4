//! Claude Code.

use std::ffi::OsString;

use anyhow::Result;

use super::claude_hosts::Host;
use super::claude_settings::{self, Owner, Settings};
use super::{Agent, Invocation, Link, Route, Upstreams, claude_plugin, projects_upstream};
use crate::agents::say;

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
        if let Some(path) = settings.managed("allowedProviders") {
            return Ok(Route::Direct(format!("{} limits where Claude Code may send its calls", path.display())));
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
        let host = Host::of(line, &settings);
        let has_policy = line.folder("CLAUDE_CONFIG_DIR", ".claude").join("remote-settings.json").exists();
        if has_policy || host == Host::Anthropic && settings.var(line, "ANTHROPIC_BASE_URL").is_none() {
            say(
                "behind the gateway Claude Code does not fetch an organisation's remote policy, and has no Remote Control",
            );
        }
        let mut ours: Vec<_> = host.variables().iter().copied().zip([link.url, ""]).collect();
        ours.extend([
            ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1"),
            ("FORGE_SESSION", link.session),
            ("FORGE_RUN_DIR", link.dir),
            ("FORGE_RUN_OBSERVE", if link.observe { "1" } else { "" }),
        ]);
        // Behind a base URL it may stop deferring tools, and streams a tool's input only when it is whole.
        let restored = [("ENABLE_TOOL_SEARCH", "true"), ("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1")];
        ours.extend(
            restored.into_iter().filter(|(name, _)| link.reaches_anthropic && settings.var(line, name).is_none()),
        );

        // Settings beat the environment, and go along to the background. A file keeps the URL and the user's secrets out
        // of the process list.
        let mut own = claude_settings::movable(line)?;
        for (name, value) in ours {
            line.set_var(name, value);
            own["env"][name] = value.into();
        }
        line.remove(&["--settings"]);
        line.prepend([OsString::from("--settings"), link.write("settings.json", &own.to_string())?.into()]);

        match settings.forbids_plugins() {
            _ if link.observe => {}
            Some(path) => say(format_args!(
                "{} forbids --plugin-dir, so recall, notes and timed compaction need `forgectl setup`",
                path.display()
            )),
            // It takes the place of an installed plugin of the same name.
            None => {
                for (path, content) in claude_plugin::files(link.forgectl.as_ref()) {
                    link.write(&format!("plugin/{path}"), &content)?;
                }
                line.prepend([OsString::from("--plugin-dir"), link.scratch.join("plugin").into()]);
            }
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
