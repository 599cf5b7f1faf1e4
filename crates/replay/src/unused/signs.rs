//! What a line of Claude Code's or Codex's says of the parts of its setup: each [`Sign`] that one is listed, or used.

use std::sync::LazyLock;

use forge_context::text::pattern;
use forge_models::Tokens;
use regex::Regex;

use super::part::{CLAUDE, CODEX, Kind, Part};
use crate::transcript::Field;

/// How the name of a listing starts that is among the tools, and so outlasts a compaction.
pub const DEFINED: &str = "definition of ";
pub const ACCEPTED: &str = "suggestion_accepted";
/// Older versions do not say which these are.
const BUILT_IN_AGENTS: [&str; 6] =
    ["claude", "claude-code-guide", "Explore", "general-purpose", "Plan", "statusline-setup"];
/// With fewer commands and paths than the least, an instruction file's use cannot be told.
const TERMS: std::ops::Range<usize> = 3..200;

pub enum Sign {
    /// A part, a name that tells this listing from its others, and the listing's text.
    Lists(Part, String, String),
    /// A word by which a part's use shows.
    AnswersTo(Part, String),
    /// An agent's name, and a word that shows something in use.
    Shows(&'static str, String),
    /// The model calls a tool.
    Acts,
    Compacts,
    /// A turn has ended in a terminal, so a suggestion may follow.
    Rests,
    Recaps,
    /// What the session has read from the cache, by Claude Code's own total.
    Totals(String, Tokens),
}

pub fn read(line: Field<'_>) -> Vec<Sign> {
    // A quotation mark within a string is escaped, so text that quotes a transcript matches none of these.
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#""(?:sub)?type": ?"(api-request-blob|tool_use|function_call|custom_tool_call|turn_duration|away_summary"#,
            r"|compact_boundary|cost-state|api-request-shape|additional_tools|skill_listing|agent_listing_delta",
            r#"|deferred_tools_delta|mcp_instructions_delta|instructions|nested_memory)""#,
            r##"|"(<skills_instructions>|<tools>|# AGENTS\.md instructions)|"(suggestion_accepted)"|<command-name>|"<skill>"##,
        ))
    });
    let text = line.raw().unwrap_or_default();
    let Some(found) = KIND.captures(text) else { return Vec::new() };
    match found.iter().skip(1).flatten().next().map_or("", |kind| kind.as_str()) {
        "api-request-blob" => Vec::new(),
        "tool_use" => uses(CLAUDE, text).chain([Sign::Acts]).collect(),
        "function_call" | "custom_tool_call" => uses(CODEX, text).chain([Sign::Acts]).collect(),
        "" => uses(if text.contains("<command-name>") { CLAUDE } else { CODEX }, text).collect(),
        ACCEPTED => vec![Sign::Shows(CLAUDE, ACCEPTED.into())],
        "turn_duration" => vec![Sign::Rests],
        "away_summary" => vec![Sign::Recaps],
        "compact_boundary" => vec![Sign::Compacts],
        "cost-state" => {
            let read =
                line.at("modelUsage").each().flat_map(|usage| usage.at("cacheReadInputTokens").parse::<Tokens>());
            vec![Sign::Totals(line.at("sessionId").string(), read.sum())]
        }
        "api-request-shape" => defined(CLAUDE, line.at("shape.tools")),
        "additional_tools" => defined(CODEX, line.at("payload.tools")),
        kind if found.get(1).is_some() => attached(kind, line.at("attachment")),
        _ => line.at("payload.content").each().flat_map(|part| told_to_codex(&part.at("text").string())).collect(),
    }
}

/// The skills, sub-agents and servers that a tool call or a user's command names.
fn uses(agent: &'static str, line: &str) -> impl Iterator<Item = Sign> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?-u)"(?:skill|subagent_type|server)": ?"/?([\w:./-]+)"|<command-name>/?([\w:./-]+)|<name>([\w:./-]+)</name>"#,
            r"|([\w.-]+)[/\\]+SKILL\.md|mcp__([\w-]+)",
        ))
    });
    let names = NAMED.captures_iter(line).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()));
    // A plugin's skill also answers to its bare name, and its command shows the plugin in use.
    let words = names.flat_map(|name| name.split("__").next().unwrap_or(name).split(':'));
    words.map(move |word| Sign::Shows(agent, word.to_owned()))
}

fn lists(agent: &'static str, kind: Kind, name: &str, listing: String, text: &str) -> Vec<Sign> {
    let (part, word) =
        (Part::new(agent, kind, name), name.rsplit(':').next().filter(|_| kind != Kind::InstructionFile));
    let answers = word.map(|word| Sign::AnswersTo(part.clone(), word.to_owned()));
    answers.into_iter().chain([Sign::Lists(part, listing, text.to_owned())]).collect()
}

