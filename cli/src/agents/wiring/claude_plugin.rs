//! Claude Code's plugin, as `setup` installs it and `run` lends it. Its sources are in `plugins/claude`.

use std::path::Path;

use serde_json::json;

macro_rules! sources {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../../../plugins/claude/", $path)))),*] };
}

/// Each file by its path in a folder that is both the marketplace `forge` and its one plugin, `forge`.
pub fn files(forgectl: &Path) -> Vec<(&'static str, String)> {
    let path = forgectl.to_string_lossy();
    // The sources name `forgectl` in two places: as a shell's word inside JSON, and as a constant.
    let word = json!(format!("'{}' hook event", path.replace('\'', r"'\''"))).to_string();
    let place = |(name, text): (&'static str, &str)| match name {
        "hooks/hooks.json" => (name, text.replace("forgectl hook event", &word[1..word.len() - 1])),
        "hooks/place.ts" => (name, text.replace(r#""forgectl""#, &json!(path).to_string())),
        _ => (name, text.to_owned()),
    };
    sources![".claude-plugin/marketplace.json", ".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/place.ts"]
        .map(place)
        .into()
}
