//! A preamble's parts as the API's message, with each MCP server's tools under it, and those that go unused.

use std::collections::BTreeMap;

use forge_context::Source;
use forge_replay::Unused;

use super::prelude::*;
use crate::conversations::{Item, Week};
use crate::replay::unused::Month;

pub fn preamble(week: Week) -> Preamble {
    let (mut parts, mut servers) = (Vec::new(), BTreeMap::<String, (Item, Vec<_>)>::new());
    let (mut whole, mut unused) = (Item::default(), Item::default());
    for (source, item) in week.items {
        let used = source.is_optional_tool().then_some(item.called);
        (whole, unused) = (whole.and(item), if used == Some(false) { unused.and(item) } else { unused });
        match source {
            Source::SystemPrompt => parts.push(part("system_prompt", String::new(), item, used)),
            Source::Instructions(path) => parts.push(part("instruction_file", path, item, used)),
            Source::Tool(name) => parts.push(part("tool", name, item, used)),
            Source::McpTool { server, tool } => {
                let (sum, tools) = servers.entry(server).or_default();
                *sum = sum.and(item);
                tools.push(part("tool", tool, item, used));
            }
        }
    }
    for (name, (sum, tools)) in servers {
        let used = tools.iter().filter_map(|tool| tool.used).max();
        parts.push(PreamblePart { tools: dearest_first(tools), ..part("mcp_server", name, sum, used) });
    }
    Preamble {
        tokens: whole.tokens.0,
        week_calls: week.calls,
        week_cost_usd: whole.cost.map(Usd::dollars),
        unused_tokens: unused.tokens.0,
        unused_week_cost_usd: unused.cost.map(Usd::dollars),
        parts: dearest_first(parts),
    }
}

pub fn unused(Month { calls, cost, unused }: Month) -> UnusedParts {
    let row = |Unused { part, tokens, sessions, cost, is_unknown }| {
        let (place, setting) = part.setting();
        UnusedPart {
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
    UnusedParts {
        month_calls: calls,
        month_cost_usd: cost.dollars(),
        unused_usd: unused.iter().filter(|part| !part.is_unknown).map(|part| part.cost).sum::<Usd>().dollars(),
        parts: unused.into_iter().map(row).collect(),
    }
}

fn part(kind: &str, name: String, item: Item, used: Option<bool>) -> PreamblePart {
    let (tokens, week_cost_usd) = (item.tokens.0, item.cost.map(Usd::dollars));
    PreamblePart { kind: kind.into(), name, tokens, week_cost_usd, used, tools: Vec::new() }
}

fn dearest_first(mut parts: Vec<PreamblePart>) -> Vec<PreamblePart> {
    parts.sort_by_key(|part| std::cmp::Reverse((part.week_cost_usd.map(Usd::from_dollars), part.tokens)));
    parts
}
