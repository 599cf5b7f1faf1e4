//! `budget`: the ceilings, the pace towards each, and setting and resetting them.

use std::process::ExitCode;

use anyhow::Result;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::{Budget, GetBudgetRequest, ResetBudgetRequest, SetBudgetRequest};

use crate::Cx;
use crate::input::dollars;
use crate::render::{self, BOLD, LIST_PRICES, count, gauge, line, local_time, moment, paint, percent, usd};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Cap this project, or all of yours
    #[command(after_help = "Examples:\n  forgectl budget set 25\n  forgectl budget set 300 --user --period month")]
    Set(Set),
    /// Start a new count; the ledger keeps everything
    Reset {
        /// In every project
        #[arg(long)]
        all: bool,
    },
}

#[derive(clap::Args)]
struct Set {
    /// In dollars, or `none` to remove the ceiling
    #[arg(value_name = "USD", value_parser = amount, allow_negative_numbers = true)]
    amount: Amount,
    /// Cap all your projects together
    #[arg(long, visible_alias = "all")]
    user: bool,
    /// Cap each of your projects
    #[arg(long, conflicts_with = "user")]
    each_project: bool,
    /// When the count starts afresh
    #[arg(long, value_parser = ["total", "month", "week", "day"])]
    period: Option<String>,
    /// `warn` lets work go on past the ceiling; the others refuse it
    #[arg(long, value_parser = ["warn", "pause", "halt"])]
    enforcement: Option<String>,
    /// `billed` leaves out what a subscription covers
    #[arg(long, value_parser = ["all", "billed"])]
    counts: Option<String>,
}

#[derive(Clone)]
struct Amount(Option<f64>);

fn amount(text: &str) -> Result<Amount, String> {
    (text != "none").then(|| dollars(text)).transpose().map(Amount)
}

pub async fn run(Args { action }: Args, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (LedgerClient::new(cx.channel().await?), cx.scope());
    let budget = match action {
        None => client.get_budget(GetBudgetRequest { scope }).await?.into_inner(),
        Some(Action::Reset { all }) => client.reset_budget(ResetBudgetRequest { scope, all }).await?.into_inner(),
        Some(Action::Set(Set { amount: Amount(ceiling_usd), user, each_project, period, enforcement, counts })) => {
            let holder = match (user, each_project) {
                (true, _) => "user",
                (_, true) => "each_project",
                _ => "project",
            };
            let request = SetBudgetRequest { scope, ceiling_usd, holder: holder.into(), period, enforcement, counts };
            let reply = client.set_budget(request).await?.into_inner();
            render::note(format!("Set in {}", line(&reply.file)));
            ceiling_usd.inspect(|_| {
                render::note(match reply.counts.as_str() {
                    "billed" => "Only billed dollars count. With `--counts all`, a subscription's usage does too.",
                    _ => "A subscription's usage counts too, at list prices. `--counts billed` leaves it out.",
                });
            });
            reply.budget.unwrap_or_default()
        }
    };
    render::warn_all(&budget.warnings);
    cx.show(&budget, |budget| render::with_freshness(render(budget), budget.freshness.as_ref()))
}

/// Spend against the ceiling of which most is spent.
pub fn budget_line(budget: &Budget) -> String {
    let binding = budget.others.iter().chain((!budget.inherited).then_some(budget));
    let used = |one: &&Budget| one.used_share.unwrap_or(-1.0);
    match binding.max_by(|a, b| used(a).total_cmp(&used(b))) {
        Some(own) if own.holder == budget.holder => spend(own),
        Some(other) => {
            format!("{}, {}", spend(other), whose(other).replacen("All", "in all", 1).replacen("This", "in this", 1))
        }
        None => spend(budget),
    }
}

