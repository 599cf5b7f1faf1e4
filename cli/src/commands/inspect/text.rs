//! An inspection, for people.

use crate::prelude::*;
use crate::render::bar;

const BAR_WIDTH: usize = 20;
/// Of a live conversation's misses, the latest are listed.
const MISSES_SHOWN: usize = 5;

pub fn render(reply: &InspectReply) -> String {
    let preamble = reply.preamble.as_ref().filter(|preamble| !preamble.parts.is_empty()).map(super::preamble::render);
    let unused = reply.unused.as_ref().map(super::unused::render);
    let cache = reply.cache.iter().flat_map(cache).collect::<Vec<_>>().join("\n");
    if reply.categories.is_empty() {
        return render::paragraphs([preamble, Some(cache), unused].into_iter().flatten());
    }
    let urgency = match reply.compaction.as_str() {
        "due" => BAD,
        "advised" => CAUTION,
        _ => GOOD,
    };
    let (tokens, fullness, window) = (paint(BOLD, count(reply.tokens)), percent(reply.fullness), count(reply.window));
    let model = reply.model.as_ref().map(|model| format!(" of {}", plain(model))).unwrap_or_default();
    let compaction = paint(urgency, &reply.compaction);
    let size = format!("{tokens} tokens, {fullness} of the {window} window{model}. Compaction is {compaction}.");
    let row = |it: &CategoryUse| {
        let (budget, over) = (it.budget.map(count).unwrap_or_default(), if it.over_budget { "over" } else { "" });
        let bar = bar(it.share, 0.0, BAR_WIDTH);
        cells![it.name.replace('_', " "), count(it.tokens), percent(it.share), bar, budget, over]
    };
    let rows = reply.categories.iter().map(row).chain([cells![
        "reserved buffer",
        "",
        "",
        "",
        count(reply.reserved_buffer),
        ""
    ]]);
    let table = render::table(&["Part", ">Tokens", ">Share", "", ">Budget", ""], rows);
    let step = |Advice { detail, first, then, .. }: &Advice| {
        let then = if then.is_empty() { String::new() } else { format!("; then {}", then.join(", ")) };
        format!("\n  {}: {}{}", plain(detail), paint(BOLD, first.join(", ")), plain(then))
    };
    let advice = if reply.advice.is_empty() {
        "\n  Nothing to do.".into()
    } else {
        reply.advice.iter().map(step).collect::<String>()
    };
    let (advice, cache) = (paint(BOLD, "Advice") + &advice, paint(BOLD, "Cache") + "\n" + &cache);
    render::paragraphs([size, table, preamble.unwrap_or_default(), advice, cache, unused.unwrap_or_default()])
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
