//! The page for `replay`.

use std::path::Path;

use forge_api::v1::{ReplayConversation, ReplayResult};

use super::{
    charts::{self, Legend, Pair, Series},
    markup::{self, Html},
};
use crate::{
    output::{percent, usd},
    replay::words::{self, amount, plural},
};

const LEGEND: Legend = Legend { direct: "As recorded", forge: "With Forge (estimate)" };
const LISTED_CONVERSATIONS: usize = 100;
const LISTED_TOOLS: usize = 8;

pub fn write_replay(result: &ReplayResult, file: &Path) -> anyhow::Result<()> {
    super::write(file, &page(result))
}

fn page(result: &ReplayResult) -> Html {
    let pair = |direct, forge| Pair { direct, forge };
    let periods = result.periods.iter().map(|period| (&*period.start, pair(period.cost_usd, period.with_forge_usd)));
    let models = result
        .models
        .iter()
        .map(|model| (&*model.model, model.cost_usd.zip(model.with_forge_usd).map(|(a, b)| pair(a, b))));
    let whole = result.cost_usd.unwrap_or_default();
    let parts: Vec<_> = result.breakdown.iter().map(|part| (words::part(&part.kind), part.cost_usd)).collect();
    let tools: Vec<_> = result
        .stale_results
        .iter()
        .take(LISTED_TOOLS)
        .map(|tool| (words::or_unknown(&tool.tool), tool.cost_usd))
        .collect();
    let charted: Vec<_> = result.conversations.iter().filter(|each| !each.context.is_empty()).map(series).collect();
    let which = if charted.len() < result.conversations.len() { ", for the dearest conversations" } else { "" };
    let stale = format!("What it cost to keep sending results after {} turns.", result.stale_after_turns);
    let sections = [
        headline(result),
        charts::spend_over_time(LEGEND, periods),
        markup::columns([
            markup::card("Where the money went", "Of the recorded cost.", charts::shares(&parts, whole)),
            markup::card("Stale results by tool", &stale, charts::shares(&tools, whole)),
        ]),
        charts::spend_by_model(LEGEND, &models.collect::<Vec<_>>()),
        charts::context_size(LEGEND, &format!("Tokens in each prompt{which}."), &charted),
        conversations(&result.conversations),
        markup::notes(words::notes(result).into_iter().chain(words::problems(result))),
    ];
    markup::page("What Forge would have saved", &words::extent(result), sections)
}

fn headline(result: &ReplayResult) -> Html {
    let share = result.saved_share.map_or(String::new(), |share| format!("{} of the recorded cost", percent(share)));
    let charged = result.cost_usd.map_or(String::new(), |_| format!("charged at {} in all", usd(result.refetch_usd)));
    markup::tiles([
        markup::tile("As recorded", &amount(result.cost_usd), "at list prices"),
        markup::tile("With Forge", &amount(result.with_forge_usd), "an estimate, with re-fetches"),
        markup::saving_tile(result.saved_usd.unwrap_or_default(), &amount(result.saved_usd), &share),
        markup::tile("Re-fetches", &result.refetches.to_string(), &charged),
    ])
}

fn series(conversation: &ReplayConversation) -> Series {
    let sizes = conversation.context.iter();
    Series {
        caption: words::name(conversation),
        calls: sizes
            .map(|size| (size.call, Pair { direct: size.tokens as f64, forge: size.with_forge_tokens as f64 }))
            .collect(),
    }
}

fn conversations(all: &[ReplayConversation]) -> Html {
    let note = match all.len().saturating_sub(LISTED_CONVERSATIONS) {
        0 => "The dearest first.".to_owned(),
        more => format!("The dearest first. --json lists {}.", plural(more as u64, "other")),
    };
    let rows = all.iter().take(LISTED_CONVERSATIONS).map(|each| words::row(each, words::name(each)).into());
    let headings = words::HEADINGS.map(|heading| heading.trim_start_matches('>'));
    let labels = words::HEADINGS.iter().take_while(|heading| !heading.starts_with('>')).count();
    markup::card("Conversations", &note, markup::table(&headings, labels, rows))
}
