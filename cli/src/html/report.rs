//! The page for `report`.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use anyhow::Result;
use forge_api::v1::{Call, ExplainRequest, Report, Scope, Spend, masking_client::MaskingClient};

use super::{
    charts::{self, Legend, Pair, Series},
    markup::{self, Html},
};
use crate::{
    Cx,
    output::{count, local_time, percent, usd},
    replay::words::{amount, plural},
};

const LEGEND: Legend = Legend { direct: "Without Forge (estimate)", forge: "As billed" };
const CONTEXT_NOTE: &str = "Tokens in each prompt, for the latest calls since the daemon started. \
    Without Forge means with nothing masked, so it includes what the agent fetched again.";
/// More than the daemon keeps.
const RECENT_CALLS: u32 = 10_000;
const CHARTED_CONVERSATIONS: usize = 6;
const LISTED_ROWS: usize = 25;

pub async fn write_report(cx: &Cx, report: &Report, file: &Path) -> Result<()> {
    let scope = Some(Scope { dir: cx.dir.clone(), session: String::new() });
    let mut client = forge_api::roomy!(MaskingClient::new(cx.channel().await?));
    let calls = match client.explain(ExplainRequest { scope, last: RECENT_CALLS, ..ExplainRequest::default() }).await {
        Ok(reply) => reply.into_inner().calls,
        Err(status) if status.code() == tonic::Code::NotFound => Vec::new(),
        Err(status) => return Err(status.into()),
    };
    super::write(file, &page(report, &calls))
}

fn pair(spend: &Spend) -> Option<Pair> {
    spend.cost_usd.map(|cost| Pair { direct: cost + spend.saved_usd, forge: cost })
}

fn name(spend: &Spend) -> &str {
    if spend.name.is_empty() { "(none)" } else { &spend.name }
}

fn page(report: &Report, calls: &[Call]) -> Html {
    let total = report.total.clone().unwrap_or_default();
    let days = report.by_day.iter().filter_map(|day| Some((&*day.name, pair(day)?)));
    let models: Vec<_> = report.by_model.iter().take(LISTED_ROWS).map(|model| (name(model), pair(model))).collect();
    let groups = [("Phase", &report.by_phase), ("Unit", &report.by_unit), ("Session", &report.by_session)];
    let named = groups.into_iter().filter(|(_, rows)| rows.iter().any(|row| !row.name.is_empty()));
    let sections = [
        headline(&total),
        charts::spend_over_time(LEGEND, days),
        charts::spend_by_model(LEGEND, &models),
        charts::context_size(LEGEND, CONTEXT_NOTE, &series(calls)),
        named.map(|(heading, rows)| table(heading, rows)).collect(),
        markup::notes(notes(report, &total)),
    ];
    markup::page("Forge report", &report.project, sections)
}

fn headline(total: &Spend) -> Html {
    let spent =
        if total.unpriced_tokens > 0 { amount(total.cost_usd) } else { usd(total.cost_usd.unwrap_or_default()) };
    let hit_rate = total.cache_hit_rate.map_or("–".to_owned(), percent);
    markup::tiles([
        markup::tile("Spent", &spent, &format!("in {}", plural(total.calls, "call"))),
        markup::saving_tile(total.saved_usd, &usd(total.saved_usd), "net of cache rewrites and recalls"),
        markup::tile("Cache hit rate", &hit_rate, "of all input tokens"),
    ])
}

/// The conversations with the most calls. `calls` has the newest first.
fn series(calls: &[Call]) -> Vec<Series> {
    let mut conversations = BTreeMap::<&str, Series>::new();
    for call in calls.iter().rev() {
        let (Some(conversation), Some(usage)) = (&call.conversation, &call.usage) else { continue };
        let forge =
            [usage.input, usage.cache_read, usage.cache_write, usage.cache_write_long].map(|n| n as f64).iter().sum();
        if forge > 0.0 {
            let series = conversations.entry(conversation).or_insert_with(|| {
                let parts = [Some(local_time(&call.time)), call.session.clone(), call.model.clone()];
                Series { caption: parts.into_iter().flatten().collect::<Vec<_>>().join(" · "), calls: Vec::new() }
            });
            series
                .calls
                .push((series.calls.len() as u64 + 1, Pair { direct: forge + call.removed_tokens as f64, forge }));
        }
    }
    let mut series: Vec<_> = conversations.into_values().collect();
    series.sort_by_key(|series| Reverse(series.calls.len()));
    series.truncate(CHARTED_CONVERSATIONS);
    series
}

fn table(heading: &str, rows: &[Spend]) -> Html {
    let row = |spend: &Spend| {
        let hits = spend.cache_hit_rate.map_or("–".to_owned(), percent);
        vec![name(spend).to_owned(), spend.calls.to_string(), hits, amount(spend.cost_usd), usd(spend.saved_usd)]
    };
    let note = if rows.len() > LISTED_ROWS { "The dearest first. --json lists more." } else { "The dearest first." };
    let table =
        markup::table(&[heading, "Calls", "Cache hits", "Cost", "Saved"], 1, rows.iter().take(LISTED_ROWS).map(row));
    markup::card(&format!("Spend by {}", heading.to_lowercase()), note, table)
}

fn notes(report: &Report, total: &Spend) -> impl Iterator<Item = String> {
    let notes = [
        (true, "Amounts are at list prices, whatever a subscription charges.".to_owned()),
        (
            report.earlier_usd > 0.0,
            format!("{} was spent before Forge first saw the project.", usd(report.earlier_usd)),
        ),
        (
            total.estimated_usd > 0.0,
            format!("{} is estimated, for calls that were cut short.", usd(total.estimated_usd)),
        ),
        (
            total.unpriced_tokens > 0,
            format!("Amounts leave out {} tokens of models with no known price.", count(total.unpriced_tokens)),
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}
