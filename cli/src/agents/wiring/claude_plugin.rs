//! Claude Code's plugin, as `setup` installs it and `run` lends it. Its sources are in `plugins/claude`.

use std::path::Path;

use serde_json::json;

use crate::agents::mcp::Offer;

macro_rules! sources {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../../../plugins/claude/", $path)))),*] };
}

const SOURCES: [(&str, &str); 11] = sources![
    ".claude-plugin/marketplace.json",
    ".claude-plugin/plugin.json",
    "hooks/hooks.json",
    "hooks/commands.ts",
    "hooks/daemon.ts",
    "hooks/forge.ts",
    "hooks/levers.ts",
    "hooks/messages.ts",
    "hooks/meter.ts",
    "hooks/settings.ts",
    "hooks/turns.ts"
];

/// Each file by its path in a folder that is both the marketplace `forge` and its one plugin, `forge`.
pub fn files(forgectl: &Path) -> Vec<(&'static str, String)> {
    let (path, tool) = (forgectl.to_string_lossy(), Offer::Recall.tool());
    let recall = json!({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema});
    let place = format!("export const FORGECTL = {};\nexport const RECALL = {recall};\n", json!(path));
    // A shell's word, inside a string of JSON.
    let hook = json!(format!("'{}' hook event", path.replace('\'', r"'\''"))).to_string();
    let sources = SOURCES.map(|(name, text)| (name, text.replace("forgectl hook event", &hook[1..hook.len() - 1])));
    sources.into_iter().chain([("hooks/place.ts", place)]).collect()
}
