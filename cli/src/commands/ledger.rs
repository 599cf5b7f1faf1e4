//! `budget` and `report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::{Budget, GetBudgetRequest, GetReportRequest, Report, ResetBudgetRequest, Spend};

use crate::output::{self, BAD, BOLD, CAUTION, GOOD, Table, bar, count, local_time, paint, percent, plain, usd};
use crate::{Cx, html};

const BAR_WIDTH: usize = 24;
/// The bar turns yellow and then red at these shares of the ceiling.
const CAUTION_AT: f64 = 0.75;
const ALARM_AT: f64 = 0.9;
/// `--json` has more.
const SHOWN_ROWS: usize = 14;

#[derive(Subcommand)]
pub enum Command {
    /// Show spend against the ceiling
    Budget {
        /// Start a new count; the ledger keeps everything
        #[arg(value_parser = ["reset"])]
        action: Option<String>,
    },
    /// Show spend by day, model, phase, unit and session, with cache hit rate and savings
    Report {
        /// Also write a page with charts
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (forge_api::roomy!(LedgerClient::new(cx.channel().await?)), cx.scope());
    match command {
        Command::Budget { action } => {
            let budget = match action {
                Some(_) => client.reset_budget(ResetBudgetRequest { scope }).await?,
                None => client.get_budget(GetBudgetRequest { scope }).await?,
            };
            output::warn_all(&budget.get_ref().warnings);
            cx.show(budget.get_ref(), render_budget)
        }
        Command::Report { html } => {
            let report = client.get_report(GetReportRequest { scope, session_only: false }).await?.into_inner();
            if let Some(file) = html {
                html::write_report(cx, &report, &file).await?;
            }
            cx.show(&report, render_report)
        }
    }
}

/// Spend, with a bar if there is a ceiling.
pub fn budget_line(budget: &Budget) -> String {
    let period = match budget.period.as_str() {
        "day" => " today",
        "month" => " this month",
        _ => "",
    };
    let mut rest = String::new();
    if budget.reserved_usd > 0.0 {
        rest += &format!(", {} reserved", usd(budget.reserved_usd));
    }
    if budget.unpriced_tokens > 0 {
        rest += &format!(", and {} unpriced tokens", count(budget.unpriced_tokens));
    }
    let spent = usd(budget.spent_usd);
    let Some(ceiling) = budget.ceiling_usd else { return format!("{spent} spent{period}{rest}; no ceiling") };
    let share = if ceiling > 0.0 { budget.spent_usd / ceiling } else { 1.0 };
    let style = match share {
        ALARM_AT.. => BAD,
        CAUTION_AT.. => CAUTION,
        _ => GOOD,
    };
    let bar = paint(style, bar(share, budget.reserved_usd / ceiling, BAR_WIDTH));
    format!("{bar} {spent} of {} spent{period} ({}){rest}", usd(ceiling), percent(share))
}

fn render_budget(budget: &Budget) -> String {
    let rest =
        |left: f64| format!("{} {}", usd(left.abs()), if left < 0.0 { "is over the ceiling" } else { "is left" });
    let mut lines = vec![budget_line(budget)];
    lines.push(match (budget.remaining_usd, budget.enforcement.as_str()) {
        (None, _) => "Set budget_ceiling in .sf/PREFERENCES.md to cap it.".to_owned(),
        (Some(left), "warn") => format!("{}. Past the ceiling Forge warns, and work goes on.", rest(left)),
        (Some(left), _) => format!("{}. At the ceiling Forge refuses new work.", rest(left)),
    });
    lines.extend(budget.reset_at.as_deref().map(|at| format!("Counted since the reset at {}.", local_time(at))));
    lines.join("\n")
}

fn render_report(report: &Report) -> String {
    let Some(total) = report.total.as_ref().filter(|_| !report.by_day.is_empty()) else {
        return "Nothing is booked for this project yet. Start an agent with `forgectl run -- claude`.".into();
    };
    let mut fields = vec![("Project", plain(&report.project)), ("Spent", paint(BOLD, cost(total)))];
    if report.earlier_usd > 0.0 {
        fields.push((
            "Before Forge",
            format!("{} of that, which does not count against the ceiling", usd(report.earlier_usd)),
        ));
    }
    if total.estimated_usd > 0.0 {
        fields.push(("Estimated", format!("{} of that, for calls that were cut short", usd(total.estimated_usd))));
    }
    if total.unpriced_tokens > 0 {
        fields.push(("Unpriced", format!("{} tokens, of models with no known price", count(total.unpriced_tokens))));
    }
    fields.extend(total.cache_hit_rate.map(|rate| ("Cache hit rate", percent(rate))));
    let saved = paint(if total.saved_usd < 0.0 { BAD } else { GOOD }, usd(total.saved_usd));
    fields.push(("Saved", format!("{saved} (an estimate, net of cache rewrites and recalls)")));

    let latest_days = &report.by_day[report.by_day.len().saturating_sub(SHOWN_ROWS)..];
    let groups = [
        ("Model", &report.by_model),
        ("Phase", &report.by_phase),
        ("Unit", &report.by_unit),
        ("Session", &report.by_session),
    ];
    let named = groups.into_iter().filter(|(_, rows)| rows.iter().any(|row| !row.name.is_empty()));
    let tables = named.map(|(heading, rows)| table(heading, &rows[..rows.len().min(SHOWN_ROWS)], rows.len()));
    let parts = [output::fields(fields), table("Day", latest_days, report.by_day.len())].into_iter().chain(tables);
    parts.collect::<Vec<_>>().join("\n")
}

fn cost(spend: &Spend) -> String {
    match spend.cost_usd {
        Some(cost) if spend.unpriced_tokens > 0 => format!("{} + unpriced", usd(cost)),
        Some(cost) => usd(cost),
        None => "unpriced".to_owned(),
    }
}

fn table(heading: &str, rows: &[Spend], all: usize) -> String {
    let mut table = Table::new([heading, ">Cost", ">Saved", ">Calls", ">Tokens", ">Cache hits"]);
    for row in rows {
        let counts =
            row.tokens.iter().flat_map(|t| [t.input, t.cache_read, t.cache_write, t.cache_write_long, t.output]);
        table.row([
            if row.name.is_empty() { "(none)".to_owned() } else { row.name.clone() },
            cost(row),
            usd(row.saved_usd),
            row.calls.to_string(),
            count(counts.fold(0, u64::saturating_add)),
            row.cache_hit_rate.map_or("-".to_owned(), percent),
        ]);
    }
    match all - rows.len() {
        0 => table.to_string(),
        more => format!("{table}and {more} more, which --json lists\n"),
    }
}
