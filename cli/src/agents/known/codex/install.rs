//! What `setup` gives Codex: hooks, the recall tool and a threshold, all in its own settings.

use std::path::Path;

use serde_json::json;

use super::{folder, server, threshold};
use crate::agents::Invocation;
use crate::agents::known::read;
use crate::agents::setup::{Draft, Edit, FORGECTL, HOOKS, Need, Way, json, toml};

pub const TRUST: &str = "Codex runs Forge's hooks only once you trust them, as it asks at its next start or in /hooks. \
    Until then no ceiling holds in Codex, and it gets no notes after a compaction.";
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
/// A server with no tools, for a machine that has these settings and no Forge. Codex would warn at each start there.
const NO_TOOLS: &str = concat!(
    r#"r='"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"forge","version":"0"}'; "#,
    r#"while read -r l; do case $l in *'"id":'*) l=${l#*'"id":'}; "#,
    r#"printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "${l%%[!0-9]*}" "$r"; r='"tools":[]';; esac; done"#,
);

pub fn needs(draft: &Draft) -> Vec<Need> {
    let [config, hooks] = ["config.toml", "hooks.json"].map(|name| folder(&draft.user).join(name));
    let (settings, mut needs) = (toml::parse(&draft.text(&config)).unwrap_or_default(), Vec::new());

    // Codex warns at each start if hooks stand in both files.
    let is_inline = settings["hooks"].as_object().is_some_and(|table| table.keys().any(|key| key != "state"));
    for (event, _, matcher) in EVENTS {
        let mut group = json!({"hooks": [{"type": "command", "command": hook()}]});
        if let Some(matcher) = matcher {
            group["matcher"] = matcher.into();
            group["hooks"][0]["additionalContextLimit"] = NOTES_TOKENS.into();
        }
        needs.push(match is_inline {
            true => Need::edit(&config, HOOKS, Edit::toml(&["hooks", event], json!([group]))),
            false => Need::edit(&hooks, HOOKS, Edit::setting(&["hooks", event], json!([group]))),
        });
    }
    let server = server("sh", &["-c".into(), format!("{FORGECTL} mcp || {NO_TOOLS}")]);
    needs.push(Need::edit(&config, "the recall tool", Edit::toml(&["mcp_servers", "forge"], server)));

    // If the daemon was not asked, what an earlier `setup` wrote stays.
    let current = threshold::KEYS.into_iter().filter_map(|key| Some((key, settings.get(key)?.clone())));
    if current.clone().all(|(key, value)| threshold::is_ours(&draft.user, key, &value)) {
        let sizes = draft.choices.codex.as_ref().map_or_else(|| current.collect(), threshold::settings);
        let need = |(key, value)| Need::edit(&config, "compacting sooner", Edit::toml(&[key], value));
        needs.extend(sizes.into_iter().map(need));
    }
    needs
}

/// Codex has the user's own shell run it, which may be fish. Any change to it costs the user's trust.
fn hook() -> String {
    format!("{FORGECTL} hook event --agent codex 2>/dev/null || true")
}

/// Codex notes its trust in a hook under the hook's file, event and place.
pub fn way(user: &Invocation) -> (Way, Vec<String>) {
    let (folder, text) = (folder(user), |file: &Path| read(file).unwrap_or_default());
    let [settings, managed] =
        [&folder.join("config.toml"), Path::new(REQUIREMENTS)].map(|file| toml::parse(&text(file)).unwrap_or_default());
    let listed = json::get(&text(&folder.join("hooks.json")), &["hooks"]).ok().flatten().unwrap_or_default();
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
