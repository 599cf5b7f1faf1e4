//! What `setup` gives Claude Code: a plugin, read in place from a marketplace of its own, and the status line.

use anyhow::Result;
use serde_json::{Value, json};

use super::folder;
use super::settings::{Owner, Settings};
use crate::agents::setup::{self, Draft, Edit, FORGECTL, Need, PLUGIN, Way, json};
use crate::agents::{Invocation, plugins, quote};

pub const WITHOUT_MOD: &str = "it has no keep-alives, routing or compaction by price";
const COMMAND: [&str; 2] = ["statusLine", "command"];

/// Writing the settings is what `claude plugin install` does, without its wait for the network.
pub fn needs(draft: &Draft) -> Vec<Need> {
    let (settings, plugin) = (folder(&draft.user).join("settings.json"), draft.folder.join("claude"));
    let file = |(name, content)| Need::file(plugin.join(name), "Claude Code's plugin", content);
    let mut needs: Vec<_> = plugins::claude(&draft.folder.join("forgectl")).into_iter().map(file).collect();
    let source = json!({"source": {"source": "directory", "path": plugin}});
    needs.push(Need::edit(&settings, PLUGIN, Edit::setting(&["extraKnownMarketplaces", "forge"], source)));
    needs.push(Need::edit(&settings, PLUGIN, Edit::setting(&["enabledPlugins", "forge@forge"], true)));
    let command = json::get(&draft.text(&settings), &COMMAND).ok().flatten();
    let line = status_line(command.as_ref().and_then(Value::as_str));
    needs.extend(line.map(|edit| Need::edit(&settings, "the status line", edit)));
    needs
}

/// Where Forge is missing, the user's own line still shows.
fn status_line(command: Option<&str>) -> Option<Edit> {
    let alone = format!("{FORGECTL} statusline 2>/dev/null || true");
    let joined = format!(r#"; {FORGECTL} statusline --after "$own" 2>/dev/null || eval "$own""#);
    let Some(command) = command.filter(|command| *command != alone) else {
        return Some(Edit::setting(&COMMAND[..1], json!({"type": "command", "command": alone})));
    };
    let own = match command.strip_prefix("own='").and_then(|rest| rest.strip_suffix(&format!("'{joined}"))) {
        Some(quoted) => quoted.replace(r"'\''", "'"),
        // The user has put Forge into their line themselves.
        None if command.contains("forgectl") => return None,
        None => command.to_owned(),
    };
    let value = format!("own={}{joined}", quote(&own)).into();
    Some(Edit::Setting { path: COMMAND.map(Into::into).into(), value, over: Some(own.into()) })
}

/// What the user's and the organisation's settings leave of the plugin.
pub fn way(user: &Invocation) -> Result<(Way, Vec<String>)> {
    let settings = Settings::load(user)?;
    let shuts_out = |key, ours| !settings.get(key).is_null() && !settings.get(key).to_string().contains(ours);
    let stop = settings
        .stops_plugins()
        .or(shuts_out("/strictKnownMarketplaces", setup::FOLDER).then_some("strictKnownMarketplaces"))
        .or((settings.get("/enabledPlugins/forge@forge") == false).then_some("enabledPlugins"));
    if let Some(key) = stop {
        let why = format!("no ceiling or lever applies, since `{key}` keeps the plugin out");
        return Ok((Way::Transcripts, vec![why]));
    }
    if settings.stops_mods() {
        return Ok((Way::Hooks, vec![format!("{WITHOUT_MOD}, since `allowManagedModsOnly` keeps the mod out")]));
    }
    let mut missing = Vec::new();
    if let Some(managed) = settings.layers.iter().find(|layer| layer.owner == Owner::Managed) {
        let file = managed.path.display();
        missing.push(format!("at a ceiling `claude -p` stops with status 0, since {file} puts mods under a guard"));
    }
    if shuts_out("/allowedMcpServers", "forge") {
        missing.push("it has no recall tool, since `allowedMcpServers` lacks it; `forgectl recall` works".into());
    }
    Ok((Way::Plugin, missing))
}
