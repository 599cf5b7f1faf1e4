//! A replay's result for the terminal. The verdict and the advice come last, where the eye lands.

use forge_api::v1::{ReplayAdvice, ReplayConversation, ReplayGroup, ReplayResult};

use super::words::{self, plural};
use crate::render::{self, BAD, BOLD, DIM, GOOD, Table, bar, count, paint, percent, usd};

const LISTED_CONVERSATIONS: usize = 10;
const LISTED_TOOLS: usize = 5;
const NAME_CHARS: usize = 36;
const BAR_WIDTH: usize = 20;

pub fn render(result: &ReplayResult, all: bool) -> String {
    if result.calls == 0 {
        let (files, since) = (plural(result.files, "file"), words::since(result));
        return format!("{files} read, but no reply there{since} has recorded usage.");
    }
    let listed = if all { usize::MAX } else { LISTED_CONVERSATIONS };
    let mut sections =
        vec![format!("Replayed {}.\n", words::extent(result)), conversations(&result.conversations, listed)];
    sections.extend([groups("Agent", &result.by_agent, listed), groups("Project", &result.by_project, listed)]);
    if let Some(whole) = result.cost_usd.filter(|cost| *cost > 0.0) {
        let parts = result.breakdown.iter().map(|part| (&*part.label, part.cost_usd));
        sections.push(shares("Where the money went", parts, whole));
        if !result.stale_results.is_empty() {
            let heading = format!("Of that, results over {} turns old", result.stale_after_turns);
            let (named, rest) = result.stale_results.split_at(LISTED_TOOLS.min(result.stale_results.len()));
            let others = (!rest.is_empty()).then(|| ("(other tools)", rest.iter().map(|tool| tool.cost_usd).sum()));
            let tools = named.iter().map(|tool| (words::or_unknown(&tool.tool), tool.cost_usd));
            sections.push(shares(&heading, tools.chain(others), whole));
        }
        let levers = words::levers(result);
        if !levers.is_empty() {
            let mut table = Table::new([&*format!("{:NAME_CHARS$}", "What Forge would have done"), ">Saved", ">Share"]);
            levers.into_iter().for_each(|(lever, saved)| _ = table.row([lever, usd(saved), percent(saved / whole)]));
            sections.push(table.to_string());
        }
    }
    sections.push(verdict(result));
    sections.push(result.notes.iter().map(|note| paint(DIM, note) + "\n").collect());
    sections.extend((!result.advice.is_empty()).then(|| advice(&result.advice)));
    sections.join("\n")
}

fn shorten(text: &str) -> String {
    match text.chars().count() > NAME_CHARS {
        true => text.chars().take(NAME_CHARS - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

fn conversations(all: &[ReplayConversation], listed: usize) -> String {
    let mut table = Table::new(words::HEADINGS);
    for conversation in all.iter().take(listed) {
        table.row(words::row(conversation, shorten(&conversation.name)));
    }
    with_rest(&table, all.len(), listed)
}

fn shares<'a>(heading: &str, parts: impl Iterator<Item = (&'a str, f64)>, whole: f64) -> String {
    let mut table = Table::new([&*format!("{heading:NAME_CHARS$}"), ">Cost", ">Share", ""]);
    for (label, cost) in parts.filter(|(_, cost)| *cost > 0.0) {
        table.row([shorten(label), usd(cost), percent(cost / whole), bar(cost / whole, 0.0, BAR_WIDTH)]);
    }
    table.to_string()
}

fn verdict(result: &ReplayResult) -> String {
    let usage = result.usage.unwrap_or_default();
    let [input, read, written, out] =
        [usage.input, usage.cache_read, usage.cache_write + usage.cache_write_long, usage.output].map(count);
    let mut rows = vec![
        ("Tokens", format!("{input} input, {read} cache reads, {written} cache writes, {out} output")),
        ("As recorded", words::amount(result.cost_usd)),
    ];
    if let (Some(with_forge), Some(saved)) = (result.with_forge_usd, result.saved_usd) {
        let refetches = match result.refetches {
            0 => String::new(),
            calls => format!(
                ", with {} for {} to fetch hidden results again",
                usd(result.refetch_usd),
                plural(calls, "extra call")
            ),
        };
        let share = result.saved_share.map_or(String::new(), |share| format!(" ({})", percent(share)));
        let (style, loss) = if saved < 0.0 { (BAD, ", a loss") } else { (GOOD, "") };
        rows.push(("With Forge", usd(with_forge) + &refetches));
        rows.push(("Estimated saving", paint(style.bold(), format!("{}{share}{loss}", usd(saved)))));
    }
    render::fields(rows)
}

fn groups(heading: &str, groups: &[ReplayGroup], listed: usize) -> String {
    let mut table = Table::new([&*format!("{heading:NAME_CHARS$}"), ">Calls", ">Cost", ">With Forge", ">Saved"]);
    for group in groups.iter().take(listed) {
        let [cost, with_forge, saved] = words::amounts(group.cost_usd, group.saved_usd, group.unpriced_calls);
        table.row([words::or_unknown(&group.name).to_owned(), group.calls.to_string(), cost, with_forge, saved]);
    }
    with_rest(&table, groups.len(), listed)
}

fn with_rest(table: &Table, rows: usize, listed: usize) -> String {
    match rows.saturating_sub(listed) {
        0 => table.to_string(),
        more => format!("{table}and {more} more, which --all lists\n"),
    }
}

fn advice(advice: &[ReplayAdvice]) -> String {
    let lines = advice.iter().zip(1..).map(|(advice, number)| {
        let worth = if advice.kind == "use_forge" { "Saves about" } else { "Saves a part of" };
        format!("{number}. {} {}\n", advice.text, paint(BOLD, format!("{worth} {}.", usd(advice.usd))))
    });
    format!("{}\n{}", paint(BOLD, "What would save you most"), lines.collect::<String>())
}
