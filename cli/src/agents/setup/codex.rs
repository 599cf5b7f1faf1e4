//! Codex: hooks, the recall tool and a threshold, all in its own settings.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::edit::Edit;
use super::files::Record;
use super::standing::Way;
use super::survey::{FOLDER, Survey};
use super::{json, toml};
use crate::agents::invocation::Invocation;
use crate::agents::wiring::threshold;

pub const TRUST: &str = "Codex runs Forge's hooks only once you trust them, as it asks at its next start or in /hooks. \
    Until then no ceiling holds in Codex, and it gets no notes after a compaction.";
pub const HOOKS: &str = "ceilings and notes";
/// Each with its name in Codex's record of trust, and its matcher.
const EVENTS: [(&str, &str, Option<&str>); 4] = [
    ("SessionStart", "session_start", Some("compact")),
    ("UserPromptSubmit", "user_prompt_submit", None),
    ("PreToolUse", "pre_tool_use", None),
    ("PreCompact", "pre_compact", None),
];
/// Codex would cut the notes short at a quarter of this.
const NOTES_TOKENS: u64 = 10_000;
const REQUIREMENTS: &str = "/etc/codex/requirements.toml";
/// Codex starts an MCP server with few variables.
const SERVER_VARS: [&str; 5] = ["FORGE", "FORGE_HOME", "FORGE_SESSION", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];
/// A server with no tools, for a machine that has these settings and no Forge. Codex would warn at each start there.
const NO_TOOLS: &str = concat!(
    r#"r='"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"forge","version":"0"}'; "#,
    r#"while read -r l; do case $l in *'"id":'*) l=${l#*'"id":'}; "#,
    r#"printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "${l%%[!0-9]*}" "$r"; r='"tools":[]';; esac; done"#,
);

pub fn needs(survey: &mut Survey<'_>, folder: &Path) -> Result<()> {
    let (config, hooks) = (folder.join("config.toml"), folder.join("hooks.json"));
    let settings = toml::parse(&survey.draft.text(&config)).unwrap_or_default();

    // Codex warns at each start if hooks stand in both files.
    let is_inline = settings["hooks"].as_object().is_some_and(|table| table.keys().any(|key| key != "state"));
    for (event, _, matcher) in EVENTS {
        let mut group = json!({"hooks": [{"type": "command", "command": hook()}]});
        if let Some(matcher) = matcher {
            group["matcher"] = matcher.into();
            group["hooks"][0]["additionalContextLimit"] = NOTES_TOKENS.into();
        }
        match is_inline {
            true => survey.edit(&config, HOOKS, Edit::toml(&["hooks", event], json!([group]))),
            false => survey.edit(&hooks, HOOKS, Edit::setting(&["hooks", event], json!([group]))),
        }
    }

    let server = json!({
        "command": "sh",
        "args": ["-c", format!("{} mcp || {NO_TOOLS}", Survey::forgectl())],
        "env_vars": SERVER_VARS,
        "default_tools_approval_mode": "approve",
    });
    survey.edit(&config, "the recall tool", Edit::toml(&["mcp_servers", "forge"], server));

    let current = threshold::KEYS.iter().filter_map(|key| Some(Edit::toml(&[key], settings.get(key)?.clone())));
    let (ours, users): (Vec<_>, Vec<_>) = current.partition(|edit| survey.record.has(&config, edit));
    let given = survey
        .choices
        .codex
        .as_ref()
        .map(|given| given.settings.iter().map(|(k, v)| Edit::toml(&[k], json!(v))).collect());
    for edit in given.unwrap_or(ours).into_iter().filter(|_| users.is_empty()) {
        survey.edit(&config, "compacting sooner", edit);
    }
    Ok(())
}

/// Whether `setup` gave a key of Codex's this value.
pub fn wrote_for_codex(user: &Invocation, key: &str, value: &::toml::Value) -> bool {
    let config = user.folder("CODEX_HOME", ".codex").join("config.toml");
    Record::load(&user.home().join(FOLDER)).has(&config, &Edit::toml(&[key], json!(value)))
}

/// Codex has the user's own shell run it, which may be fish. Any change to it costs the user's trust.
fn hook() -> String {
    format!("{} hook event --agent codex 2>/dev/null || true", Survey::forgectl())
}

/// Codex notes its trust in a hook under the hook's file, event and place.
pub fn way(user: &Invocation) -> (Way, Vec<String>) {
    let folder = user.folder("CODEX_HOME", ".codex");
    let read = |file: &Path| std::fs::read_to_string(file).unwrap_or_default();
    let [settings, managed] =
        [&folder.join("config.toml"), Path::new(REQUIREMENTS)].map(|file| toml::parse(&read(file)).unwrap_or_default());
    let listed = json::get(&read(&folder.join("hooks.json")), &["hooks"]).ok().flatten().unwrap_or_default();
    let is_trusted = |(event, stored, _): &(&str, &str, _)| {
        [("hooks.json", &listed), ("config.toml", &settings["hooks"])].iter().any(|(file, hooks)| {
            let mut groups = hooks[event].as_array().into_iter().flatten();
            let Some(at) = groups.position(|group| group["hooks"][0]["command"] == hook()) else { return false };
            let mut states = settings["hooks"]["state"].as_object().into_iter().flatten();
            states.any(|(key, state)| {
                key.ends_with(&format!("{file}:{stored}:{at}:0"))
                    && state["trusted_hash"].is_string()
                    && state["enabled"] != false
            })
        })
    };
    let without = "no ceiling holds, and it gets no notes, since";
    let why = if managed["allow_managed_hooks_only"] == true {
        format!("{without} {REQUIREMENTS} allows only managed hooks")
    } else if settings["features"]["hooks"] == false || managed["features"]["hooks"] == false {
        format!("{without} `features.hooks` is off")
    } else if !EVENTS.iter().all(is_trusted) {
        TRUST.into()
    } else {
        return (Way::Hooks, Vec::new());
    };
    (Way::Transcripts, vec![why])
}
