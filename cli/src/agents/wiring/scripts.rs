//! The plugins of opencode and pi, as `setup` installs them and `run` lends them. Their sources are in `plugins/`.
//!
//! Both agents can change provider at any time, and derive its URL from catalogs, logins and several files. So under
//! `run` the plugin takes each call where the agent was about to send it, and asks for a gateway URL for that upstream.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Invocation, Link, Upstreams, with_version};

/// Each file by its path. The agent loads only the first, since it looks into no folder without an index.
macro_rules! plugin {
    ($agent:literal, $($path:literal),*) => {
        &[
            ("forge.ts", concat!("export { default } from \"./forge/", $agent, "/index.ts\";\n")),
            $((concat!("forge/", $path), include_str!(concat!("../../../../plugins/", $path)))),*
        ]
    };
}

type Plugin = &'static [(&'static str, &'static str)];

pub const OPENCODE: Plugin =
    plugin!("opencode", "opencode/index.ts", "shared/calls.ts", "shared/conversation.ts", "shared/daemon.ts");
pub const PI: Plugin =
    plugin!("pi", "pi/index.ts", "pi/recall.ts", "shared/calls.ts", "shared/conversation.ts", "shared/daemon.ts");

/// Writes a plugin, and returns its path. Its settings, `Launch` in `conversation.ts`, travel as data in a variable.
pub fn lend(line: &mut Invocation, link: &Link<'_>, plugin: Plugin) -> Result<PathBuf> {
    let mut gateway = link.args("gateway");
    gateway.push("--json".into());
    gateway.extend(link.observe.then(|| "--observe".into()));
    gateway.extend(link.run.map(|run| format!("--run={run}")));
    let launch = json!({
        "gateway": gateway,
        "upstreams": Upstreams { openai: link.upstreams.openai.as_deref().map(with_version), ..link.upstreams.clone() },
        "observe": link.observe,
        "unit": link.run.is_some(),
    });
    line.set_var("FORGE_RUN_LAUNCH", launch.to_string());
    plugin.iter().try_for_each(|(name, source)| link.write(name, source).map(drop))?;
    Ok(link.scratch.join(plugin[0].0))
}
