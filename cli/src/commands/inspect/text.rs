//! An inspection, for people.

use crate::prelude::*;
use crate::render::bar;

const BAR_WIDTH: usize = 20;
/// Of a live conversation's misses, the latest are listed.
const MISSES_SHOWN: usize = 5;

pub fn render(reply: &InspectReply) -> String {
    let preamble = reply.preamble.as_ref().filter(|preamble| !preamble.parts.is_empty()).map(super::preamble::render);
    if reply.categories.is_empty() {
        return preamble.into_iter().chain(reply.cache.iter().flat_map(cache)).collect::<Vec<_>>().join("\n");
    }
    let urgency = match reply.compaction.as_str() {
        "due" => BAD,
        "advised" => CAUTION,
        _ => GOOD,
    };
    let mut lines = vec![format!(
        "{} tokens, {} of the {} window{}. Compaction is {}.\n",
        paint(BOLD, count(reply.tokens)),
        percent(reply.fullness),
        count(reply.window),
        reply.model.as_ref().map(|model| format!(" of {}", plain(model))).unwrap_or_default(),
        paint(urgency, &reply.compaction),
    )];
    let mut table = Table::new(["Part", ">Tokens", ">Share", "", ">Budget", ""]);
    for part in &reply.categories {
        let budget = part.budget.map(count).unwrap_or_default();
        let over = if part.over_budget { "over" } else { "" }.to_owned();
        let share = bar(part.share, 0.0, BAR_WIDTH);
        table.row([part.name.replace('_', " "), count(part.tokens), percent(part.share), share, budget, over]);
    }
    table.row(["reserved buffer", "", "", "", &count(reply.reserved_buffer), ""]);
    lines.push(table.to_string());
    lines.extend(preamble);
    lines.push(paint(BOLD, "Advice"));
    for advice in &reply.advice {
        let then = if advice.then.is_empty() { String::new() } else { format!("; then {}", advice.then.join(", ")) };
        lines.push(format!("  {}: {}{}", plain(&advice.detail), paint(BOLD, advice.first.join(", ")), plain(then)));
    }
    lines.extend(reply.advice.is_empty().then(|| "  Nothing to do.".to_owned()));
    lines.push(format!("\n{}", paint(BOLD, "Cache")));
    lines.extend(reply.cache.iter().flat_map(cache));
    lines.join("\n")
}

fn cache(cache: &CacheDiagnosis) -> Vec<String> {
    let Some(rate) = cache.hit_rate else {
        let hint = "  One request shows no miss; add --previous FILE, or use --live.".to_owned();
        return cache.risks.iter().map(cause).chain([hint]).collect();
    };
    let style = if rate > cache.target_hit_rate { GOOD } else { BAD };
    let verdict = match (cache.misses.len(), cache.compared, cache.cost_usd) {
        (0, ..) => "Nothing broke it.".to_owned(),
        (_, 1, _) => String::new(),
        (misses, calls, None) => format!("{misses} of {calls} calls missed."),
        (misses, calls, Some(cost)) => format!("{misses} of {calls} calls missed, costing about {}.", usd(cost)),
    };
    let (rate, aim) = (paint(style, percent(rate)), percent(cache.target_hit_rate));
    let mut lines = vec![format!("  Hit rate {rate}; the aim is over {aim}. {verdict}").trim_end().to_owned()];
    lines.extend(cache.misses[cache.misses.len().saturating_sub(MISSES_SHOWN)..].iter().map(miss));
    lines
}

pub fn miss(miss: &CacheMiss) -> String {
    let when = miss.time.as_deref().map(|time| format!(" at {}", local_time(time))).unwrap_or_default();
    let cost = miss.cost_usd.map_or_else(|| "unpriced".to_owned(), |cost| format!("about {}", usd(cost)));
    let causes: String = miss.causes.iter().map(|it| format!("\n{}", cause(it))).collect();
    format!("  A miss{when} billed {} tokens again, {cost}:{causes}", count(miss.tokens))
}

fn cause(cause: &CacheCause) -> String {
    format!("  - {}\n    {}", plain(&cause.detail), paint(DIM, &cause.fix))
}
