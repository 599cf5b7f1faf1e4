//! `report`: what was spent and saved, as text, JSON, CSV or a page.

use crate::prelude::*;
use crate::render::html;

const GROUPS: [&str; 12] =
    ["project", "agent", "model", "phase", "session", "unit", "branch", "machine", "person", "day", "week", "month"];
const CSV_COLUMNS: &str = "cost_usd,billed_usd,subscription_usd,saved_usd,routing_saved_usd,calls,input_tokens,\
    cache_read_tokens,cache_write_tokens,output_tokens,unpriced_tokens,title";

#[derive(clap::Args)]
#[command(after_help = "With --session NAME it shows that session alone.\n\n\
    Examples:\n  forgectl report --all --since 7d\n  forgectl report --all --by month --csv > spend.csv")]
pub struct Args {
    /// Every project, and not only this one
    #[arg(long)]
    all: bool,
    /// Everyone who shares your database, and not only your machines
    #[arg(long)]
    team: bool,
    /// The first day: a date, today, yesterday, or as 7d the first of the last 7
    #[arg(long, value_name = "DAY")]
    since: Option<String>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    /// One table, with all its rows
    #[arg(long, value_parser = GROUPS)]
    by: Option<String>,
    /// Print that table for a spreadsheet; by project with --all, else by day
    #[arg(long)]
    csv: bool,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub async fn run(Args { all, team, since, until, by, csv, html }: Args, cx: &Cx) -> Result<ExitCode> {
    ensure!(!(csv && cx.json), "--csv and --json are two formats; give one of them");
    let by = by.or_else(|| csv.then(|| if all { "project" } else { "day" }.to_owned()));
    // Every agent under `run` has FORGE_SESSION set, so only the flag narrows a report.
    let session_only = std::env::args_os().any(|word| word.as_encoded_bytes().starts_with(b"--session"));
    let request = GetReportRequest { scope: cx.scope(), session_only, all, team, since, until, by };
    let report = cx.ledger().await?.get_report(request.clone()).await?.into_inner();
    render::warn_all(&report.warnings);
    report.freshness.iter().filter(|it| it.offline && csv).for_each(|it| render::warn(&it.summary));
    if let Some(file) = html {
        html::write(&file, &cx.pages().await?.render_report(request).await?.get_ref().html)?;
    }
    if csv {
        render::raw(&spreadsheet(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    cx.show(&report, |report| render::document(&report.document))
}

/// Its columns are for programs, so they hold bare numbers under the names that the JSON has.
fn spreadsheet(report: &Report) -> Result<Vec<u8>> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record([report.by()].into_iter().chain(CSV_COLUMNS.split(',')))?;
    for row in &report.rows {
        let TokenCounts { input, cache_read, cache_write, cache_write_long, output } = row.tokens.unwrap_or_default();
        let name_and_cost = cells![text_cell(&row.name), row.cost_usd.map(|usd| usd.to_string()).unwrap_or_default()];
        let money = cells![row.billed_usd, row.subscription_usd, row.saved_usd, row.routing_saved_usd];
        let written = cache_write.saturating_add(cache_write_long);
        let rest = cells![row.calls, input, cache_read, written, output, row.unpriced_tokens, text_cell(row.title())];
        sheet.write_record([name_and_cost, money, rest].concat())?;
    }
    Ok(sheet.into_inner()?)
}

/// An apostrophe keeps a spreadsheet from taking text for a formula. Some split cells at a semicolon, so that is a start too.
fn text_cell(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    line(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}
