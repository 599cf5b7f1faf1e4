//! `route`, `start`, `finish` and `history`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{
    ChangeHistoryRequest, Decision, FinishReply, FinishRequest, GetHistoryRequest, Handoff, RouteRequest, StartRequest,
    TokenCounts,
};

use super::{budget, choice_name, dollars, history, rate, unit_name};
use crate::Cx;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, paint, plain, usd};

#[derive(Subcommand)]
pub enum Command {
    /// Show which model and effort a unit would get, and why; records nothing
    Route(Unit),
    /// Choose a unit's model and effort, reserve its cost and open a run
    Start {
        #[command(flatten)]
        unit: Unit,
        /// The expected cost [default: the mean of such units so far]
        #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
        reserve: Option<f64>,
    },
    /// Book a run and learn from it
    Finish(Finish),
    /// Say whether the last turn or unit got more model than it needed, enough, or too little
    Rate(rate::Args),
    /// Show what routing has learned
    History {
        /// Forget it all; add what .sf/routing-history.json counts beyond it; or overwrite that file
        #[arg(value_parser = ["clear", "import", "replace"])]
        action: Option<String>,
    },
}

#[derive(Args)]
pub struct Unit {
    /// Such as execute-task or plan-slice; or turn, for an agent's next turn
    #[arg(value_name = "TYPE")]
    kind: String,
    /// Such as M001/S01/T01
    id: Option<String>,
    /// What the unit is about, such as docs or frontend; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// The session's own model, which routing never exceeds
    #[arg(long)]
    model: Option<String>,
    /// The session's own effort, which routing never exceeds: low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// A failure of this unit would be noticed, so it may start lower and be tried again
    #[arg(long)]
    checked: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("outcome").required(true))]
pub struct Finish {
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

#[derive(Args)]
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

#[derive(Args)]
#[command(next_help_heading = "The anchor of a research or planning unit (by default from its artifact)")]
pub struct AnchorFields {
    /// What the phase set out to do
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    /// May be repeated
    #[arg(long = "decision", value_name = "TEXT")]
    decisions: Vec<String>,
    /// May be repeated
    #[arg(long = "blocker", value_name = "TEXT")]
    blockers: Vec<String>,
    /// May be repeated
    #[arg(long = "next-step", value_name = "TEXT")]
    next_steps: Vec<String>,
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (RoutingClient::new(cx.channel().await?), cx.scope());
    match command {
        Command::Route(Unit { kind, id, tags, model, effort, checked }) => {
            let (unit_type, unit_id) = (kind, id.unwrap_or_default());
            let request = RouteRequest { scope, unit_type, unit_id, tags, model, effort, checked, prompt_tokens: None };
            let decision = client.route(request).await?.into_inner();
            output::warn_all(&decision.warnings);
            cx.show(&decision, render_decision)
        }
        Command::Start { unit: Unit { kind, id, tags, model, effort, checked }, reserve: reserve_usd } => {
            let (unit_type, unit_id, prompt_tokens) = (kind, id.unwrap_or_default(), None);
            let request =
                StartRequest { scope, unit_type, unit_id, tags, model, effort, checked, reserve_usd, prompt_tokens };
            let decision = client.start(request).await?.into_inner();
            output::warn_all(&decision.warnings);
            cx.show(&decision, render_decision)
        }
        Command::Finish(finish) => {
            let reply = client.finish(FinishRequest { scope, ..finish.into() }).await?.into_inner();
            output::warn_all(&reply.warnings);
            cx.show(&reply, render_finish)
        }
        Command::Rate(args) => rate::run(args, client, cx).await,
        Command::History { action } => {
            let reply = match action {
                Some(action) => client.change_history(ChangeHistoryRequest { scope, action }).await?,
                None => client.get_history(GetHistoryRequest { scope }).await?,
            };
            output::warn_all(&reply.get_ref().warnings);
            cx.show(reply.get_ref(), history::render)
        }
    }
}

impl From<Finish> for FinishRequest {
    fn from(finish: Finish) -> Self {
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

impl From<AnchorFields> for Handoff {
    fn from(AnchorFields { intent, decisions, blockers, next_steps }: AnchorFields) -> Self {
        Self { intent: intent.unwrap_or_default(), decisions, blockers, next_steps }
    }
}

fn render_decision(decision: &Decision) -> String {
    let unit = plain(unit_name(&decision.unit_type, &decision.unit_id));
    let model = paint(BOLD, choice_name(decision.model.as_deref(), decision.effort.as_deref()));
    let mut text = match decision.skip {
        true => format!("{unit}: {}\n", paint(CAUTION, "skipped")),
        false if decision.unit_type == "turn" => format!("The next turn runs on {model}\n"),
        false => format!("{unit}: {} on {model}\n", paint(BOLD, &decision.tier)),
    };
    text.extend(decision.reasons.iter().map(|reason| format!("  {} {}\n", paint(DIM, "-"), plain(reason))));
    if !decision.fallbacks.is_empty() {
        let names =
            decision.fallback_choices.iter().map(|other| choice_name(Some(&other.model), other.effort.as_deref()));
        text += &format!("Fallbacks: {}\n", plain(names.collect::<Vec<_>>().join(", ")));
    }
    if let Some(run) = &decision.run {
        let reserved = usd(decision.reserved_usd());
        text += &format!(
            "Run {run} is open, with {reserved} reserved. End it with `forgectl finish {run} --ok` or `--failed`.\n"
        );
    }
    text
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
