//! A preamble's parts as the API's message, with each MCP server's tools under it, and those that go unused.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forge_api::v1;
use forge_context::Source;
use forge_models::Usd;
use forge_replay::Unused;

use crate::conversations::{Item, Week};
use crate::replay::unused::Month;

/// A part, with the parts below it.
struct Line {
    kind: &'static str,
    name: String,
    item: Item,
    used: Option<bool>,
    tools: Vec<Line>,
}

pub fn preamble(week: Week) -> v1::Preamble {
    let (mut lines, mut servers) = (Vec::new(), BTreeMap::<String, Vec<Line>>::new());
    for (source, item) in week.items {
        let used = source.is_optional_tool().then_some(item.called);
        let (list, kind, name) = match source {
            Source::SystemPrompt => (&mut lines, "system_prompt", String::new()),
            Source::Instructions(path) => (&mut lines, "instruction_file", path),
            Source::Tool(name) => (&mut lines, "tool", name),
            Source::McpTool { server, tool } => (servers.entry(server).or_default(), "tool", tool),
        };
        list.push(Line { kind, name, item, used, tools: Vec::new() });
    }
    for (name, tools) in servers {
        let used = tools.iter().filter_map(|tool| tool.used).max();
        lines.push(Line { kind: "mcp_server", name, item: sum(&tools), used, tools });
    }
    let (whole, parts) = (sum(&lines), lines.iter().flat_map(|line| [line].into_iter().chain(&line.tools)));
    let unused = sum(parts.filter(|line| line.kind == "tool" && line.used == Some(false)));
    v1::Preamble {
        tokens: whole.tokens.0,
        week_calls: week.calls,
        week_cost_usd: whole.cost.map(Usd::dollars),
        unused_tokens: unused.tokens.0,
        unused_week_cost_usd: unused.cost.map(Usd::dollars),
        parts: rows(lines),
    }
}

pub fn unused(Month { calls, cost, unused }: Month) -> v1::UnusedParts {
    let row = |Unused { part, tokens, sessions, cost, is_unknown }| {
        let (place, setting) = part.setting();
        v1::UnusedPart {
            agent: part.agent.into(),
            kind: part.kind.as_str().into(),
            name: part.name,
            tokens: tokens.0,
            sessions,
            month_usd: cost.dollars(),
            used: (!is_unknown).then_some(false),
            place: place.into(),
            setting,
        }
    };
    v1::UnusedParts {
        month_calls: calls,
        month_cost_usd: cost.dollars(),
        unused_usd: unused.iter().filter(|part| !part.is_unknown).map(|part| part.cost).sum::<Usd>().dollars(),
        parts: unused.into_iter().map(row).collect(),
    }
}

fn sum<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Item {
    lines.into_iter().map(|line| line.item).fold(Item::default(), Item::and)
}

fn rows(mut lines: Vec<Line>) -> Vec<v1::PreamblePart> {
    lines.sort_by_key(|line| Reverse((line.item.cost, line.item.tokens)));
    let row = |Line { kind, name, item, used, tools }| v1::PreamblePart {
        kind: kind.to_owned(),
        name,
        tokens: item.tokens.0,
        week_cost_usd: item.cost.map(Usd::dollars),
        used,
        tools: rows(tools),
    };
    lines.into_iter().map(row).collect()
}
