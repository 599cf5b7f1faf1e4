//! `explain`: what Forge did to recent calls, and why.

use crate::prelude::*;

const SHOWN_CHANGES: usize = 10;
const LEVERS: [&str; 4] = ["compaction", "cache lifetime", "keep-alives", "masking"];

#[derive(clap::Args)]
pub struct Args {
    /// A call's id [default: this session's last call, or with no session the project's]
    call: Option<String>,
    /// How many calls to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, conflicts_with = "call")]
    last: u32,
    /// Only calls that made a new change
    #[arg(long, conflicts_with = "call")]
    changed: bool,
}

pub async fn run(Args { call, last, changed }: Args, cx: &Cx) -> Result<ExitCode> {
    let request = ExplainRequest { scope: cx.scope(), call, last, changed };
    let reply = cx.masking().await?.explain(request).await?.into_inner();
    cx.show(&reply, |reply| match reply.calls.as_slice() {
        [] if changed => "No recent call made a new change.".into(),
        [] => "No call is on record here. After `forgectl setup`, your agents' calls go through Forge.".into(),
        calls => calls.iter().rev().map(whole).collect::<Vec<_>>().join("\n"),
    })
}

fn whole(call: &Call) -> String {
    let status = call.status.filter(|status| *status != 200).map(|status| format!(" ({status})")).unwrap_or_default();
    let (model, time) = (line(call.model.as_deref().unwrap_or("unknown model")), local_time(&call.time));
    let heading = format!("{}  {time}  {model}  {}{status}", paint(BOLD, &call.id), call.outcome);
    let estimated = if call.estimated { " (estimated)" } else { "" };
    let mut rows = Vec::new();
    if let Some(usage) = &call.usage {
        let written = usage.cache_write + usage.cache_write_long;
        let [input, read, written, out] = [usage.input, usage.cache_read, written, usage.output].map(count);
        let tokens = format!("{input} input, {read} read from the cache, {written} written to it, {out} output");
        rows.push(("tokens", tokens + estimated));
        rows.push(("cost", call.cost_usd.map_or("unpriced".into(), |cost| format!("{}{estimated}", usd(cost)))));
    }
    if let Some(saved) = call.saved_usd {
        let signed = |dollars| paint(if dollars < 0.0 { BAD } else { GOOD }, usd(dollars));
        let so_far = call.conversation_saved_usd.map(|all| format!(", {} in this conversation so far", signed(all)));
        let basis = if call.usage.is_some() { "estimated" } else { "expected" };
        rows.push(("saved", format!("{} on this call{} ({basis})", signed(saved), so_far.unwrap_or_default())));
    }
    let by = call.saved_by.unwrap_or_default();
    let levers = [by.compaction_usd, by.cache_usd, by.keep_alive_usd, by.masking_usd].into_iter().zip(LEVERS);
    let earned: Vec<_> =
        levers.filter(|it| it.0 != 0.0).map(|(saved, lever)| format!("{} {lever}", usd(saved))).collect();
    rows.extend((!earned.is_empty()).then(|| ("by lever", earned.join(", "))));
    let miss = call.miss.as_ref().map(|miss| super::inspect::text::miss(miss) + "\n");
    format!("{heading}\n{}{}{}", render::fields(rows), miss.unwrap_or_default(), edits(call))
}

/// What is hidden, what is new, and why.
pub(super) fn edits(call: &Call) -> String {
    let mut text = match call.masked_results {
        0 => "No result is masked.\n".to_owned(),
        1 => format!("1 result is masked, about {} tokens.\n", count(call.removed_tokens)),
        results => format!("{} results are masked, about {} tokens.\n", count(results), count(call.removed_tokens)),
    };
    for change in call.changes.iter().take(SHOWN_CHANGES) {
        let reference = change.reference.as_ref().map(|reference| paint(DIM, format!("  {reference}")));
        text += &format!("  {:<10}  {}{}\n", change.kind, plain(&change.detail), reference.unwrap_or_default());
    }
    if call.changes.len() > SHOWN_CHANGES {
        text += &format!("  and {} more, which --json lists\n", call.changes.len() - SHOWN_CHANGES);
    }
    text.extend(call.reasons.iter().map(|reason| format!("{}\n", plain(reason))));
    text
}
