//! `report`: what was spent and saved, as text, JSON, CSV or a page.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::pages_client::PagesClient;
use forge_api::v1::{GetReportRequest, Report, Spend};

use crate::Cx;
use crate::render::{self, BAD, BOLD, GOOD, LIST_PRICES, Table, count, html, levers, line, paint, percent, usd};

/// `--by` shows them all.
const SHOWN_ROWS: usize = 14;
const GROUPS: [&str; 12] =
    ["project", "agent", "model", "phase", "session", "unit", "branch", "machine", "person", "day", "week", "month"];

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
    let report =
        forge_api::roomy!(LedgerClient::new(cx.channel().await?)).get_report(request.clone()).await?.into_inner();
    render::warn_all(&report.warnings);
    report.freshness.iter().filter(|it| it.offline && csv).for_each(|it| render::warn(&it.summary));
    if let Some(file) = html {
        let page = forge_api::roomy!(PagesClient::new(cx.channel().await?)).render_report(request).await?;
        html::write(&file, &page.get_ref().html)?;
    }
    if csv {
        render::raw(&spreadsheet(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    cx.show(&report, |report| render::with_freshness(render(report), report.freshness.as_ref()))
}

fn render(report: &Report) -> String {
    let limits = [("from", &report.since), ("to", &report.until), ("in the session", &report.session)];
    let limits = limits.into_iter().filter_map(|(word, limit)| Some(format!(" {word} {}", line(limit.as_ref()?))));
    let (limits, is_of_all) = (limits.collect::<String>(), report.project.is_empty());
    let Some(total) = report.total.as_ref().filter(|_| !report.by_day.is_empty()) else {
        return match (is_of_all, limits.is_empty()) {
            (true, true) => "Nothing is booked yet. After `forgectl setup`, start your agent as usual.".into(),
            (_, true) => "Nothing is booked for this project yet. `forgectl report --all` shows every project.".into(),
            _ => format!("Nothing is booked{limits}."),
        };
    };
    let subject = if is_of_all { ("Projects", "all".into()) } else { ("Project", line(&report.project)) };
    let mut fields = vec![subject];
    fields.extend((!limits.is_empty()).then(|| ("Only", limits.trim_start().to_owned())));
    fields.extend(overview(total, report.earlier_usd));

    let is_split = total.subscription_usd > 0.0;
    if let Some(by) = &report.by {
        let heading = by[..1].to_uppercase() + &by[1..];
        return format!("{}\n{}", render::fields(fields), table(&heading, &report.rows, is_split));
    }
    let none = Vec::new();
    let several = |rows| if Vec::len(rows) > 1 { rows } else { &none };
    let groups = [
        ("Project", &report.projects),
        ("Person", several(&report.by_person)),
        ("Machine", several(&report.by_machine)),
        ("Day", &report.by_day),
        ("Agent", &report.by_agent),
        ("Model", &report.by_model),
        ("Branch", &report.by_branch),
        ("Phase", &report.by_phase),
        ("Unit", &report.by_unit),
        ("Session", &report.by_session),
    ];
    let named = groups.into_iter().filter(|(_, rows)| rows.iter().any(|row| !row.name.is_empty()));
    let tables = named.map(|(heading, rows)| {
        let more = rows.len().saturating_sub(SHOWN_ROWS);
        let shown = if heading == "Day" { &rows[more..] } else { &rows[..rows.len() - more] };
        let rest = (more > 0).then(|| format!("and more, which --by {} lists\n", heading.to_lowercase()));
        table(heading, shown, is_split).to_string() + &rest.unwrap_or_default()
    });
    [render::fields(fields)].into_iter().chain(tables).collect::<Vec<_>>().join("\n")
}

fn overview(total: &Spend, earlier: f64) -> Vec<(&'static str, String)> {
    let is_split = total.subscription_usd > 0.0;
    let mut fields = vec![(if is_split { "Billed" } else { "Spent" }, paint(BOLD, billed(total)))];
    let mut add = |label, dollars: f64, words: &str| {
        fields.extend((dollars != 0.0).then(|| (label, format!("{} {words}", usd(dollars)))));
    };
    add("Subscription", total.subscription_usd, &format!("({LIST_PRICES}, not billed)"));
    add("Before Forge", earlier, "of that, which does not count against the ceiling");
    add("Estimated", total.estimated_usd, "of that, for calls that were cut short");
    if total.unpriced_tokens > 0 {
        fields.push(("Unpriced", format!("{} tokens, of models with no known price", count(total.unpriced_tokens))));
    }
    fields.extend(total.cache_hit_rate.map(|rate| ("Cache hit rate", percent(rate))));
    let signed = |dollars: f64| paint(if dollars < 0.0 { BAD } else { GOOD }, usd(dollars));
    fields.push(("Saved", format!("{} (an estimate, net of cache rewrites and recalls)", signed(total.saved_usd))));
    if total.subscription_saved_usd != 0.0 {
        fields.push(("", format!("{} of that is a subscription's {LIST_PRICES}", usd(total.subscription_saved_usd))));
    }
    fields
        .extend(total.saved_by.as_ref().map(levers).filter(|parts| !parts.is_empty()).map(|parts| ("By lever", parts)));
    if total.overstated_saved_usd != 0.0 {
        fields.push((
            "Left out",
            format!("{} that 0.1.0 booked as saved, which was overstated", usd(total.overstated_saved_usd)),
        ));
    }
    if total.routing_saved_usd != 0.0 {
        fields.push((
            "Routing saved",
            format!("{} more (an estimate, retries charged)", signed(total.routing_saved_usd)),
        ));
    }
    fields
}

fn billed(spend: &Spend) -> String {
    match spend.cost_usd {
        Some(_) if spend.unpriced_tokens > 0 => format!("{} + unpriced", usd(spend.billed_usd)),
        Some(_) => usd(spend.billed_usd),
        None => "unpriced".to_owned(),
    }
}

/// `is_split` gives what subscriptions covered a column of its own.
fn table(heading: &str, rows: &[Spend], is_split: bool) -> Table {
    let money: &[&str] = if is_split { &[">Billed", ">Subscription"] } else { &[">Cost"] };
    let mut table = Table::new([&[heading], money, &[">Saved", ">Calls", ">Tokens", ">Cache hits"]].concat());
    for row in rows {
        let name = match &row.title {
            Some(title) if heading == "Unit" => format!("{}: {title}", row.name),
            Some(title) => title.clone(),
            None if row.name.is_empty() => "(none)".to_owned(),
            None => row.name.clone(),
        };
        let figures = [
            usd(row.saved_usd),
            row.calls.to_string(),
            count(tokens(row).into_iter().fold(0, u64::saturating_add)),
            row.cache_hit_rate.map_or("-".to_owned(), percent),
        ];
        table.row([name, billed(row)].into_iter().chain(is_split.then(|| usd(row.subscription_usd))).chain(figures));
    }
    table
}

fn tokens(spend: &Spend) -> [u64; 4] {
    let counts = spend.tokens.unwrap_or_default();
    [counts.input, counts.cache_read, counts.cache_write.saturating_add(counts.cache_write_long), counts.output]
}

fn spreadsheet(report: &Report) -> Result<Vec<u8>> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    let money = ["cost_usd", "billed_usd", "subscription_usd", "saved_usd", "routing_saved_usd"];
    let counts =
        ["calls", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "unpriced_tokens"];
    sheet.write_record([&[report.by()][..], &money, &counts, &["title"]].concat())?;
    for row in &report.rows {
        let money = [row.billed_usd, row.subscription_usd, row.saved_usd, row.routing_saved_usd].map(Some);
        let money =
            [row.cost_usd].into_iter().chain(money).map(|usd| usd.map(|usd| usd.to_string()).unwrap_or_default());
        let counts = [row.calls].into_iter().chain(tokens(row)).chain([row.unpriced_tokens]).map(|n| n.to_string());
        sheet.write_record(
            [text_cell(&row.name)].into_iter().chain(money).chain(counts).chain([text_cell(row.title())]),
        )?;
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
