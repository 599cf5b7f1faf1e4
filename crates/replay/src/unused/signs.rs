//! What a line of Claude Code's or Codex's says of the parts of its setup: each [`Sign`] that one is listed, or used.

use std::sync::LazyLock;

use forge_models::Tokens;
use regex::Regex;
use serde_json::Value;

use super::part::{CLAUDE, CODEX, Kind, Part};

/// How the name of a listing starts that is among the tools, and so outlasts a compaction.
pub const DEFINED: &str = "definition of ";
pub const ACCEPTED: &str = "suggestion_accepted";
/// Older versions do not say which these are.
const BUILT_IN_AGENTS: [&str; 6] =
    ["claude", "claude-code-guide", "Explore", "general-purpose", "Plan", "statusline-setup"];
/// With fewer commands and paths than the least, an instruction file's use cannot be told.
const TERMS: std::ops::Range<usize> = 3..200;

pub struct Listed {
    pub part: Part,
    /// Tells it from the part's other listings.
    pub name: String,
    pub text: String,
    /// The word by which its use shows.
    pub sign: Option<String>,
}

pub enum Sign<'a> {
    Lists(Listed),
    /// An agent's name, and a word that shows something in use.
    Shows(&'static str, String),
    /// A line in which the model calls a tool.
    Acts(&'a str),
    Compacts,
    /// A turn has ended in a terminal, so a suggestion may follow.
    Rests,
    Recaps,
    /// What the session has read from the cache, by Claude Code's own total.
    Totals(String, Tokens),
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub fn read(line: &str) -> Vec<Sign<'_>> {
    // A quotation mark within a string is escaped, so text that quotes a transcript matches none of these.
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#""(?:sub)?type": ?"(api-request-blob|tool_use|function_call|custom_tool_call|turn_duration|away_summary"#,
            r"|compact_boundary|cost-state|api-request-shape|additional_tools|skill_listing|agent_listing_delta",
            r#"|deferred_tools_delta|mcp_instructions_delta|instructions|nested_memory)""#,
            r##"|"(<skills_instructions>|<tools>|# AGENTS\.md instructions)|"(suggestion_accepted)"|<command-name>|"<skill>"##,
        ))
    });
    let Some(found) = KIND.captures(line) else { return Vec::new() };
    let json = || serde_json::from_str::<Value>(line).unwrap_or_default();
    match found.iter().skip(1).flatten().next().map_or("", |kind| kind.as_str()) {
        "api-request-blob" => Vec::new(),
        "tool_use" => uses(CLAUDE, line).chain([Sign::Acts(line)]).collect(),
        "function_call" | "custom_tool_call" => uses(CODEX, line).chain([Sign::Acts(line)]).collect(),
        "" => uses(if line.contains("<command-name>") { CLAUDE } else { CODEX }, line).collect(),
        ACCEPTED => vec![Sign::Shows(CLAUDE, ACCEPTED.into())],
        "turn_duration" => vec![Sign::Rests],
        "away_summary" => vec![Sign::Recaps],
        "compact_boundary" => vec![Sign::Compacts],
        "cost-state" => {
            let total = json();
            let models = total["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
            vec![Sign::Totals(
                text(&total["sessionId"]).into(),
                models.map(|usage| Tokens(usage["cacheReadInputTokens"].as_u64().unwrap_or(0))).sum(),
            )]
        }
        "api-request-shape" => defined(CLAUDE, &json()["shape"]["tools"]),
        "additional_tools" => defined(CODEX, &json()["payload"]["tools"]),
        kind if found.get(1).is_some() => attached(kind, &json()["attachment"]),
        _ => each(&json()["payload"]["content"]).flat_map(|part| told_to_codex(text(&part["text"]))).collect(),
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The skills, sub-agents and servers that a tool call or a user's command names.
fn uses<'a>(agent: &'static str, line: &'a str) -> impl Iterator<Item = Sign<'a>> {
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

fn lists<'a>(agent: &'static str, kind: Kind, name: &str, listing: String, text: &str) -> Sign<'a> {
    let sign = name.rsplit(':').next().filter(|_| kind != Kind::InstructionFile).map(str::to_owned);
    Sign::Lists(Listed { part: Part::new(agent, kind, name), name: listing, text: text.to_owned(), sign })
}

fn server_of(tool: &str) -> Option<&str> {
    tool.strip_prefix("mcp__")?.split("__").next()
}

fn defined<'a>(agent: &'static str, tools: &Value) -> Vec<Sign<'a>> {
    let sent = each(tools).filter(|tool| tool["defer_loading"] != true);
    let listing = |tool: &Value| {
        let name = text(&tool["name"]);
        Some(lists(agent, Kind::McpServer, server_of(name)?, format!("{DEFINED}{name}"), &tool.to_string()))
    };
    sent.filter_map(listing).collect()
}

