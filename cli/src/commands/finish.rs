//! `finish`: booking a run, and learning from it.

use super::harness::anchor::AnchorFields;
use crate::prelude::*;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("outcome").required(true))]
pub struct Args {
    /// From `start` [default: this session's open run]
    run: Option<String>,
    /// The unit succeeded
    #[arg(long, group = "outcome")]
    ok: bool,
    /// The unit failed, so a retry gets something stronger
    #[arg(long, group = "outcome")]
    failed: bool,
    /// The unit was given up for a reason that says nothing of its model
    #[arg(long, group = "outcome")]
    abandoned: bool,
    /// What it cost [default: the price of the token counts]
    #[arg(long, value_name = "USD", value_parser = input::dollars, allow_negative_numbers = true)]
    cost: Option<f64>,
    /// The model that did the work, if not the one chosen
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    tokens: Option<Counts>,
    #[command(flatten)]
    handoff: Option<AnchorFields>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Token counts")]
struct Counts {
    /// Input that was neither read from the cache nor written to it
    #[arg(long, alias = "input-tokens", value_name = "N")]
    input: Option<u64>,
    /// Output, reasoning included
    #[arg(long, alias = "output-tokens", value_name = "N")]
    output: Option<u64>,
    /// Read from the cache
    #[arg(long, alias = "cache-read-tokens", value_name = "N")]
    cache_read: Option<u64>,
    /// Written to the cache for the usual lifetime
    #[arg(long, alias = "cache-write-tokens", value_name = "N")]
    cache_write: Option<u64>,
    /// Written to the cache for the extended lifetime
    #[arg(long, value_name = "N")]
    cache_write_long: Option<u64>,
}

pub async fn run(args: Args, cx: &Cx) -> Result<ExitCode> {
    let Args { ok, abandoned, cost: cost_usd, model, .. } = args;
    let tokens = args.tokens.map(|Counts { input, output, cache_read, cache_write, cache_write_long }| {
        let [input, output, cache_read, cache_write, cache_write_long] =
            [input, output, cache_read, cache_write, cache_write_long].map(Option::unwrap_or_default);
        TokenCounts { input, output, cache_read, cache_write, cache_write_long }
    });
    let (scope, run, handoff) = (cx.scope(), args.run.unwrap_or_default(), args.handoff.map(Handoff::from));
    let request = FinishRequest { scope, run, ok, abandoned, check: None, cost_usd, model, tokens, handoff };
    let reply = cx.routing().await?.finish(request).await?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, render_finish)
}

fn render_finish(reply: &FinishReply) -> String {
    let verdict = match (reply.ok, reply.abandoned) {
        (_, true) => paint(CAUTION, "was abandoned"),
        (true, _) => paint(GOOD, "succeeded"),
        _ => paint(BAD, "failed"),
    };
    let cost = match reply.cost_usd {
        Some(cost) if reply.metered => format!("{}, metered", usd(cost)),
        Some(cost) => usd(cost),
        None => "no cost known".to_owned(),
    };
    let mut text =
        format!("{} {verdict} at {} ({cost}).\n", plain(unit_name(&reply.unit_type, &reply.unit_id)), reply.tier);
    if reply.already_finished {
        text += "It had been finished before, so nothing changed.\n";
    }
    if let Some(next) = &reply.retry {
        let choice = plain(choice_name(next.model.as_deref(), next.effort.as_deref()));
        text += &format!("Started again, it gets {choice} ({}).\n", next.tier);
    }
    text.extend(reply.anchor.iter().map(|path| format!("Wrote the anchor {}\n", plain(path))));
    text.extend(reply.budget.iter().map(|budget| render::document(&budget.document)));
    text
}
