//! Claude Code: a plugin, read in place from a marketplace of its own, and the status line.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::edit::Edit;
use super::files::PRIVATE;
use super::json;
use super::standing::Way;
use super::survey::{FOLDER, Survey};
use crate::agents::invocation::Invocation;
use crate::agents::quote;
use crate::agents::wiring::claude_plugin;
use crate::agents::wiring::claude_settings::{Owner, Settings};

pub const PLUGIN: &str = "the plugin";
pub const WITHOUT_MOD: &str = "it has no keep-alives, routing or compaction by price";
const COMMAND: [&str; 2] = ["statusLine", "command"];

/// Writing the settings is what `claude plugin install` does, without its wait for the network.
pub fn needs(survey: &mut Survey<'_>, folder: &Path) -> Result<()> {
    let (settings, plugin) = (folder.join("settings.json"), survey.folder.join("claude"));
    for (name, content) in claude_plugin::files(&survey.folder.join("forgectl")) {
        survey.file(plugin.join(name), "Claude Code's plugin", content, PRIVATE);
    }
    let source = json!({"source": {"source": "directory", "path": plugin}});
    survey.edit(&settings, PLUGIN, Edit::setting(&["extraKnownMarketplaces", "forge"], source));
    survey.edit(&settings, PLUGIN, Edit::setting(&["enabledPlugins", "forge@forge"], true));
    let command = json::get(&survey.draft.text(&settings), &COMMAND).ok().flatten();
    if let Some(edit) = status_line(command.as_ref().and_then(Value::as_str)) {
        survey.edit(&settings, "the status line", edit);
    }
    Ok(())
}

/// Where Forge is missing, the user's own line still shows.
fn status_line(command: Option<&str>) -> Option<Edit> {
    let alone = format!("{} statusline 2>/dev/null || true", Survey::forgectl());
    let joined = format!(r#"; {} statusline --after "$own" 2>/dev/null || eval "$own""#, Survey::forgectl());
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
    let is_on = |key: &str| settings.get(key) == Some(&Value::Bool(true));
    let shuts_out = |key: &str, ours: &str| settings.get(key).is_some_and(|list| !list.to_string().contains(ours));
    let unloaded = ["disableAllHooks", "allowManagedHooksOnly"].into_iter().find(|key| is_on(key));
    let unloaded = unloaded
        .or(Some("strictKnownMarketplaces").filter(|key| shuts_out(key, FOLDER)))
        .or(["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].into_iter().find(|name| settings.is_on(user, name)))
        .or(Some("enabledPlugins").filter(|key| settings.get(key).is_some_and(|all| all["forge@forge"] == false)));
    if let Some(key) = unloaded {
        return Ok((
            Way::Transcripts,
            vec![format!("no ceiling or lever applies, since `{key}` keeps the plugin out")],
        ));
    }
    if is_on("allowManagedModsOnly") {
        return Ok((Way::Hooks, vec![format!("{WITHOUT_MOD}, since `allowManagedModsOnly` keeps the mod out")]));
    }
    let mut missing = Vec::new();
    if let Some(managed) = settings.layers.iter().find(|layer| layer.owner == Owner::Managed) {
        let file = managed.path.display();
        missing.push(format!("at a ceiling `claude -p` stops with status 0, since {file} puts mods under a guard"));
    }
    if shuts_out("allowedMcpServers", "forge") {
        missing.push("it has no recall tool, since `allowedMcpServers` lacks it; `forgectl recall` works".into());
    }
    Ok((Way::Plugin, missing))
}
