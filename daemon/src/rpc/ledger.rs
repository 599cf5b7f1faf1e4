//! `forge.v1.Ledger`.

use forge_api::view::Section;
use forge_config::{Counts, Enforcement, Period, Setter};

use super::machines::freshness;
use super::prelude::*;
use crate::ledger::{By, Holder, Query, Row, Standing, State, Window};
use crate::projects::{NewCeiling, Project, Whose};
use crate::views::limits;
use crate::views::report::{document, groups, table, tables};

/// `--by` shows them all.
const LISTED_ROWS: usize = 14;
const STILL_HERE: &str = "a ceiling in this machine's preferences still holds here; `forgectl prefs` shows it";
const STILL_TIGHTER: &str = "another ceiling is tighter here, and still holds";

#[tonic::async_trait]
impl ledger_server::Ledger for Api {
    async fn get_budget(&self, request: Request<GetBudgetRequest>) -> Reply<Budget> {
        self.transcripts.catch_up(None).await;
        let (project, session) = self.scope(request.into_inner().scope).await?;
        project.ledger.heard(true).await;
        Ok(Response::new(budget_of(&project, &session)?))
    }

    async fn set_budget(&self, request: Request<SetBudgetRequest>) -> Reply<SetBudgetReply> {
        let ask = request.into_inner();
        let ceiling = NewCeiling {
            amount: money(ask.ceiling_usd)?,
            whose: word(unless_empty(ask.holder), Whose::parse, Whose::WORDS)?.unwrap_or(Whose::Project),
            period: word(ask.period, Period::parse, Period::WORDS)?,
            enforcement: word(ask.enforcement, Enforcement::parse, Enforcement::WORDS)?,
            counts: word(ask.counts, Counts::parse, Counts::WORDS)?,
        };
        self.in_project(ask.scope, move |forge, project, session| {
            let shared = forge.syncer.set_ceiling(project, &ceiling)?;
            let in_file = || project.set_ceiling(&ceiling).map(|(limit, file)| (limit, file.display().to_string()));
            let (is_shared, (limit, file)) = (shared.is_some(), shared.map_or_else(in_file, Ok)?);
            let (mut budget, files) = (budget_of(project, &session)?, project.budget());
            budget.warnings.extend(project.settings().warnings.iter().filter(|text| text.contains("budget_")).cloned());
            let is_held = files.own().iter().any(|(_, own)| *own == limit) || limit == files.user;
            let other = if is_shared { files.ceiling.is_some() } else { limit.ceiling.is_some() && !is_held };
            budget.warnings.extend(other.then(|| if is_shared { STILL_HERE } else { STILL_TIGHTER }.to_owned()));
            Ok(SetBudgetReply { file, budget: Some(budget), counts: limit.counts.to_string() })
        })
        .await
    }

    async fn reset_budget(&self, request: Request<ResetBudgetRequest>) -> Reply<Budget> {
        self.transcripts.catch_up(None).await;
        let ResetBudgetRequest { scope, all } = request.into_inner();
        self.in_project(scope, move |forge, project, session| {
            forge.syncer.reset((!all).then_some(&project.ledger))?;
            forge.projects.ledgers.reset((!all).then_some(&project.ledger))?;
            budget_of(project, &session)
        })
        .await
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Reply<Report> {
        self.transcripts.catch_up(None).await;
        let mut ask = request.into_inner();
        self.in_project(ask.scope.take(), move |forge, project, session| {
            let (query, by) = (query(project, session, &ask)?, word(ask.by, By::parse, By::WORDS)?);
            let (report, warnings) = forge.syncer.report(&project.ledger, &query)?;
            let (groups, all_rows) =
                (groups(&report), by.map(|by| report.rows_up_to(by, usize::MAX)).unwrap_or_default());
            let tables = match by {
                Some(by) => vec![table(by, &all_rows, &report.total)],
                None => tables(&groups, &query, &report.total, LISTED_ROWS),
            };
            let rows = |by| groups[&by].iter().cloned().map(spend).collect();
            Ok(Report {
                document: shown(document(&report, &query, tables)),
                project: query.project.map(|ledger| ledger.path()).unwrap_or_default(),
                total: Some(spend(Row { name: String::new(), title: None, sum: report.total })),
                earlier_usd: report.total.earlier.dollars(),
                by_day: rows(By::Day),
                by_model: rows(By::Model),
                by_phase: rows(By::Phase),
                by_unit: rows(By::Unit),
                by_session: rows(By::Session),
                by_branch: rows(By::Branch),
                by_agent: rows(By::Agent),
                by_machine: rows(By::Machine),
                by_person: rows(By::Person),
                freshness: freshness(&project.ledger),
                warnings,
                projects: if ask.all { rows(By::Project) } else { Vec::new() },
                by_week: rows(By::Week),
                by_month: rows(By::Month),
                by: text(by),
                rows: all_rows.into_iter().map(spend).collect(),
                since: text(query.since),
                until: text(query.until),
                session: query.session,
            })
        })
        .await
    }

    async fn get_quota(&self, _: Request<GetQuotaRequest>) -> Reply<Quota> {
        self.transcripts.catch_up(None).await;
        let windows = self.projects.ledgers.quota.windows();
        let document = shown(limits::quota(&windows, clock::now()));
        Ok(Response::new(Quota { document, windows: windows.into_iter().map(quota_window).collect() }))
    }
}

pub fn query(project: &Project, session: String, ask: &GetReportRequest) -> Result<Query, Error> {
    let day = |text: &String| clock::since(text).map(clock::day_of).map_err(Error::Invalid);
    let since = ask.since.as_ref().map(|text| clock::first_day(text)).transpose().map_err(Error::Invalid)?;
    let until = ask.until.as_ref().map(day).transpose()?;
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since > until) {
        return Err(Error::Invalid(format!("--since, {since}, is after --until, {until}; swap them")));
    }
    let project = (!ask.all).then(|| Arc::clone(&project.ledger));
    Ok(Query { project, since, until, session: ask.session_only.then_some(session), team: ask.team })
}

