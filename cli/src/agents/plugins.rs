//! The agents' plugins, as `setup` installs them and `run` lends them. Their sources are in `plugins/`.

use serde_json::json;

use super::link::{Link, with_version};
use super::mcp::Offer;
use super::{Invocation, quote};
use crate::prelude::*;

/// Each file below a folder of `plugins/`, with its text.
macro_rules! sources {
    ($folder:literal: $($path:literal),*) => {
        &[$(($path, include_str!(concat!("../../../plugins/", $folder, $path)))),*]
    };
}
type Sources = &'static [(&'static str, &'static str)];

const CLAUDE: Sources = sources!("claude/":
    ".claude-plugin/marketplace.json", ".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/commands.ts",
    "hooks/daemon.ts", "hooks/forge.ts", "hooks/levers.ts", "hooks/messages.ts", "hooks/meter.ts", "hooks/settings.ts",
    "hooks/turns.ts"
);
const SCRIPTS: Sources = sources!("":
    "shared/calls.ts", "shared/conversation.ts", "shared/daemon.ts", "opencode/index.ts", "pi/index.ts", "pi/recall.ts"
);

/// Each file by its path in a folder that is both the marketplace `forge` and its one plugin, `forge`.
pub fn claude(forgectl: &Path) -> Vec<(&'static str, String)> {
    let (path, tool) = (forgectl.to_string_lossy(), Offer::Recall.tool());
    let recall = json!({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema});
    let place = format!("export const FORGECTL = {};\nexport const RECALL = {recall};\n", json!(path));
    // A shell's word, inside a string of JSON.
    let hook = json!(quote(path) + " hook event").to_string();
    let placed = |text: &str| text.replace("forgectl hook event", &hook[1..hook.len() - 1]);
    CLAUDE.iter().map(|(name, text)| (*name, placed(text))).chain([("hooks/place.ts", place)]).collect()
}

/// The files for opencode or pi. The agent loads only `forge.ts`, since it looks into no folder without an index.
pub fn script(agent: &str) -> Vec<(String, String)> {
    let index = ("forge.ts".into(), format!("export {{ default }} from \"./forge/{agent}/index.ts\";\n"));
    let used = SCRIPTS.iter().filter(|(path, _)| path.starts_with(agent) || path.starts_with("shared"));
    [index].into_iter().chain(used.map(|(path, text)| (format!("forge/{path}"), (*text).into()))).collect()
}

/// Writes the [`script`], and returns its path. Its settings, `Launch` in `conversation.ts`, travel in a variable.
///
/// Both agents can change provider at any time, and derive its URL from catalogs, logins and several files. So the
/// plugin takes each call where the agent was about to send it, and asks for a gateway URL for that upstream.
pub fn lend_script(line: &mut Invocation, link: &Link<'_>) -> Result<PathBuf> {
    let OpenGatewayRequest { anthropic, openai, gemini, observe, run, .. } = &link.asked;
    let mut gateway = [link.args("gateway"), vec!["--json".into()]].concat();
    gateway.extend(observe.then(|| "--observe".into()));
    gateway.extend(run.iter().map(|run| format!("--run={run}")));
    let upstreams = json!({"anthropic": anthropic, "openai": openai.as_deref().map(with_version), "gemini": gemini});
    let launch = json!({"gateway": gateway, "upstreams": upstreams, "observe": observe, "unit": run.is_some()});
    line.set_var("FORGE_RUN_LAUNCH", launch.to_string());
    script(line.name()).iter().try_for_each(|(name, source)| link.write(name, source).map(drop))?;
    Ok(link.scratch.path().join("forge.ts"))
}
