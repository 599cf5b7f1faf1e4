//! What every call of a conversation begins with: the system prompt, the tools and the instruction files.

use std::sync::{Arc, LazyLock};

use forge_models::{Price, Tokens, Usage, Usd};
use forge_wire::{Json, Kind, Role};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Facts;
use crate::text;

const NAME_CHARS: usize = 200;
/// A preamble is itemised up to this many parts.
const MOST_PARTS: usize = 2000;

/// What a part of the preamble is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    SystemPrompt,
    /// By its path.
    Instructions(String),
    Tool(String),
    McpTool {
        server: String,
        tool: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreamblePart {
    pub source: Source,
    /// By Forge's count.
    pub tokens: Tokens,
    /// It is a tool, and the conversation has called it.
    pub called: bool,
}

/// It is shared by the calls of a conversation until one calls a tool for the first time.
pub type Preamble = Arc<Vec<PreamblePart>>;

impl Source {
    fn of_tool(name: &str) -> Self {
        let own = |name: &str| text::one_line(name, NAME_CHARS);
        match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
            Some((server, tool)) => Self::McpTool { server: own(server), tool: own(tool) },
            None => Self::Tool(own(name)),
        }
    }

    /// Whether it is a tool that the user could do without. The one that recalls hidden results is not.
    pub fn is_optional_tool(&self) -> bool {
        matches!(self, Self::Tool(tool) | Self::McpTool { tool, .. } if !text::is_recall_tool(tool))
    }

    /// A tool in a namespace is called by its bare name.
    fn is_called_as(&self, name: &str) -> bool {
        let bare = |server: &str| name.strip_prefix("mcp__")?.strip_prefix(server)?.strip_prefix("__");
        match self {
            Self::Tool(tool) => tool == name,
            Self::McpTool { server, tool } => tool == bare(server).unwrap_or(name),
            _ => false,
        }
    }
}

/// The tools that a definition holds, each with its share of it. A namespace holds several.
pub(super) fn tools(name: &str, definition: Json<'_>) -> Box<[(Source, f64)]> {
    let Some(members) = definition.get("tools") else { return [(Source::of_tool(name), 1.0)].into() };
    let prefix = if name.starts_with("mcp__") { format!("{}__", name.trim_end_matches('_')) } else { String::new() };
    let member = |tool: Json<'_>| {
        let share = tool.raw().len() as f64 / members.raw().len() as f64;
        Some((Source::of_tool(&format!("{prefix}{}", tool.str("name")?)), share))
    };
    members.items().filter_map(member).collect()
}

/// The instruction files in a text, as Claude Code, Codex, opencode and pi quote them, each with its share of it.
pub(super) fn instruction_files(text: &str) -> Box<[(Source, f64)]> {
    static EDGE: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(concat!(
            r"(?m)^(?:Contents of ([^\n]+?\.md)(?: \([^\n]*\))?:$|# AGENTS\.md instructions for ([^\n]+)",
            r"|Instructions from: ([^\n]+)|## ((?:/|[A-Z]:\\)[^\n]+\.md)$",
            r#"|<project_instructions path="([^\n]+)">$|</project_instructions>"#,
            r"|</system-reminder>|</INSTRUCTIONS>|The following skills |Current date: )",
        ))
    });
    let edges: Vec<_> = EDGE.captures_iter(text).take(MOST_PARTS).collect();
    let starts: Vec<_> = edges.iter().map(|edge| edge.get_match().start()).chain([text.len()]).collect();
    let file = |(edge, span): (&regex::Captures<'_>, &[usize])| {
        let named = [1, 3, 4, 5].into_iter().find_map(|group| edge.get(group)).map(|path| path.as_str().to_owned());
        let path = named.or_else(|| Some(format!("{}/AGENTS.md", edge.get(2)?.as_str().trim_end())))?;
        Some((Source::Instructions(text::one_line(&path, NAME_CHARS)), (span[1] - span[0]) as f64 / text.len() as f64))
    };
    edges.iter().zip(starts.windows(2)).filter_map(file).collect()
}

/// Takes in the next block of a conversation. `opening` is whether it comes before the first reply.
pub(super) fn follow(preamble: &mut Preamble, facts: &Facts, opening: bool) {
    if facts.kind == Kind::ToolCall {
        if let Some(at) = preamble.iter().position(|part| !part.called && part.source.is_called_as(&facts.tool)) {
            Arc::make_mut(preamble)[at].called = true;
        }
    } else if opening && preamble.len() < MOST_PARTS {
        let rest = 1.0 - facts.sources.iter().map(|(_, share)| share).sum::<f64>();
        let system = (facts.kind == Kind::Text && facts.role == Role::System).then_some((Source::SystemPrompt, rest));
        let parts = Arc::make_mut(preamble);
        for (source, share) in facts.sources.iter().cloned().chain(system).take(MOST_PARTS) {
            let tokens = facts.tokens.times(share);
            match parts.iter_mut().find(|part| part.source == source) {
                Some(part) => part.tokens += tokens,
                None => parts.push(PreamblePart { source, tokens, called: false }),
            }
        }
    }
}

/// What the first `tokens` of a prompt cost, in a call that was billed as `usage`.
pub fn cost_of_first(tokens: Tokens, price: &Price, usage: &Usage) -> Usd {
    let (rates, read) = (price.at(usage.prompt()), tokens.min(usage.cache_read));
    let unread = Usage { cache_read: Tokens::ZERO, output: Tokens::ZERO, ..*usage };
    let share = (tokens - read).as_f64() / unread.prompt().as_f64().max(1.0);
    rates.cache_read.of(read) + rates.base_cost(&unread).times(share.min(1.0))
}
