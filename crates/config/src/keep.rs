//! The tools whose results are never masked.

use crate::ContextManagement;

/// Loaded skills and tools, plans, to-do lists and the user's answers, under the names that the agents give them.
const BUILT_IN_KEEP_TOOLS: [&str; 15] = [
    "Skill",
    "load_skill",
    "EnterPlanMode",
    "ExitPlanMode",
    "update_plan",
    "TodoWrite",
    "TodoRead",
    "TaskList",
    "AskUserQuestion",
    "ask_user",
    "ask_user_questions",
    "request_user_input",
    "question",
    "plan_exit",
    "ToolSearch",
];

impl ContextManagement {
    /// Whether a tool's results are never masked. Letter case and an MCP server's prefix do not matter.
    pub fn keeps(&self, tool: &str) -> bool {
        let bare = tool.rsplit("__").next().unwrap_or(tool);
        let mut names = BUILT_IN_KEEP_TOOLS.into_iter().chain(self.keep_tools.iter().map(|name| name.trim()));
        names.any(|name| name.eq_ignore_ascii_case(tool) || name.eq_ignore_ascii_case(bare))
    }
}
