//! What is paid for and never used, for people.

use crate::prelude::*;

/// The dearest of each kind get a row.
const LISTED: usize = 15;

pub fn render(month: &UnusedParts) -> String {
    let (unknown, unused): (Vec<_>, Vec<_>) = month.parts.iter().partition(|part| part.used.is_none());
    let whole = format!("the {} of your last 30 days, at list prices", usd(month.month_cost_usd));
    let heading = match unused.is_empty() {
        true => format!("{}: nothing that the transcripts show, in {whole}.", paint(BOLD, "Never used")),
        false => format!("{}: {} of {whole}", paint(BOLD, "Never used"), usd(month.unused_usd)),
    };
    let mut lines = vec![heading];
    lines.extend(table(&unused));
    if let Some(table) = table(&unknown) {
        lines.extend([paint(BOLD, "Only you can tell whether these are of use"), table]);
    }
    if !month.parts.is_empty() {
        lines.push(paint(DIM, "Amounts are estimates. Forge turns nothing off.") + "\n");
    }
    lines.join("\n")
}

fn table(parts: &[&UnusedPart]) -> Option<String> {
    let row = |part: &&UnusedPart| {
        let name = format!("{} {}", part.kind.replace("mcp", "MCP").replace('_', " "), part.name);
        let setting = format!("{}: {}", part.place, part.setting.replace('\n', ", "));
        cells![name, count(part.sessions), usd(part.month_usd), setting]
    };
    let (listed, rest) = parts.split_at(parts.len().min(LISTED));
    let cost = usd(rest.iter().map(|part| part.month_usd).sum());
    let rest = (!rest.is_empty()).then(|| cells![format!("{} more, which --json lists", rest.len()), "", cost, ""]);
    let rows = listed.iter().map(row).chain(rest);
    (!parts.is_empty()).then(|| render::table(&["Part", ">Sessions", ">A month", "To turn it off"], rows))
}
