//! What begins every call, for people.

use crate::prelude::*;

/// The agent's own tools are many, so only the dearest get a row.
const TOOLS_LISTED: usize = 8;
const UNUSED_NAMED: usize = 30;

pub fn render(preamble: &Preamble) -> String {
    let week = |cost: Option<f64>| cost.map_or(String::new(), |cost| format!(", {} in the last 7 days", usd(cost)));
    let heading =
        format!("{}: {} tokens{}", paint(BOLD, "Preamble"), count(preamble.tokens), week(preamble.week_cost_usd));
    let (tools, others): (Vec<_>, Vec<_>) = preamble.parts.iter().partition(|part| part.kind == "tool");
    let (listed, rest) = tools.split_at(tools.len().min(TOOLS_LISTED));
    let rest = (!rest.is_empty()).then(|| PreamblePart {
        name: format!("{} more tools, which --json lists", rest.len()),
        tokens: rest.iter().map(|tool| tool.tokens).sum(),
        week_cost_usd: rest.iter().filter_map(|tool| tool.week_cost_usd).reduce(|sum, cost| sum + cost),
        ..PreamblePart::default()
    });
    let row = |part| cells![name(part), count(part.tokens), or_dash(part.week_cost_usd.map(usd)), usage(part)];
    let table = render::table(
        &["Part", ">Tokens", ">This week", ""],
        others.iter().chain(listed).copied().chain(&rest).map(row),
    );
    let mut unused: Vec<_> = others.iter().chain(&tools).flat_map(|part| unused(part)).collect();
    if unused.is_empty() {
        return format!("{heading}\n{table}");
    }
    let more = unused.split_off(unused.len().min(UNUSED_NAMED)).len();
    unused.extend((more > 0).then(|| format!("and {more} more")));
    format!(
        "{heading}\n{table}Never used: {}.\nThose take {} tokens{}. Turn off in your agent's settings what you do not need.\n",
        plain(unused.join(", ")),
        count(preamble.unused_tokens),
        week(preamble.unused_week_cost_usd),
    )
}

fn name(part: &PreamblePart) -> String {
    match part.kind.as_str() {
        "system_prompt" => "system prompt".to_owned(),
        "mcp_server" => format!("MCP server {}", part.name),
        "tool" => format!("tool {}", part.name),
        _ => part.name.clone(),
    }
}

fn usage(part: &PreamblePart) -> String {
    let used = part.tools.iter().filter(|tool| tool.used()).count();
    match part.used {
        Some(false) => "never used".to_owned(),
        Some(true) if used < part.tools.len() => format!("{used} of {} tools used", part.tools.len()),
        _ => String::new(),
    }
}

fn unused(part: &PreamblePart) -> Vec<String> {
    match part.used {
        Some(false) if part.tools.is_empty() => vec![part.name.clone()],
        Some(false) => vec![name(part)],
        _ => part.tools.iter().flat_map(unused).map(|tool| format!("{tool} of {}", part.name)).collect(),
    }
}
