//! What was spent and saved, as the ledger has summed it.

use std::collections::BTreeMap;

use forge_context::Levers;

use super::*;
use crate::ledger::{By, Query, Report, Row, Sum};

const GROUPS: [By; 10] =
    [By::Project, By::Person, By::Machine, By::Day, By::Agent, By::Model, By::Branch, By::Phase, By::Unit, By::Session];

/// A report's rows by each thing. The JSON, the tables and the charts share them, since they are slow to find.
pub type Groups = BTreeMap<By, Vec<Row>>;

pub fn groups(report: &Report) -> Groups {
    By::ALL.map(|by| (by, report.rows(by))).into()
}

/// A table of each group that tells something, with `listed` rows.
pub fn tables(groups: &Groups, query: &Query, total: &Sum, listed: usize) -> Vec<Table> {
    let is_telling = |by: &By| match by {
        By::Project => query.project.is_none(),
        By::Person => query.team || groups[by].len() > 1,
        By::Machine => groups[by].len() > 1,
        _ => groups[by].iter().any(|row| !row.name.is_empty()),
    };
    let first_rows = |by: By| {
        let (rows, more) = (&groups[&by], groups[&by].len().saturating_sub(listed));
        let latest_or_dearest = if by == By::Day { &rows[more..] } else { &rows[..rows.len() - more] };
        Table {
            more: (more > 0).then(|| format!("and more, which --by {by} lists")),
            ..table(by, latest_or_dearest, total)
        }
    };
    GROUPS.into_iter().filter(is_telling).map(first_rows).collect()
}

pub fn document(report: &Report, query: &Query, tables: Vec<Table>) -> Document {
    let (total, freshness) = (&report.total, Vec::from_iter(report.freshness.clone()));
    if total.is_zero() {
        return vec![Section::Text(subject(report, query)), Section::Notes(freshness)];
    }
    let mut document = vec![Section::Text(subject(report, query)), figures(total, None), levers(total)];
    document.extend(tables.into_iter().map(Section::Table));
    document.push(Section::Notes([notes(total), freshness].concat()));
    document
}

/// What the report is of, or that there is nothing to report.
fn subject(report: &Report, query: &Query) -> String {
    let limits = [
        query.since.map(|day| format!(" from {day}")),
        query.until.map(|day| format!(" to {day}")),
        query.session.as_ref().map(|name| format!(" in the session {name}")),
    ];
    let limits: String = limits.into_iter().flatten().collect();
    match (&query.project, report.total.is_zero()) {
        (Some(ledger), false) => ledger.path() + &limits,
        (None, false) => format!("All projects{limits}"),
        _ if !limits.is_empty() => format!("Nothing is booked{limits}."),
        (Some(_), _) => "Nothing is booked for this project yet. `forgectl report --all` shows every project.".into(),
        (None, _) => "Nothing is booked yet. After `forgectl setup`, start your agent as usual.".into(),
    }
}

/// What is billed, which is never mixed with what a subscription covers.
fn billed(sum: &Sum) -> String {
    amount(sum.priced_cost().map(|_| sum.billed()))
}

pub fn figures(total: &Sum, today: Option<&Sum>) -> Section {
    let today = |part: fn(&Sum) -> Usd| today.map(|today| format!("{} today; ", part(today))).unwrap_or_default();
    let (is_split, direct) = (total.subscription > Usd::ZERO, total.cost + total.saved);
    let mut saved = match direct > Usd::ZERO {
        true => format!("{} of {direct}", percent(total.saved.dollars() / direct.dollars())),
        false => "net of what it cost to save".to_owned(),
    };
    if total.subscription_saved != Usd::ZERO {
        saved += &format!("; {} on subscriptions", total.subscription_saved);
    }
    let covered = format!("{}{LIST_PRICES}, not billed", today(|sum| sum.subscription));
    let hits = or_dash(total.usage.cache_hit_rate().map(percent));
    let spent = if is_split { "Billed" } else { "Spent" };
    let mut figures = vec![Figure::new(spent, billed(total), today(Sum::billed) + "at list prices")];
    figures.extend(is_split.then(|| Figure::new("Covered by subscriptions", total.subscription, covered)));
    figures.push(Figure::saving(total.saved.dollars(), saved));
    figures.push(Figure::new("Cache hit rate", hits, format!("over {}", plural(total.calls, "call"))));
    Section::Figures(figures)
}

pub fn named_levers(by: Levers) -> [(&'static str, Usd); 4] {
    [
        ("Masking old results", by.masking),
        ("Choosing when to compact", by.compaction),
        ("The cache's lifetime", by.cache),
        ("Keep-alives' own cost", by.keep_alive),
    ]
}

pub fn levers(sum: &Sum) -> Section {
    let parts = named_levers(sum.saved_by).into_iter().chain([("Routing, on top of these", sum.routing_saved)]);
    amounts("What each lever saved (estimates)", parts, sum.cost + sum.saved, true)
}

/// What subscriptions covered gets a column of its own, if `total` has any.
pub fn table(by: By, rows: &[Row], total: &Sum) -> Table {
    let (is_split, by_name) = (total.subscription > Usd::ZERO, by.to_string());
    let row = |Row { name, title, sum }: &Row| {
        let name = match title {
            Some(title) if by == By::Unit => &format!("{name}: {title}"),
            Some(title) => title,
            None if name.is_empty() => "(none)",
            None => name,
        };
        let partly = if sum.priced_cost().is_some() && sum.unpriced.0 > 0 { " + unpriced" } else { "" };
        let (tokens, hits) = (count(sum.usage.total().0), or_dash(sum.usage.cache_hit_rate().map(percent)));
        let covered = if is_split { cells![sum.subscription] } else { Vec::new() };
        [cells![name, billed(sum) + partly], covered, cells![sum.saved, sum.calls, tokens, hits]].concat()
    };
    let heading = by_name[..1].to_uppercase() + &by_name[1..];
    let money: &[&str] = if is_split { &[">Billed", ">Subscription"] } else { &[">Cost"] };
    let headings = [&[&*heading], money, &[">Saved", ">Calls", ">Tokens", ">Cache hits"]].concat();
    Table { title: format!("Spend by {by}"), ..Table::new(&headings, rows.iter().map(row)) }
}

pub fn notes(total: &Sum) -> Vec<String> {
    let (Sum { earlier, estimated, subscription, overstated, .. }, none) = (*total, Usd::ZERO);
    let unpriced = count(total.unpriced.0);
    those([
        (true, "Savings are net of cache rewrites, recalls and retries.".into()),
        (subscription > none, format!("Shares and charts include the {subscription} that subscriptions covered.")),
        (earlier > none, format!("{earlier} was spent before Forge, and does not count against the ceiling.")),
        (overstated != none, format!("Savings leave out {overstated} that 0.1.0 booked, which was overstated.")),
        (estimated > none, format!("{estimated} is estimated, for calls that were cut short.")),
        (total.unpriced.0 > 0, format!("Amounts leave out {unpriced} unpriced tokens, of models with no known price.")),
    ])
}
