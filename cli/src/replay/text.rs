//! A replay's result for the terminal. The verdict comes last, where the eye lands.

use forge_api::v1::{ReplayConversation, ReplayResult};

use super::words::{self, plural};
use crate::output::{self, BAD, BOLD, DIM, GOOD, Table, bar, count, paint, percent, usd};

const LISTED_CONVERSATIONS: usize = 10;
const LISTED_TOOLS: usize = 5;
const NAME_CHARS: usize = 36;
const BAR_WIDTH: usize = 20;

pub fn render(result: &ReplayResult, all: bool) -> String {
    if result.calls == 0 {
        return format!("{} read, but no reply there has recorded usage.", plural(result.files, "file"));
    }
    let listed = if all { usize::MAX } else { LISTED_CONVERSATIONS };
    let mut sections =
        vec![format!("Replayed {}.\n", words::extent(result)), conversations(&result.conversations, listed)];
    if let Some(whole) = result.cost_usd.filter(|cost| *cost > 0.0) {
        let parts = result.breakdown.iter().map(|part| (words::part(&part.kind), part.cost_usd));
        sections.push(shares("Where the money went", parts, whole));
        if !result.stale_results.is_empty() {
            let heading = format!("Of that, results over {} turns old", result.stale_after_turns);
            let (named, rest) = result.stale_results.split_at(LISTED_TOOLS.min(result.stale_results.len()));
            let others = (!rest.is_empty()).then(|| ("(other tools)", rest.iter().map(|tool| tool.cost_usd).sum()));
            let tools = named.iter().map(|tool| (words::tool(&tool.tool), tool.cost_usd));
            sections.push(shares(&heading, tools.chain(others), whole));
        }
    }
    sections.push(verdict(result));
    sections.push(words::notes(result).iter().map(|note| paint(DIM, note) + "\n").collect());
    if result.saved_usd.is_some_and(|saved| saved > 0.0) {
        sections.push(format!("To start saving: {}", paint(BOLD, format!("forgectl run -- {}", command(result)))));
    }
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
        table.row(words::row(conversation, shorten(&words::name(conversation))));
    }
    match all.len().saturating_sub(listed) {
        0 => table.to_string(),
        more => format!("{table}and {more} more, which --all lists\n"),
    }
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
                ", with {} for {} to fetch masked results again",
                usd(result.refetch_usd),
                plural(calls, "extra call")
            ),
        };
        let share = result.saved_share.map_or(String::new(), |share| format!(" ({})", percent(share)));
        let (style, loss) = if saved < 0.0 { (BAD, ", a loss") } else { (GOOD, "") };
        rows.push(("With Forge", usd(with_forge) + &refetches));
        rows.push(("Estimated saving", paint(style.bold(), format!("{}{share}{loss}", usd(saved)))));
    }
    output::fields(rows)
}

/// The agent of the dearest conversation.
fn command(result: &ReplayResult) -> &'static str {
    match result.conversations.first().map(|conversation| &*conversation.agent) {
        Some("codex") => "codex",
        Some("pi") => "pi",
        _ => "claude",
    }
}
