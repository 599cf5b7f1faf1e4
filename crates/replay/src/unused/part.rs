//! A [`Part`] of an agent's setup, and how it is turned off.

use forge_models::choice;
use serde_json::json;

pub const CLAUDE: &str = "claude";
pub const CODEX: &str = "codex";
pub const SUGGESTIONS: &str = "prompt suggestions";
pub const RECAPS: &str = "recaps";
/// Servers that Claude Code brings itself, and whose names its tools do not keep.
const BUILT_IN_SERVERS: [&str; 3] = ["claude_ai_", "claude-in-chrome", "computer-use"];

/// The least that one setting turns off.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub agent: &'static str,
    pub kind: Kind,
    pub name: String,
}

choice! {
    Kind {
        Skill = "skill",
        Subagent = "subagent",
        Plugin = "plugin",
        McpServer = "mcp_server",
        InstructionFile = "instruction_file",
        SideCall = "side_call",
    }
}

impl Part {
    /// What a plugin brings stands for the plugin. Its name comes first, as in `kit:deploy` or the server `plugin_kit_db`.
    pub(super) fn new(agent: &'static str, kind: Kind, name: &str) -> Self {
        let plugin = match kind {
            Kind::Skill | Kind::Subagent => name.split_once(':').filter(|(plugin, _)| !plugin.contains('/')),
            Kind::McpServer => name.strip_prefix("plugin_").and_then(|rest| rest.split_once('_')),
            _ => None,
        };
        let (kind, name) = plugin.map_or((kind, name), |(plugin, _)| (Kind::Plugin, plugin));
        Self { agent, kind, name: name.to_owned() }
    }

    /// Recall is needed even if it is never used.
    pub(super) fn is_forges(&self) -> bool {
        self.name == "forge" && matches!(self.kind, Kind::Plugin | Kind::McpServer)
    }

    /// Where it is turned off, and what to put or do there. A name is quoted, since a repository can choose it.
    pub fn setting(&self) -> (&'static str, String) {
        let (name, settings, config) = (json!(self.name), "~/.claude/settings.json", "~/.codex/config.toml");
        match (self.agent, self.kind) {
            (CLAUDE, Kind::Skill) => (settings, format!(r#""skillOverrides": {{{name}: "user-invocable-only"}}"#)),
            (CLAUDE, Kind::Subagent) => {
                (settings, format!(r#""permissions": {{"deny": [{}]}}"#, json!(format!("Agent({})", self.name))))
            }
            (CLAUDE, Kind::Plugin) => ("Claude Code", format!("disable {name} in /plugin")),
            (CLAUDE, Kind::McpServer) if BUILT_IN_SERVERS.iter().any(|start| self.name.starts_with(start)) => {
                ("Claude Code", format!("disable {name} in /mcp"))
            }
            (CLAUDE, Kind::McpServer) => (settings, format!(r#""deniedMcpServers": [{{"serverName": {name}}}]"#)),
            (CLAUDE, Kind::InstructionFile) if self.name.ends_with("MEMORY.md") => {
                (settings, r#""autoMemoryEnabled": false"#.into())
            }
            (CLAUDE, Kind::InstructionFile) => (settings, format!(r#""claudeMdExcludes": [{name}]"#)),
            (_, Kind::SideCall) if self.name == RECAPS => (settings, r#""awaySummaryEnabled": false"#.into()),
            (_, Kind::SideCall) => (settings, r#""promptSuggestionEnabled": false"#.into()),
            (_, Kind::Skill | Kind::Subagent) => (config, format!("[[skills.config]]\nname = {name}\nenabled = false")),
            (_, Kind::Plugin) => ("Codex", format!("turn {name} off in /plugins")),
            (_, Kind::McpServer) if self.name.starts_with("codex_apps") => (config, "[features]\napps = false".into()),
            (_, Kind::McpServer) => (config, format!("[mcp_servers.{name}]\nenabled = false")),
            (_, Kind::InstructionFile) => (config, "project_doc_max_bytes = 0".into()),
        }
    }
}