/// Each item of a list whose lines start as `- name: description`, with its name.
fn items(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.trim_start_matches("- ").split("\n- ").filter_map(|item| {
        let name = item.split([' ', '\n']).next()?;
        (name.ends_with(':') || name == item.trim_end()).then(|| (name.trim_end_matches(':'), item))
    })
}

fn attached<'a>(kind: &str, attachment: &Value) -> Vec<Sign<'a>> {
    let texts = |key: &'static str| each(&attachment[key]).map(text);
    let own = |kind, name: &str, text: &str| lists(CLAUDE, kind, name, format!("{kind:?} {name}"), text);
    let file = |file: &Value| own(Kind::InstructionFile, text(&file["path"]), text(&file["content"]));
    match kind {
        "skill_listing" => {
            let is_skill = |name: &str| attachment["names"].is_null() || texts("names").any(|known| known == name);
            let skills = items(text(&attachment["content"])).filter(|(name, _)| is_skill(name));
            skills.map(|(name, item)| own(Kind::Skill, name, item)).collect()
        }
        "agent_listing_delta" => {
            let is_added =
                |name: &str| !BUILT_IN_AGENTS.contains(&name) && texts("builtInTypes").all(|known| known != name);
            let agents = texts("addedTypes").zip(texts("addedLines")).filter(|(name, _)| is_added(name));
            agents.map(|(name, line)| own(Kind::Subagent, name, line)).collect()
        }
        "deferred_tools_delta" => {
            let tool =
                |(name, line): (&str, &str)| Some(lists(CLAUDE, Kind::McpServer, server_of(name)?, name.into(), line));
            texts("addedNames").zip(texts("addedLines")).filter_map(tool).collect()
        }
        "mcp_instructions_delta" => {
            let as_in_tools = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let servers = texts("addedNames").zip(texts("addedBlocks"));
            servers.map(|(name, block)| own(Kind::McpServer, &as_in_tools(name), block)).collect()
        }
        "nested_memory" => vec![file(&attachment["content"])],
        _ => each(&attachment["files"]).map(file).collect(),
    }
}

fn told_to_codex<'a>(message: &str) -> Vec<Sign<'a>> {
    let own = |kind, name: &str, text: &str| lists(CODEX, kind, name, format!("{kind:?} {name}"), text);
    let lines = || message.lines().flat_map(|line| items(line).filter(|_| line.starts_with("- ")));
    if let Some(rest) = message.strip_prefix("# AGENTS.md instructions for ") {
        let (folder, text) = rest.split_once('\n').unwrap_or_default();
        vec![own(Kind::InstructionFile, &format!("{folder}/AGENTS.md"), text)]
    } else if message.starts_with("<tools>") {
        lines().filter_map(|(name, line)| Some(own(Kind::McpServer, server_of(name)?, line))).collect()
    } else if message.starts_with("<skills_instructions>") {
        // The model uses a skill by reading its file, whose folder may have another name.
        let skills = lines()
            .filter_map(|(name, line)| Some((name, line, line.rsplit_once("/SKILL.md)")?.0.rsplit('/').next()?)));
        let both = |(name, line, folder): (&str, &str, &str)| {
            let by_folder = Listed {
                part: Part::new(CODEX, Kind::Skill, name),
                name: String::new(),
                text: String::new(),
                sign: Some(folder.into()),
            };
            [own(Kind::Skill, name, line), Sign::Lists(by_folder)]
        };
        skills.flat_map(both).collect()
    } else {
        Vec::new()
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