fn server_of(tool: &str) -> Option<&str> {
    tool.strip_prefix("mcp__")?.split("__").next()
}

fn defined(agent: &'static str, tools: Field<'_>) -> Vec<Sign> {
    let listing = |tool: Field<'_>| {
        let name = tool.at("name").string();
        Some(lists(agent, Kind::McpServer, server_of(&name)?, format!("{DEFINED}{name}"), tool.raw()?))
    };
    tools.each().filter(|tool| !tool.at("defer_loading").is_true()).filter_map(listing).flatten().collect()
}

/// Each item of a list whose lines start as `- name: description`, with its name.
fn items(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.trim_start_matches("- ").split("\n- ").filter_map(|item| {
        let name = item.split([' ', '\n']).next()?;
        (name.ends_with(':') || name == item.trim_end()).then(|| (name.trim_end_matches(':'), item))
    })
}

fn attached(kind: &str, attachment: Field<'_>) -> Vec<Sign> {
    let texts = |key| attachment.at(key).each().map(Field::string);
    let own = |kind, name: &str, text: &str| lists(CLAUDE, kind, name, format!("{kind:?} {name}"), text);
    let file = |file: Field<'_>| own(Kind::InstructionFile, &file.at("path").string(), &file.at("content").string());
    match kind {
        "skill_listing" => {
            let (names, list) = (Vec::from_iter(texts("names")), attachment.at("content").string());
            let is_skill = |name: &str| !attachment.at("names").exists() || names.iter().any(|known| known == name);
            items(&list)
                .filter(|(name, _)| is_skill(name))
                .flat_map(|(name, item)| own(Kind::Skill, name, item))
                .collect()
        }
        "agent_listing_delta" => (texts("addedTypes").zip(texts("addedLines")))
            .filter(|(name, _)| {
                !BUILT_IN_AGENTS.contains(&&**name) && texts("builtInTypes").all(|known| known != *name)
            })
            .flat_map(|(name, line)| own(Kind::Subagent, &name, &line))
            .collect(),
        "deferred_tools_delta" => (texts("addedNames").zip(texts("addedLines")))
            .filter_map(|(name, line)| Some(lists(CLAUDE, Kind::McpServer, server_of(&name)?, name.clone(), &line)))
            .flatten()
            .collect(),
        "mcp_instructions_delta" => {
            let as_in_tools = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let servers = texts("addedNames").zip(texts("addedBlocks"));
            servers.flat_map(|(name, block)| own(Kind::McpServer, &as_in_tools(&name), &block)).collect()
        }
        "nested_memory" => file(attachment.at("content")),
        _ => attachment.at("files").each().flat_map(file).collect(),
    }
}

fn told_to_codex(message: &str) -> Vec<Sign> {
    let own = |kind, name: &str, text: &str| lists(CODEX, kind, name, format!("{kind:?} {name}"), text);
    let lines = message.lines().filter(|line| line.starts_with("- ")).flat_map(items);
    if let Some(rest) = message.strip_prefix("# AGENTS.md instructions for ") {
        let (folder, text) = rest.split_once('\n').unwrap_or_default();
        own(Kind::InstructionFile, &format!("{folder}/AGENTS.md"), text)
    } else if message.starts_with("<tools>") {
        lines.filter_map(|(name, line)| Some(own(Kind::McpServer, server_of(name)?, line))).flatten().collect()
    } else {
        // The model uses a skill by reading its file, whose folder may have another name.
        let skill = |(name, line): (&str, &str)| {
            let folder = line.rsplit_once("/SKILL.md)")?.0.rsplit('/').next()?.to_owned();
            Some(
                own(Kind::Skill, name, line)
                    .into_iter()
                    .chain([Sign::AnswersTo(Part::new(CODEX, Kind::Skill, name), folder)]),
            )
        };
        lines.filter(|_| message.starts_with("<skills_instructions>")).filter_map(skill).flatten().collect()
    }
}

/// Matches any of the commands and paths that an instruction file names in code, each by its first word.
pub fn terms(instructions: &str) -> Option<Regex> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```[^\n]*\n(.*?)```|`([^`\n]+)`"));
    let code = CODE.captures_iter(instructions).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
    let words = code
        .flat_map(str::lines)
        .filter_map(|line| line.split([' ', '"', '\\', '*', '<', '(']).find(|word| word.len() > 2));
    let terms: std::collections::BTreeSet<_> = words.take(TERMS.end).map(regex::escape).collect();
    Regex::new(&Vec::from_iter(terms.iter().cloned()).join("|")).ok().filter(|_| terms.len() >= TERMS.start)
}
