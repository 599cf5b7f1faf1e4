//! The TypeScript that runs inside opencode and pi.
//!
//! Both can change provider at any time, and derive its URL from catalogs, logins and several files. So the plugin
//! takes each model call where the agent was about to send it, and asks for a gateway URL bound to that upstream.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Invocation, Link, Upstreams, with_version};
use crate::agents::mcp;

pub const OPENCODE: &str = include_str!("plugins/opencode.ts");
pub const PI: &str = include_str!("plugins/pi.ts");
const REDIRECT: &str = include_str!("plugins/redirect.ts");

/// Writes a plugin, and returns its path. Its settings, `Launch` in `redirect.ts`, travel as data in a variable.
pub fn install(line: &mut Invocation, link: &Link<'_>, source: &str) -> Result<PathBuf> {
    let mut gateway = link.args("gateway");
    gateway.push("--json".into());
    gateway.extend(link.observe.then(|| "--observe".into()));
    gateway.extend(link.run.map(|run| format!("--run={run}")));
    let launch = json!({
        "forgectl": link.forgectl,
        "gateway": gateway,
        "upstreams": Upstreams { openai: link.upstreams.openai.as_deref().map(with_version), ..link.upstreams.clone() },
        "recall": (!link.observe).then(|| json!({"server": link.args("mcp"), "tool": mcp::Offer::Recall.tool()})),
    });
    line.set_var("FORGE_RUN_LAUNCH", launch.to_string());
    link.write("forgectl.ts", include_str!("plugins/forgectl.ts"))?;
    link.write("redirect.ts", REDIRECT)?;
    link.write("forge.ts", source)
}
