//! `budget`: the ceilings, the pace towards each, and setting and resetting them.

use crate::prelude::*;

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
    (text != "none").then(|| input::dollars(text)).transpose().map(Amount)
}

pub async fn run(Args { action }: Args, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (cx.ledger().await?, cx.scope());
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
            if ceiling_usd.is_some() {
                render::note(match reply.counts.as_str() {
                    "billed" => "Only billed dollars count. With `--counts all`, a subscription's usage does too.",
                    _ => "A subscription's usage counts too, at list prices. `--counts billed` leaves it out.",
                });
            }
            reply.budget.unwrap_or_default()
        }
    };
    render::warn_all(&budget.warnings);
    cx.show(&budget, |budget| render::document(&budget.document))
}
