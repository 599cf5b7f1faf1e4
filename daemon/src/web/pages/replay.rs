//! The page that `replay --html` saves.

use std::cmp::Reverse;

use forge_models::Usd;
use forge_replay::{Conversation, Totals};
use maud::{Markup, html};

use super::money::named_levers;
use crate::replay::{Job, Replayed};
use crate::web::html::charts::{self, Legend, Pair, Series};
use crate::web::html::figures::{NONE, amount, percent};
use crate::web::html::{card, notes, prose, saved, saving_tile, table, text, tile};
use crate::words::plural;

const LEGEND: Legend = Legend { direct: "As recorded", forge: "With Forge (estimate)" };
const LISTED_ROWS: usize = 100;
const LISTED_TOOLS: usize = 8;
const LISTED_PROBLEMS: usize = 10;

pub fn page(replayed: &Replayed, job: &Job) -> String {
    let (summary, totals) = (&replayed.summary, &replayed.summary.totals);
    let pair = |totals: &Totals| Some(Pair { direct: totals.cost()?, forge: totals.with_forge()? });
    let periods = replayed.periods().1.iter().filter_map(|(start, totals)| Some((*start, pair(totals)?))).collect();
    let mut models: Vec<_> = summary.models.iter().map(|(model, totals)| (&**model, pair(totals))).collect();
    models.sort_by_key(|(_, pair)| Reverse(pair.map(|pair| pair.direct)));
    let whole = totals.cost().unwrap_or_default();
    let parts = replayed.parts().into_iter().map(|part| (text(part.label), Some(part.cost))).collect();
    let mut tools: Vec<_> = summary.stale.iter().map(|(tool, cost)| (text(or_unknown(tool)), Some(*cost))).collect();
    tools.sort_by_key(|(_, cost)| Reverse(*cost));
    tools.truncate(LISTED_TOOLS);
    let stale = format!("What it cost to keep sending results after {} turns.", job.settings.observation_mask_turns);
    let charted = summary.conversations.iter().filter(|each| !each.sizes.is_empty());
    let charted: Vec<_> = charted.map(|each| series(each, replayed.name(each))).collect();
    let problems =
        replayed.intake.problems.iter().take(LISTED_PROBLEMS).map(|it| format!("{}: {}", it.file, it.message));
    let advice = summary.advice(job.settings.compact_by_price);

    let sections = html! {
        (headline(totals, summary.refetch_cost))
        @if !advice.is_empty() {
            (card("What would save you most", "", html! { ol.steps { @for advice in &advice { li {
                (prose(&advice.text))
                strong { @if advice.kind == "use_forge" { " Saves about " } @else { " Saves a part of " } (advice.usd) "." }
            } } } }))
        }
        (charts::spend_over_time(LEGEND, &periods))
        div.columns {
            (card("Where the money went", "Of the recorded cost.", charts::shares(parts, whole)))
            (card("Stale results by tool", &stale, charts::shares(tools, whole)))
            (charts::spend_by_model(LEGEND, &models))
            (card("What each lever would have saved", "Net of what it would have cost.", charts::savings(&named_levers(totals.saved_by))))
        }
        (charts::context_size(LEGEND, "Tokens in each prompt, for the dearest conversations.", &charted))
        (listing("Conversation", summary.conversations.iter().map(|each| (replayed.name(each), &each.totals))))
        (listing("Project", summary.projects.iter().map(|(name, totals)| (name.clone(), totals))))
        (listing("Agent", summary.agents.iter().map(|(name, totals)| (name.clone(), totals))))
        (notes(replayed.notes(job).into_iter().chain(problems)))
    };
    let since = job.since.map(|at| job.zone.to_datetime(at).strftime(" since %F %R").to_string()).unwrap_or_default();
    let (conversations, calls) =
        (plural(summary.conversations.len() as u64, "conversation"), plural(totals.calls, "model call"));
    let extent = format!("{conversations} with {calls}{since}, from {}", plural(replayed.intake.files, "file"));
    saved("What Forge would have saved", &extent, sections)
}

fn or_unknown(name: &str) -> &str {
    if name.is_empty() { "(unknown)" } else { name }
}

fn share_saved(totals: &Totals) -> Option<String> {
    let (saved, cost) = totals.saved().zip(totals.cost()).filter(|(_, cost)| *cost > Usd::ZERO)?;
    Some(percent(saved.dollars() / cost.dollars()))
}

fn headline(totals: &Totals, refetch_cost: Usd) -> Markup {
    let share = share_saved(totals).map_or(String::new(), |share| format!("{share} of the recorded cost"));
    html! {
        div.tiles {
            (tile("As recorded", &amount(totals.cost()), "at list prices"))
            (tile("With Forge", &amount(totals.with_forge()), "an estimate, with re-fetches"))
            @if let Some(saved) = totals.saved() {
                (saving_tile(saved, &share))
                (tile("Re-fetches", &totals.refetches.to_string(), &format!("charged at {refetch_cost} in all")))
            }
        }
    }
}

fn series(conversation: &Conversation, caption: String) -> Series {
    let calls = conversation.sizes.iter().map(|size| (size.call, Pair { direct: size.direct, forge: size.with_forge }));
    Series { caption, calls: calls.collect(), marks: Vec::new() }
}

fn listing<'a>(heading: &str, rows: impl Iterator<Item = (String, &'a Totals)>) -> Markup {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(_, totals)| Reverse(totals.cost()));
    let note = match rows.len().saturating_sub(LISTED_ROWS) {
        0 => String::new(),
        more => format!("The dearest. --json lists {}.", plural(more as u64, "other")),
    };
    let row = |(name, totals): &(String, &Totals)| {
        let label = html! { bdi.clip title=(name) { (or_unknown(name)) } };
        let share = share_saved(totals).unwrap_or(NONE.to_owned());
        [label, text(totals.calls), text(amount(totals.cost())), text(amount(totals.with_forge())), text(share)]
    };
    let rows = rows.iter().take(LISTED_ROWS).map(row);
    card(&format!("{heading}s"), &note, table([heading, "Calls", "Cost", "With Forge", "Saved"], 1, rows))
}