fn word<T>(given: Option<String>, parse: fn(&str) -> Option<T>, words: &[&str]) -> Result<Option<T>, Error> {
    let read = |word: String| parse(&word).ok_or_else(|| format!("{word:?} is not one of {}", words.join(", ")));
    given.map(read).transpose().map_err(Error::Invalid)
}

/// With the session's ceilings, and in full.
fn budget_of(project: &Project, session: &str) -> Result<Budget, Error> {
    let (settings, freshness) = (project.settings(), freshness(&project.ledger));
    let (all, inherited) = standings(&*project.ledger.lock()?, &settings.preferences.budget, Some(session));
    let mut document = limits::budget(&all, inherited, clock::now());
    document.extend(freshness.iter().map(|it| Section::Text(it.summary.clone())));
    Ok(Budget { warnings: settings.errors.clone(), freshness, document: shown(document), ..together(all, inherited) })
}

/// For a reply that is about something else.
pub fn budget(state: &State, limits: &forge_config::Budget) -> Budget {
    let (all, inherited) = standings(state, limits, None);
    Budget { document: shown(limits::brief(&all, inherited, clock::now())), ..together(all, inherited) }
}

/// The project's own first, and whether its ceiling is only the user's.
fn standings(state: &State, limits: &forge_config::Budget, session: Option<&str>) -> (Vec<Standing>, bool) {
    let has_own = state.spends(limits, None).iter().any(|one| matches!(one.holder, Holder::Project(_)));
    let all = state.standings(limits, session);
    let inherited = all[0].limit.ceiling.is_some() && !has_own;
    (all, inherited)
}

fn together(all: Vec<Standing>, inherited: bool) -> Budget {
    let (remaining_usd, mut all) = (limits::remaining(&all).map(Usd::dollars), all.into_iter().map(standing));
    let own = all.next().unwrap_or_default();
    Budget { remaining_usd, inherited, others: all.collect(), ..own }
}

fn standing(standing: Standing) -> Budget {
    let Standing { limit, pace, .. } = standing;
    Budget {
        spent_usd: standing.spent.dollars(),
        reserved_usd: standing.reserved.dollars(),
        ceiling_usd: limit.ceiling.map(Usd::dollars),
        remaining_usd: standing.left().map(Usd::dollars),
        period: limit.period.to_string(),
        enforcement: limit.enforcement.to_string(),
        unpriced_tokens: standing.unpriced.0,
        reset_at: text(standing.reset_at),
        guessed_usd: standing.guessed.dollars(),
        counts: limit.counts.to_string(),
        subscription_usd: standing.subscription.dollars(),
        used_share: standing.used(),
        pace: Some(Pace {
            usd_per_day: pace.per_day.dollars(),
            renews_at: text(pace.renews_at),
            projected_usd: pace.projected.map(Usd::dollars),
            reached_at: text(pace.reached_at),
        }),
        holder: holder_name(&standing.holder).into(),
        set_by: match standing.holder {
            Holder::Project(Setter::ProjectFile) | Holder::Outer(_, Setter::ProjectFile) => "project_file",
            Holder::Project(Setter::EachProject) | Holder::Outer(_, Setter::EachProject) => "each_project",
            Holder::Project(Setter::SharedEach) | Holder::Outer(_, Setter::SharedEach) => "each_project",
            Holder::Project(Setter::Shared) | Holder::Outer(_, Setter::Shared) | Holder::SharedUser => "database",
            _ => "user",
        }
        .into(),
        project: if let Holder::Outer(path, _) = standing.holder { Some(path) } else { None },
        ..Budget::default()
    }
}

pub fn holder_name(holder: &Holder) -> &'static str {
    match holder {
        Holder::Project(_) => "project",
        Holder::Outer(..) => "outer",
        Holder::User | Holder::SharedUser => "user",
        Holder::Session | Holder::OuterSession(_) => "session",
    }
}

pub fn quota_window(window: Window) -> QuotaWindow {
    let Window { subscription, name, used_share, binding, overage, .. } = window;
    let (resets_at, runs_out_at, seen_at) =
        (text(window.resets_at), text(window.runs_out_at), window.seen_at.to_string());
    QuotaWindow { subscription, name, used_share, resets_at, runs_out_at, binding, overage, seen_at }
}

fn spend(Row { name, title, sum }: Row) -> Spend {
    Spend {
        name,
        cost_usd: sum.priced_cost().map(Usd::dollars),
        estimated_usd: sum.estimated.dollars(),
        saved_usd: sum.saved.dollars(),
        tokens: Some(token_counts(&sum.usage)),
        unpriced_tokens: sum.unpriced.0,
        cache_hit_rate: sum.usage.cache_hit_rate(),
        calls: sum.calls,
        title,
        billed_usd: sum.billed().dollars(),
        subscription_usd: sum.subscription.dollars(),
        subscription_saved_usd: sum.subscription_saved.dollars(),
        saved_by: Some(saved_by(sum.saved_by)),
        overstated_saved_usd: sum.overstated.dollars(),
        routing_saved_usd: sum.routing_saved.dollars(),
    }
}
