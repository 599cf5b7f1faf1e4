//! `finish`: booking a run, and learning from it.

use std::process::ExitCode;

use anyhow::Result;
use clap::ArgGroup;
use forge_api::v1::{FinishReply, FinishRequest, Handoff, TokenCounts};

use super::budget;
use super::harness::anchor::AnchorFields;
use crate::Cx;
use crate::input::dollars;
use crate::render::{self, BAD, CAUTION, GOOD, choice_name, paint, plain, unit_name, usd};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("outcome").required(true))]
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
    #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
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
    let reply = cx.routing().await?.finish(FinishRequest { scope: cx.scope(), ..args.into() }).await?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, render_finish)
}

impl From<Args> for FinishRequest {
    fn from(finish: Args) -> Self {
        Self {
            scope: None,
            run: finish.run.unwrap_or_default(),
            ok: finish.ok,
            abandoned: finish.abandoned,
            check: None,
            cost_usd: finish.cost,
            model: finish.model,
            tokens: finish.tokens.map(|counts| TokenCounts {
                input: counts.input.unwrap_or(0),
                cache_read: counts.cache_read.unwrap_or(0),
                cache_write: counts.cache_write.unwrap_or(0),
                cache_write_long: counts.cache_write_long.unwrap_or(0),
                output: counts.output.unwrap_or(0),
            }),
            handoff: finish.handoff.map(Handoff::from),
        }
    }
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
    text.extend(reply.budget.iter().map(budget::budget_line));
    text
}
