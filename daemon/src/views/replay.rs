//! What Forge would have saved. The saving and the advice come last, where the eye lands in a terminal.

use std::cmp::Reverse;

use forge_replay::{Advice, Conversation, Summary, Totals};

use super::*;
use crate::replay::{Job, Replayed};

const LISTED_TOOLS: usize = 5;

/// Each table has its `listed` dearest rows.
pub fn document(replayed: &Replayed, job: &Job, listed: usize) -> Document {
    let (summary, totals) = (&replayed.summary, &replayed.summary.totals);
    let files = plural(replayed.intake.files, "file");
    let since = job.since.map(|at| format!(" since {}", date_and_time(at))).unwrap_or_default();
    if totals.calls == 0 {
        return vec![Section::Text(format!("{files} read, but no reply there{since} has recorded usage."))];
    }
    let (threads, calls) = (plural(summary.conversations.len() as u64, "conversation"), totals.calls);
    let conversation = |each: &'_ Conversation| {
        (cells![replayed.name(each), each.thread.agent, job.zone.to_datetime(each.started).date()], each.totals)
    };
    let group = |(name, totals): (&String, &Totals)| (cells![or_unknown(name)], *totals);
    let whole = totals.cost().unwrap_or_default();
    let stale = format!("Of that, results over {} replies old", job.settings.observation_mask_turns);
    let levers = [
        (format!("Chosen {}", plural(totals.compactions, "compaction")), totals.saved_by.compaction),
        ("Kept the cache warm".to_owned(), totals.saved_by.cache),
        (format!("Sent {}", plural(totals.keep_alives, "keep-alive")), totals.saved_by.keep_alive),
        ("Masked old results".to_owned(), totals.saved_by.masking),
    ];
    let mut document = vec![
        Section::Text(format!("Replayed {threads} with {}{since}, from {files}.", plural(calls, "model call"))),
        table(&["Conversation", "Agent", "Started"], summary.conversations.iter().map(conversation), listed),
        table(&["Agent"], summary.agents.iter().map(group), listed),
        table(&["Project"], summary.projects.iter().map(group), listed),
        amounts("Where the money went", replayed.parts().iter().map(|part| (part.label, part.cost)), whole, false),
        amounts(&stale, stale_results(summary), whole, false),
        amounts("What Forge would have done", levers, whole, true),
        figures(summary),
        Section::Notes(replayed.notes(job)),
    ];
    let step = |Advice { kind, usd, text }| {
        (text, format!("{} {usd}.", if kind == "use_forge" { "Saves about" } else { "Saves a part of" }))
    };
    let steps: Vec<_> = summary.advice(job.settings.compact_by_price).into_iter().map(step).collect();
    document.extend((!steps.is_empty()).then(|| Section::Advice("What would save you most".into(), steps)));
    document
}

fn or_unknown(name: &str) -> &str {
    if name.is_empty() { "(unknown)" } else { name }
}

pub fn share_saved(totals: &Totals) -> Option<f64> {
    let (saved, cost) = totals.saved().zip(totals.cost()).filter(|(_, cost)| *cost > Usd::ZERO)?;
    Some(saved.dollars() / cost.dollars())
}

/// Each row is its cells under the `names`, and its totals.
fn table(names: &[&str], rows: impl Iterator<Item = (Vec<String>, Totals)>, listed: usize) -> Section {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(_, totals)| Reverse(totals.cost()));
    let more = (rows.len() > listed).then(|| format!("and {} more, which --all lists", rows.len() - listed));
    let row = |(names, totals): (Vec<String>, Totals)| {
        let partly = if totals.cost().is_some() && totals.unpriced_calls > 0 { " + unpriced" } else { "" };
        let (cost, saved) = (amount(totals.cost()) + partly, or_dash(share_saved(&totals).map(percent)));
        [names, cells![totals.calls, cost, or_dash(totals.with_forge()), saved]].concat()
    };
    let headings = [names, &[">Calls", ">Cost", ">With Forge", ">Saved"]].concat();
    let table = Table::new(&headings, rows.into_iter().take(listed).map(row));
    Section::Table(Table { title: format!("{}s", names[0]), more, clips: true, ..table })
}

fn stale_results(summary: &Summary) -> Vec<(&str, Usd)> {
    let mut tools: Vec<_> = summary.stale.iter().map(|(tool, cost)| (or_unknown(tool), *cost)).collect();
    tools.sort_by_key(|(_, cost)| Reverse(*cost));
    let rest = tools.split_off(LISTED_TOOLS.min(tools.len()));
    tools.push(("(other tools)", rest.iter().map(|(_, cost)| *cost).sum()));
    tools
}

fn figures(Summary { totals, refetch_cost, .. }: &Summary) -> Section {
    let usage = totals.usage;
    let tokens = [usage.input, usage.cache_read, usage.cache_write_short + usage.cache_write_long, usage.output];
    let [input, read, written, output] = tokens.map(|tokens| count(tokens.0));
    let tokens = format!("{input} input, {read} cache reads, {written} cache writes, {output} output");
    let mut figures = vec![
        Figure::new("Tokens", count(usage.total().0), tokens),
        Figure::new("As recorded", amount(totals.cost()), ""),
    ];
    if let Some((with_forge, saved)) = totals.with_forge().zip(totals.saved()) {
        let calls = plural(totals.refetches, "extra call");
        let refetches = format!("with {refetch_cost} for {calls} to fetch hidden results again");
        figures.push(Figure::new("With Forge", with_forge, if totals.refetches > 0 { &refetches } else { "" }));
        figures.push(Figure::saving(saved.dollars(), share_saved(totals).map(percent).unwrap_or_default()));
    }
    Section::Figures(figures)
}