fn whose(budget: &Budget) -> String {
    match budget.holder.as_str() {
        "user" => "All your projects".into(),
        "session" => "This session".into(),
        "outer" => format!("{} and the repositories in it", line(budget.project())),
        _ if budget.set_by == "database" => "This project, for everyone".into(),
        _ if budget.set_by == "project_file" => "This project, by its preferences".into(),
        _ if budget.set_by == "each_project" => "This project, as each of yours".into(),
        _ => "This project".into(),
    }
}

/// With a bar if there is a ceiling.
fn spend(budget: &Budget) -> String {
    let verb = if budget.counts == "billed" { "billed" } else { "spent" };
    let spent = match budget.period.as_str() {
        "total" => verb.to_owned(),
        "day" => format!("{verb} today"),
        period => format!("{verb} this {period}"),
    };
    let mut rest = String::new();
    if budget.counts == "all" && budget.subscription_usd > 0.0 {
        rest += &format!(", of which {} is a subscription's {LIST_PRICES}", usd(budget.subscription_usd));
    }
    if budget.reserved_usd > 0.0 {
        rest += &format!(", {} reserved", usd(budget.reserved_usd));
    }
    if budget.unpriced_tokens > 0 {
        let (tokens, guess) = (count(budget.unpriced_tokens), usd(budget.guessed_usd));
        rest += &format!(", and {tokens} unpriced tokens, which count at a guess of {guess}");
    }
    let amount = usd(budget.spent_usd);
    match budget.ceiling_usd.zip(budget.used_share) {
        _ if budget.inherited => format!("{amount} {spent}{rest}; no ceiling of its own"),
        None => format!("{amount} {spent}{rest}; no ceiling"),
        Some((ceiling, share)) => {
            let bar = gauge(share, budget.reserved_usd / ceiling);
            format!("{bar} {amount} of {} {spent} ({}){rest}", usd(ceiling), percent(share))
        }
    }
}

fn pace(budget: &Budget) -> Option<String> {
    let pace = budget.pace.as_ref().filter(|pace| pace.usd_per_day > 0.0)?;
    let rate = format!("At the recent pace, {} a day", usd(pace.usd_per_day));
    Some(match (pace.reached_at.as_deref().filter(|_| !budget.inherited), pace.projected_usd) {
        (Some(at), _) => format!("{rate}, the ceiling is reached {}.", moment(at)),
        (None, Some(total)) => format!("{rate}, the {} ends at {}.", budget.period, usd(total)),
        (None, None) => format!("The recent pace is {} a day.", usd(pace.usd_per_day)),
    })
}

fn details(budget: &Budget) -> Vec<String> {
    let mut lines = vec![spend(budget)];
    if let Some(left) = budget.remaining_usd.filter(|_| budget.ceiling_usd.is_some() && !budget.inherited) {
        let rest = format!("{} {}", usd(left.abs()), if left < 0.0 { "is over the ceiling" } else { "is left" });
        lines.push(match budget.enforcement.as_str() {
            "warn" => format!("{rest}. Past the ceiling Forge warns, and work goes on."),
            _ => format!("{rest}. At the ceiling Forge refuses new work."),
        });
    }
    lines.extend(pace(budget));
    if budget.counts == "billed" && budget.subscription_usd > 0.0 {
        lines.push(format!("Subscriptions covered {} more ({LIST_PRICES}).", usd(budget.subscription_usd)));
    }
    lines.extend(budget.reset_at.as_deref().map(|at| format!("Counted since the reset at {}.", local_time(at))));
    lines
}

fn render(budget: &Budget) -> String {
    if budget.others.is_empty() {
        let hint = "`forgectl budget set 25` caps this project, and with --user all of them together.";
        let lines = details(budget).into_iter().chain(budget.ceiling_usd.is_none().then(|| hint.to_owned()));
        return lines.collect::<Vec<_>>().join("\n");
    }
    let part = |one: &Budget| format!("{}\n  {}\n", paint(BOLD, whose(one)), details(one).join("\n  "));
    [budget].into_iter().chain(&budget.others).map(part).collect::<Vec<_>>().join("\n")
}
